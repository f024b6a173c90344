//! The requests of a test that go to a coordinator.

use anyhow::{Context, Result};
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest, OffsetCommitRequest, ProduceRequest,
};
use lowmark_net::client::{ClientError, text};
use lowmark_records::{BatchBuilder, Codec, Producer};

use crate::link::{Link, now_ms};

/// The transactional id, and the group.
const NAME: &str = "bench";

fn check(code: Option<i16>) -> Result<()> {
    Ok(ClientError::check(code.context("the reply is empty")?, None)?)
}

impl Link {
    /// Commits one record to partition 0. The broker must be its own coordinator, and ready.
    pub fn transact(&mut self, topic: &str) -> Result<()> {
        let request = InitProducerIdRequest::default().with_transactional_id(Some(text(NAME)));
        let reply = self.call(1, &request.with_transaction_timeout_ms(60_000))?;
        check(Some(reply.error_code))?;
        let producer = Producer { id: reply.producer_id.0, epoch: reply.producer_epoch };

        let partitions = AddPartitionsToTxnTopic::default().with_name(text(topic)).with_partitions(vec![0]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(NAME))
            .with_v3_and_below_producer_id(reply.producer_id)
            .with_v3_and_below_producer_epoch(producer.epoch)
            .with_v3_and_below_topics(vec![partitions]);
        let added = self.call(1, &request)?.results_by_topic_v3_and_below;
        check(added.iter().flat_map(|topic| &topic.results_by_partition).next().map(|one| one.partition_error_code))?;

        let mut batch = BatchBuilder::new(Codec::None).producer(producer, 0).transactional();
        batch.push(now_ms(), None, Some(b"value"), &[]);
        let data = PartitionProduceData::default().with_records(Some(batch.finish()));
        let request = ProduceRequest::default()
            .with_transactional_id(Some(text(NAME)))
            .with_acks(-1)
            .with_timeout_ms(60_000)
            .with_topic_data(vec![TopicProduceData::default().with_name(text(topic)).with_partition_data(vec![data])]);
        let produced = self.call(7, &request)?.responses;
        check(produced.iter().flat_map(|topic| &topic.partition_responses).next().map(|one| one.error_code))?;

        let request = EndTxnRequest::default()
            .with_transactional_id(text(NAME))
            .with_producer_id(reply.producer_id)
            .with_producer_epoch(producer.epoch)
            .with_committed(true);
        check(Some(self.call(1, &request)?.error_code))
    }

    pub fn commit_offset(&mut self, topic: &str, offset: i64) -> Result<()> {
        let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = OffsetCommitRequestTopic::default().with_name(text(topic)).with_partitions(vec![partition]);
        let reply = self.call(7, &OffsetCommitRequest::default().with_group_id(text(NAME)).with_topics(vec![topic]))?;
        check(reply.topics.iter().flat_map(|topic| &topic.partitions).next().map(|one| one.error_code))
    }
}
