//! Cutting the log at either end.

use std::sync::Arc;

use lowmark_records::KafkaOffset;

use super::Log;
use crate::entry::Event;
use crate::folder::{Folder, Name};
use crate::producers::Producers;
use crate::segment::Segment;
use crate::segment::draft::Draft;
use crate::segment::header::{Cursor, SegmentHeader};
use crate::segment::lineage::{lineage, producers_at_base};
use crate::segment::reader::{Entry, Reader};
use crate::{Fsync, Now, OffsetOutOfRange, StorageError, TruncateError, Wait};

/// What a suffix truncation rests on. If any of it changes while the copy is made, the copy is of no use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Cut {
    from: KafkaOffset,
    start: KafkaOffset,
    /// The id of the segment that holds `from`.
    source_id: u64,
    generation: u64,
}

/// The copying of the part of a segment that a suffix truncation keeps. It runs without the log's lock, and is handed
/// back to [`Log::end_suffix_copy`].
#[derive(Debug)]
#[must_use]
pub struct SuffixCopy {
    folder: Arc<Folder>,
    fsync: Fsync,
    cut: Cut,
    name: Name,
    source: Segment,
    lineage: Vec<Segment>,
}

#[derive(Debug)]
#[must_use]
pub struct SuffixCopied {
    cut: Cut,
    draft: Draft,
    producers: Producers,
}

impl SuffixCopy {
    /// Blocks.
    pub fn run(self) -> Result<SuffixCopied, StorageError> {
        let (Cut { from, start, .. }, view) = (self.cut, self.source.view());
        let found = view.reader(Wait::Block).find(view.seek(from, Wait::Block)?, |_, _| true)?;
        let end = found.map_or(from, |(_, batch)| batch.base_offset.clamp(start.max(view.offsets.start), from));
        view.verify(view.first_point(), found.map_or(view.bytes.end, |(position, _)| position), Wait::Block)?;
        let mut draft = self.copy_up_to(end)?;
        draft.push_internal(draft.segment.contents.end.entry(end, Event::SuffixTruncation { start }));
        let producers = draft.finish(self.fsync)?;
        Ok(SuffixCopied { cut: self.cut, draft, producers })
    }

    /// Copies the entries before `end` to a draft that replaces the source and all later segments.
    fn copy_up_to(&self, end: KafkaOffset) -> Result<Draft, StorageError> {
        let source = &self.source;
        let header =
            SegmentHeader { last_id: self.name.id, inherits_producers: false, compacted: None, ..source.header };
        let mut draft =
            Draft::create(&self.folder, self.name, header, producers_at_base(&self.folder, &self.lineage)?)?;
        let written_ms = source.contents.newest_ms.max(header.created_ms);
        let mut reader = Reader::scanning(&source.files.data, source.contents.size_bytes);
        let mut position = source.contents.header_bytes;
        while position < source.contents.size_bytes {
            let entry = reader.entry(position)?;
            match entry {
                Entry::Internal(entry) if entry.before < end => draft.push_internal(entry),
                Entry::Batch(header) if header.next_offset() <= end => {
                    let (batch, marker) = reader.batch(position, header)?;
                    draft.push_batch(&batch, marker, written_ms)?;
                }
                _ => break,
            }
            position += entry.size_bytes();
        }
        Ok(draft)
    }
}

impl Log {
    /// Moves the start to `before`, which may lie inside a batch but not above the high watermark. Unless nothing is
    /// ever synced, the new start shows only after a flush, so that no record returns once a reader has seen it go.
    pub fn truncate_prefix(&mut self, before: KafkaOffset, now: Now) -> Result<(), TruncateError> {
        self.folder.ensure_online()?;
        let end = self.high_watermark();
        if before > end {
            return Err(OffsetOutOfRange { requested: before, start: self.start, end }.into());
        }
        Ok(self.move_start(before, now)?)
    }

    pub(super) fn move_start(&mut self, start: KafkaOffset, now: Now) -> Result<(), StorageError> {
        if start == self.written().next && self.despite_full_disk(|log| log.roll(now)).is_err() {
            // There may be no room for a new file, yet the entry that frees the older segments may fit.
            self.folder.ensure_online()?;
        }
        if start <= self.written().start {
            return Ok(());
        }
        self.despite_full_disk(|log| log.write_event(Event::PrefixTruncation { start }, now))?;
        if self.config.fsync == Fsync::Never {
            self.publish_start(start);
        }
        Ok(())
    }

    /// Shows readers a start that is durable, and gives up the segments below it that no later one inherits from.
    pub(super) fn publish_start(&mut self, start: KafkaOffset) {
        self.start = start;
        self.delayed_from = self.delayed_from.map(|from| from.max(start));
        self.epochs.forget_before(start);
        let below = self.sealed().iter().take_while(|segment| segment.next() <= start).count();
        if below > 0 {
            self.ancestors.extend(self.segments.drain(..below));
            self.release_ancestors();
            self.segments_changed();
        }
    }

    fn release_ancestors(&mut self) {
        let needless = match self.segments.first() {
            Some(first) if !first.is_snapshot() => self.ancestors.iter().rposition(Segment::is_snapshot).unwrap_or(0),
            _ => self.ancestors.len(),
        };
        self.pending.garbage.extend(self.ancestors.drain(..needless).map(|segment| segment.files));
    }

    /// Returns the cut that drops `from`, and the place of its source; `None` if there is nothing to drop.
    fn cut_at(&self, from: KafkaOffset) -> Option<(Cut, usize)> {
        let Cursor { start, next: end, .. } = self.written();
        let from = from.max(start);
        if from >= end {
            return None;
        }
        let place = self.segments.partition_point(|segment| segment.next() <= from);
        Some((Cut { from, start, source_id: self.segments[place].id(), generation: self.generation }, place))
    }

    /// Prepares the slow part of [`Self::truncate_suffix`]. The log takes appends and reads meanwhile.
    pub fn begin_suffix_copy(&self, from: KafkaOffset) -> Option<SuffixCopy> {
        self.cut_at(from).map(|(cut, place)| self.suffix_copy_for(cut, place))
    }

    fn suffix_copy_for(&self, cut: Cut, place: usize) -> SuffixCopy {
        let source = self.segments[place].clone();
        SuffixCopy {
            folder: self.folder.clone(),
            fsync: self.config.fsync,
            cut,
            name: self.folder.new_name(source.base()),
            lineage: lineage(self.ancestors.iter().chain(&self.segments[..=place])),
            source,
        }
    }

    /// Keeps the copy for the next [`Self::truncate_suffix`].
    pub fn end_suffix_copy(&mut self, copied: SuffixCopied) {
        self.suffix_copy = Some(Box::new(copied));
    }

    /// Drops the batch that holds `from` and all after it, and returns the new end, which is never below the start.
    /// Producers, transactions and epochs roll back; the start does not. It blocks, and copies up to one segment unless
    /// [`Self::end_suffix_copy`] has brought a copy that still holds.
    pub fn truncate_suffix(&mut self, from: KafkaOffset, now: Now) -> Result<KafkaOffset, StorageError> {
        let prepared = self.suffix_copy.take();
        self.folder.ensure_online()?;
        let generation = self.generation;
        if self.cut_at(from).is_some() {
            self.sync_now()?;
        }
        let Some((cut, place)) = self.cut_at(from) else { return Ok(self.written().next) };
        // A draft replaces only the segments that were named before it.
        let holds = |copied: &SuffixCopied| {
            copied.cut == Cut { generation, ..cut } && self.folder.is_newest(copied.draft.segment.files.name)
        };
        let SuffixCopied { draft, producers, .. } = match prepared {
            Some(copied) if holds(&copied) => *copied,
            _ => self.suffix_copy_for(cut, place).run()?,
        };
        let end = draft.segment.next();
        self.replace_from(place, draft, producers)?;
        self.producers.expire(now.ms(), self.config.producer_expiry_ms);
        self.unreplicated.retain(|ended| ended.end < end);
        Ok(end)
    }

    /// Drops everything, so that start and end are `start`, which may be above or below the old end. It blocks.
    pub fn restart_at(&mut self, start: KafkaOffset, now: Now) -> Result<(), StorageError> {
        self.folder.ensure_online()?;
        self.create_folder()?;
        self.sync_now()?;
        let start = start.max(KafkaOffset(0));
        let name = self.folder.new_name(start);
        let header = SegmentHeader {
            first_id: 0,
            last_id: name.id,
            base: Cursor::empty_at(start),
            latest_epoch: None,
            created_ms: now.ms(),
            advance_ms: now.advance_ms,
            gaps: true,
            inherits_producers: false,
            compacted: None,
        };
        let mut draft = Draft::create(&self.folder, name, header, Producers::default())?;
        let producers = draft.finish(self.config.fsync)?;
        self.replace_from(0, draft, producers)?;
        self.unreplicated.clear();
        Ok(())
    }

    fn replace_from(&mut self, place: usize, draft: Draft, producers: Producers) -> Result<(), StorageError> {
        let segment = draft.install()?;
        self.sync_now()?;
        self.pending.garbage.extend(self.segments.drain(place..).map(|segment| segment.files));
        self.segments.push(segment);
        self.release_ancestors();
        self.producers = producers;
        self.adopt_segments();
        self.held_watermark = self.held_watermark.map(|held| held.clamp(self.start, self.synced_end));
        // The new segment is all that rules the old ones out, so they must be gone for good before it can go in turn.
        for files in std::mem::take(&mut self.pending.garbage) {
            files.remove(&self.folder).map_err(|error| self.folder.fail(error))?;
        }
        self.sync_now()
    }
}
