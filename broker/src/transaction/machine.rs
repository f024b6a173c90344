//! The transaction coordinator as the driver runs it: its records, and the markers that its decisions call for.

use std::collections::HashMap;

use lowmark_cluster::config::Feature;
use lowmark_cluster::{Cluster, PartitionError, Receipt, Replayed, TRANSACTIONS_TOPIC};
use lowmark_groups::{
    Decision, DecodeError, Transaction, TransactionConfig, TransactionCoordinator, TransactionRecord,
};
use lowmark_records::Record as LogRecord;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::driver::{Machine, Unconfirmed, parts_of};

/// A decision whose markers are to be written.
pub(super) struct MarkerJob {
    pub decision: Unconfirmed<Decision>,
    /// Cancelled when the state that decided it is dropped. The next load asks for the markers again.
    pub cancelled: CancellationToken,
}

pub(super) struct TransactionMachine {
    pub coordinator: TransactionCoordinator,
    jobs: mpsc::UnboundedSender<MarkerJob>,
    cancel_jobs: CancellationToken,
    /// Has an entry for each transactional id whose markers are being written, with those who wait for them.
    completing: HashMap<String, Vec<oneshot::Sender<()>>>,
}

impl TransactionMachine {
    /// If the id's markers are being written, a signal for when they are. It fails if an attempt does.
    pub fn completion(&mut self, id: &str) -> Option<oneshot::Receiver<()>> {
        if !self.coordinator.get(id).is_some_and(Transaction::is_completing) {
            return None;
        }
        let (sender, receiver) = oneshot::channel();
        self.completing.entry(id.to_owned()).or_default().push(sender);
        Some(receiver)
    }

    pub fn complete(&mut self, decision: &Decision, now_ms: i64) {
        self.coordinator.complete(decision, now_ms);
        for sender in self.completing.remove(&decision.id).unwrap_or_default() {
            // The client may have left.
            let _ = sender.send(());
        }
    }

    pub fn fail_attempt(&mut self, id: &str) {
        if let Some(waiting) = self.completing.get_mut(id) {
            waiting.clear();
        }
    }
}

impl Drop for TransactionMachine {
    fn drop(&mut self) {
        self.cancel_jobs.cancel();
    }
}

impl Machine for TransactionMachine {
    const TOPIC: &'static str = TRANSACTIONS_TOPIC;
    type Outbox = mpsc::UnboundedSender<MarkerJob>;

    fn new(cluster: &Cluster, jobs: Self::Outbox) -> Self {
        let config = cluster.config();
        let coordinator = TransactionCoordinator::new(TransactionConfig {
            max_timeout_ms: config.transaction_max_timeout_ms,
            id_expiration_ms: config.transactional_id_expiration_ms,
            sweep_interval_ms: if config.kafka_pace() { config.transaction_sweep_interval_ms } else { 1 },
            recovers_from_timeouts: config.profile().level(Feature::Transaction) >= 2,
            max_ids: config.max_transactional_ids,
        });
        Self { coordinator, jobs, cancel_jobs: CancellationToken::new(), completing: HashMap::new() }
    }

    fn replay(&mut self, entry: Replayed<'_>) -> Result<(), DecodeError> {
        if let Replayed::Record { record, .. } = entry {
            let (key, value, header) = parts_of(record);
            self.coordinator.apply(&TransactionRecord::decode(key, value, header)?);
        }
        Ok(())
    }

    fn resume(&mut self, _: i64) {
        self.coordinator.resume();
    }

    fn catch_up(&mut self, _: &Cluster, now_ms: i64) {
        self.coordinator.expire(now_ms);
    }

    fn flush(
        &mut self,
        append: impl FnOnce(&mut dyn Iterator<Item = LogRecord>) -> Result<Option<Receipt>, PartitionError>,
    ) -> Result<(), PartitionError> {
        let effects = self.coordinator.take_effects();
        let last_write = append(&mut effects.records.iter().map(TransactionRecord::encode))?;
        for value in effects.decisions {
            self.completing.entry(value.id.clone()).or_default();
            let decision = Unconfirmed { value, last_write: last_write.clone() };
            // Nobody receives once the broker is stopping. The next start writes the markers.
            let _ = self.jobs.send(MarkerJob { decision, cancelled: self.cancel_jobs.clone() });
        }
        Ok(())
    }

    fn next_deadline_ms(&self) -> Option<i64> {
        self.coordinator.next_deadline_ms()
    }

    fn work_in_progress(&mut self) -> Vec<oneshot::Receiver<()>> {
        let ids: Vec<_> = self.completing.keys().cloned().collect();
        ids.iter().filter_map(|id| self.completion(id)).collect()
    }
}
