//! What every partition shares: the clock, the disk, and a place to run work.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use lowmark_storage::{Disk, DiskFault, FaultyDisk};
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::{Alarm, Clock};

pub(crate) struct Services {
    pub clock: Clock,
    pub disk: Arc<FaultyDisk>,
    /// This wakes all who wait for a slow disk when its fault changes.
    pub disk_fault_changed: Notify,
    /// Rings when some partition's retention or compaction is due.
    pub cleanup: Alarm,
    /// Clients may not write: the logs are a copy of another cluster's.
    pub follower: bool,
    /// Bounds how many batches are being decompressed at once, and so their memory.
    pub processors: Arc<Semaphore>,
    pub runtime: Handle,
    pub tasks: TaskTracker,
    pub shutdown: CancellationToken,
}

impl Services {
    /// Runs `work` until it ends or the cluster shuts down.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let shutdown = self.shutdown.clone();
        // Each wrapper would copy a large future onto the stack, whose pages then stay resident.
        let work: BoxFuture<'static, ()> = Box::pin(work);
        self.tasks.spawn_on(shutdown.run_until_cancelled_owned(work), &self.runtime);
    }

    /// Runs `work` off the async workers. It runs to its end even if the caller stops waiting, and shutdown waits for it.
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        match self.tasks.spawn_blocking_on(work, &self.runtime).await.map_err(|error| error.try_into_panic()) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is stopping, and will drop this task too.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    /// As [`Self::blocking`], for work that keeps a processor busy.
    pub async fn computing<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let permit = self.processors.clone().acquire_owned().await;
        let work_with_permit = move || {
            let _permit = permit;
            work()
        };
        self.blocking(work_with_permit).await
    }

    pub fn is_disk_slow(&self) -> bool {
        matches!(self.disk.fault(), Some(DiskFault::Slow(_)))
    }

    /// Waits for as long as the lab has made the disk take. No thread is held meanwhile.
    pub async fn wait_for_slow_disk(&self) {
        let changed = self.disk_fault_changed.notified();
        if let Some(DiskFault::Slow(delay)) = self.disk.fault() {
            let _ = tokio::time::timeout(delay, changed).await;
        }
    }
}
