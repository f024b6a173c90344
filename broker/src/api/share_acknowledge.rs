//! ShareAcknowledge (KIP-932). The reply waits until the acknowledgements are durable. v2 can renew locks.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::share_acknowledge_request::AcknowledgePartition;
use kafka_protocol::messages::share_acknowledge_response::{
    LeaderIdAndEpoch, NodeEndpoint, PartitionData, ShareAcknowledgeTopicResponse,
};
use kafka_protocol::messages::{ShareAcknowledgeRequest, ShareAcknowledgeResponse};
use lowmark_cluster::Named;
use lowmark_groups::PartitionId;

use super::share_context::{
    ADAPTED_FIELDS, RENEWALS_FROM, acknowledgements, adapted_byte, code_and_message, declare, topic_key,
};
use super::{Api, Context, Declaration, Key, Parts, Report};
use crate::share::{CLOSE, OPEN};

fn partitions(request: &ShareAcknowledgeRequest) -> impl Iterator<Item = (PartitionId, &AcknowledgePartition)> {
    let topics = request.topics.iter();
    topics.flat_map(|topic| topic.partitions.iter().map(|asked| ((topic.topic_id, asked.partition_index), asked)))
}

fn respond(
    request: &ShareAcknowledgeRequest,
    mut answer: impl FnMut(PartitionId) -> PartitionData,
) -> ShareAcknowledgeResponse {
    let topics = request.topics.iter().filter(|topic| !topic.partitions.is_empty()).map(|topic| {
        let indexes = topic.partitions.iter().map(|asked| asked.partition_index);
        let answers = indexes.map(|index| answer((topic.topic_id, index)).with_partition_index(index));
        ShareAcknowledgeTopicResponse::default().with_topic_id(topic.topic_id).with_partitions(answers.collect())
    });
    ShareAcknowledgeResponse::default().with_responses(topics.collect())
}

async fn serve(
    cx: &Context<'_>,
    request: &mut ShareAcknowledgeRequest,
) -> Result<ShareAcknowledgeResponse, ResponseError> {
    let key = cx.share_session(&request.group_id, &request.member_id)?;
    if request.share_session_epoch == OPEN {
        return Err(ResponseError::InvalidShareSessionEpoch);
    }
    cx.server.share_sessions.advance(&key, request.share_session_epoch)?;
    for topic in &mut request.topics {
        let known = cx.cluster.topic_by_id(topic.topic_id);
        let exists = |index| known.as_ref().is_some_and(|known| known.partition(index).is_some());
        topic.partitions.retain(|asked| !asked.acknowledgement_batches.is_empty() || !exists(asked.partition_index));
    }
    let request = &*request;
    let may_renew = adapted_byte(&request.unknown_tagged_fields, cx.version, 0) != 0;
    let asked = partitions(request).map(|(id, asked)| {
        let batches = asked.acknowledgement_batches.iter();
        (
            id,
            acknowledgements(batches.map(|it| (it.first_offset, it.last_offset, &it.acknowledge_types[..])), may_renew),
        )
    });
    let (outcomes, lock_duration_ms) = cx.acknowledge(&key, asked.collect()).await;
    if request.share_session_epoch == CLOSE {
        cx.server.share_sessions.close(&key).await;
    }

    let mut new_leaders = BTreeSet::new();
    let mut response = respond(request, |id| {
        let mut answer = PartitionData::default();
        (answer.error_code, answer.error_message) = code_and_message(&outcomes[&id]);
        if let Some((broker, epoch)) = cx.new_leader(&key, id) {
            answer.current_leader = LeaderIdAndEpoch::default().with_leader_id(broker).with_leader_epoch(epoch);
            new_leaders.insert(broker);
        }
        answer
    });
    response.node_endpoints.extend(new_leaders.into_iter().map(|broker| {
        let (host, port) = cx.endpoint(broker);
        NodeEndpoint::default().with_node_id(broker.into()).with_host(host).with_port(port)
    }));
    if cx.version >= RENEWALS_FROM {
        response.unknown_tagged_fields.insert(ADAPTED_FIELDS, Bytes::copy_from_slice(&lock_duration_ms.to_be_bytes()));
    }
    Ok(response)
}

impl Api for ShareAcknowledgeRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=1;
    const NAMES: &'static [Named] = &[Named::Partition, Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        declare(call, &self.group_id, &self.member_id, partitions(self).map(|(id, _)| id));
    }

    async fn handle(mut self, cx: &mut Context<'_>) -> ShareAcknowledgeResponse {
        serve(cx, &mut self).await.unwrap_or_else(|error| self.refuse(cx.version, error))
    }

    fn refuse(self, _: i16, error: ResponseError) -> ShareAcknowledgeResponse {
        ShareAcknowledgeResponse::default().with_error_code(error.code())
    }

    fn refuse_part(self, _: i16, error: ResponseError) -> ShareAcknowledgeResponse {
        let no_leader = LeaderIdAndEpoch::default().with_leader_id(-1).with_leader_epoch(-1);
        respond(&self, |_| {
            PartitionData::default().with_error_code(error.code()).with_current_leader(no_leader.clone())
        })
    }

    fn split(&mut self, mut keep: impl FnMut(Key<'_>) -> bool) -> bool {
        for topic in &mut self.topics {
            topic.partitions.retain(|asked| keep(topic_key(topic.topic_id).partition(asked.partition_index)));
        }
        true
    }

    fn merge(response: &mut ShareAcknowledgeResponse, refused: ShareAcknowledgeResponse, parts: &mut Parts<'_>) {
        parts.merge_topics(
            &mut response.responses,
            refused.responses,
            None,
            |topic| topic_key(topic.topic_id),
            |topic| &mut topic.partitions,
            |answer| answer.partition_index,
        );
    }

    fn report(response: &ShareAcknowledgeResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
        for topic in &response.responses {
            for answer in &topic.partitions {
                report.resource(topic_key(topic.topic_id).partition(answer.partition_index), answer.error_code);
            }
        }
    }
}
