//! What is left of deleted records. Kafka only moves the log start, and keeps their segments until retention next runs.

use lowmark_storage::{Isolation, TimeQuery, TimedOffset};

use super::{Partition, State};
use crate::PartitionError;

/// It is not stored, so a restart ends it early.
#[derive(Clone, Copy)]
pub(super) struct Lingering {
    /// The deleted record that had the log's greatest timestamp.
    pub newest: Option<TimedOffset>,
    /// The size of the segments that have gone.
    size_bytes: u64,
    until_ms: i64,
}

impl State {
    pub(super) fn lingering(&self, now_ms: i64) -> Option<Lingering> {
        self.lingering.filter(|lingering| now_ms < lingering.until_ms)
    }
}

impl Partition {
    /// The size that Kafka would find on its disk.
    pub fn reported_size_bytes(&self) -> u64 {
        let state = self.state.lock();
        let lingering = state.lingering(self.services.clock.now_ms());
        state.log.size_bytes() + lingering.map_or(0, |lingering| lingering.size_bytes)
    }

    /// Runs `delete`, and keeps what Kafka would still show of the records that it takes.
    pub(super) async fn letting_linger<T>(
        &self,
        delete: impl Future<Output = Result<T, PartitionError>>,
    ) -> Result<T, PartitionError> {
        let config = self.config();
        if !config.deleted_records_linger {
            return delete.await;
        }
        let size_before = self.size_bytes();
        let lookup = self.state.lock().log.time_lookup(TimeQuery::MaxTimestamp, Isolation::Uncommitted);
        // Damaged records can be deleted too.
        let newest = self.services.computing(move || lookup?.run()).await.unwrap_or(None);
        let outcome = delete.await?;

        let now_ms = self.services.clock.now_ms();
        let mut state = self.state.lock();
        let until_ms = now_ms.saturating_add(config.retention_check_ms);
        let mut lingering = state.lingering(now_ms).unwrap_or(Lingering { newest: None, size_bytes: 0, until_ms });
        lingering.newest = newer(lingering.newest, newest.filter(|newest| newest.offset < state.log.bounds().start));
        lingering.size_bytes += size_before.saturating_sub(state.log.size_bytes());
        state.lingering = Some(lingering);
        Ok(outcome)
    }
}

/// The one with the greater timestamp, or else the earlier.
pub(super) fn newer(earlier: Option<TimedOffset>, later: Option<TimedOffset>) -> Option<TimedOffset> {
    later.into_iter().chain(earlier).max_by_key(|found| found.timestamp_ms)
}
