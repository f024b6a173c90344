//! What the lab sees of transactions, and does to them.

use kafka_protocol::ResponseError;
use lowmark_groups::{Transaction, TransactionState};
use lowmark_records::Producer;

use super::completed;
use crate::KafkaServer;
use crate::driver::Machine;

/// A transaction that has begun, and has not been decided.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenTransaction {
    pub transactional_id: String,
    pub producer: Producer,
    /// When it began, by the broker's clock.
    pub started_ms: i64,
    pub timeout_ms: i32,
    pub partitions: Vec<(String, i32)>,
}

impl OpenTransaction {
    fn new(id: &str, transaction: &Transaction) -> Self {
        let topics = transaction.partitions.iter();
        let partitions = topics.flat_map(|(topic, indexes)| indexes.iter().map(|&index| (topic.clone(), index)));
        Self {
            transactional_id: id.to_owned(),
            producer: transaction.producer,
            started_ms: transaction.started_ms.unwrap_or(transaction.updated_ms),
            timeout_ms: transaction.timeout_ms,
            partitions: partitions.collect(),
        }
    }
}

impl KafkaServer {
    /// Every open transaction, in order of transactional id.
    pub async fn open_transactions(&self) -> Result<Vec<OpenTransaction>, ResponseError> {
        let open = self.0.transactions.inspect(|coordinator| {
            let open = coordinator.all().filter(|(_, transaction)| transaction.state == TransactionState::Ongoing);
            open.map(|(id, transaction)| OpenTransaction::new(id, transaction)).collect()
        });
        open.await
    }

    /// Aborts an open transaction as its timeout would, and waits for the markers. It fails with
    /// TRANSACTIONAL_ID_NOT_FOUND, or with INVALID_TXN_STATE if none is open.
    pub async fn expire_transaction(&self, id: &str) -> Result<(), ResponseError> {
        let driver = &self.0.transactions.0;
        if !driver.has_log() {
            return Err(ResponseError::TransactionalIdNotFound);
        }
        let step = driver.step(None, |loaded, now_ms| {
            loaded.machine.coordinator.time_out(id, now_ms).map(|()| loaded.machine.completion(id))
        });
        completed(step.await??).await
    }

    /// Aborts every open transaction, and waits until no marker is left to write. No producer is fenced.
    pub async fn abort_open_transactions(&self) -> Result<(), ResponseError> {
        let driver = &self.0.transactions.0;
        if !driver.has_log() {
            return Ok(());
        }
        driver.step(None, |loaded, now_ms| loaded.machine.coordinator.abort_all(now_ms)).await?;
        for completion in driver.step(None, |loaded, _| loaded.machine.work_in_progress()).await? {
            completed(Some(completion)).await?;
        }
        Ok(())
    }
}
