//! The one append path, and moving the log start.

use std::sync::Arc;

use bytes::Bytes;
use lowmark_records::{
    BatchError, BatchHeader, KafkaOffset, Marker, ProduceRules, Producer, TimestampType, ValidBatch, marker_batch,
};
use lowmark_storage::{AppendError, OffsetOutOfRange};

use super::{Access, Partition, State};
use crate::config::TopicConfig;
use crate::{PartitionError, is_internal_topic};

/// A compressed batch above either size is checked off the async workers: one may take a second to decompress.
const QUICK_COMPRESSED_BYTES: usize = 16 << 10;
const QUICK_DECOMPRESSED_BYTES: usize = 256 << 10;

/// What a writer waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    /// The records are as safe as `fsync` makes them. Under `fsync=always` that is also when readers can see them, as
    /// they can on a single Kafka broker that has answered.
    Leader,
    /// The high watermark has passed the records too.
    All,
}

/// An append that was applied. It is acknowledged once [`Receipt::acknowledged`] says so.
#[derive(Clone, Debug)]
pub struct Receipt {
    pub base: KafkaOffset,
    pub next: KafkaOffset,
    /// The time stamped under `LogAppendTime`.
    pub append_time_ms: Option<i64>,
    pub log_start: KafkaOffset,
    partition: Arc<Partition>,
    acks: Acks,
    /// A new epoch may have lost the records, so the writer has to ask again.
    access: Access,
    /// For a writer that knows no epochs: after one more, other records may have taken these offsets.
    unclean_elections: u64,
    acknowledged_at_once: bool,
}

impl Receipt {
    fn outcome(&self, state: &State, acks: Acks) -> Option<Result<(), PartitionError>> {
        match state.check_access(self.access) {
            Err(PartitionError::FencedEpoch(leader)) => return Some(Err(PartitionError::NotLeader(leader))),
            Err(error) => return Some(Err(error)),
            Ok(()) if state.unclean_elections != self.unclean_elections => {
                return Some(Err(PartitionError::NotLeader(state.leader)));
            }
            Ok(()) => {}
        }
        let reached = match acks {
            Acks::Leader => state.log.durable_end(),
            Acks::All => state.log.bounds().high_watermark,
        };
        (reached >= self.next && !state.has_too_much_unsynced()).then_some(Ok(()))
    }

    /// True when [`Self::acknowledged`] would succeed without waiting.
    pub fn is_acknowledged(&self) -> bool {
        self.acknowledged_at_once
    }

    pub async fn acknowledged(&self) -> Result<(), PartitionError> {
        self.reaches(self.acks).await
    }

    /// Waits for the disk alone, whatever the high watermark does.
    pub async fn durable(&self) -> Result<(), PartitionError> {
        self.reaches(Acks::Leader).await
    }

    async fn reaches(&self, acks: Acks) -> Result<(), PartitionError> {
        if self.acknowledged_at_once {
            Ok(())
        } else {
            self.partition.wait_for(|state| self.outcome(state, acks)).await
        }
    }
}

impl Partition {
    /// What the topic's settings demand of a batch, as of now.
    pub fn produce_rules(&self) -> ProduceRules {
        self.produce_rules_under(&self.config())
    }

    fn produce_rules_under(&self, config: &TopicConfig) -> ProduceRules {
        let now = self.services.clock.now();
        // Clients stamp wall time and the lab stamps its own, so the window spans both.
        ProduceRules {
            max_batch_bytes: config.max_message_bytes,
            max_decompressed_record_bytes: config.max_decompressed_message_bytes,
            require_keys: config.log.compact,
            timestamp_type: config.timestamp_type,
            now_ms: now.ms(),
            earliest_timestamp_ms: now.wall_ms.saturating_sub(config.timestamp_before_max_ms),
            latest_timestamp_ms: now.ms().saturating_add(config.timestamp_after_max_ms),
            ..ProduceRules::default()
        }
    }

    /// Checks a client's batch against the topic's settings, and gives it the topic's codec.
    pub async fn validate(&self, records: &Bytes) -> Result<ValidBatch, PartitionError> {
        let config = self.config();
        let batch = self.check(records, self.produce_rules_under(&config)).await?;
        self.create_folder().await;
        match config.codec {
            Some(codec) if batch.header().codec()? != codec => {
                Ok(self.services.computing(move || batch.recompressed(codec, config.max_message_bytes)).await?)
            }
            _ => Ok(batch),
        }
    }

    async fn check(&self, records: &Bytes, rules: ProduceRules) -> Result<ValidBatch, PartitionError> {
        if records.len() <= QUICK_COMPRESSED_BYTES || !BatchHeader::parse(records)?.is_compressed() {
            let quick = ProduceRules { max_decompressed_bytes: QUICK_DECOMPRESSED_BYTES, ..rules };
            match ValidBatch::from_producer(records, &quick) {
                Err(BatchError::DecompressesTooLarge { .. }) => {}
                checked => return Ok(checked?),
            }
        }
        let records = records.clone();
        Ok(self.services.computing(move || ValidBatch::from_producer(&records, &rules)).await?)
    }

    /// Appends `batch` now, so calls land in the order in which they are made. With `expected`, only at that offset.
    pub fn append(
        self: &Arc<Self>,
        batch: &ValidBatch,
        access: Access,
        acks: Acks,
        expected: Option<KafkaOffset>,
    ) -> Result<Receipt, PartitionError> {
        // A follower still coordinates its own consumer groups.
        if self.services.follower && !is_internal_topic(&self.topic) {
            return Err(PartitionError::ReadOnly);
        }
        let now = self.services.clock.now();
        let append = |state: &mut State| {
            state.check_access(access)?;
            if acks == Acks::All {
                state.check_enough_replicas()?;
            }
            let end = state.log.bounds().end;
            if let Some(expected) = expected.filter(|&expected| expected != end) {
                return Err(PartitionError::UnexpectedOffset { expected, end });
            }
            state.unverified.check(batch.header(), &state.log)?;
            let appended = state.log.append(batch, now).inspect_err(|error| {
                if matches!(error, AppendError::Storage(_)) && !std::mem::replace(&mut state.disk_refuses, true) {
                    tracing::warn!("{self:?} cannot take records for now: {error}");
                }
            })?;
            state.disk_refuses = false;
            if !appended.duplicate {
                state.unverified.forget(batch.header());
            }
            // Kafka also reports the timestamp of a batch that it recognises as a retry.
            let stamped = appended.duplicate || batch.header().timestamp_type() == TimestampType::LogAppendTime;
            let mut receipt = Receipt {
                base: appended.base,
                next: appended.next,
                append_time_ms: stamped.then_some(appended.max_timestamp_ms),
                log_start: state.log.bounds().start,
                partition: self.clone(),
                acks,
                access: Access { leader_epoch: access.broker.map(|_| state.leader.epoch), ..access },
                unclean_elections: state.unclean_elections,
                acknowledged_at_once: false,
            };
            receipt.acknowledged_at_once = matches!(receipt.outcome(state, acks), Some(Ok(())));
            Ok(receipt)
        };
        self.change_with(append, |state| state.log.is_hastened_by(batch.header()))
    }

    /// Ends `producer`'s transaction in this partition.
    pub fn append_marker(self: &Arc<Self>, producer: Producer, marker: Marker) -> Result<Receipt, PartitionError> {
        let batch = marker_batch(producer, marker, self.services.clock.now_ms());
        self.append(&batch, Access::default(), Acks::Leader, None)
    }

    /// Moves the log start up to `before` (`None`: the high watermark), and returns the start once it is durable.
    /// `force` ignores the cleanup policy.
    pub async fn delete_records(
        self: &Arc<Self>,
        before: Option<KafkaOffset>,
        access: Access,
        force: bool,
    ) -> Result<KafkaOffset, PartitionError> {
        self.letting_linger(self.move_start(before, access, force)).await
    }

    async fn move_start(
        self: &Arc<Self>,
        before: Option<KafkaOffset>,
        access: Access,
        force: bool,
    ) -> Result<KafkaOffset, PartitionError> {
        let now = self.services.clock.now();
        let before = self.change(|state| {
            state.check_access(access)?;
            if !force && !state.config.log.delete {
                return Err(PartitionError::DeletionNotAllowed);
            }
            let bounds = state.log.bounds();
            let before = before.unwrap_or(bounds.high_watermark);
            if before.0 < 0 {
                return Err(OffsetOutOfRange { requested: before, start: bounds.start, end: bounds.end }.into());
            }
            state.log.truncate_prefix(before, now)?;
            state.flusher.hurry();
            Ok(before)
        })?;
        self.start_reaches(before).await
    }

    pub(super) async fn start_reaches(&self, offset: KafkaOffset) -> Result<KafkaOffset, PartitionError> {
        self.wait_for(|state| match (state.check_access(Access::default()), state.log.bounds().start) {
            (Err(error), _) => Some(Err(error)),
            (Ok(()), start) => (start >= offset).then_some(Ok(start)),
        })
        .await
    }
}
