//! One cleaning: map the dirty keys, then rewrite every source. It runs without the log's lock.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use lowmark_records::{Batch, BatchError, KafkaOffset, Marker};

use super::filter::{Filter, KeyMap, Transactions};
use crate::entry::Internal;
use crate::folder::Folder;
use crate::producers::Producers;
use crate::segment::draft::Draft;
use crate::segment::header::{Compacted, SegmentHeader};
use crate::segment::reader::{Entry, Reader};
use crate::segment::{Aborted, Files, Segment};
use crate::{Fsync, LogConfig, Now, StorageError, Wait};

/// A cleaning, to be run without the log's lock and handed back to [`crate::Log::end_cleaning`].
#[derive(Debug)]
#[must_use]
pub struct Cleaning {
    pub(super) folder: Arc<Folder>,
    pub(super) config: LogConfig,
    pub(super) generation: u64,
    pub(super) now: Now,
    pub(super) sources: Vec<Segment>,
    pub(super) dirty: Range<KafkaOffset>,
    pub(super) unsynced: Vec<Arc<Files>>,
    pub(super) aborted: Vec<Arc<Vec<Aborted>>>,
    pub(super) producers: Producers,
    pub(super) max_keys: usize,
}

#[derive(Debug)]
#[must_use]
pub struct Cleaned {
    pub(super) generation: u64,
    pub(super) now: Now,
    pub(super) drafts: Result<Vec<Draft>, StorageError>,
}

enum Item<'a> {
    Batch(Batch<'a>, Option<Marker>),
    Internal(Internal),
}

enum Stop {
    Enough,
    Unreadable(BatchError),
    Failed(StorageError),
}

impl Cleaning {
    /// Lowers the number of keys that this pass tracks.
    pub fn with_max_keys(self, max_keys: usize) -> Self {
        Self { max_keys: max_keys.clamp(1, self.max_keys), ..self }
    }

    /// Blocks.
    pub fn run(self) -> Cleaned {
        Cleaned { generation: self.generation, now: self.now, drafts: self.rewrite() }
    }

    fn rewrite(&self) -> Result<Vec<Draft>, StorageError> {
        if self.config.fsync != Fsync::Never {
            // What justifies dropping a record must be durable first: its successor, and the last cleaning's result.
            self.unsynced.iter().try_for_each(|files| self.folder.sync_file(&files.data))?;
            self.folder.sync_names()?;
        }
        let (keys, mapped_to) = self.map_keys()?;
        let sources = &self.sources[..self.sources.partition_point(|source| source.base() < mapped_to).max(1)];
        let mut filter = Filter {
            keys,
            mapped: self.dirty.start..mapped_to,
            round_end: self.dirty.end,
            transactions: Transactions::new(&self.aborted),
            producers: &self.producers,
            now_ms: self.now.ms(),
            delete_retention_ms: self.config.delete_retention_ms,
            next_horizon_ms: i64::MAX,
        };
        self.groups(sources).map(|group| self.rewrite_group(group, &mut filter)).collect()
    }

    /// Visits the entries of `source` from `position` on.
    fn each(
        &self,
        source: &Segment,
        mut position: u64,
        mut visit: impl FnMut(Item<'_>) -> Result<(), Stop>,
    ) -> Result<ControlFlow<()>, StorageError> {
        // A wrong base offset would pass into the new segment, where nothing could tell it from a gap.
        let view = source.view();
        view.verify(view.first_point(), view.bytes.end, Wait::Block)?;
        let mut reader = Reader::scanning(&source.files.data, source.contents.size_bytes);
        while position < source.contents.size_bytes {
            self.folder.ensure_online()?;
            let entry = reader.entry(position)?;
            let item = match entry {
                Entry::Internal(entry) => Item::Internal(entry),
                Entry::Batch(header) => {
                    reader.batch(position, header).map(|(batch, marker)| Item::Batch(batch, marker))?
                }
            };
            match visit(item) {
                Ok(()) => position += entry.size_bytes(),
                Err(Stop::Enough) => return Ok(ControlFlow::Break(())),
                Err(Stop::Unreadable(error)) => return Err(reader.damage(position, error).into()),
                Err(Stop::Failed(error)) => return Err(error),
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The newest offset of each dirty key, and the offset up to which there was room for them.
    fn map_keys(&self) -> Result<(KeyMap, KafkaOffset), StorageError> {
        let (mut keys, mut full_at) = (KeyMap::new(self.max_keys), None);
        let mut transactions = Transactions::new(&self.aborted);
        for source in self.sources.iter().filter(|source| source.next() > self.dirty.start) {
            let flow = self.each(source, source.view().seek(self.dirty.start, Wait::Block)?, |item| {
                let Item::Batch(batch, _) = item else { return Ok(()) };
                if batch.header.is_control() || transactions.is_aborted(&batch.header) {
                    return Ok(());
                }
                let mapped = batch.for_each_record(|record| {
                    if full_at.is_some() {
                        return;
                    }
                    let Some(key) = record.key else { return };
                    if record.offset >= self.dirty.start && !keys.insert(key, record.offset) {
                        full_at = Some(record.offset);
                    }
                });
                mapped.map_err(Stop::Unreadable)?;
                full_at.map_or(Ok(()), |_| Err(Stop::Enough))
            })?;
            if flow.is_break() {
                break;
            }
        }
        Ok((keys, full_at.unwrap_or(self.dirty.end).max(self.dirty.start)))
    }

    /// Neighbours that fit in one segment merge, if their records age by the same advance of the clock.
    fn groups<'a>(&self, mut sources: &'a [Segment]) -> impl Iterator<Item = &'a [Segment]> {
        std::iter::from_fn(move || {
            let first = sources.first()?;
            let advance_ms = advance_of(sources, first);
            let (mut count, mut bytes) = (1, first.batch_bytes());
            for source in &sources[1..] {
                bytes += source.batch_bytes();
                let ages_alike = source.batch_bytes() == 0 || source.header.advance_ms == advance_ms;
                // The start may reach a snapshot during the cleaning, and all that lies before it is then removed.
                let keeps_snapshot = first.is_snapshot() || !source.is_snapshot();
                if bytes > self.config.segment_bytes || !ages_alike || !keeps_snapshot {
                    break;
                }
                count += 1;
            }
            sources.split_off(..count)
        })
    }

    fn rewrite_group(&self, group: &[Segment], filter: &mut Filter<'_>) -> Result<Draft, StorageError> {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let header = SegmentHeader {
            last_id: last.header.last_id,
            advance_ms: advance_of(group, first),
            created_ms: group.iter().map(Segment::newest_ms).fold(i64::MIN, i64::max),
            gaps: true,
            compacted: Some(Compacted { end: last.next(), clean_below: filter.mapped.end }),
            ..first.header
        };
        // A transaction with no batch left before here may lose its marker, so a replay must not find it open.
        let mut producers = first.read_producers()?;
        producers.retain_open(|id| filter.transactions.has_batches(id));
        let mut draft = Draft::create(&self.folder, self.folder.new_name(first.base()), header, producers)?;
        for source in group {
            let written_ms = source.contents.newest_ms;
            let _ = self.each(source, source.contents.header_bytes, |item| match item {
                Item::Internal(entry) => {
                    draft.push_internal(entry);
                    Ok(())
                }
                Item::Batch(batch, marker) => {
                    let Some(kept) = filter.apply(&batch, marker).map_err(Stop::Unreadable)? else { return Ok(()) };
                    let kept = Batch::parse(&kept).map_err(Stop::Unreadable)?;
                    let marker = if kept.header.record_count > 0 { marker } else { None };
                    draft.push_batch(&kept, marker, written_ms).map_err(Stop::Failed)
                }
            })?;
        }
        // A batch keeps its horizon after its tombstones are gone, which must not call for cleanings for ever.
        draft.segment.contents.delete_horizon_ms = std::mem::replace(&mut filter.next_horizon_ms, i64::MAX);
        draft.finish(self.config.fsync)?;
        Ok(draft)
    }
}

/// The advance of the first of `sources` that holds a batch.
fn advance_of(sources: &[Segment], otherwise: &Segment) -> i64 {
    sources.iter().find(|source| source.batch_bytes() > 0).unwrap_or(otherwise).header.advance_ms
}
