//! AlterPartitionReassignments. A move is complete before the reply, so there is never one to cancel.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_partition_reassignments_request::ReassignablePartition;
use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::{AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse};
use lowmark_cluster::{AdminError, Cluster, Named, Operation};

use super::api_error::{ApiError, code_and_message};
use super::{Api, Context, Declaration, answered_by_partition};

async fn reassign(
    cluster: &Cluster,
    topic: &str,
    asked: &ReassignablePartition,
    may_change_factor: bool,
) -> Result<(), ApiError> {
    cluster.check_changeable()?;
    let partition = cluster.partition(topic, asked.partition_index).map_err(AdminError::from)?;
    let replicas = asked.replicas.as_ref().ok_or(ResponseError::NoReassignmentInProgress)?;
    let replicas: Vec<_> = replicas.iter().map(|broker| broker.0).collect();
    cluster.membership().check_replicas(&replicas)?;
    let (old, new) = (partition.replicas().len(), replicas.len());
    if !may_change_factor && old != new {
        let cause = format!("The replication factor is changed from {old} to {new}");
        return Err(ApiError(ResponseError::InvalidReplicationFactor, cause));
    }
    Ok(cluster.reassign(topic.into(), asked.partition_index, replicas).await?)
}

fn respond(
    request: AlterPartitionReassignmentsRequest,
    mut outcomes: impl Iterator<Item = Result<(), ApiError>>,
) -> AlterPartitionReassignmentsResponse {
    // Kafka echoes the flag only if there is something to reassign.
    let may_change_factor = request.allow_replication_factor_change || request.topics.is_empty();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut outcomes).map(|(asked, outcome)| {
            let (code, message) = code_and_message(outcome);
            let answer = ReassignablePartitionResponse::default().with_partition_index(asked.partition_index);
            answer.with_error_code(code).with_error_message(message)
        });
        ReassignableTopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    AlterPartitionReassignmentsResponse::default()
        .with_allow_replication_factor_change(may_change_factor)
        .with_error_message(None)
        .with_responses(topics.collect())
}

impl Api for AlterPartitionReassignmentsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const NAMES: &'static [Named] = &[Named::Partition];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::Alter);
        let topics = self.topics.iter().map(|topic| (&topic.name, &topic.partitions));
        call.partitions(topics, None, |asked| (asked.partition_index, None));
    }

    async fn handle(self, cx: &mut Context<'_>) -> AlterPartitionReassignmentsResponse {
        let mut outcomes = Vec::new();
        for topic in &self.topics {
            for asked in &topic.partitions {
                outcomes.push(reassign(&cx.cluster, &topic.name, asked, self.allow_replication_factor_change).await);
                tokio::task::coop::consume_budget().await;
            }
        }
        respond(self, outcomes.into_iter())
    }

    fn refuse(self, version: i16, error: ResponseError) -> AlterPartitionReassignmentsResponse {
        self.refuse_part(version, error).with_error_code(error.code()).with_allow_replication_factor_change(true)
    }

    fn refuse_part(self, _: i16, error: ResponseError) -> AlterPartitionReassignmentsResponse {
        respond(self, std::iter::repeat(Err(error.into())))
    }

    answered_by_partition! {
        request.topics[name].partitions[partition_index],
        response.responses[name].partitions[partition_index],
        error: error_code,
    }
}
