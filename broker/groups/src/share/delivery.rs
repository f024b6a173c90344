//! Delivering a share group's records: what ShareFetch and ShareAcknowledge ask of the coordinator.
//!
//! A fetch has two steps, since the log is read between them: [`Coordinator::share_position`] says where to read, and
//! [`Coordinator::acquire`] locks those of the records that are still available.

use std::ops::Range;

use kafka_protocol::ResponseError;

use super::partition::{NO_START, SharePartition};
use super::{PartitionId, ShareChange, StoredPartition};
use crate::coordinator::Group;
use crate::step::Step;
use crate::{Coordinator, Refusal};

/// One member's dealings with one share-partition, at its leader.
#[derive(Clone, Copy, Debug)]
pub struct ShareAccess<'a> {
    /// The group.
    pub group_id: &'a str,
    /// The member. As in Kafka, nothing checks that it is one.
    pub member_id: &'a str,
    /// The topic id and the index.
    pub partition: PartitionId,
    /// The partition's present leader epoch.
    pub leader_epoch: i32,
}

/// Where a share group reads a partition next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SharePosition {
    /// It has never read it. The caller follows `share.auto.offset.reset`, and calls [`Coordinator::start_share`].
    Unknown,
    /// From this offset.
    At(i64),
    /// Nowhere, until some of the records in flight are released or done.
    Full,
}

/// A batch that was read from the log.
#[derive(Clone, Debug)]
pub struct FetchedBatch {
    /// Its offsets.
    pub offsets: Range<i64>,
    /// False for an emptied batch and, under `read_committed`, an aborted one.
    pub is_deliverable: bool,
}

impl FetchedBatch {
    /// Returns the first offset, from this batch on, that may be delivered.
    pub(super) fn gone_until(&self) -> i64 {
        if self.is_deliverable { self.offsets.start } else { self.offsets.end }
    }
}

/// How many records a fetch asks for.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    /// No further batch is begun once this many are locked.
    pub max_records: i64,
    /// About how many new records are kept together, should they come again.
    pub batch_size: i64,
    /// Stop at `max_records` even inside a batch (KIP-1206).
    pub is_strict: bool,
}

/// Records that were locked for a member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acquired {
    /// Their offsets.
    pub offsets: Range<i64>,
    /// How often they have been delivered, counting this time.
    pub deliveries: i16,
}

/// What a member says of records that it holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acknowledgement {
    /// Their offsets. The range is not empty.
    pub offsets: Range<i64>,
    /// What becomes of them.
    pub kind: AcknowledgeType,
}

/// Kafka's acknowledge types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AcknowledgeType {
    /// There is no record at the offset.
    Gap,
    /// It was processed.
    Accept,
    /// Deliver it again, unless that would pass the delivery count limit.
    Release,
    /// It cannot be processed.
    Reject,
    /// The member needs more time (KIP-1222).
    Renew,
}

impl Coordinator {
    /// Where to read next. What lies below `log_start` is skipped.
    pub fn share_position(
        &mut self,
        access: &ShareAccess,
        log_start: i64,
        now_ms: i64,
    ) -> Result<SharePosition, Refusal> {
        let position = self.edit_share_partition(access, now_ms, |partition, step| {
            if !partition.has_start() {
                return (SharePosition::Unknown, false);
            }
            let skipped = partition.follow_log_start(log_start, &step.config.share);
            (partition.next_offset(&step.config.share).map_or(SharePosition::Full, SharePosition::At), skipped)
        });
        let unassigned = "No member of the group has been assigned the partition.";
        position.ok().flatten().ok_or_else(|| Refusal::new(ResponseError::UnknownServerError, unassigned))
    }

    /// Gives a share-partition its first start offset, unless it has one by now.
    pub fn start_share(&mut self, access: &ShareAccess, start: i64, now_ms: i64) -> Result<(), Refusal> {
        self.share_step(access.group_id, now_ms, |group, step| {
            if group.partitions().get(&access.partition).is_some_and(|partition| !partition.has_start()) {
                let stored = StoredPartition { start, runs: Vec::new() };
                group.write(ShareChange::Partition(access.partition, Some(stored)), step);
                group.edit_partition(access.partition, step, |partition, _| (partition.reported.take(), false));
            }
        })
    }

    /// Locks records of `batches`, which were read from `fetch_offset`.
    pub fn acquire(
        &mut self,
        access: &ShareAccess,
        fetch_offset: i64,
        batches: &[FetchedBatch],
        quota: Quota,
        now_ms: i64,
    ) -> Result<Vec<Acquired>, Refusal> {
        let acquired = self.edit_share_partition(access, now_ms, |partition, step| {
            if !partition.has_start() {
                return (Vec::new(), false);
            }
            let config = &step.config.share;
            let lock = (access.member_id, step.after(config.lock_duration_ms));
            partition.acquire(lock, fetch_offset, batches, quota, config)
        });
        Ok(acquired?.unwrap_or_default())
    }

    /// Applies all of a member's acknowledgements for one partition, or none. They are in order of offset.
    pub fn acknowledge(
        &mut self,
        access: &ShareAccess,
        acknowledgements: &[Acknowledgement],
        now_ms: i64,
    ) -> Result<(), Refusal> {
        let outcome = self.edit_share_partition(access, now_ms, |partition, step| {
            let config = &step.config.share;
            let renewed_until_ms = step.after(config.lock_duration_ms);
            let outcome = partition.acknowledge(access.member_id, acknowledgements, renewed_until_ms, config);
            let must_store = outcome.is_ok();
            (outcome, must_store)
        });
        let unread = || Refusal::new(ResponseError::UnknownTopicOrPartition, "The group has not read the partition.");
        outcome?.ok_or_else(unread)?
    }

    /// Releases all that a member holds in these partitions, as when its share session ends.
    pub fn release_share_locks(&mut self, group_id: &str, member_id: &str, partitions: &[PartitionId], now_ms: i64) {
        self.step(group_id, now_ms, |group, step| {
            let Group::Share(group) = group else { return };
            for &id in partitions {
                group.edit_partition(id, step, |partition, step| {
                    ((), partition.release_where(|holder, _| holder == member_id, &step.config.share))
                });
            }
        });
    }

    /// Forgets what Kafka keeps only in memory. It stores a start offset when a delivery ends, so where none has,
    /// `share.auto.offset.reset` decides anew.
    pub fn unload_share_partitions(&mut self, group_id: &str, chosen: impl Fn(PartitionId) -> bool, now_ms: i64) {
        self.step(group_id, now_ms, |group, step| {
            let Group::Share(group) = group else { return };
            for id in group.partitions_where(chosen) {
                if group.partitions()[&id].has_unstored_start() {
                    let stored = StoredPartition { start: NO_START, runs: Vec::new() };
                    group.write(ShareChange::Partition(id, Some(stored)), step);
                } else {
                    group.edit_partition(id, step, |partition, _| (partition.reload(), false));
                }
            }
        });
    }

    /// A group that does not exist has no share-partitions either, and clients retry that.
    fn edit_share_partition<T>(
        &mut self,
        access: &ShareAccess,
        now_ms: i64,
        change: impl FnOnce(&mut SharePartition, &Step) -> (T, bool),
    ) -> Result<Option<T>, Refusal> {
        let outcome = self.share_step(access.group_id, now_ms, |group, step| {
            group.edit_partition(access.partition, step, |partition, step| {
                partition.follow_leader(access.leader_epoch);
                change(partition, step)
            })
        });
        outcome.map_err(|refusal| Refusal { error: ResponseError::UnknownTopicOrPartition, ..refusal })
    }
}
