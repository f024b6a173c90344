//! The calls that go to a partition's leader. Each stops at the last version that names topics, not their ids.

use std::time::Duration;

use bytes::{Buf, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    BrokerId, DeleteRecordsRequest, FetchRequest, FetchResponse, InitProducerIdRequest, InitProducerIdResponse,
    ListOffsetsRequest, OffsetForLeaderEpochRequest, ProduceRequest,
};
use lowmark_records::{AbortedTransaction, KafkaOffset, Producer, Record, read_fetched};

use super::router::{Call, Target};
use super::{Client, ClientError, millis, text};

const CONSUMER: BrokerId = BrokerId(-1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetSpec {
    /// The log start.
    Earliest,
    /// The high watermark.
    Latest,
    LastStable,
    /// The first record with this timestamp or a later one, else the high watermark.
    AtTime(i64),
}

#[derive(Clone, Copy, Debug)]
pub struct FetchOptions {
    /// Soft: the first batch comes whole.
    pub max_bytes: i32,
    pub max_wait: Duration,
    pub read_committed: bool,
    /// The last epoch in the reader's own copy of the log, to learn of a divergence (Kafka 2.7 and later).
    pub last_fetched_epoch: Option<i32>,
}

impl Default for FetchOptions {
    fn default() -> Self {
        Self { max_bytes: 1 << 20, max_wait: Duration::ZERO, read_committed: false, last_fetched_epoch: None }
    }
}

/// The greatest epoch no higher than the one asked about, and the offset at which it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EpochEnd {
    pub epoch: i32,
    pub end_offset: KafkaOffset,
}

/// One partition's part of a fetch reply.
#[derive(Clone, Debug)]
pub struct Fetched {
    /// The offset that was asked for.
    pub offset: KafkaOffset,
    /// As the broker sent them: the first may begin below `offset`, and the last may be cut off.
    pub batches: Bytes,
    /// `None` if the broker did not say.
    pub start_offset: Option<KafkaOffset>,
    pub high_watermark: KafkaOffset,
    pub last_stable_offset: Option<KafkaOffset>,
    /// Empty unless reading committed.
    pub aborted: Vec<AbortedTransaction>,
    pub diverging_epoch: Option<EpochEnd>,
}

impl Fetched {
    /// Reads a partition's part of the reply to a fetch at `offset`.
    pub fn from_reply(topic: &str, offset: KafkaOffset, reply: PartitionData) -> Result<Self, ClientError> {
        check_range(reply.error_code, topic, reply.partition_index, offset)?;
        let aborted = reply.aborted_transactions.iter().flatten().map(|transaction| AbortedTransaction {
            producer_id: transaction.producer_id.0,
            first_offset: KafkaOffset(transaction.first_offset),
        });
        let epoch = reply.diverging_epoch.epoch;
        Ok(Self {
            offset,
            aborted: aborted.collect(),
            batches: reply.records.unwrap_or_default(),
            start_offset: known(reply.log_start_offset),
            high_watermark: KafkaOffset(reply.high_watermark),
            last_stable_offset: known(reply.last_stable_offset),
            diverging_epoch: known(reply.diverging_epoch.end_offset).map(|end_offset| EpochEnd { epoch, end_offset }),
        })
    }

    /// The leader epoch of the last whole batch, if it has one.
    pub fn last_epoch(&self) -> Option<i32> {
        let (mut rest, mut last) = (&self.batches[..], None);
        // A batch begins with its offset and the length of what follows, of which the epoch is the first field.
        while let Some(mut length) = rest.get(8..12)
            && let Some((batch, after)) = rest[12..].split_at_checked(length.get_u32() as usize)
            && let Some(mut epoch) = batch.get(..4)
        {
            last = Some(epoch.get_i32());
            rest = after;
        }
        last.filter(|epoch| *epoch >= 0)
    }

    /// The records that a consumer would be given, and the offset to fetch next.
    pub fn records(&self) -> Result<(Vec<Record>, KafkaOffset), ClientError> {
        Ok(read_fetched(&self.batches, self.offset, &self.aborted)?)
    }
}

fn known(offset: i64) -> Option<KafkaOffset> {
    (offset >= 0).then_some(KafkaOffset(offset))
}

fn check_range(code: i16, topic: &str, partition: i32, requested: KafkaOffset) -> Result<(), ClientError> {
    if code == ResponseError::OffsetOutOfRange.code() {
        return Err(ClientError::OffsetOutOfRange { topic: topic.to_owned(), partition, requested });
    }
    ClientError::check(code, None)
}

/// The answer to a request that asked about one thing.
pub(super) fn only<T>(answers: impl IntoIterator<Item = T>) -> Result<T, ClientError> {
    answers.into_iter().next().ok_or_else(|| ClientError::malformed("it leaves out what was asked about"))
}

impl Client {
    /// Gets an id for an idempotent producer. A broker that has just started refuses for a while, which is waited out.
    pub async fn init_producer_id(&self) -> Result<Producer, ClientError> {
        let call = Call::new(InitProducerIdRequest::default().with_transactional_id(None), 4);
        let interpret = |reply: InitProducerIdResponse| {
            ClientError::check(reply.error_code, None)?;
            Ok(Producer { id: reply.producer_id.0, epoch: reply.producer_epoch })
        };
        // Asking twice does no harm, so a broker that stays silent gets only a part of the time.
        self.retry(|| async {
            let asked = self.route_once(Target::Controller, &call, interpret);
            let answered = tokio::time::timeout(self.options().timeout / 3, asked).await;
            answered.unwrap_or(Err(ResponseError::RequestTimedOut.into()))
        })
        .await
    }

    /// Appends one batch with `acks=all`, and returns its first offset. If a reply is lost the batch is sent again, so
    /// one without a producer id may land twice.
    pub async fn produce(&self, topic: &str, partition: i32, batch: Bytes) -> Result<KafkaOffset, ClientError> {
        let data = PartitionProduceData::default().with_index(partition).with_records(Some(batch));
        let request = ProduceRequest::default()
            .with_acks(-1)
            .with_timeout_ms(millis(self.options().timeout))
            .with_topic_data(vec![TopicProduceData::default().with_name(text(topic)).with_partition_data(vec![data])]);
        self.route(Target::Leader(topic, partition), Call::new(request, 11), |reply| {
            self.note_throttle(reply.throttle_time_ms);
            let reply = only(only(reply.responses)?.partition_responses)?;
            ClientError::check(reply.error_code, reply.error_message.as_ref())?;
            Ok(KafkaOffset(reply.base_offset))
        })
        .await
    }

    /// Waits for as long as the broker throttles it. The high watermark is lower than one seen before only if the log
    /// has really lost records.
    pub async fn fetch(
        &self,
        topic: &str,
        partition: i32,
        offset: KafkaOffset,
        options: FetchOptions,
    ) -> Result<Fetched, ClientError> {
        let wanted = FetchPartition::default()
            .with_partition(partition)
            .with_fetch_offset(offset.0)
            .with_last_fetched_epoch(options.last_fetched_epoch.unwrap_or(-1))
            .with_partition_max_bytes(options.max_bytes);
        let request = FetchRequest::default()
            .with_max_wait_ms(millis(options.max_wait))
            .with_min_bytes(1)
            .with_max_bytes(options.max_bytes)
            .with_isolation_level(options.read_committed.into())
            .with_topics(vec![FetchTopic::default().with_topic(text(topic)).with_partitions(vec![wanted])]);
        let call = Call {
            request,
            cap: 12,
            wait: options.max_wait,
            set_epoch: |request, epoch| request.topics[0].partitions[0].current_leader_epoch = epoch,
        };
        loop {
            self.wait_out_throttle().await;
            if let Some(fetched) = self.retry(|| self.fetch_once(topic, partition, offset, &call)).await? {
                return Ok(fetched);
            }
        }
    }

    /// Returns `None` if the fetch was throttled.
    async fn fetch_once(
        &self,
        topic: &str,
        partition: i32,
        offset: KafkaOffset,
        call: &Call<FetchRequest>,
    ) -> Result<Option<Fetched>, ClientError> {
        let seen = self.last_high_watermark(topic, partition).unwrap_or(offset);
        let interpret = |reply: FetchResponse| {
            ClientError::check(reply.error_code, None)?;
            self.note_throttle(reply.throttle_time_ms);
            let is_throttled = reply.throttle_time_ms > 0;
            if is_throttled && reply.responses.is_empty() {
                return Ok(None);
            }
            let fetched = Fetched::from_reply(topic, offset, only(only(reply.responses)?.partitions)?)?;
            // Some brokers keep the partition in the reply, and hold back only its records.
            let has_more = offset < fetched.last_stable_offset.unwrap_or(fetched.high_watermark);
            if is_throttled && has_more && fetched.batches.is_empty() {
                return Ok(None);
            }
            Ok(Some(fetched))
        };
        let Some(fetched) = self.route_once(Target::Leader(topic, partition), call, interpret).await? else {
            return Ok(None);
        };
        // A new leader's high watermark lags for a moment. Fetch reports it, but ListOffsets refuses to (KIP-207).
        if fetched.high_watermark < seen
            && fetched.high_watermark < self.list_offset(topic, partition, OffsetSpec::Latest).await?
        {
            return Err(ResponseError::OffsetNotAvailable.into());
        }
        self.note_high_watermark(topic, partition, fetched.high_watermark);
        Ok(Some(fetched))
    }

    pub async fn list_offset(&self, topic: &str, partition: i32, spec: OffsetSpec) -> Result<KafkaOffset, ClientError> {
        let mut found = self.look_up(topic, partition, spec).await?;
        if found.is_none() {
            found = self.look_up(topic, partition, OffsetSpec::Latest).await?;
        }
        only(found)
    }

    async fn look_up(&self, topic: &str, partition: i32, spec: OffsetSpec) -> Result<Option<KafkaOffset>, ClientError> {
        let timestamp = match spec {
            OffsetSpec::Earliest => -2,
            OffsetSpec::Latest | OffsetSpec::LastStable => -1,
            OffsetSpec::AtTime(timestamp_ms) => timestamp_ms.max(0),
        };
        let wanted = ListOffsetsPartition::default().with_partition_index(partition).with_timestamp(timestamp);
        let request = ListOffsetsRequest::default()
            .with_replica_id(CONSUMER)
            .with_isolation_level((spec == OffsetSpec::LastStable).into())
            .with_topics(vec![ListOffsetsTopic::default().with_name(text(topic)).with_partitions(vec![wanted])]);
        let mut call = Call::new(request, 7);
        call.set_epoch = |request, epoch| request.topics[0].partitions[0].current_leader_epoch = epoch;
        self.route(Target::Leader(topic, partition), call, |reply| {
            let reply = only(only(reply.topics)?.partitions)?;
            ClientError::check(reply.error_code, None)?;
            if spec == OffsetSpec::Latest {
                self.note_high_watermark(topic, partition, KafkaOffset(reply.offset));
            }
            Ok(known(reply.offset))
        })
        .await
    }

    /// Moves the log start to `before` (-1 for the high watermark), and returns where it now is.
    pub async fn delete_records(
        &self,
        topic: &str,
        partition: i32,
        before: KafkaOffset,
    ) -> Result<KafkaOffset, ClientError> {
        let wanted = DeleteRecordsPartition::default().with_partition_index(partition).with_offset(before.0);
        let request = DeleteRecordsRequest::default()
            .with_timeout_ms(millis(self.options().timeout))
            .with_topics(vec![DeleteRecordsTopic::default().with_name(text(topic)).with_partitions(vec![wanted])]);
        self.route(Target::Leader(topic, partition), Call::new(request, 2), |reply| {
            let reply = only(only(reply.topics)?.partitions)?;
            check_range(reply.error_code, topic, partition, before).map(|()| KafkaOffset(reply.low_watermark))
        })
        .await
    }

    /// Where `epoch` ends in the leader's log; `None` if the leader does not know that epoch.
    pub async fn end_of_epoch(&self, topic: &str, partition: i32, epoch: i32) -> Result<Option<EpochEnd>, ClientError> {
        let wanted = OffsetForLeaderPartition::default().with_partition(partition).with_leader_epoch(epoch);
        let request = OffsetForLeaderEpochRequest::default()
            .with_replica_id(CONSUMER)
            .with_topics(vec![OffsetForLeaderTopic::default().with_topic(text(topic)).with_partitions(vec![wanted])]);
        let mut call = Call::new(request, 4);
        call.set_epoch = |request, epoch| request.topics[0].partitions[0].current_leader_epoch = epoch;
        self.route(Target::Leader(topic, partition), call, |reply| {
            let reply = only(only(reply.topics)?.partitions)?;
            ClientError::check(reply.error_code, None)?;
            Ok(known(reply.end_offset).map(|end_offset| EpochEnd { epoch: reply.leader_epoch, end_offset }))
        })
        .await
    }
}
