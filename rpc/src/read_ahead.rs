//! Encodes the next reply for a `Consume` caller that is catching up, while it still takes in the last one.
//!
//! The next call goes through the pipeline and reads the log as any other. It uses the prepared reply only if it has
//! found the very same batches. One reply is prepared at a time, which bounds both the memory and the wasted work.

use std::sync::Arc;
use std::time::Duration;

use lowmark_cluster::{Cluster, Served};
use lowmark_records::KafkaOffset;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::encode::Encoded;

/// How long a prepared reply waits for its call.
const KEPT_FOR: Duration = Duration::from_secs(1);

/// What a call asks for.
#[derive(PartialEq)]
pub(crate) struct Wanted {
    pub topic: Arc<str>,
    pub partition: i32,
    pub offset: KafkaOffset,
    pub max_bytes: usize,
}

struct Prepared {
    outcome: oneshot::Receiver<(Served, Encoded)>,
    /// Dropping it ends the task that would discard this.
    _is_kept: oneshot::Receiver<()>,
}

#[derive(Clone, Default)]
pub(crate) struct ReadAhead(Arc<Mutex<Option<(Wanted, Prepared)>>>);

impl ReadAhead {
    /// Runs `prepare` on a task of its own, unless another reply is waiting.
    pub fn begin(
        &self,
        cluster: &Cluster,
        wanted: Wanted,
        prepare: impl Future<Output = Option<(Served, Encoded)>> + Send + 'static,
    ) {
        let mut slot = self.0.lock();
        if slot.is_some() {
            return;
        }
        let (finish, outcome) = oneshot::channel();
        let (mut kept, _is_kept) = oneshot::channel();
        *slot = Some((wanted, Prepared { outcome, _is_kept }));
        let slot = self.0.clone();
        cluster.spawn(async move {
            match prepare.await {
                Some(prepared) => drop(finish.send(prepared)),
                None => drop(finish),
            }
            let _ = tokio::time::timeout(KEPT_FOR, kept.closed()).await;
            slot.lock().take_if(|_| !kept.is_closed());
        });
    }

    /// Returns the records of `served`, encoded, if those are what was prepared.
    pub async fn take(&self, wanted: Wanted, served: &Served) -> Option<Encoded> {
        let outcome = self.0.lock().take_if(|(prepared_for, _)| *prepared_for == wanted)?.1.outcome;
        let (source, encoded) = outcome.await.ok()?;
        (source.records == served.records && source.aborted == served.aborted).then_some(encoded)
    }
}
