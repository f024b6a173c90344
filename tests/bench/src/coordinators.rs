//! The requests of a test that go to a coordinator.

use anyhow::Result;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest, OffsetCommitRequest, ProduceRequest,
    TransactionalId,
};
use lowmark_net::client::text;
use lowmark_records::{BatchBuilder, Codec, Producer};

use crate::link::{Link, check, now_ms};

/// A producer that writes to partition 0 of one topic.
pub struct TransactionalProducer {
    name: TransactionalId,
    producer: Producer,
    sequence: i32,
}

impl TransactionalProducer {
    fn next_produce(&mut self, topic: &str) -> ProduceRequest {
        let mut batch = BatchBuilder::new(Codec::None).producer(self.producer, self.sequence).transactional();
        batch.push(now_ms(), None, Some(b"value"), &[]);
        self.sequence += 1;
        let data = PartitionProduceData::default().with_records(Some(batch.finish()));
        ProduceRequest::default()
            .with_transactional_id(Some(self.name.clone()))
            .with_acks(-1)
            .with_timeout_ms(60_000)
            .with_topic_data(vec![TopicProduceData::default().with_name(text(topic)).with_partition_data(vec![data])])
    }

    fn commit(&self) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(self.name.clone())
            .with_producer_id(self.producer.id.into())
            .with_producer_epoch(self.producer.epoch)
            .with_committed(true)
    }
}

impl Link {
    /// The broker must be its own coordinator, and ready.
    pub fn init_producer(&mut self, name: &str) -> Result<TransactionalProducer> {
        let request = InitProducerIdRequest::default().with_transactional_id(Some(text(name)));
        let reply = self.call(1, &request.with_transaction_timeout_ms(60_000))?;
        check(reply.error_code)?;
        let producer = Producer { id: reply.producer_id.0, epoch: reply.producer_epoch };
        Ok(TransactionalProducer { name: text(name), producer, sequence: 0 })
    }

    /// Commits one record.
    pub fn transact(&mut self, writer: &mut TransactionalProducer, topic: &str) -> Result<()> {
        let partitions = AddPartitionsToTxnTopic::default().with_name(text(topic)).with_partitions(vec![0]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(writer.name.clone())
            .with_v3_and_below_producer_id(writer.producer.id.into())
            .with_v3_and_below_producer_epoch(writer.producer.epoch)
            .with_v3_and_below_topics(vec![partitions]);
        let added = self.call(1, &request)?.results_by_topic_v3_and_below;
        check(added.iter().flat_map(|topic| &topic.results_by_partition).next().map(|one| one.partition_error_code))?;
        self.produce_once(7, &writer.next_produce(topic))?;
        check(self.call(1, &writer.commit())?.error_code)
    }

    /// As [`Self::transact`], under transactions v2: the Produce adds its partition, and the commit raises the epoch.
    pub fn transact_v2(&mut self, writer: &mut TransactionalProducer, topic: &str) -> Result<()> {
        self.produce_once(12, &writer.next_produce(topic))?;
        let reply = self.call(5, &writer.commit())?;
        writer.producer = Producer { id: reply.producer_id.0, epoch: reply.producer_epoch };
        writer.sequence = 0;
        check(reply.error_code)
    }

    fn produce_once(&mut self, version: i16, request: &ProduceRequest) -> Result<()> {
        let produced = self.call(version, request)?.responses;
        check(produced.iter().flat_map(|topic| &topic.partition_responses).next().map(|one| one.error_code))
    }

    pub fn commit_offset(&mut self, group: &str, topic: &str, offset: i64) -> Result<()> {
        let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = OffsetCommitRequestTopic::default().with_name(text(topic)).with_partitions(vec![partition]);
        let reply =
            self.call(7, &OffsetCommitRequest::default().with_group_id(text(group)).with_topics(vec![topic]))?;
        check(reply.topics.iter().flat_map(|topic| &topic.partitions).next().map(|one| one.error_code))
    }
}
