//! Ends a connection that is idle, or whose broker stops. It is a task apart, so that no request pays for watching.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use lowmark_cluster::system_time::coarse_monotonic_ms;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// When bytes last moved.
pub(super) struct Activity(AtomicI64);

impl Activity {
    pub fn begin() -> Arc<Self> {
        Arc::new(Self(coarse_monotonic_ms().into()))
    }

    pub fn touch(&self) {
        self.0.store(coarse_monotonic_ms(), Ordering::Relaxed);
    }

    fn idle_ms(&self) -> i64 {
        let touched_ms = self.0.load(Ordering::Relaxed);
        (coarse_monotonic_ms() - touched_ms).max(0)
    }

    async fn idle_for(&self, limit_ms: i64) {
        if limit_ms < 0 {
            return std::future::pending().await;
        }
        while let Ok(remaining_ms) = u64::try_from(limit_ms - self.idle_ms()) {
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
