//! Runs the model's operations on a broker, and reads its state back, as a Kafka client would.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::*;
use lowmark::Broker;
use lowmark_net::client::{Connection, text};
use lowmark_records::{AbortedTransaction, BatchBuilder, Codec, KafkaOffset, Producer, read_fetched};

use super::model::{Ending, Operation, QUEUE, State, TOPICS, Topic};
use super::share;
use crate::support::{connect, fetch_request, now_ms, produce_request, topic_name};

const GROUP: &str = "g";
const TRANSACTIONAL_ID: &str = "tx";
const TOPIC_RESOURCE: i8 = 2;
const BROKER_RESOURCE: i8 = 4;
/// The sources of a config that a client has set: on a topic, and as the cluster's default.
const DYNAMIC_SOURCES: [i8; 2] = [1, 3];

pub struct Client<'a> {
    broker: &'a Broker,
    link: Connection,
}

pub fn check(code: i16) -> Result<()> {
    ResponseError::try_from_code(code).map_or(Ok(()), |error| Err(error.into()))
}

fn one_record(mut batch: BatchBuilder, value: u32) -> Bytes {
    batch.push(now_ms(), None, Some(&value.to_be_bytes()), &[]);
    batch.finish()
}

impl<'a> Client<'a> {
    pub async fn connect(broker: &'a Broker) -> Self {
        Self { broker, link: connect(broker).await }
    }

    pub async fn run(&mut self, operation: &Operation) -> Result<()> {
        match operation {
            Operation::Create(name) => {
                let topic = CreatableTopic::default().with_name(topic_name(name)).with_num_partitions(1);
                let request = CreateTopicsRequest::default().with_topics(vec![topic.with_replication_factor(1)]);
                check(self.link.call(&request).await?.topics[0].error_code)
            }
            Operation::Delete(name) => {
                let request = DeleteTopicsRequest::default().with_topic_names(vec![topic_name(name)]);
                check(self.link.call_at(5, &request).await?.responses[0].error_code)
            }
            Operation::AddPartitions(name, total) => {
                let topic = CreatePartitionsTopic::default().with_name(topic_name(name)).with_count(*total as i32);
                let request = CreatePartitionsRequest::default().with_topics(vec![topic.with_assignments(None)]);
                check(self.link.call(&request).await?.results[0].error_code)
            }
            Operation::SetRetention(name, bytes) => {
                self.set_config(TOPIC_RESOURCE, name, "retention.bytes", *bytes).await
            }
            Operation::SetMaxMessageBytes(bytes) => {
                self.set_config(BROKER_RESOURCE, "", "message.max.bytes", *bytes).await
            }
            Operation::SetQuota(rate) => {
                let entity =
                    EntityData::default().with_entity_type(text("client-id")).with_entity_name(Some(text("other")));
                let change = OpData::default().with_key(text("producer_byte_rate")).with_value((*rate).into());
                let entry = EntryData::default().with_entity(vec![entity]).with_ops(vec![change]);
                check(
                    self.link.call(&AlterClientQuotasRequest::default().with_entries(vec![entry])).await?.entries[0]
                        .error_code,
                )
            }
            Operation::Produce(name, value) => {
                self.produce(produce_request(name, one_record(BatchBuilder::new(Codec::None), *value))).await
            }
            Operation::DeleteRecords(name) => Ok(self.broker.truncate(name, 0, -1).map(drop)?),
            Operation::CommitOffset(name, offset) => {
                let partition = OffsetCommitRequestPartition::default().with_committed_offset((*offset).into());
                let topic =
                    OffsetCommitRequestTopic::default().with_name(topic_name(name)).with_partitions(vec![partition]);
                let request = OffsetCommitRequest::default().with_group_id(text(GROUP)).with_topics(vec![topic]);
                check(self.link.call_at(8, &request).await?.topics[0].partitions[0].error_code)
            }
            Operation::Transaction(names, value, ending) => self.transact(names, *value, *ending).await,
            Operation::AcceptFrom(offset) => {
                let topic_id = self.broker.lab()?.cluster().topic(QUEUE).context("there is no queue")?.id;
                share::accept_from(&mut self.link, topic_id, *offset as i64).await
            }
            Operation::Reset => {
                let outcome = self.broker.force_reset();
                self.link = connect(self.broker).await;
                Ok(outcome?)
            }
        }
    }

    async fn set_config(&mut self, kind: i8, resource: &str, name: &str, value: u32) -> Result<()> {
        let config = AlterableConfig::default().with_name(text(name)).with_value(Some(value.to_string().into()));
        let resource = AlterConfigsResource::default().with_resource_type(kind).with_resource_name(text(resource));
        let request =
            IncrementalAlterConfigsRequest::default().with_resources(vec![resource.with_configs(vec![config])]);
        check(self.link.call(&request).await?.responses[0].error_code)
    }

    async fn dynamic_config(&mut self, kind: i8, resource: &str, name: &str) -> Result<Option<u32>> {
        let resource = DescribeConfigsResource::default().with_resource_type(kind).with_resource_name(text(resource));
        let resource = resource.with_configuration_keys(Some(vec![text(name)]));
        let result =
            self.link.call(&DescribeConfigsRequest::default().with_resources(vec![resource])).await?.results.remove(0);
        check(result.error_code)?;
        let config = result.configs.iter().find(|config| DYNAMIC_SOURCES.contains(&config.config_source));
        Ok(config.and_then(|config| config.value.as_ref()).map(|value| value.parse()).transpose()?)
    }

    async fn produce(&mut self, request: ProduceRequest) -> Result<()> {
        check(self.link.call_at(9, &request).await?.responses[0].partition_responses[0].error_code)
    }

    /// Ends whatever transaction there is, as a producer does when it starts.
    async fn init_producer(&mut self) -> Result<Producer> {
        let request = InitProducerIdRequest::default().with_transactional_id(Some(text(TRANSACTIONAL_ID)));
        let request = request.with_transaction_timeout_ms(600_000);
        loop {
            let reply = self.link.call_at(4, &request).await?;
            if reply.error_code != ResponseError::ConcurrentTransactions.code() {
                check(reply.error_code)?;
                return Ok(Producer { id: reply.producer_id.0, epoch: reply.producer_epoch });
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    async fn transact(&mut self, names: &[String], value: u32, ending: Ending) -> Result<()> {
        let producer = self.init_producer().await?;
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(text(TRANSACTIONAL_ID))
            .with_group_id(text(GROUP))
            .with_producer_id(producer.id.into())
            .with_producer_epoch(producer.epoch);
        check(self.link.call_at(3, &request).await?.error_code)?;
        for name in names {
            self.write_in_transaction(producer, name, value).await?;
        }
        if ending == Ending::LeftOpen {
            return Ok(());
        }
        let request = EndTxnRequest::default()
            .with_transactional_id(text(TRANSACTIONAL_ID))
            .with_producer_id(producer.id.into())
            .with_producer_epoch(producer.epoch)
            .with_committed(ending == Ending::Commit);
        check(self.link.call_at(3, &request).await?.error_code)
    }

    async fn write_in_transaction(&mut self, producer: Producer, name: &str, value: u32) -> Result<()> {
        let topic = AddPartitionsToTxnTopic::default().with_name(topic_name(name)).with_partitions(vec![0]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(TRANSACTIONAL_ID))
            .with_v3_and_below_producer_id(producer.id.into())
            .with_v3_and_below_producer_epoch(producer.epoch)
            .with_v3_and_below_topics(vec![topic]);
        let reply = self.link.call_at(3, &request).await?;
        check(reply.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code)?;

        let records = one_record(BatchBuilder::new(Codec::None).producer(producer, 0).transactional(), value);
        self.produce(produce_request(name, records).with_transactional_id(Some(text(TRANSACTIONAL_ID)))).await?;

        let partition = TxnOffsetCommitRequestPartition::default().with_committed_offset(value.into());
        let topic = TxnOffsetCommitRequestTopic::default().with_name(topic_name(name)).with_partitions(vec![partition]);
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(text(TRANSACTIONAL_ID))
            .with_group_id(text(GROUP))
            .with_producer_id(producer.id.into())
            .with_producer_epoch(producer.epoch)
            .with_topics(vec![topic]);
        check(self.link.call_at(3, &request).await?.topics[0].partitions[0].error_code)
    }

    async fn committed_records(&mut self, name: &str) -> Result<Vec<u32>> {
        let start = self.broker.offsets(name, 0)?.start;
        let request = fetch_request(name, start).with_isolation_level(1);
        let data = self.link.call_at(12, &request).await?.responses.remove(0).partitions.remove(0);
        check(data.error_code)?;
        ensure!(data.last_stable_offset == data.high_watermark, "a transaction is open for ever on {name}");
        let aborted = data.aborted_transactions.iter().flatten().map(|aborted| AbortedTransaction {
            producer_id: aborted.producer_id.0,
            first_offset: KafkaOffset(aborted.first_offset),
        });
        let aborted: Vec<_> = aborted.collect();
        let (records, _) = read_fetched(&data.records.unwrap_or_default(), KafkaOffset(start), &aborted)?;
        records
            .iter()
            .map(|record| Ok(u32::from_be_bytes(record.value.as_deref().unwrap_or_default().try_into()?)))
            .collect()
    }

    async fn committed_offset(&mut self, name: &str) -> Result<Option<u32>> {
        let topic = OffsetFetchRequestTopic::default().with_name(topic_name(name)).with_partition_indexes(vec![0]);
        let request = OffsetFetchRequest::default().with_group_id(text(GROUP)).with_topics(Some(vec![topic]));
        let reply = self.link.call_at(7, &request.with_require_stable(true)).await?;
        check(reply.error_code)?;
        let partition = &reply.topics[0].partitions[0];
        check(partition.error_code)?;
        Ok(partition.committed_offset.try_into().ok())
    }

    /// Aborts any open transaction, and reads everything.
    pub async fn observe(&mut self) -> Result<State> {
        self.init_producer().await?;
        let listed = self.link.call_at(12, &MetadataRequest::default().with_topics(None)).await?.topics;
        let max_message_bytes = self.dynamic_config(BROKER_RESOURCE, "", "message.max.bytes").await?;
        let quotas = self.link.call(&DescribeClientQuotasRequest::default()).await?.entries.unwrap_or_default();
        let quota = quotas.first().map(|entry| entry.values[0].value as u32);
        let mut state = State { max_message_bytes, quota, ..State::default() };
        for name in TOPICS {
            let committed_offset = self.committed_offset(name).await?;
            let Some(found) = listed.iter().find(|topic| topic.name == Some(topic_name(name))) else {
                if let Some(offset) = committed_offset {
                    bail!("{name} is deleted, but its committed offset {offset} is served");
                }
                continue;
            };
            let topic = Topic {
                partitions: found.partitions.len(),
                retention_bytes: self.dynamic_config(TOPIC_RESOURCE, name, "retention.bytes").await?,
                records: self.committed_records(name).await?,
                committed_offset,
                accepted: share::start_offset(self.broker, name)?,
            };
            state.topics.insert(name.into(), topic);
        }
        Ok(state)
    }
}
