//! When a cleaning is due. Every append asks, so the sums over the sealed segments are kept and only extended.

use lowmark_records::KafkaOffset;

use crate::Log;
use crate::segment::Segment;

/// What the first `count` sealed segments add up to.
#[derive(Clone, Copy, Debug)]
struct Survey {
    first_dirty: KafkaOffset,
    count: usize,
    total_bytes: u64,
    dirty_bytes: u64,
    /// The time from which the minimum lag allows cleaning all of them.
    ripe_ms: i64,
    /// The time at which a tombstone or the maximum lag calls for a cleaning.
    wanted_ms: i64,
    due_ms: i64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Surveys {
    lowest_clean_below: Option<KafkaOffset>,
    /// The log asks about two limits in turn: the last stable offset, and where that will be after a flush.
    recent: [Option<Survey>; 2],
}

impl Survey {
    fn empty(first_dirty: KafkaOffset) -> Self {
        Self {
            first_dirty,
            count: 0,
            total_bytes: 0,
            dirty_bytes: 0,
            ripe_ms: i64::MIN,
            wanted_ms: i64::MAX,
            due_ms: i64::MAX,
        }
    }

    fn add(&mut self, segment: &Segment, log: &Log) {
        self.count += 1;
        self.ripe_ms = self.ripe_ms.max(log.ripe_ms(segment, self.first_dirty));
        self.wanted_ms = self.wanted_ms.min(segment.contents.delete_horizon_ms);
        self.total_bytes += segment.batch_bytes();
        if segment.next() > self.first_dirty && segment.batch_bytes() > 0 {
            self.dirty_bytes += segment.batch_bytes();
            let overdue_ms = segment.contents.first_ms.max(0).saturating_add(log.config.max_compaction_lag_ms);
            // A cleaning that ran out of room for keys goes on at once.
            let unfinished = segment.header.compacted.is_some();
            self.wanted_ms = self.wanted_ms.min(if unfinished { i64::MIN } else { overdue_ms });
        }
        let dirty = self.dirty_bytes as f64 > self.total_bytes as f64 * log.config.min_cleanable_dirty_ratio;
        self.due_ms = self.due_ms.min(if dirty { self.ripe_ms } else { self.ripe_ms.max(self.wanted_ms) });
    }
}

impl Log {
    /// Returns the offset below which no key has two records.
    pub(super) fn first_dirty(&self) -> KafkaOffset {
        let mut surveys = self.cleaner.surveys.get();
        if surveys.lowest_clean_below.is_none() {
            let clean_below = |one: &Segment| one.header.compacted.map_or(one.base(), |done| done.clean_below);
            surveys.lowest_clean_below = self.segments.iter().map(clean_below).min();
            self.cleaner.surveys.set(surveys);
        }
        surveys.lowest_clean_below.unwrap_or_default().max(self.bounds().start)
    }

    /// Returns the time at which the minimum lag lets a cleaning take `segment`.
    pub(super) fn ripe_ms(&self, segment: &Segment, first_dirty: KafkaOffset) -> i64 {
        match self.config.min_compaction_lag_ms {
            lag_ms if lag_ms > 0 && segment.next() > first_dirty => segment.contents.newest_ms.saturating_add(lag_ms),
            _ => i64::MIN,
        }
    }

    /// Returns the first time at which cleaning the segments that end by `limit` is both allowed and called for.
    pub(super) fn cleaning_due_ms(&self, limit: KafkaOffset) -> Option<i64> {
        let first_dirty = self.first_dirty();
        let count = self.sealed().partition_point(|segment| segment.next() <= limit);
        let mut surveys = self.cleaner.surveys.get();
        let usable = surveys.recent.iter().flatten().filter(|one| one.first_dirty == first_dirty && one.count <= count);
        let before = usable.max_by_key(|one| one.count).copied().unwrap_or(Survey::empty(first_dirty));
        let mut survey = before;
        for segment in &self.sealed()[before.count..count] {
            survey.add(segment, self);
        }
        if survey.count > before.count {
            // The shorter one is kept too, since the last stable offset may stay behind for long.
            let shorter = if before.count > 0 { Some(before) } else { surveys.recent[1] };
            surveys.recent = [shorter, Some(survey)];
            self.cleaner.surveys.set(surveys);
        }
        (survey.due_ms < i64::MAX).then_some(survey.due_ms)
    }
}
