//! Finding the producers when headers inherit them.
//!
//! A header that lists every producer is a snapshot. With many producers only some headers are, and the state at any
//! other is the last snapshot plus the batches since. So a segment is kept, even below the start, until a later snapshot
//! is at or below the start too.

use super::Segment;
use super::reader::{Entry, Reader};
use crate::StorageError;
use crate::disk::FileStat;
use crate::folder::Folder;
use crate::producers::Producers;

impl Segment {
    pub fn is_snapshot(&self) -> bool {
        !self.header.inherits_producers
    }

    /// Returns the time of the last write to the file that `stat` describes, by the lab's clock.
    pub fn last_write_ms(&self, stat: FileStat) -> i64 {
        (stat.modified_ns / 1_000_000).saturating_add(self.header.advance_ms).max(self.header.created_ms)
    }

    /// Applies the segment's batches to `producers`.
    pub fn replay_producers(&self, folder: &Folder, producers: &mut Producers) -> Result<(), StorageError> {
        let written_ms = self.last_write_ms(folder.stat(&self.files.data.path)?);
        let view = self.view();
        let mut reader = Reader::scanning(&self.files.data, view.bytes.end);
        let mut position = view.bytes.start;
        view.verify(view.first_point(), view.bytes.end, crate::Wait::Block)?;
        while position < view.bytes.end {
            let entry = reader.entry(position)?;
            if let Entry::Batch(batch) = entry {
                producers.apply(&batch, reader.batch(position, batch)?.1, written_ms);
            }
            position += entry.size_bytes();
        }
        Ok(())
    }
}

/// Returns the last of `segments` and those that it inherits from, oldest first.
pub(crate) fn lineage<'a>(segments: impl DoubleEndedIterator<Item = &'a Segment>) -> Vec<Segment> {
    let mut found = Vec::new();
    for segment in segments.rev() {
        found.push(segment.clone());
        if segment.is_snapshot() {
            break;
        }
    }
    found.reverse();
    found
}

/// Returns every producer at the base of the last segment of `lineage`. It blocks.
pub(crate) fn producers_at_base(folder: &Folder, lineage: &[Segment]) -> Result<Producers, StorageError> {
    let Some(first) = lineage.first() else { return Ok(Producers::default()) };
    if !first.is_snapshot() {
        return Err(first.files.data.damage(0, "the earlier segment that holds its producers is missing").into());
    }
    let mut producers = first.read_producers()?;
    for (earlier, later) in lineage.iter().zip(&lineage[1..]) {
        earlier.replay_producers(folder, &mut producers)?;
        producers.overlay(later.read_producers()?);
    }
    Ok(producers)
}
