//! Retention by age and size, and when the log next needs attention.

use lowmark_records::{BatchHeader, KafkaOffset};

use super::Log;
use crate::segment::Segment;
use crate::{Now, StorageError};

/// How long work that is due waits when the high watermark has yet to reach it.
pub(crate) const RETRY_MS: i64 = 1000;

impl Log {
    /// The segments that retention may take, oldest first, each with the time at which it falls due.
    fn expiries(&self) -> impl Iterator<Item = (&Segment, i64)> {
        let (config, start) = (&self.config, self.written().start);
        let (gone, live) = self.segments.split_at(self.segments.partition_point(|segment| segment.next() <= start));
        let mut size_bytes = self.size_bytes() - gone.iter().map(Segment::batch_bytes).sum::<u64>();
        let spanning = live.iter().take_while(|_| config.delete).filter(|segment| segment.next() > segment.base());
        spanning.map(move |segment| {
            size_bytes -= segment.batch_bytes();
            let by_size = config.retention_bytes.is_some_and(|limit| size_bytes >= limit);
            let by_age = config.retention_ms.and_then(|ms| segment.newest_ms().checked_add(ms)?.checked_add(1));
            (segment, if by_size { i64::MIN } else { by_age.unwrap_or(i64::MAX) })
        })
    }

    /// Applies retention and forgets idle producers.
    pub fn maintain(&mut self, now: Now) -> Result<(), StorageError> {
        self.folder.ensure_online()?;
        self.producers.expire(now.ms(), self.config.producer_expiry_ms);
        let high_watermark = self.high_watermark();
        let due =
            self.expiries().take_while(|(segment, due_ms)| *due_ms <= now.ms() && segment.next() <= high_watermark);
        let start = due.last().map_or(KafkaOffset(0), |(segment, _)| segment.next());
        self.move_start(start, now).inspect_err(|_| self.cleaner.pause(now))
    }

    /// Whether appending `batch` could bring [`Self::next_deadline_ms`] forward. It is far cheaper than asking that.
    pub fn is_hastened_by(&self, batch: &BatchHeader) -> bool {
        let (config, bounds) = (&self.config, self.bounds());
        let is_first_record = bounds.start == bounds.end;
        let is_first_to_expire =
            batch.producer().is_some() && self.producers.next_expiry_ms(config.producer_expiry_ms).is_none();
        config.compact || config.retention_bytes.is_some() || is_first_record || is_first_to_expire
    }

    /// When, by the lab's clock, [`Log::maintain`] or a cleaning next has work; a time in the past means now.
    pub fn next_deadline_ms(&self, now: Now) -> Option<i64> {
        self.folder.ensure_online().ok()?;
        let retention = self.expiries().next().map(|(segment, due_ms)| {
            let visible = segment.next() <= self.high_watermark();
            if visible { due_ms } else { due_ms.max(now.ms().saturating_add(RETRY_MS)) }
        });
        let expiry = self.producers.next_expiry_ms(self.config.producer_expiry_ms);
        let due_ms = [retention, expiry, self.next_cleaning_ms(now)].into_iter().flatten().min()?;
        (due_ms < i64::MAX).then(|| due_ms.max(self.cleaner.paused_until_ms))
    }
}
