//! A segment as it stood at one moment, for use without the log's lock.

use std::ops::Range;
use std::sync::Arc;

use lowmark_records::KafkaOffset;

use super::Files;
use super::header::SegmentHeader;
use super::index::{Index, Point};
use super::reader::Reader;
use crate::StorageError;
use crate::disk::Wait;
use crate::entry::{INTERNAL_BYTES, Internal};

#[derive(Debug)]
pub(crate) struct View {
    pub files: Arc<Files>,
    pub header: SegmentHeader,
    pub offsets: Range<KafkaOffset>,
    /// Where the entries lie.
    pub bytes: Range<u64>,
    pub max_timestamp_ms: i64,
    pub internal: Arc<Vec<(u64, Internal)>>,
}

impl View {
    pub fn reader(&self, wait: Wait) -> Reader<'_> {
        Reader::walking(&self.files.data, self.bytes.end, wait)
    }

    pub fn first_point(&self) -> Point {
        Point { offset: self.offsets.start, position: self.bytes.start, max_timestamp_ms: -1 }
    }

    /// The last point for which `before` holds, or else the first entry.
    pub fn last_point(&self, before: impl Fn(&Point) -> bool, wait: Wait) -> Result<Point, StorageError> {
        let found =
            Index::last_where(&self.files.index, |point| point.position < self.bytes.end && before(point), wait)?;
        Ok(found.unwrap_or(self.first_point()))
    }

    /// The position that parts the batches that end before `offset` from the rest.
    pub fn seek(&self, offset: KafkaOffset, wait: Wait) -> Result<u64, StorageError> {
        if offset >= self.offsets.end {
            return Ok(self.bytes.end);
        }
        if offset <= self.offsets.start {
            return Ok(self.bytes.start);
        }
        if let Some((_, position)) = self.files.index.read().resume.filter(|(resume_at, _)| *resume_at == offset) {
            return Ok(position);
        }
        let point = self.last_point(|point| point.offset <= offset, wait)?;
        if point.offset == offset {
            return Ok(point.position);
        }
        let found = self.reader(wait).find(point.position, |_, batch| batch.next_offset() > offset)?;
        Ok(found.map_or(self.bytes.end, |(position, _)| position))
    }

    /// Returns an offset in the first batch of the run at `position`, for a read from `requested`. It is `None` if the
    /// segment may skip offsets.
    pub fn first_offset_at(&self, position: u64, requested: KafkaOffset) -> Option<KafkaOffset> {
        if self.header.gaps {
            return None;
        }
        let earlier = &self.internal[..self.internal.partition_point(|(at, _)| *at < position)];
        Some(earlier.last().map_or(self.offsets.start, |(_, entry)| entry.before).max(requested))
    }

    /// The runs of batches within `bytes`: what is left without the internal entries.
    pub fn runs(&self, bytes: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let later = &self.internal[self.internal.partition_point(|(position, _)| *position < bytes.start)..];
        let stops = later.iter().map(|(position, _)| *position).take_while(move |position| *position < bytes.end);
        let starts = [bytes.start].into_iter().chain(stops.clone().map(|position| position + INTERNAL_BYTES as u64));
        starts.zip(stops.chain([bytes.end])).map(|(from, to)| from..to).filter(|run| !run.is_empty())
    }
}
