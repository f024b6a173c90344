//! The memory held by replies that their clients have not taken yet.
//!
//! Past the budget nobody is refused or made to wait, which would let one stalled client shut out the rest. Replies
//! only become small, as `max_bytes` always allows.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;

const BUDGET_BYTES: usize = 128 << 20;
const SMALL_REPLY_BYTES: usize = 32 << 10;

#[derive(Clone, Default)]
pub(crate) struct Backlog(Arc<AtomicUsize>);

struct Counted {
    bytes: Bytes,
    backlog: Backlog,
}

impl Backlog {
    /// How large a reply may be now.
    pub(crate) fn allowance(&self, wanted_bytes: usize) -> usize {
        if self.0.load(Ordering::Relaxed) < BUDGET_BYTES { wanted_bytes } else { wanted_bytes.min(SMALL_REPLY_BYTES) }
    }

    /// The same bytes, counted until the last of them is dropped.
    pub(crate) fn count(&self, bytes: Bytes) -> Bytes {
        self.0.fetch_add(bytes.len(), Ordering::Relaxed);
        Bytes::from_owner(Counted { bytes, backlog: self.clone() })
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
