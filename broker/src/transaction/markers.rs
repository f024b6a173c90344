//! Carrying out a decision: a marker in each of the transaction's partitions, and then its completion.

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use lowmark_cluster::{OFFSETS_TOPIC, Partition, PartitionError, TRANSACTIONS_TOPIC};
use lowmark_groups::Decision;
use lowmark_records::Marker;
use tokio::sync::mpsc;

use super::Transactions;
use super::machine::MarkerJob;
use crate::driver::{RETRY_MS, Unconfirmed};
use crate::group::Groups;

/// How long markers take at Kafka's pace: long enough for the next transaction to meet CONCURRENT_TRANSACTIONS.
const KAFKA_MARKER_DELAY: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error)]
enum MarkerError {
    #[error(transparent)]
    Partition(#[from] PartitionError),
    #[error("the group coordinator answers {0}")]
    Groups(#[from] ResponseError),
}

#[derive(Clone)]
pub(super) struct MarkerWriter {
    pub transactions: Transactions,
    pub groups: Groups,
}

impl MarkerWriter {
    /// Gives each job a task of its own, since the client that caused it may leave.
    pub async fn run(self, mut jobs: mpsc::UnboundedReceiver<MarkerJob>) {
        while let Some(MarkerJob { decision, cancelled }) = jobs.recv().await {
            let writer = self.clone();
            self.transactions.0.cluster().spawn(async move {
                // Every failure has been logged, and leaves the decision to the next load.
                let _ = cancelled.run_until_cancelled(writer.carry_out(decision)).await;
            });
        }
    }

    async fn carry_out(&self, decision: Unconfirmed<Decision>) -> Result<(), ResponseError> {
        let driver = &self.transactions.0;
        let id = decision.value.id.clone();
        let Ok(decision) = decision.confirmed().await else {
            driver.lock_existing().await?.machine.fail_attempt(&id);
            return Err(ResponseError::CoordinatorNotAvailable);
        };
        if driver.cluster().config().kafka_pace() {
            tokio::time::sleep(KAFKA_MARKER_DELAY).await;
        }
        let mut may_exist = decision.is_replayed;
        while let Err(cause) = self.write_markers(&decision, may_exist).await {
            tracing::warn!("the markers of transaction {id:?} cannot be written for now: {cause}");
            driver.lock_existing().await?.machine.fail_attempt(&id);
            may_exist = true;
            tokio::time::sleep(Duration::from_millis(RETRY_MS as u64)).await;
        }
        let mut locked = driver.lock_existing().await?;
        locked.machine.complete(&decision, driver.now_ms());
        // Nothing waits for this record. If a crash loses it, the next start finds every marker written.
        driver.finish(locked, ()).map(drop)
    }

    /// If some markers `may_exist`, only the partitions where the transaction is still open get one.
    async fn write_markers(&self, decision: &Decision, may_exist: bool) -> Result<(), MarkerError> {
        let cluster = self.transactions.0.cluster();
        let coordinator_epoch = cluster.partition(TRANSACTIONS_TOPIC, 0)?.leader().epoch;
        let marker = Marker { outcome: decision.outcome, coordinator_epoch };
        let mut receipts = Vec::new();
        for partition in self.partitions_of(decision) {
            if may_exist && !is_open_in(&partition, decision.producer.id) {
                continue;
            }
            // The group coordinator writes the markers of its own log, since it must apply them too.
            receipts.push(if **partition.topic() == *OFFSETS_TOPIC {
                self.groups.end_transaction(decision.producer, marker).await?
            } else {
                partition.append_marker(decision.producer, marker)
            });
        }
        for receipt in receipts {
            match async { receipt?.acknowledged().await }.await {
                // Gone, or already under a newer epoch: as in Kafka, there is nothing more to write.
                Ok(()) | Err(PartitionError::Unknown | PartitionError::Append(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// A deleted topic needs no marker, and every partition of `__consumer_offsets` stands for its one log.
    fn partitions_of(&self, decision: &Decision) -> Vec<Arc<Partition>> {
        let cluster = self.transactions.0.cluster();
        let mut partitions = Vec::new();
        for (topic, indexes) in &decision.partitions {
            if topic == OFFSETS_TOPIC {
                partitions.extend(cluster.partition(topic, 0));
            } else {
                partitions.extend(indexes.iter().filter_map(|&index| cluster.partition(topic, index).ok()));
            }
        }
        partitions
    }
}

fn is_open_in(partition: &Partition, producer_id: i64) -> bool {
    partition.producers().iter().any(|info| info.producer.id == producer_id && info.open_transaction_from.is_some())
}
