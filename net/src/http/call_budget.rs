//! The memory that one gRPC listener's calls may take together.
//!
//! Each connection has a little of its own, so a listener under load still serves ordinary clients.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;

const CONNECTION_BYTES: usize = 128 << 10;
const SHARED_BYTES: usize = 256 << 20;

/// What the calls of one connection may take. It is among each request's extensions.
#[derive(Clone)]
pub struct CallBudget {
    own: Arc<Semaphore>,
    shared: Arc<Semaphore>,
}

impl CallBudget {
    pub(super) fn new() -> Self {
        Self { own: Arc::new(Semaphore::new(0)), shared: Arc::new(Semaphore::new(SHARED_BYTES)) }
    }

    pub(super) fn for_connection(&self) -> Self {
        Self { own: Arc::new(Semaphore::new(CONNECTION_BYTES)), shared: self.shared.clone() }
    }

    /// Takes `bytes` until the permit is dropped.
    pub fn take(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Status> {
        let bytes = u32::try_from(bytes).unwrap_or(u32::MAX);
        let take = |pool: &Arc<Semaphore>| pool.clone().try_acquire_many_owned(bytes);
        take(&self.own).or_else(|_| take(&self.shared)).map_err(|_| {
            Status::resource_exhausted(format!(
                "the calls on this port may take {SHARED_BYTES} bytes together, and do; try again"
            ))
        })
    }
}
