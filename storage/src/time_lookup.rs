//! Finding a record by its timestamp. It never names a record below the start.

use lowmark_records::{BatchHeader, KafkaOffset};

use crate::segment::Segment;
use crate::segment::reader::Reader;
use crate::segment::view::View;
use crate::{Isolation, Log, StorageError, Wait};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeQuery {
    /// The first record with this timestamp or a later one.
    AtOrAfter(i64),
    /// The first record with the greatest timestamp.
    MaxTimestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedOffset {
    pub offset: KafkaOffset,
    pub timestamp_ms: i64,
    pub leader_epoch: i32,
}

/// A lookup, to be run without the log's lock.
#[derive(Debug)]
pub struct TimeLookup {
    query: TimeQuery,
    start: KafkaOffset,
    limit: KafkaOffset,
    views: Vec<View>,
}

impl Log {
    pub fn time_lookup(&self, query: TimeQuery, isolation: Isolation) -> Result<TimeLookup, StorageError> {
        self.folder.ensure_readable()?;
        let bounds = self.bounds();
        let wanted_ms = match query {
            TimeQuery::AtOrAfter(wanted_ms) => wanted_ms,
            TimeQuery::MaxTimestamp => {
                self.segments.iter().skip(1).map(|segment| segment.contents.max_timestamp_ms).fold(0, i64::max)
            }
        };
        // Only the first segment can have lost its matches to the start, so two candidates are enough.
        let candidates = self.segments.iter().filter(|segment| segment.contents.max_timestamp_ms >= wanted_ms);
        let views = candidates.take(2).map(Segment::view).collect();
        Ok(TimeLookup { query, start: bounds.start, limit: bounds.limit(isolation), views })
    }
}

impl TimeLookup {
    /// Blocks. As in Kafka, a match that the isolation level hides is no match.
    pub fn run(&self) -> Result<Option<TimedOffset>, StorageError> {
        let mut best: Option<TimedOffset> = None;
        for view in &self.views {
            best = match self.query {
                TimeQuery::AtOrAfter(_) if best.is_some() => break,
                TimeQuery::AtOrAfter(wanted_ms) => self.first_from(view, wanted_ms)?,
                TimeQuery::MaxTimestamp => {
                    let beats = |found: &TimedOffset| best.is_none_or(|best| found.timestamp_ms > best.timestamp_ms);
                    self.newest(view)?.filter(beats).or(best)
                }
            };
        }
        Ok(best.filter(|found| found.offset < self.limit))
    }

    fn first_from(&self, view: &View, wanted_ms: i64) -> Result<Option<TimedOffset>, StorageError> {
        let earlier = view.last_point(|point| point.max_timestamp_ms < wanted_ms, Wait::Block)?;
        let mut from = earlier.position.max(view.seek(self.start, Wait::Block)?);
        let (mut reader, mut found) = (view.reader(Wait::Block), None);
        while found.is_none()
            && let Some((position, batch)) = reader.find(from, |_, batch| batch.max_timestamp_ms >= wanted_ms)?
        {
            self.visit(view, &mut reader, position, batch, |record| {
                found = found.or((record.timestamp_ms >= wanted_ms).then_some(record));
            })?;
            from = position + batch.size_bytes as u64;
        }
        Ok(found)
    }

    fn newest(&self, view: &View) -> Result<Option<TimedOffset>, StorageError> {
        if let Some(found) = self.first_from(view, view.max_timestamp_ms)? {
            return Ok(Some(found));
        }
        // The segment's newest record is deleted, and the index knows nothing of the runner-up.
        let (mut reader, mut newest_ms) = (view.reader(Wait::Block), -1);
        let Some((position, first)) = reader.find(view.seek(self.start, Wait::Block)?, |_, _| true)? else {
            return Ok(None);
        };
        self.visit(view, &mut reader, position, first, |record| newest_ms = newest_ms.max(record.timestamp_ms))?;
        reader.find(position + first.size_bytes as u64, |_, batch| {
            newest_ms = newest_ms.max(if batch.record_count > 0 { batch.max_timestamp_ms } else { -1 });
            false
        })?;
        self.first_from(view, newest_ms.max(0))
    }

    fn visit(
        &self,
        view: &View,
        reader: &mut Reader<'_>,
        position: u64,
        header: BatchHeader,
        mut visit: impl FnMut(TimedOffset),
    ) -> Result<(), StorageError> {
        view.verify(view.last_point(|point| point.position <= position, Wait::Block)?, position + 1, Wait::Block)?;
        let visited = reader.batch(position, header)?.0.for_each_record(|record| {
            if record.offset >= self.start {
                let (offset, timestamp_ms) = (record.offset, record.timestamp_ms);
                visit(TimedOffset { offset, timestamp_ms, leader_epoch: header.leader_epoch });
            }
        });
        Ok(visited.map_err(|error| reader.damage(position, error))?)
    }
}
