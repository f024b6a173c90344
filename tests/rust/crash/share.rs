//! The simulation's share group.

use anyhow::{Context, Result};
use kafka_protocol::messages::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::share_acknowledge_request::{
    AcknowledgePartition, AcknowledgeTopic, AcknowledgementBatch,
};
use kafka_protocol::messages::share_fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{AlterShareGroupOffsetsRequest, ShareAcknowledgeRequest, ShareFetchRequest};
use lowmark::Broker;
use lowmark_net::client::{Connection, text};
use uuid::Uuid;

use super::client::check;
use super::model::QUEUE;
use crate::support::topic_name;

const GROUP: &str = "workers";
const MEMBER: &str = "worker";
const ACCEPT: i8 = 1;
const CLOSE_SESSION: i32 = -1;

/// Fetches the queue's records from `offset`, where the group stands, and accepts all of them at once.
pub async fn accept_from(link: &mut Connection, topic_id: Uuid, offset: i64) -> Result<()> {
    // A group that has never read the queue would otherwise begin at its end.
    if offset == 0 {
        let topic = AlterShareGroupOffsetsRequestTopic::default()
            .with_topic_name(topic_name(QUEUE))
            .with_partitions(vec![AlterShareGroupOffsetsRequestPartition::default()]);
        let request = AlterShareGroupOffsetsRequest::default().with_group_id(text(GROUP)).with_topics(vec![topic]);
        let reply = link.call_at(0, &request).await?;
        check(reply.error_code)?;
        check(reply.responses[0].partitions[0].error_code)?;
    }

    let request = ShareFetchRequest::default()
        .with_group_id(Some(text(GROUP)))
        .with_member_id(Some(text(MEMBER)))
        .with_max_records(100)
        .with_batch_size(100)
        .with_topics(vec![
            FetchTopic::default().with_topic_id(topic_id).with_partitions(vec![FetchPartition::default()]),
        ]);
    let reply = link.call_at(1, &request).await?;
    check(reply.error_code)?;
    let fetched = &reply.responses[0].partitions[0];
    check(fetched.error_code)?;

    let batch = AcknowledgementBatch::default()
        .with_first_offset(offset)
        .with_last_offset(fetched.acquired_records.last().context("nothing was acquired")?.last_offset)
        .with_acknowledge_types(vec![ACCEPT]);
    let partition = AcknowledgePartition::default().with_acknowledgement_batches(vec![batch]);
    let request = ShareAcknowledgeRequest::default()
        .with_group_id(Some(text(GROUP)))
        .with_member_id(Some(text(MEMBER)))
        .with_share_session_epoch(CLOSE_SESSION)
        .with_topics(vec![AcknowledgeTopic::default().with_topic_id(topic_id).with_partitions(vec![partition])]);
    let reply = link.call_at(1, &request).await?;
    check(reply.error_code)?;
    check(reply.responses[0].partitions[0].error_code)
}

/// Returns the offset below which the group has accepted all of `topic`. Kafka's API would give one that trails it.
pub fn start_offset(broker: &Broker, topic: &str) -> Result<usize> {
    if !broker.groups()?.iter().any(|id| id == GROUP) {
        return Ok(0);
    }
    let partitions = broker.group(GROUP)?.partitions;
    let start = partitions.iter().find(|partition| partition.topic == topic).and_then(|partition| partition.committed);
    Ok(start.unwrap_or(0) as usize)
}
