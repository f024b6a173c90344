//! The memory held by replies that their clients have not taken yet.
//!
//! Past the budget nobody is made to wait, which would let one stalled client shut out the rest. Replies become small,
//! as `max_bytes` always allows, and are charged to their calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use lowmark_net::http::CallBudget;
use tokio::sync::OwnedSemaphorePermit;
use tonic::Status;

const BUDGET_BYTES: usize = 128 << 20;
const SMALL_REPLY_BYTES: usize = 32 << 10;

/// The unread bytes of all calls.
#[derive(Clone, Default)]
pub(crate) struct SharedBacklog(Arc<AtomicUsize>);

/// The backlog as one call sees it.
#[derive(Clone)]
pub(crate) struct Backlog {
    shared: SharedBacklog,
    budget: CallBudget,
}

struct Counted {
    bytes: Bytes,
    backlog: SharedBacklog,
    _permit: Option<OwnedSemaphorePermit>,
}

impl SharedBacklog {
    pub(crate) fn of_call(&self, budget: CallBudget) -> Backlog {
        Backlog { shared: self.clone(), budget }
    }

    fn is_full(&self) -> bool {
        self.0.load(Ordering::Relaxed) >= BUDGET_BYTES
    }
}

impl Backlog {
    /// How large a reply may be now.
    pub(crate) fn allowance(&self, wanted_bytes: usize) -> usize {
        if self.shared.is_full() { wanted_bytes.min(SMALL_REPLY_BYTES) } else { wanted_bytes }
    }

    /// The same bytes, counted until the last of them is dropped.
    pub(crate) fn count(&self, bytes: Bytes) -> Result<Bytes, Status> {
        let permit = if self.shared.is_full() { Some(self.budget.take(bytes.len())?) } else { None };
        self.shared.0.fetch_add(bytes.len(), Ordering::Relaxed);
        Ok(Bytes::from_owner(Counted { bytes, backlog: self.shared.clone(), _permit: permit }))
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.backlog.0.fetch_sub(self.bytes.len(), Ordering::Relaxed);
    }
}
