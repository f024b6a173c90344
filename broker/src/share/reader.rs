//! Reading a share session's partitions, and locking what was read.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use kafka_protocol::ResponseError;
use lowmark_cluster::{Access, Cluster, Isolation, OffsetQuery, Partition, PartitionError, Records, Served};
use lowmark_groups::{
    Acquired, Coordinator, FetchedBatch, OffsetReset, PartitionId, Quota, Refusal, ShareAccess, SharePosition,
};
use lowmark_records::{AbortedTransaction, BatchError, KafkaOffset, Outcome, batches};
use tokio::time::{Instant, timeout_at};

use super::SessionKey;
use crate::group::Groups;

/// The most that one fetch reads from one partition, but for a larger first batch. It usually locks far less.
const MAX_READ_BYTES: usize = 512 << 10;

#[derive(Clone, Copy)]
pub(crate) struct ShareLimits {
    pub quota: Quota,
    pub max_bytes: usize,
    pub max_wait: Duration,
}

/// The records that were locked in one partition, and the batches that hold them.
pub(crate) struct Delivery {
    pub acquired: Vec<Acquired>,
    pub served: Served,
}

/// One member's dealings with the partitions that one broker leads.
pub(crate) struct ShareReader<'a> {
    pub cluster: &'a Cluster,
    pub groups: &'a Groups,
    pub key: &'a SessionKey,
}

type Outcomes = Vec<Result<Option<Delivery>, Refusal>>;

impl ShareReader<'_> {
    /// The partition, if it exists and this broker leads it.
    pub fn find(&self, (topic_id, index): PartitionId) -> Result<Arc<Partition>, PartitionError> {
        let topic = self.cluster.topic_by_id(topic_id).ok_or(PartitionError::UnknownTopicId)?;
        let partition = topic.partition(index).ok_or(PartitionError::Unknown)?;
        partition.check_access(Access { broker: Some(self.key.broker), ..Access::default() })?;
        Ok(partition.clone())
    }

    /// Why there is no such partition, if there is none.
    pub fn find_missing(&self, id: PartitionId) -> Option<Refusal> {
        let error = self.find(id).err()?;
        matches!(error, PartitionError::UnknownTopicId | PartitionError::Unknown).then(|| refusal(error))
    }

    pub fn access(&self, id: PartitionId, partition: &Partition) -> ShareAccess<'_> {
        let SessionKey { group_id, member_id, .. } = self.key;
        ShareAccess { group_id, member_id, partition: id, leader_epoch: partition.leader().epoch }
    }

    /// Runs a step of the group coordinator. Share consumers know no coordinator errors here, but retry this one.
    pub async fn step<T>(&self, action: impl FnOnce(&mut Coordinator, i64) -> T) -> Result<T, Refusal> {
        let outcome = self.groups.step(None, action).await;
        outcome.map_err(|_| Refusal::new(ResponseError::KafkaStorageError, "The share state cannot be stored."))
    }

    /// Waits until some records are locked, a partition fails, or the time is up. It calls `on_park` before the first
    /// wait. The outcomes are in the order of `ids`.
    pub async fn poll(&self, ids: &[PartitionId], limits: ShareLimits, on_park: impl FnOnce()) -> Outcomes {
        let deadline = Instant::now() + limits.max_wait;
        let mut changes: Vec<_> = ids.iter().filter_map(|&id| Some(self.find(id).ok()?.subscribe())).collect();
        changes.push(self.groups.watch_share_state());
        let mut on_park = Some(on_park);
        loop {
            let (outcomes, saw_records) = self.read_all(ids, limits).await;
            if outcomes.iter().any(|outcome| !matches!(outcome, Ok(None))) || Instant::now() >= deadline {
                return outcomes;
            }
            // Another member took them first, or they were not for consumers. There may be more behind them.
            if saw_records {
                tokio::task::yield_now().await;
                continue;
            }
            if let Some(on_park) = on_park.take() {
                on_park();
            }
            let _ = timeout_at(deadline, select_all(changes.iter_mut().map(|change| Box::pin(change.changed())))).await;
            for change in &mut changes {
                change.mark_unchanged();
            }
        }
    }

    /// Reads each partition once. The flag says whether any had a batch to look at.
    async fn read_all(&self, ids: &[PartitionId], mut limits: ShareLimits) -> (Outcomes, bool) {
        let partitions: Vec<_> = ids.iter().map(|&id| self.find(id).map_err(refusal)).collect();
        let located = self.step(|coordinator, now_ms| {
            let positions = ids.iter().zip(&partitions).map(|(&id, partition)| {
                let partition = partition.as_ref().map_err(Clone::clone)?;
                coordinator.share_position(&self.access(id, partition), partition.bounds().start.0, now_ms)
            });
            (positions.collect::<Vec<_>>(), coordinator.config_of(&self.key.group_id).share.clone())
        });
        let (positions, config) = match located.await {
            Ok(located) => located,
            Err(refusal) => return (ids.iter().map(|_| Err(refusal.clone())).collect(), false),
        };
        let isolation = if config.read_committed { Isolation::Committed } else { Isolation::Uncommitted };
        let mut outcomes = Vec::with_capacity(ids.len());
        let mut saw_records = false;
        for ((&id, partition), position) in ids.iter().zip(partitions).zip(positions) {
            let read = async {
                let partition = partition?;
                let offset = match position? {
                    SharePosition::At(offset) => offset,
                    SharePosition::Unknown => {
                        let start = self.start(id, &partition, config.offset_reset).await?;
                        // Kafka loads share-partitions one by one, and answers with the first that has records.
                        if saw_records && self.cluster.config().kafka_pace() {
                            return Ok(None);
                        }
                        start
                    }
                    SharePosition::Full => return Ok(None),
                };
                let is_full = limits.quota.max_records <= 0 || limits.max_bytes == 0;
                if is_full || offset >= partition.bounds().limit(isolation).0 {
                    return Ok(None);
                }
                let max_bytes = limits.max_bytes.min(MAX_READ_BYTES);
                let served = match self.cluster.read(&partition, KafkaOffset(offset), max_bytes, isolation).await {
                    // The log's start has just moved, which wakes this fetch again.
                    Err(PartitionError::OutOfRange(_)) => return Ok(None),
                    other => other.map_err(refusal)?,
                };
                saw_records |= served.records.size_bytes() > 0;
                self.acquire(&self.access(id, &partition), offset, served, limits.quota).await
            };
            let outcome = read.await;
            if let Ok(Some(Delivery { acquired, served })) = &outcome {
                limits.quota.max_records -= acquired.iter().map(|run| run.offsets.end - run.offsets.start).sum::<i64>();
                limits.max_bytes = limits.max_bytes.saturating_sub(served.records.size_bytes());
            }
            outcomes.push(outcome);
        }
        (outcomes, saw_records)
    }

    /// Gives a partition that the group has never read its start offset.
    async fn start(&self, id: PartitionId, partition: &Partition, reset: OffsetReset) -> Result<i64, Refusal> {
        let query = match reset {
            OffsetReset::Earliest => OffsetQuery::Earliest,
            OffsetReset::Latest => OffsetQuery::Latest,
            OffsetReset::ByDuration(ms) => {
                OffsetQuery::AtOrAfter(self.cluster.clock().now_ms().saturating_sub(ms).max(0))
            }
        };
        let found = partition.list_offset(query, Isolation::Uncommitted, Access::default()).await.map_err(refusal)?;
        // As in Kafka, the client retries until a record is young enough.
        let start =
            found.ok_or_else(|| Refusal::new(ResponseError::OffsetNotAvailable, "No record is that new."))?.offset.0;
        self.step(|coordinator, now_ms| coordinator.start_share(&self.access(id, partition), start, now_ms)).await??;
        Ok(start)
    }

    /// Locks what it can of `served`, and keeps only the batches from the first locked record to the last.
    async fn acquire(
        &self,
        access: &ShareAccess<'_>,
        offset: i64,
        mut served: Served,
        quota: Quota,
    ) -> Result<Option<Delivery>, Refusal> {
        let bytes = served.records.load().map_err(|error| refusal(error.into()))?;
        let (fetched, sizes) = list_batches(&bytes, &served.aborted).map_err(|error| refusal(error.into()))?;
        let acquired = self.step(|coordinator, now_ms| coordinator.acquire(access, offset, &fetched, quota, now_ms));
        let acquired = acquired.await??;
        let (Some(first), Some(last)) = (acquired.first(), acquired.last()) else { return Ok(None) };
        let skipped = fetched.partition_point(|batch| batch.offsets.end <= first.offsets.start);
        let kept = fetched.partition_point(|batch| batch.offsets.start < last.offsets.end);
        let span = sizes[..skipped].iter().sum::<usize>()..sizes[..kept].iter().sum::<usize>();
        served.records = Records::Loaded(bytes.slice(span));
        served.next = KafkaOffset(last.offsets.end);
        Ok(Some(Delivery { acquired, served }))
    }
}

/// The batches of a read, and the size of each. The broker filters `aborted` transactions, as a share consumer cannot.
fn list_batches(bytes: &[u8], aborted: &[AbortedTransaction]) -> Result<(Vec<FetchedBatch>, Vec<usize>), BatchError> {
    let mut not_begun = aborted.to_vec();
    not_begun.sort_unstable_by_key(|transaction| std::cmp::Reverse(transaction.first_offset));
    let mut aborting = HashSet::new();
    let (mut fetched, mut sizes) = (Vec::new(), Vec::new());
    for batch in batches(bytes) {
        let batch = batch?;
        let header = &batch.header;
        while let Some(begun) = not_begun.pop_if(|transaction| transaction.first_offset <= header.last_offset()) {
            aborting.insert(begun.producer_id);
        }
        if batch.marker()?.is_some_and(|marker| marker.outcome == Outcome::Abort) {
            aborting.remove(&header.producer_id);
        }
        let is_aborted = header.is_transactional() && aborting.contains(&header.producer_id);
        // As in Kafka, a marker is delivered, and the client acknowledges it as a gap.
        let is_deliverable = (header.is_control() || !is_aborted) && header.record_count > 0;
        fetched.push(FetchedBatch { offsets: header.base_offset.0..header.next_offset().0, is_deliverable });
        sizes.push(header.size_bytes);
    }
    Ok((fetched, sizes))
}

pub(crate) fn refusal(error: PartitionError) -> Refusal {
    Refusal::new(error.code(), error.to_string())
}
