//! Reading a partition's whole log for the judge, past the fault rules and the journal.

use std::ops::ControlFlow;

use lowmark_cluster::{Bounds, Cluster, Isolation, Partition};
use lowmark_records::{KafkaOffset, batches, visit_fetched};

use crate::judge::{Holds, Snapshot, StoredRecord};

const READ_BYTES: usize = 16 << 20;

pub(super) type ReadError = Box<dyn std::error::Error + Send + Sync>;

/// This changes whenever the log does. The size gives away the cleaner, which may run at any time and moves no bound.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Extent {
    pub bounds: Bounds,
    size_bytes: u64,
}

impl Extent {
    pub fn of(partition: &Partition) -> Self {
        Self { bounds: partition.bounds(), size_bytes: partition.size_bytes() }
    }
}

pub(super) async fn take(cluster: &Cluster, partition: &Partition) -> Result<Snapshot, ReadError> {
    loop {
        let before @ Extent { bounds, .. } = Extent::of(partition);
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
        let after = Extent::of(partition);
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
            let header = batch.header;
            batch.for_each_record(|record| {
                let offset = record.offset.0;
                let holds = if header.is_control() {
                    Holds::Marker
                } else if offset < log.last_stable {
                    Holds::Aborted
                } else {
                    Holds::Unstable
                };
                if offset >= log.start {
                    log.offsets.insert(offset, holds);
                }
                if holds != Holds::Marker {
                    log.records.push(StoredRecord {
                        offset,
                        batch_base: header.base_offset.0,
                        value: record.value.and_then(|value| str::from_utf8(value).ok()?.trim().parse().ok()),
                        is_idempotent: header.producer().is_some(),
                    });
                }
            })?;
            next = header.last_offset().0 + 1;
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
