//! Compaction: when it is due, and how its result enters the log.
//!
//! A cleaning rewrites sealed segments below the last stable offset. Each output replaces its sources on its own, so a
//! crash may leave some in force and not others. That is safe: every segment records how far it is clean, the log is
//! only as clean as its dirtiest segment, and a tombstone or marker goes only in a later cleaning than what it covers.

mod filter;
mod pass;
mod survey;

use std::cell::Cell;

pub use pass::{Cleaned, Cleaning};

use self::survey::Surveys;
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
    surveys: Cell<Surveys>,
}

impl Default for CleanerState {
    fn default() -> Self {
        Self { running: false, paused_until_ms: i64::MIN, surveys: Cell::default() }
    }
}

impl CleanerState {
    /// It must be called when the config changes, or the segments do in any way but by a roll.
    pub fn forget_survey(&mut self) {
        self.surveys.take();
    }

    pub fn pause(&mut self, now: Now) {
        self.paused_until_ms = now.ms().saturating_add(PAUSE_AFTER_FAILURE_MS);
    }
}

impl Log {
    pub(crate) fn next_cleaning_ms(&self, now: Now) -> Option<i64> {
        if !self.config.compact || self.cleaner.running {
            return None;
        }
        let (bounds, sealed_end) = (self.bounds(), self.sealed().last()?.next());
        // The marker that ends an open transaction is an append, after which the caller asks again; a flush is not.
        let settling_to = self.producers.first_open_offset().unwrap_or(bounds.end);
        let due_ms = self.cleaning_due_ms(bounds.last_stable);
        if bounds.last_stable >= sealed_end.min(settling_to) {
            return due_ms;
        }
        let later_ms = self.cleaning_due_ms(settling_to).map(|due_ms| due_ms.max(now.ms().saturating_add(RETRY_MS)));
        due_ms.into_iter().chain(later_ms).min()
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
                let superseded = self.ancestors.extract_if(.., |old| old.header.first_id >= header.first_id);
                self.pending.garbage.extend(superseded.map(|old| old.files));
                self.pending.new_names = true;
                self.pending.seal_from(header.base.next);
            }
        }
        self.segments_changed();
        Ok(())
    }
}
