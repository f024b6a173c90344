//! What a follower does to its copy of a log.

use std::sync::Arc;

use lowmark_records::KafkaOffset;
use lowmark_storage::{Log, Now};

use super::{Access, Partition};
use crate::PartitionError;

impl Partition {
    /// Runs `copy` off the async workers, and waits for the flush. The partition's epoch follows the log's.
    async fn copy(
        self: &Arc<Self>,
        copy: impl FnOnce(&mut Log, Now) -> Result<(), PartitionError> + Send + 'static,
    ) -> Result<(), PartitionError> {
        let (partition, now) = (self.clone(), self.services.clock.now());
        let change = move || {
            partition.change(|state| {
                state.check_access(Access::default())?;
                copy(&mut state.log, now)?;
                state.leader.epoch = state.leader.epoch.max(state.log.latest_epoch().unwrap_or(0));
                Ok::<_, PartitionError>(())
            })
        };
        self.services.blocking(change).await?;
        self.flushed().await
    }

    /// Appends a leader's batches at the leader's offsets.
    pub async fn append_replica(self: &Arc<Self>, batches: bytes::Bytes) -> Result<(), PartitionError> {
        self.copy(move |log, now| Ok(log.append_replica(&batches, now)?)).await
    }

    /// Drops the batches from the one that holds `from`, which the leader does not have.
    pub async fn truncate_suffix(self: &Arc<Self>, from: KafkaOffset) -> Result<(), PartitionError> {
        let partition = self.clone();
        self.services.blocking(move || partition.prepare_suffix_truncation(from)).await?;
        self.copy(move |log, now| Ok(log.truncate_suffix(from, now).map(drop)?)).await
    }

    /// Drops everything, and begins again at `start`.
    pub async fn restart_at(self: &Arc<Self>, start: KafkaOffset) -> Result<(), PartitionError> {
        self.copy(move |log, now| Ok(log.restart_at(start, now)?)).await
    }

    /// The epoch of the last batch.
    pub fn latest_epoch(&self) -> Option<i32> {
        self.state.lock().log.latest_epoch()
    }
}
