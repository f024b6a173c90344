//! The one long-poll loop, which serves both protocols.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use lowmark_records::KafkaOffset;
use lowmark_storage::{Isolation, ReadRequest};
use tokio::time::{Instant, timeout_at};

use crate::{Access, Call, Cluster, Partition, PartitionError, Served};

/// One partition of a poll.
#[derive(Clone, Debug)]
pub struct PartitionFetch {
    /// An error here is the answer for this partition, and ends the poll at once like any other.
    pub partition: Result<Arc<Partition>, PartitionError>,
    pub offset: KafkaOffset,
    pub max_bytes: usize,
    pub access: Access,
    pub last_fetched_epoch: Option<i32>,
}

#[derive(Clone, Copy, Debug)]
pub struct PollLimits {
    pub min_bytes: usize,
    /// Of all partitions together. The first batch found is returned whole, even above this and its partition's limit.
    pub max_bytes: usize,
    pub max_wait: Duration,
    pub isolation: Isolation,
}

impl PartitionFetch {
    /// A read that checks nothing about leadership.
    pub fn new(partition: Arc<Partition>, offset: KafkaOffset, max_bytes: usize) -> Self {
        Self { partition: Ok(partition), offset, max_bytes, access: Access::default(), last_fetched_epoch: None }
    }
}

/// Reads each partition once. The flag says whether that is reason enough to answer.
async fn read_all(fetches: &[PartitionFetch], limits: PollLimits) -> (Vec<Result<Served, PartitionError>>, bool) {
    let (mut results, mut total_bytes, mut urgent) = (Vec::with_capacity(fetches.len()), 0, fetches.is_empty());
    let mut counted_bytes = 0;
    for fetch in fetches {
        let request = ReadRequest {
            offset: fetch.offset,
            max_bytes: fetch.max_bytes.min(limits.max_bytes.saturating_sub(total_bytes)),
            at_least_one_batch: total_bytes == 0,
            isolation: limits.isolation,
        };
        let result = match &fetch.partition {
            Ok(partition) => partition.read(request, fetch.access, fetch.last_fetched_epoch).await,
            Err(error) => Err(error.clone()),
        };
        match &result {
            Ok(served) if served.diverged.is_none() => {
                let size = served.records.size_bytes();
                total_bytes += size;
                // Kafka fills a read up to its limit with a piece of the next batch, which counts towards the minimum.
                let is_full = served.next < served.bounds.limit(limits.isolation);
                counted_bytes += if is_full { size.max(request.max_bytes) } else { size };
            }
            _ => urgent = true,
        }
        results.push(result);
    }
    (results, urgent || counted_bytes >= limits.min_bytes)
}

impl Cluster {
    /// Reads `fetches`, waiting until there are enough bytes, any partition has an error, or the time is up. A
    /// truncation, deletion or leader change wakes it like an append. The results are in the order of `fetches`.
    pub async fn poll(
        &self,
        fetches: &[PartitionFetch],
        limits: PollLimits,
        call: &Call,
    ) -> Vec<Result<Served, PartitionError>> {
        let partitions = fetches.iter().filter_map(|fetch| fetch.partition.as_ref().ok());
        let mut changes: Vec<_> = partitions.map(|partition| partition.subscribe()).collect();
        let mut deadline = None;
        loop {
            let (results, enough) = read_all(fetches, limits).await;
            // A request that repeats its partitions could otherwise hold any amount of memory while it waits.
            let may_wait = || !limits.max_wait.is_zero() && fetches.len() <= self.partition_count();
            if enough || !may_wait() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return results;
            }
            drop(results);
            let deadline = *deadline.get_or_insert_with(|| {
                self.0.hooks.parked(call);
                Instant::now() + limits.max_wait
            });
            let _ = timeout_at(deadline, select_all(changes.iter_mut().map(|change| Box::pin(change.changed())))).await;
            changes.iter_mut().for_each(|change| change.mark_unchanged());
        }
    }

    /// Reads one partition without waiting and without the hooks: for the broker's own use, and the lab's.
    pub async fn read(
        &self,
        partition: &Partition,
        offset: KafkaOffset,
        max_bytes: usize,
        isolation: Isolation,
    ) -> Result<Served, PartitionError> {
        let request = ReadRequest { offset, max_bytes, at_least_one_batch: true, isolation };
        partition.read(request, Access::default(), None).await
    }
}
