//! Checking entries before they are served.
//!
//! A clean start reads no records, so bytes from before it are checked in full when they are first read. Bytes that this
//! process wrote leave by sendfile unread. Where they are copied instead, their offsets are checked on the way.

use std::io::ErrorKind;
use std::ops::Range;

use lowmark_records::{KafkaOffset, batches};

use super::header::{Cursor, SegmentHeader};
use super::index::Point;
use super::reader::{Entry, Reader};
use super::view::View;
use crate::entry::{Event, Internal};
use crate::error::During;
use crate::{StorageError, Wait};

/// A longer check is not made on an async worker.
const QUICK_CHECK_BYTES: u64 = 256 << 10;

/// Which bytes of a segment must be checked before they are served.
#[derive(Debug)]
pub(crate) struct Unverified {
    below: u64,
    /// The latest run of bytes that passed.
    passed: Range<u64>,
    is_reported: bool,
}

impl Unverified {
    pub fn below(position: u64) -> Self {
        Self { below: position, passed: 0..0, is_reported: false }
    }

    /// Has every later read checked in full.
    pub fn distrust_all(&mut self) {
        (self.below, self.passed) = (u64::MAX, 0..0);
    }

    /// Returns the part of `bytes` that is left to check.
    pub fn within(&self, bytes: Range<u64>) -> Range<u64> {
        let start = if self.passed.contains(&bytes.start) { self.passed.end } else { bytes.start };
        start..bytes.end.min(self.below)
    }

    fn pass(&mut self, bytes: Range<u64>) {
        if bytes.start <= self.passed.end && self.passed.start <= bytes.end {
            self.passed = self.passed.start.min(bytes.start)..self.passed.end.max(bytes.end);
        } else {
            self.passed = bytes;
        }
    }
}

/// A batch's base offset and epoch lie outside its CRC, so this is all that vouches for them.
pub(crate) fn check_order(header: &SegmentHeader, at: Cursor, entry: &Entry) -> Result<(), String> {
    let (in_order, reaches) = match entry {
        Entry::Batch(batch) if batch.leader_epoch != at.epoch => {
            return Err(format!("the batch bears leader epoch {}, where {} is in force", batch.leader_epoch, at.epoch));
        }
        Entry::Batch(batch) => {
            (at.accepts(batch) && (header.gaps || batch.base_offset == at.next), batch.next_offset())
        }
        Entry::Internal(entry @ Internal { before, event, .. }) => {
            let start = match *event {
                Event::LeaderEpoch(_) => at.start,
                Event::PrefixTruncation { start } | Event::SuffixTruncation { start } => start,
            };
            (*before >= at.next && start <= *before && *entry == at.entry(*before, *event), *before)
        }
    };
    if in_order && header.compacted.is_none_or(|compacted| reaches <= compacted.end) {
        return Ok(());
    }
    Err(format!("the entry's offsets cannot follow offset {}", at.next))
}

/// Checks that `bytes` are whole batches with no gap between them, of which the first holds `first`. A failure gives the
/// position in `bytes` and the cause.
pub(crate) fn check_run(bytes: &[u8], first: KafkaOffset) -> Result<(), (usize, String)> {
    let (mut position, mut next) = (0, first);
    for batch in batches(bytes) {
        let header = batch.map_err(|error| (position, error.to_string()))?.header;
        let follows = match position {
            0 => (header.base_offset..header.next_offset()).contains(&first),
            _ => header.base_offset == next,
        };
        if !follows {
            return Err((position, format!("the entry's offsets cannot follow offset {next}")));
        }
        position += header.size_bytes;
        next = header.next_offset();
    }
    if position == bytes.len() { Ok(()) } else { Err((position, "the batch runs into the next entry".into())) }
}

impl View {
    /// Checks the entries from `from` that begin before `to`, as far as they need it.
    pub fn verify(&self, from: Point, to: u64, wait: Wait) -> Result<(), StorageError> {
        let bytes = self.files.unverified.lock().within(from.position..to);
        if bytes.is_empty() {
            return Ok(());
        }
        if wait == Wait::No && bytes.end - bytes.start > QUICK_CHECK_BYTES {
            return Err(ErrorKind::WouldBlock.into()).during("read", &self.files.data.path);
        }
        let outcome = self.check_entries(from, &bytes, wait);
        let mut unverified = self.files.unverified.lock();
        match &outcome {
            Ok(()) => unverified.pass(bytes),
            Err(StorageError::Damaged(damage)) if !unverified.is_reported => {
                unverified.is_reported = true;
                tracing::error!("{damage}; reads that reach it are refused");
            }
            Err(_) => {}
        }
        outcome
    }

    /// Checks the order of the entries from `from` on, and the CRC of those that begin in `bytes`.
    fn check_entries(&self, from: Point, bytes: &Range<u64>, wait: Wait) -> Result<(), StorageError> {
        let mut at = self.header.base;
        for (_, entry) in self.internal.iter().take_while(|(position, _)| *position < from.position) {
            at.pass(entry);
        }
        at.next = from.offset;
        let mut reader = Reader::walking(&self.files.data, self.bytes.end, wait);
        let mut position = from.position;
        while position < self.bytes.end {
            // Where offsets may be skipped, only the next entry can show that a base offset has grown.
            let is_past = position >= bytes.end;
            if is_past && !self.header.gaps {
                return Ok(());
            }
            let entry = reader.entry(position)?;
            check_order(&self.header, at, &entry).map_err(|cause| reader.damage(position, cause))?;
            match entry {
                _ if is_past => return Ok(()),
                Entry::Internal(entry) => at.pass(&entry),
                Entry::Batch(batch) if batch.next_offset() > self.offsets.end => {
                    return Err(reader.damage(position, "the batch's offsets lie beyond the segment's end").into());
                }
                Entry::Batch(batch) => {
                    if position >= bytes.start {
                        reader.batch(position, batch)?;
                    }
                    at.next = batch.next_offset();
                }
            }
            position += entry.size_bytes();
        }
        Ok(())
    }
}
