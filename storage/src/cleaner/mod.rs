//! Compaction: when it is due, and how its result enters the log.
//!
//! A cleaning rewrites sealed segments below the last stable offset. Each output replaces its sources on its own, so a
//! crash may leave some in force and not others. That is safe: every segment records how far it is clean, the log is
//! only as clean as its dirtiest segment, and a tombstone or marker goes only in a later cleaning than what it covers.

mod filter;
mod pass;

use lowmark_records::KafkaOffset;

pub use pass::{Cleaned, Cleaning};

use crate::log::retention::RETRY_MS;
use crate::segment::Segment;
use crate::{Log, Now, StorageError};

/// One pass tracks at most this many keys, in about 50 MiB; more keys take more passes.
pub(crate) const MAX_KEYS_PER_PASS: usize = 1_800_000;
/// As Kafka's `log.cleaner.backoff.ms`.
const PAUSE_AFTER_FAILURE_MS: i64 = 15_000;

#[derive(Debug)]
pub(crate) struct CleanerState {
    running: bool,
    /// After a failure nothing falls due before this.
    pub paused_until_ms: i64,
}

impl Default for CleanerState {
    fn default() -> Self {
        Self { running: false, paused_until_ms: i64::MIN }
    }
}

impl CleanerState {
    pub fn pause(&mut self, now: Now) {
        self.paused_until_ms = now.ms().saturating_add(PAUSE_AFTER_FAILURE_MS);
    }
}

impl Log {
    /// Below this offset no key has two records.
    fn first_dirty(&self) -> KafkaOffset {
        let clean_below = |one: &Segment| one.header.compacted.map_or(one.base(), |compacted| compacted.clean_below);
        let lowest = self.segments.iter().map(clean_below).min().unwrap_or_default();
        lowest.max(self.bounds().start)
    }

    /// When the minimum lag lets a cleaning take `segment`.
    fn ripe_ms(&self, segment: &Segment, first_dirty: KafkaOffset) -> i64 {
        match self.config.min_compaction_lag_ms {
            lag_ms if lag_ms > 0 && segment.next() > first_dirty => segment.contents.newest_ms.saturating_add(lag_ms),
            _ => i64::MIN,
        }
    }

    /// The first time at which cleaning the segments that end by `limit` is both allowed and called for.
    fn cleaning_due_ms(&self, limit: KafkaOffset) -> Option<i64> {
        let (config, first_dirty) = (&self.config, self.first_dirty());
        let (mut total_bytes, mut dirty_bytes) = (0, 0);
        let (mut ripe_ms, mut wanted_ms, mut due_ms) = (i64::MIN, i64::MAX, i64::MAX);
        for segment in self.sealed().iter().take_while(|segment| segment.next() <= limit) {
            ripe_ms = ripe_ms.max(self.ripe_ms(segment, first_dirty));
            wanted_ms = wanted_ms.min(segment.contents.delete_horizon_ms);
            total_bytes += segment.batch_bytes();
            if segment.next() > first_dirty && segment.batch_bytes() > 0 {
                dirty_bytes += segment.batch_bytes();
                let overdue_ms = segment.contents.first_ms.max(0).saturating_add(config.max_compaction_lag_ms);
                // A cleaning that ran out of room for keys goes on at once.
                let unfinished = segment.header.compacted.is_some();
                wanted_ms = wanted_ms.min(if unfinished { i64::MIN } else { overdue_ms });
            }
            let dirty = dirty_bytes as f64 > total_bytes as f64 * config.min_cleanable_dirty_ratio;
            due_ms = due_ms.min(if dirty { ripe_ms } else { ripe_ms.max(wanted_ms) });
        }
        (due_ms < i64::MAX).then_some(due_ms)
    }

    pub(crate) fn next_cleaning_ms(&self, now: Now) -> Option<i64> {
        if !self.config.compact || self.cleaner.running {
            return None;
        }
        let (bounds, sealed_end) = (self.bounds(), self.sealed().last()?.next());
        // The marker that ends an open transaction is an append, after which the caller asks again; a flush is not.
        let settling_to = self.producers.first_open_offset().unwrap_or(bounds.end);
        let later = (bounds.last_stable < sealed_end.min(settling_to)).then(|| self.cleaning_due_ms(settling_to));
        let later = later.flatten().map(|due_ms| due_ms.max(now.ms().saturating_add(RETRY_MS)));
        self.cleaning_due_ms(bounds.last_stable).into_iter().chain(later).min()
    }

    /// A cleaning, if one is due and none is running. `force` waives the dirty ratio, but neither the minimum lag nor
    /// tombstone retention. The last segment is never cleaned: [`Log::roll`] first to include it.
    pub fn begin_cleaning(&mut self, now: Now, force: bool) -> Option<Cleaning> {
        if !self.config.compact || self.cleaner.running || self.offline().is_some() {
            return None;
        }
        let (bounds, first_dirty) = (self.bounds(), self.first_dirty());
        if !force && self.cleaning_due_ms(bounds.last_stable)?.max(self.cleaner.paused_until_ms) > now.ms() {
            return None;
        }
        let cleanable = |one: &&Segment| one.next() <= bounds.last_stable && self.ripe_ms(one, first_dirty) <= now.ms();
        let sources: Vec<Segment> = self.sealed().iter().take_while(cleanable).cloned().collect();
        let aborted = self.segments.iter().map(|segment| segment.contents.aborted.clone()).collect();
        let cleaning = Cleaning {
            dirty: first_dirty..sources.last()?.next(),
            folder: self.folder.clone(),
            config: self.config.clone(),
            generation: self.generation,
            now,
            sources,
            unsynced: self.unsynced_files(),
            aborted,
            producers: self.producers.clone(),
            max_keys: MAX_KEYS_PER_PASS,
        };
        self.cleaner.running = true;
        Some(cleaning)
    }

    /// Puts a cleaning's segments in place; the next flush removes the old ones. After a suffix truncation the result
    /// is void, and is dropped.
    pub fn end_cleaning(&mut self, cleaned: Cleaned) -> Result<(), StorageError> {
        self.cleaner.running = false;
        let drafts = cleaned.drafts.inspect_err(|_| self.cleaner.pause(cleaned.now))?;
        self.folder.ensure_online()?;
        if cleaned.generation != self.generation {
            return Ok(());
        }
        for draft in drafts {
            let header = draft.segment.header;
            let from = self.segments.partition_point(|old| old.header.first_id < header.first_id);
            let to = self.segments.partition_point(|old| old.header.first_id <= header.last_id);
            // The start may have passed all of its sources meanwhile.
            if from < to {
                let replaced = self.segments.splice(from..to, [draft.install()?]);
                self.pending.garbage.extend(replaced.map(|old| old.files));
                (self.pending.new_names, self.pending.to_seal) = (true, true);
            }
        }
        self.segments_changed();
        Ok(())
    }
}
