//! Ends a connection that is idle, or whose broker stops. It is a task apart, so that no request pays for watching.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// The coarse clock is far cheaper to read, and lags by a few milliseconds at most.
#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::MonotonicCoarse;
#[cfg(not(target_os = "linux"))]
const CLOCK: ClockId = ClockId::Monotonic;

fn now_ms() -> u64 {
    let now = clock_gettime(CLOCK);
    (now.tv_sec * 1000 + now.tv_nsec / 1_000_000) as u64
}

/// When bytes last moved.
pub(super) struct Activity(AtomicU64);

impl Activity {
    pub fn begin() -> Arc<Self> {
        Arc::new(Self(now_ms().into()))
    }

    pub fn touch(&self) {
        self.0.store(now_ms(), Ordering::Relaxed);
    }

    async fn idle_for(&self, limit_ms: i64) {
        let Ok(limit_ms) = u64::try_from(limit_ms) else { return std::future::pending().await };
        while let Some(remaining_ms) = (self.0.load(Ordering::Relaxed) + limit_ms).checked_sub(now_ms()) {
            tokio::time::sleep(Duration::from_millis(remaining_ms + 1)).await;
        }
    }
}

pub(super) async fn watch(
    mut connection: JoinHandle<()>,
    peer: SocketAddr,
    activity: Arc<Activity>,
    max_idle_ms: i64,
    stop: CancellationToken,
) {
    tokio::select! {
        _ = &mut connection => {}
        () = stop.cancelled() => {}
        () = activity.idle_for(max_idle_ms) => {
            tracing::debug!("the connection from {peer} ended: it was idle for connections.max.idle.ms");
        }
    }
    connection.abort();
}
