//! ElectLeaders. A preferred election gives a partition back to its first replica. An unclean one gives a
//! partition without a leader to the live replica that has the most of it.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kafka_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse, TopicName};
use lowmark_cluster::{AdminError, Cluster, Named, Operation, Topic};

use super::api_error::{ApiError, code_and_message};
use super::{Api, Context, Declaration, Key, Report};

const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;

async fn elect(cluster: &Cluster, topic: &str, index: i32, election_type: i8) -> Result<(), ApiError> {
    let partition = cluster.partition(topic, index).map_err(AdminError::from)?;
    let preferred = partition.replicas()[0];
    let refuse = |error, cause: &str| Err(ApiError(error, cause.into()));
    match (election_type, partition.leader().broker) {
        (UNCLEAN, None) => match cluster.elect_unclean(partition).await?.broker {
            Some(_) => Ok(()),
            None => refuse(ResponseError::EligibleLeadersNotAvailable, "Every replica is stopped."),
        },
        (_, Some(leader)) if election_type == UNCLEAN || leader == preferred => {
            refuse(ResponseError::ElectionNotNeeded, "The partition needs no election.")
        }
        _ if !partition.leadership().1.in_sync().any(|replica| replica == preferred) => {
            refuse(ResponseError::PreferredLeaderNotAvailable, "The preferred leader is not in sync.")
        }
        _ => Ok(cluster.move_leader(partition, preferred, None).await.map(drop)?),
    }
}

fn result(index: i32, outcome: Result<(), ApiError>) -> PartitionResult {
    let (code, message) = code_and_message(outcome);
    PartitionResult::default().with_partition_id(index).with_error_code(code).with_error_message(message)
}

fn all_of(topic: &Topic) -> TopicPartitions {
    let indexes = topic.partitions.iter().map(|partition| partition.index());
    TopicPartitions::default().with_topic(TopicName(topic.name.to_string().into())).with_partitions(indexes.collect())
}

impl Api for ElectLeadersRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    const NAMES: &'static [Named] = &[Named::Partition];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::Alter);
        let topics = self.topic_partitions.iter().flatten().map(|asked| (&asked.topic, &asked.partitions));
        call.partitions(topics, None, |&index| (index, None));
    }

    async fn handle(self, cx: &mut Context<'_>) -> ElectLeadersResponse {
        if !matches!(self.election_type, PREFERRED | UNCLEAN) {
            return self.refuse(cx.version, ResponseError::InvalidRequest);
        }
        let named = self.topic_partitions.is_some();
        let topics =
            self.topic_partitions.unwrap_or_else(|| cx.cluster.topics().iter().map(|topic| all_of(topic)).collect());
        let mut response = ElectLeadersResponse::default();
        for asked in topics {
            let mut results = Vec::new();
            for index in asked.partitions {
                let outcome = elect(&cx.cluster, &asked.topic, index, self.election_type).await;
                if named || !matches!(outcome, Err(ApiError(ResponseError::ElectionNotNeeded, _))) {
                    results.push(result(index, outcome));
                }
                tokio::task::coop::consume_budget().await;
            }
            let topic = ReplicaElectionResult::default().with_topic(asked.topic).with_partition_result(results);
            response.replica_election_results.push(topic);
        }
        response
    }

    fn refuse(self, version: i16, error: ResponseError) -> ElectLeadersResponse {
        let topics = self.topic_partitions.into_iter().flatten().map(|asked| {
            let results = asked.partitions.into_iter().map(|index| result(index, Err(error.into())));
            ReplicaElectionResult::default().with_topic(asked.topic).with_partition_result(results.collect())
        });
        let top_level = if version >= 1 { error.code() } else { 0 };
        ElectLeadersResponse::default().with_error_code(top_level).with_replica_election_results(topics.collect())
    }

    fn report(response: &ElectLeadersResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
        for topic in &response.replica_election_results {
            for result in &topic.partition_result {
                report.resource(Key::topic(&topic.topic).partition(result.partition_id), result.error_code);
            }
        }
    }
}
