//! Retention and compaction: when they are due, and running them.

use std::sync::Arc;

use lowmark_storage::{Cleaning, Now};

use super::{Access, Partition, State};
use crate::PartitionError;
use crate::config::TopicConfig;

/// How soon size retention and compaction follow the write that calls for them.
const PROMPT_CLEANUP_MS: i64 = 1000;
/// How long failed cleanup waits before it is tried again.
const RETRY_CLEANUP_MS: i64 = 15_000;

/// How long work that is overdue on arrival waits. Kafka checks retention every five minutes, so tests that write old
/// timestamps count on reading them back; tests that set a short retention count on it acting soon.
fn grace_ms(config: &TopicConfig) -> i64 {
    let log = &config.log;
    let prompt = (log.compact || log.retention_bytes.is_some()).then_some(PROMPT_CLEANUP_MS);
    let retention = if log.delete { log.retention_ms } else { None };
    [retention, prompt].into_iter().flatten().fold(config.retention_check_ms, i64::min)
}

impl State {
    /// Unless it is forced, the cleaner rests between its rounds.
    fn begin_cleaning(&mut self, now: Now, force: bool) -> Option<Cleaning> {
        let rested_ms = now.ms().saturating_sub(self.cleaned_ms);
        if !force && (0..self.config.cleaner_rest_ms).contains(&rested_ms) {
            return None;
        }
        self.cleaned_ms = now.ms();
        self.log.begin_cleaning(now, force)
    }
}

impl Partition {
    pub(super) fn schedule_cleanup(&self, state: &mut State) {
        let now = self.services.clock.now();
        let Some(mut due_ms) = state.log.next_deadline_ms(now) else { return };
        if due_ms <= now.ms() {
            due_ms = now.ms().saturating_add(grace_ms(&state.config).max(1));
        }
        if state.cleanup_due_ms.is_none_or(|set_ms| due_ms < set_ms) && state.log.offline().is_none() {
            state.cleanup_due_ms = Some(due_ms);
            self.services.cleanup.set(due_ms);
        }
    }

    /// Ends the grace of overdue work, if there is any.
    pub(crate) fn hasten_cleanup(&self) {
        let (mut state, now) = (self.state.lock(), self.services.clock.now());
        if state.log.next_deadline_ms(now).is_some_and(|due_ms| due_ms <= now.ms()) {
            state.cleanup_due_ms = Some(now.ms());
            self.services.cleanup.set(now.ms());
        }
    }

    pub(crate) fn cleanup_due_ms(&self) -> Option<i64> {
        self.state.lock().cleanup_due_ms
    }

    /// Applies retention, then compacts if enough is dirty. The caller runs one cleanup or compaction at a time.
    pub(crate) async fn run_cleanup(self: &Arc<Self>) {
        let result = async {
            self.apply_retention().await?;
            self.clean(false).await
        };
        match result.await {
            Ok(()) | Err(PartitionError::Unknown) => self.change(|state| state.cleanup_due_ms = None),
            Err(error) => {
                tracing::warn!("retention or compaction of {self:?} failed: {error}");
                let mut state = self.state.lock();
                let retry_ms = self.services.clock.now_ms() + RETRY_CLEANUP_MS;
                state.cleanup_due_ms = state.log.offline().is_none().then_some(retry_ms);
                self.services.cleanup.set(retry_ms);
            }
        }
    }

    async fn apply_retention(self: &Arc<Self>) -> Result<(), PartitionError> {
        let now = self.services.clock.now();
        self.change(|state| state.check_access(Access::default()).and_then(|()| Ok(state.log.maintain(now)?)))?;
        self.flushed().await
    }

    /// Rolls the segment and compacts everything before it, however little is dirty.
    pub(crate) async fn compact_now(self: &Arc<Self>) -> Result<(), PartitionError> {
        let now = self.services.clock.now();
        self.change(|state| state.check_access(Access::default()).and_then(|()| Ok(state.log.roll(now)?)))?;
        self.flushed().await?;
        self.clean(true).await
    }

    async fn clean(self: &Arc<Self>, force: bool) -> Result<(), PartitionError> {
        let now = self.services.clock.now();
        let Some(cleaning) = self.state.lock().begin_cleaning(now, force) else { return Ok(()) };
        let partition = self.clone();
        let clean = move || {
            let cleaned = cleaning.run();
            partition.change(|state| state.log.end_cleaning(cleaned))
        };
        Ok(self.services.blocking(clean).await?)
    }
}
