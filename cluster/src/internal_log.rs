//! The log behind a coordinator: one compacted partition of an internal topic, created on first use.

use std::sync::Arc;

use lowmark_records::{BatchBuilder, Codec, KafkaOffset, Marker, Producer, Record, RecordView, batches};
use lowmark_storage::Isolation;

use crate::{Access, Acks, AdminError, Cluster, NewTopic, Partition, PartitionError, Receipt};

/// Smaller than Kafka's 100 MiB, since only closed segments are compacted and a start replays the rest.
const SEGMENT_BYTES: u32 = 16 << 20;
const REPLAY_STEP_BYTES: usize = 1 << 20;

/// One thing met during replay, in log order.
#[derive(Clone, Copy, Debug)]
pub enum Replayed<'a> {
    /// `transaction` is set for a record that counts only once its producer commits.
    Record {
        record: RecordView<'a>,
        transaction: Option<Producer>,
    },
    Marker {
        producer: Producer,
        marker: Marker,
        offset: KafkaOffset,
    },
}

#[derive(Clone)]
pub struct InternalLog {
    cluster: Cluster,
    partition: Arc<Partition>,
}

impl NewTopic {
    pub fn internal(name: &str, brokers: usize) -> Self {
        let configs = [("cleanup.policy", "compact".into()), ("segment.bytes", SEGMENT_BYTES.to_string())];
        Self {
            replication_factor: Some(brokers as i16),
            configs: configs.into_iter().map(|(key, value)| (key.into(), value)).collect(),
            ..Self::new(name, Some(1))
        }
    }
}

impl InternalLog {
    /// `name` is [`crate::OFFSETS_TOPIC`] or [`crate::TRANSACTIONS_TOPIC`].
    pub async fn open(cluster: &Cluster, name: &str) -> Result<Self, AdminError> {
        let topic = cluster.ensure_topic(NewTopic::internal(name, cluster.broker_count())).await?;
        Ok(Self { cluster: cluster.clone(), partition: topic.partitions[0].clone() })
    }

    /// The log if it exists, without creating it.
    pub fn existing(cluster: &Cluster, name: &str) -> Option<Self> {
        let partition = cluster.partition(name, 0).ok()?;
        Some(Self { cluster: cluster.clone(), partition }).filter(Self::is_current)
    }

    /// False once the topic is gone, as after a reset: the coordinator then starts afresh.
    pub fn is_current(&self) -> bool {
        !matches!(self.partition.check_access(Access::default()), Err(PartitionError::Unknown))
    }

    pub fn partition(&self) -> &Arc<Partition> {
        &self.partition
    }

    /// Appends at least one record as one atomic batch, at once, and gives it its offset and time. Call it under
    /// the coordinator's lock, so that log order is apply order, and await the receipt after letting go.
    pub fn append(
        &self,
        records: impl IntoIterator<Item = Record>,
        transaction: Option<Producer>,
    ) -> Result<Receipt, PartitionError> {
        let mut builder = BatchBuilder::new(Codec::None);
        if let Some(producer) = transaction {
            builder = builder.producer(producer, -1).transactional();
        }
        // Wall time, as any producer's: the log adds the clock's advance when it ages records.
        let now_ms = self.cluster.clock().now().wall_ms;
        for record in records {
            builder.push(now_ms, record.key.as_deref(), record.value.as_deref(), &record.headers);
        }
        self.partition.append(&builder.finish_trusted(), Access::default(), Acks::Leader, None)
    }

    pub fn append_marker(&self, producer: Producer, marker: Marker) -> Result<Receipt, PartitionError> {
        self.partition.append_marker(producer, marker)
    }

    /// Visits everything from the log's start to its end. It stops at damage, with an error that names the file.
    pub async fn replay(&self, mut visit: impl FnMut(Replayed<'_>)) -> Result<(), PartitionError> {
        let mut next = self.partition.bounds().start;
        loop {
            let served = self.cluster.read(&self.partition, next, REPLAY_STEP_BYTES, Isolation::Replica).await?;
            let bytes = served.records.load()?;
            if bytes.is_empty() {
                return Ok(());
            }
            for batch in batches(&bytes) {
                let batch = batch?;
                batch.verify_checksum()?;
                let transaction = if batch.header.is_transactional() { batch.header.producer() } else { None };
                if let Some((producer, marker)) = transaction.zip(batch.marker()?) {
                    visit(Replayed::Marker { producer, marker, offset: batch.header.base_offset });
                } else if !batch.header.is_control() {
                    batch.for_each_record(|record| {
                        if record.offset >= next {
                            visit(Replayed::Record { record, transaction });
                        }
                    })?;
                }
                next = batch.header.next_offset();
            }
        }
    }
}
