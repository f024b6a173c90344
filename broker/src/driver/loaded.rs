//! A coordinator's state in memory, and its traffic with its log.

use std::time::Instant;

use kafka_protocol::ResponseError;
use lowmark_cluster::{Cluster, InternalLog, Membership, PartitionError, Receipt, Replayed};
use lowmark_records::{Marker, Producer, Record as LogRecord};
use tokio::sync::watch;

use super::{Machine, log_error};

/// A step's records are one atomic batch, unless they pass this size, as the tombstones of a vast group may.
const BATCH_BYTES: usize = 4 << 20;

pub(crate) struct Loaded<M> {
    pub machine: M,
    log: InternalLog,
    last_write: Option<Receipt>,
    /// An append failed, so the state is ahead of the log.
    failed: bool,
    /// Who coordinated what at the last step.
    membership: Membership,
    membership_changes: watch::Receiver<Membership>,
}

/// The outcome of a step, which may not be told before the writes that it rests on are durable.
pub(crate) struct Unconfirmed<T> {
    pub value: T,
    pub last_write: Option<Receipt>,
}

impl<T> Unconfirmed<T> {
    pub async fn confirmed(self) -> Result<T, ResponseError> {
        if let Some(receipt) = self.last_write {
            receipt.acknowledged().await.map_err(log_error)?;
        }
        Ok(self.value)
    }
}

impl<M: Machine> Loaded<M> {
    /// Replays `log` into the empty `machine`, which has been the coordinator since `since_ms`.
    pub(super) async fn replay(
        cluster: &Cluster,
        log: InternalLog,
        mut machine: M,
        since_ms: i64,
    ) -> Result<Self, PartitionError> {
        let began = Instant::now();
        log.replay(|entry| {
            if let (Err(error), Replayed::Record { record, .. }) = (machine.replay(entry), entry) {
                tracing::warn!("skipped offset {} of {}: {error}", record.offset, M::TOPIC);
            }
        })
        .await?;
        // Members could not be heard during the replay, so it does not count against their sessions.
        machine.resume(cluster.clock().now_ms().min(since_ms + began.elapsed().as_millis() as i64));
        let mut membership_changes = cluster.watch_membership();
        let membership = membership_changes.borrow_and_update().clone();
        Ok(Self { machine, log, last_write: None, failed: false, membership, membership_changes })
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.failed && self.log.is_current()
    }

    pub(super) fn catch_up(&mut self, cluster: &Cluster) {
        let now_ms = cluster.clock().now_ms();
        if self.membership_changes.has_changed().unwrap_or(false) {
            let new = self.membership_changes.borrow_and_update().clone();
            let old = std::mem::replace(&mut self.membership, new.clone());
            let profile = cluster.config().profile();
            self.machine
                .hand_over(|key| old.coordinator_for(key, profile) != new.coordinator_for(key, profile), now_ms);
        }
        self.machine.catch_up(cluster, now_ms);
    }

    pub(super) fn unconfirmed<T>(&self, value: T) -> Unconfirmed<T> {
        Unconfirmed { value, last_write: self.last_write.clone() }
    }

    /// Fails while the log has fewer replicas in sync than `min.insync.replicas`.
    pub fn check_replicas(&self) -> Result<(), ResponseError> {
        self.log.partition().check_enough_replicas().map_err(log_error)
    }

    /// Appends the records of the steps so far, and passes on their other effects.
    pub(super) fn flush(&mut self) -> Result<(), PartitionError> {
        let outcome = self.machine.flush(|records| {
            let mut batch = Vec::new();
            let mut batch_bytes = 0;
            for record in records {
                if batch_bytes >= BATCH_BYTES {
                    self.last_write = Some(self.log.append(std::mem::take(&mut batch), None)?);
                    batch_bytes = 0;
                }
                batch_bytes += record.key.iter().chain(&record.value).map(|bytes| bytes.len()).sum::<usize>();
                batch.push(record);
            }
            if !batch.is_empty() {
                self.last_write = Some(self.log.append(batch, None)?);
            }
            Ok(self.last_write.clone())
        });
        if let Err(error) = &outcome {
            self.failed = true;
            if self.log.is_current() {
                tracing::warn!("the coordinator cannot write to {}, and will load it again: {error}", M::TOPIC);
            }
        }
        outcome
    }

    /// Appends at least one record that counts only once `producer` commits. The log may refuse them, so the caller
    /// applies them afterwards.
    pub fn append_in_transaction(
        &mut self,
        records: impl Iterator<Item = LogRecord>,
        producer: Producer,
    ) -> Result<(), ResponseError> {
        self.last_write = Some(self.log.append(records, Some(producer)).map_err(log_error)?);
        Ok(())
    }

    /// Appends a transaction's marker. The caller applies it afterwards.
    pub fn append_marker(&mut self, producer: Producer, marker: Marker) -> Result<Receipt, PartitionError> {
        let receipt = self.log.append_marker(producer, marker)?;
        self.last_write = Some(receipt.clone());
        Ok(receipt)
    }
}
