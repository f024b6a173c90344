//! Reading a partition's whole log for the judge, past the fault rules and the journal.

use std::ops::ControlFlow;

use lowmark_cluster::{Bounds, Cluster, Isolation, Partition};
use lowmark_records::{KafkaOffset, batches, visit_fetched};

use crate::judge::{Holds, Snapshot, StoredBatch};

const READ_BYTES: usize = 16 << 20;

pub(super) type ReadError = Box<dyn std::error::Error + Send + Sync>;

/// Changes whenever the log does. The size gives away the cleaner, which may run at any time and moves no bound.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Outline {
    pub bounds: Bounds,
    size_bytes: u64,
}

impl Outline {
    pub fn of(partition: &Partition) -> Self {
        Self { bounds: partition.bounds(), size_bytes: partition.size_bytes() }
    }
}

pub(super) async fn take(cluster: &Cluster, partition: &Partition) -> Result<Snapshot, ReadError> {
    loop {
        let before @ Outline { bounds, .. } = Outline::of(partition);
        let mut log = Snapshot {
            start: bounds.start.0,
            last_stable: bounds.last_stable.0,
            end: bounds.end.0,
            ..Snapshot::default()
        };
        let read = async {
            read_all(cluster, partition, &mut log).await?;
            mark_readable(cluster, partition, &mut log).await
        };
        let outcome = read.await;
        // A rule or the cleaner may have cut the log meanwhile. A producer's appends do no harm: they only lengthen it.
        let after = Outline::of(partition);
        if after == before || (after.bounds.start == bounds.start && after.bounds.end > bounds.end) {
            return outcome.map(|()| log);
        }
    }
}

/// Lists every batch and offset, taking each stable record for aborted.
async fn read_all(cluster: &Cluster, partition: &Partition, log: &mut Snapshot) -> Result<(), ReadError> {
    let mut next = log.start;
    while next < log.end {
        let bytes = cluster.read(partition, KafkaOffset(next), READ_BYTES, Isolation::Replica).await?.records.load()?;
        if bytes.is_empty() {
            break;
        }
        for batch in batches(&bytes) {
            let batch = batch?;
            let (header, mut values) = (batch.header, Vec::new());
            batch.for_each_record(|record| {
                let offset = record.offset.0;
                let holds = match header.is_control() {
                    true => Holds::Marker,
                    false if offset < log.last_stable => Holds::Aborted,
                    false => Holds::Unstable,
                };
                if offset >= log.start {
                    log.offsets.insert(offset, holds);
                }
                if holds != Holds::Marker {
                    values
                        .push((offset, record.value.and_then(|value| str::from_utf8(value).ok()?.trim().parse().ok())));
                }
            })?;
            let (base, last, producer) = (header.base_offset.0, header.last_offset().0, header.producer());
            log.batches.push(StoredBatch { base, last, bytes: header.size_bytes, producer, values });
            next = last + 1;
        }
    }
    Ok(())
}

async fn mark_readable(cluster: &Cluster, partition: &Partition, log: &mut Snapshot) -> Result<(), ReadError> {
    let mut next = KafkaOffset(log.start);
    while next.0 < log.last_stable {
        let served = cluster.read(partition, next, READ_BYTES, Isolation::Committed).await?;
        let bytes = served.records.load()?;
        if bytes.is_empty() {
            break;
        }
        next = visit_fetched(&bytes, next, &served.aborted, |record| {
            log.offsets.insert(record.offset.0, Holds::Readable);
            ControlFlow::Continue(())
        })?;
    }
    Ok(())
}
