//! Cutting the log at either end.

use lowmark_records::KafkaOffset;

use super::Log;
use crate::entry::Event;
use crate::producers::Producers;
use crate::segment::draft::Draft;
use crate::segment::header::{Cursor, SegmentHeader};
use crate::segment::reader::{Entry, Reader};
use crate::{Fsync, Now, OffsetOutOfRange, StorageError, TruncateError, Wait};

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
        if start <= self.written().start {
            return Ok(());
        }
        if start == self.written().next && self.roll(now).is_err() {
            // A full disk may have no room for a new file, yet the entry that frees the older segments may fit.
            self.folder.ensure_online()?;
        }
        self.write_event(Event::PrefixTruncation { start }, now)?;
        if self.config.fsync == Fsync::Never {
            self.publish_start(start);
        }
        Ok(())
    }

    /// Shows readers a start that is durable, and gives up the segments below it.
    pub(super) fn publish_start(&mut self, start: KafkaOffset) {
        self.start = start;
        self.epochs.forget_before(start);
        let below = self.sealed().iter().take_while(|segment| segment.next() <= start).count();
        if below > 0 {
            self.pending.garbage.extend(self.segments.drain(..below).map(|segment| segment.files));
            self.segments_changed();
        }
    }

    /// Drops the batch that holds `from` and all after it, and returns the new end, which is never below the start.
    /// Producers, transactions and epochs roll back; the start does not. It blocks, and copies up to one segment.
    pub fn truncate_suffix(&mut self, from: KafkaOffset, now: Now) -> Result<KafkaOffset, StorageError> {
        self.folder.ensure_online()?;
        let Cursor { start, next: old_end, .. } = self.written();
        let from = from.max(start);
        if from >= old_end {
            return Ok(old_end);
        }
        self.sync_now()?;
        let place = self.segments.partition_point(|segment| segment.next() <= from);
        let view = self.segments[place].view();
        let cut = view.reader(Wait::Block).find(view.seek(from, Wait::Block)?, |_, _| true)?;
        let end = cut.map_or(from, |(_, batch)| batch.base_offset.clamp(start.max(view.offsets.start), from));
        drop(view);

        let mut draft = self.copy_up_to(place, end)?;
        draft.push_internal(draft.segment.contents.end.entry(end, Event::SuffixTruncation { start }));
        self.replace_from(place, draft)?;
        self.producers.expire(now.ms(), self.config.producer_expiry_ms);
        self.unsettled.retain(|ended| ended.end < end);
        Ok(end)
    }

    /// A copy of the entries before `end` in the segment at `place`, to replace that segment and all later ones.
    fn copy_up_to(&self, place: usize, end: KafkaOffset) -> Result<Draft, StorageError> {
        let source = &self.segments[place];
        let name = self.folder.new_name(source.base());
        let header = SegmentHeader { last_id: name.id, compacted: None, ..source.header };
        let mut draft = Draft::create(&self.folder, name, header, source.read_producers()?)?;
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
            compacted: None,
        };
        self.replace_from(0, Draft::create(&self.folder, name, header, Producers::default())?)?;
        self.unsettled.clear();
        Ok(())
    }

    fn replace_from(&mut self, place: usize, mut draft: Draft) -> Result<(), StorageError> {
        let producers = draft.finish(self.config.fsync)?;
        let segment = draft.install()?;
        self.sync_now()?;
        self.pending.garbage.extend(self.segments.drain(place..).map(|segment| segment.files));
        self.segments.push(segment);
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
