//! CreatePartitions.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};
use lowmark_cluster::config::shortened;
use lowmark_cluster::{AdminError, Cluster, Named, Operation};

use super::api_error::{ApiError, code_and_message};
use super::{Api, Context, Declaration, Key, answered_by_resource};

async fn grow(cluster: &Cluster, asked: &CreatePartitionsTopic, validate_only: bool) -> Result<(), ApiError> {
    cluster.check_changeable()?;
    if cluster.topic(&asked.name).is_none() {
        return Err(AdminError::UnknownTopic(shortened(&asked.name)).into());
    }
    let assignment = asked.assignments.as_ref().map(|partitions| {
        partitions.iter().map(|replicas| replicas.broker_ids.iter().map(|broker| broker.0).collect()).collect()
    });
    Ok(cluster.create_partitions(asked.name.to_string(), asked.count, assignment, validate_only).await?)
}

fn result(asked: &CreatePartitionsTopic, outcome: Result<(), ApiError>) -> CreatePartitionsTopicResult {
    let (code, message) = code_and_message(outcome);
    CreatePartitionsTopicResult::default()
        .with_name(asked.name.clone())
        .with_error_code(code)
        .with_error_message(message)
}

impl Api for CreatePartitionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=3;
    const NAMES: &'static [Named] = &[Named::Topic];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.call.details.knows_quota_refusal = call.version >= 3;
        for asked in &self.topics {
            let topic = Key::topic(&asked.name).resource(Operation::Alter);
            call.changed_topic(topic, |existing| existing.map_or(0, |existing| asked.count.saturating_sub(existing)));
        }
    }

    async fn handle(self, cx: &mut Context<'_>) -> CreatePartitionsResponse {
        let mut mentions = HashMap::<_, usize>::new();
        self.topics.iter().for_each(|topic| *mentions.entry(&topic.name).or_default() += 1);
        let (mut answered, mut results) = (HashSet::new(), Vec::new());
        for asked in &self.topics {
            if !answered.insert(&asked.name) {
                continue;
            }
            let outcome = match mentions[&asked.name] {
                1 => grow(&cx.cluster, asked, self.validate_only).await,
                _ => Err(ApiError::invalid_request("Duplicate topic name.")),
            };
            results.push(result(asked, outcome));
            tokio::task::coop::consume_budget().await;
        }
        CreatePartitionsResponse::default().with_results(results)
    }

    fn refuse(self, _: i16, error: ResponseError) -> CreatePartitionsResponse {
        let results = self.topics.iter().map(|asked| result(asked, Err(error.into())));
        CreatePartitionsResponse::default().with_results(results.collect())
    }

    answered_by_resource! {
        request.topics: |topic| Key::topic(&topic.name),
        response.results: |topic| Key::topic(&topic.name),
    }
}
