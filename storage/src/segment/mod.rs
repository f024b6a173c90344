//! A segment: a header, then batches and internal entries back to back.
//!
//! Only the newest segment takes appends, and no byte that a reader could have seen is ever changed: compaction and
//! suffix truncation write a new file. All else that is known of a segment is derived by replaying it.

pub(crate) mod draft;
pub(crate) mod header;
pub(crate) mod index;
pub(crate) mod lineage;
pub(crate) mod reader;
pub(crate) mod summary;
pub(crate) mod verify;
pub(crate) mod view;

use std::sync::Arc;

use lowmark_records::{AbortedTransaction, BatchHeader, KafkaOffset, Marker, Outcome};
use parking_lot::{Mutex, RwLock};

use crate::StorageError;
use crate::entry::{INTERNAL_BYTES, Internal};
use crate::folder::{Folder, Handle, INDEX, Name};
use crate::producers::Producers;
use header::{Cursor, SegmentHeader};
use index::{Index, Point};
use verify::Unverified;
use view::View;

/// What readers share with the log.
#[derive(Debug)]
pub(crate) struct Files {
    pub name: Name,
    pub data: Handle,
    pub index: RwLock<Index>,
    pub unverified: Mutex<Unverified>,
}

impl Files {
    /// The first `unread_bytes` of the file were neither written nor replayed by this process.
    pub fn new(name: Name, data: Handle, index: Index, unread_bytes: u64) -> Arc<Self> {
        Arc::new(Self {
            name,
            data,
            index: RwLock::new(index),
            unverified: Mutex::new(Unverified::below(unread_bytes)),
        })
    }

    /// Lets readers that hold these files go on once their names are removed.
    pub fn pin_if_shared(self: &Arc<Self>) -> Result<(), StorageError> {
        if Arc::strong_count(self) > 1 {
            self.data.pin()?;
            self.index.read().pin();
        }
        Ok(())
    }

    pub fn remove(self: &Arc<Self>, folder: &Folder) -> Result<(), StorageError> {
        self.pin_if_shared()?;
        folder.remove(&self.data.path)?;
        folder.remove(&folder.path(self.name, INDEX))
    }
}

/// An aborted transaction, kept with the segment that holds its marker.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Aborted {
    pub transaction: AbortedTransaction,
    pub marker_offset: KafkaOffset,
    /// Every transaction that ends later began at or after this offset.
    pub stable_after: KafkaOffset,
}

/// What a replay of the segment's entries adds up to.
#[derive(Clone, Debug)]
pub(crate) struct Contents {
    pub header_bytes: u64,
    pub size_bytes: u64,
    pub end: Cursor,
    /// Among the records, as stamped; -1 if there is none.
    pub max_timestamp_ms: i64,
    /// The first and the newest batch's time, by the lab's clock.
    pub first_ms: i64,
    pub newest_ms: i64,
    /// The earliest time at which a tombstone or marker here may go; `i64::MAX` if none may.
    pub delete_horizon_ms: i64,
    /// With their byte positions.
    pub internal: Arc<Vec<(u64, Internal)>>,
    pub aborted: Arc<Vec<Aborted>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub files: Arc<Files>,
    pub header: SegmentHeader,
    pub contents: Contents,
    pub synced_bytes: u64,
    /// The size that the index file describes; 0 if there is none.
    pub summarised_bytes: u64,
}

impl Segment {
    pub fn empty(name: Name, data: Handle, header: SegmentHeader, header_bytes: u64) -> Self {
        let contents = Contents {
            header_bytes,
            size_bytes: header_bytes,
            end: header.base,
            max_timestamp_ms: -1,
            first_ms: header.created_ms,
            newest_ms: i64::MIN,
            delete_horizon_ms: i64::MAX,
            internal: Arc::default(),
            aborted: Arc::default(),
        };
        let files = Files::new(name, data, Index::default(), 0);
        Self { files, header, contents, synced_bytes: 0, summarised_bytes: 0 }
    }

    pub fn id(&self) -> u64 {
        self.files.name.id
    }

    pub fn base(&self) -> KafkaOffset {
        self.header.base.next
    }

    pub fn next(&self) -> KafkaOffset {
        self.header.compacted.map_or(self.contents.end.next, |compacted| compacted.end)
    }

    /// The state that the following segment begins with.
    pub fn end(&self) -> Cursor {
        Cursor { next: self.next(), ..self.contents.end }
    }

    /// The size of the batches alone, which is what Kafka's size settings count.
    pub fn batch_bytes(&self) -> u64 {
        let Contents { size_bytes, header_bytes, internal, .. } = &self.contents;
        size_bytes.saturating_sub(header_bytes + (internal.len() * INTERNAL_BYTES) as u64)
    }

    /// The time from which the segment ages, by the lab's clock.
    pub fn newest_ms(&self) -> i64 {
        if self.batch_bytes() == 0 { self.header.created_ms } else { self.contents.newest_ms }
    }

    /// Takes in the batch just written at the end. If it ends a transaction, returns that transaction's first offset.
    pub fn record_batch(
        &mut self,
        batch: &BatchHeader,
        marker: Option<Marker>,
        written_ms: i64,
        producers: &mut Producers,
    ) -> Option<KafkaOffset> {
        let time_ms = self.header.lab_time_ms(batch, written_ms);
        if self.batch_bytes() == 0 {
            self.contents.first_ms = time_ms;
        }
        let contents = &mut self.contents;
        self.files.index.write().push(Point {
            offset: contents.end.next,
            position: contents.size_bytes,
            max_timestamp_ms: contents.max_timestamp_ms,
        });
        contents.size_bytes += batch.size_bytes as u64;
        contents.end.next = batch.next_offset();
        contents.newest_ms = contents.newest_ms.max(time_ms);
        if batch.record_count > 0 {
            contents.max_timestamp_ms = contents.max_timestamp_ms.max(batch.max_timestamp_ms);
            contents.delete_horizon_ms = contents.delete_horizon_ms.min(batch.delete_horizon_ms().unwrap_or(i64::MAX));
        }

        let first_offset = producers.apply(batch, marker, written_ms)?;
        if marker?.outcome == Outcome::Abort {
            Arc::make_mut(&mut contents.aborted).push(Aborted {
                transaction: AbortedTransaction { producer_id: batch.producer_id, first_offset },
                marker_offset: batch.last_offset(),
                stable_after: producers.first_open_offset().unwrap_or(batch.next_offset()),
            });
        }
        Some(first_offset)
    }

    /// Takes in the internal entry just written at the end.
    pub fn record_internal(&mut self, entry: Internal) {
        let contents = &mut self.contents;
        Arc::make_mut(&mut contents.internal).push((contents.size_bytes, entry));
        contents.size_bytes += INTERNAL_BYTES as u64;
        contents.end.pass(&entry);
    }

    pub fn view(&self) -> View {
        View {
            files: self.files.clone(),
            header: self.header,
            offsets: self.base()..self.next(),
            bytes: self.contents.header_bytes..self.contents.size_bytes,
            max_timestamp_ms: self.contents.max_timestamp_ms,
            internal: self.contents.internal.clone(),
        }
    }
}
