//! Group commit: a log has at most one flush running, and each flush covers all that was written before it began.
//!
//! Logs flush independently on the blocking pool, so a slow sync of one does not hold up another.

use std::sync::Arc;
use std::time::Duration;

use lowmark_storage::Fsync;

use super::{Access, Partition, State};
use crate::PartitionError;

/// Past this many unsynced bytes in one log, a flush starts at once and writers wait for it.
const MAX_UNSYNCED_BYTES: u64 = 64 << 20;

#[derive(Debug, Default)]
pub(super) struct Flusher {
    running: bool,
    timer_set: bool,
    /// Someone waits, so under `fsync=interval` the next flush does not wait for the timer.
    urgent: bool,
    finished: u64,
}

impl Flusher {
    pub fn hurry(&mut self) {
        self.urgent = true;
    }
}

impl State {
    pub(super) fn has_too_much_unsynced(&self) -> bool {
        self.config.log.fsync != Fsync::Never && self.log.unsynced_bytes() > MAX_UNSYNCED_BYTES
    }
}

impl Partition {
    pub(super) fn schedule_flush(self: &Arc<Self>, state: &mut State) {
        if state.flusher.running || !state.log.needs_flush() || state.log.offline().is_some() {
            return;
        }
        // At shutdown, closing the log flushes it.
        if self.services.shutdown.is_cancelled() {
            return;
        }
        let partition = self.clone();
        if state.config.log.fsync != Fsync::Interval || state.flusher.urgent || state.has_too_much_unsynced() {
            state.flusher.running = true;
            self.services.tasks.spawn_blocking_on(move || partition.flush(), &self.services.runtime);
        } else if !std::mem::replace(&mut state.flusher.timer_set, true) {
            let interval = Duration::from_millis(state.config.flush_interval_ms.max(0) as u64);
            self.services.spawn(async move {
                tokio::time::sleep(interval).await;
                partition.change(|state| (state.flusher.timer_set, state.flusher.urgent) = (false, true));
            });
        }
    }

    /// Waits until everything written before the call has been through a flush.
    pub(super) async fn flushed(self: &Arc<Self>) -> Result<(), PartitionError> {
        // A flush that is running now may have begun too early.
        let enough = self.change(|state| {
            state.flusher.hurry();
            state.flusher.finished + 1 + u64::from(state.flusher.running)
        });
        self.wait_for(|state| {
            let idle = !state.flusher.running && !state.log.needs_flush();
            let outcome = state.admit(Access::default());
            (outcome.is_err() || idle || state.flusher.finished >= enough).then_some(outcome)
        })
        .await
    }

    fn flush(self: Arc<Self>) {
        let flush = {
            let mut state = self.state.lock();
            state.flusher.urgent = false;
            state.log.begin_flush()
        };
        let flushed = flush.map(|flush| flush.run());
        self.change(|state| {
            state.flusher.running = false;
            state.flusher.finished += 1;
            if let Some(Err(error)) = flushed.map(|flushed| state.log.end_flush(flushed))
                && !state.retired
            {
                tracing::error!("{self:?} is offline until a restart: {error}");
            }
        });
    }
}
