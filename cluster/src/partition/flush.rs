//! Group commit: a log has at most one flush running, and each flush covers all that was written before it began.
//!
//! Logs flush independently on the blocking pool, so a slow sync of one does not hold up another.

use std::sync::Arc;
use std::time::Duration;

use lowmark_storage::{Disk, Flush, Fsync};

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
        let is_awaited = state.flusher.urgent || state.has_too_much_unsynced() || state.log.is_delayed();
        if state.config.log.fsync != Fsync::Interval || is_awaited {
            state.flusher.running = true;
            self.start_flush();
        } else if !state.flusher.timer_set {
            state.flusher.timer_set = true;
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
            let outcome = state.check_access(Access::default());
            (outcome.is_err() || idle || state.flusher.finished >= enough).then_some(outcome)
        })
        .await
    }

    fn start_flush(self: &Arc<Self>) {
        let (partition, services) = (self.clone(), &self.services);
        if !services.is_disk_slow() && !services.disk.is_in_memory() {
            services.tasks.spawn_blocking_on(move || partition.run_flush(partition.begin_flush()), &services.runtime);
            return;
        }
        services.spawn(async move {
            let flush = partition.begin_flush();
            let services = partition.services.clone();
            services.wait_for_slow_disk().await;
            if services.disk.is_in_memory() {
                partition.run_flush(flush);
            } else {
                services.blocking(move || partition.run_flush(flush)).await;
            }
        });
    }

    fn begin_flush(&self) -> Option<Flush> {
        let mut state = self.state.lock();
        state.flusher.urgent = false;
        state.log.begin_flush()
    }

    fn run_flush(self: &Arc<Self>, flush: Option<Flush>) {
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
