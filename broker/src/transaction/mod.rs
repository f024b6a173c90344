//! The transaction coordinator.
//!
//! A transaction ends in three durable steps: the decision, a marker in each partition, the completion. A start that
//! finds a decision without its completion writes the missing markers. Unlike Kafka, EndTxn answers only after all
//! three, so the next transaction never has to retry and a reader sees the outcome at once.

mod record;
mod state;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use kafka_protocol::ResponseError;
use lowmark_cluster::TRANSACTIONS_TOPIC;
use lowmark_cluster::{AdminError, Alarm, Bell, Cluster, InternalLog, Partition, PartitionError, Receipt, Replayed};
use lowmark_records::{Marker, Outcome, Producer};
use lowmark_storage::ProducerInfo;
use parking_lot::RwLock;
use tokio::sync::{Mutex, oneshot};

use state::Renewal;
pub(crate) use state::{Partitions, Phase, Transaction};

use crate::door::{Door, KafkaDoor};

/// How long a marker that could not be written, as on a full disk, waits for its next try.
const RETRY_MARKERS: Duration = Duration::from_secs(1);

/// Loads the coordinator on first use, and again once its log has been deleted.
#[derive(Default)]
pub(crate) struct TransactionCoordinator(Mutex<Option<Arc<Transactions>>>);

pub(crate) struct Transactions {
    door: Weak<Door>,
    cluster: Cluster,
    log: InternalLog,
    by_id: RwLock<HashMap<String, Transaction>>,
    alarm: Alarm,
}

fn unavailable(error: impl Into<AdminError>) -> ResponseError {
    tracing::warn!("the transaction coordinator cannot use its log: {}", error.into());
    ResponseError::CoordinatorNotAvailable
}

/// The one way in which a record changes the state, live and in replay.
fn apply(by_id: &mut HashMap<String, Transaction>, id: String, transaction: Option<Transaction>) {
    match transaction {
        Some(transaction) => by_id.insert(id, transaction),
        None => by_id.remove(&id),
    };
}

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

impl KafkaDoor {
    /// Every open transaction, in order of transactional id.
    pub async fn open_transactions(&self) -> Result<Vec<OpenTransaction>, ResponseError> {
        let Some(transactions) = self.0.existing_transactions().await? else { return Ok(Vec::new()) };
        let mut all = transactions.all();
        all.retain(|(_, transaction)| transaction.phase == Phase::Ongoing);
        all.sort_by(|a, b| a.0.cmp(&b.0));
        let open = all.into_iter().map(|(transactional_id, transaction)| OpenTransaction {
            transactional_id,
            producer: transaction.producer,
            started_ms: transaction.started_ms.unwrap_or(transaction.updated_ms),
            timeout_ms: transaction.timeout_ms,
            partitions: transaction
                .partitions
                .iter()
                .flat_map(|(topic, indexes)| indexes.iter().map(|&index| (topic.clone(), index)))
                .collect(),
        });
        Ok(open.collect())
    }

    /// Aborts an open transaction as its timeout would, and waits for the markers. It fails with
    /// TRANSACTIONAL_ID_NOT_FOUND, or with INVALID_TXN_STATE if none is open.
    pub async fn expire_transaction(&self, id: &str) -> Result<(), ResponseError> {
        let transactions = self.0.existing_transactions().await?.ok_or(ResponseError::TransactionalIdNotFound)?;
        let done = {
            let mut by_id = transactions.by_id.write();
            let transaction = by_id.get(id).ok_or(ResponseError::TransactionalIdNotFound)?;
            if transaction.phase != Phase::Ongoing {
                return Err(ResponseError::InvalidTxnState);
            }
            let fenced = transaction.fence(self.cluster().clock().now_ms());
            transactions.decide(&mut by_id, id, fenced)?
        };
        done.await.map_err(|_| ResponseError::CoordinatorNotAvailable)
    }

    /// Aborts every open transaction, and waits for the markers. No producer is fenced.
    pub async fn abort_open_transactions(&self) -> Result<(), ResponseError> {
        for open in self.open_transactions().await? {
            let ended = self.0.transactions().await?.end(&open.transactional_id, open.producer, Outcome::Abort).await;
            // Any other refusal means that the transaction has ended meanwhile.
            if ended == Err(ResponseError::CoordinatorNotAvailable) {
                return ended;
            }
        }
        Ok(())
    }
}

impl Door {
    pub async fn transactions(self: &Arc<Self>) -> Result<Arc<Transactions>, ResponseError> {
        let mut loaded = self.transactions.0.lock().await;
        match loaded.as_ref().filter(|transactions| transactions.log.is_current()) {
            Some(transactions) => Ok(transactions.clone()),
            None => Ok(loaded.insert(Transactions::load(self).await.map_err(unavailable)?).clone()),
        }
    }

    /// The coordinator if any transaction was ever begun. Asking about transactions does not create their topic.
    pub async fn existing_transactions(self: &Arc<Self>) -> Result<Option<Arc<Transactions>>, ResponseError> {
        if self.cluster.topic(TRANSACTIONS_TOPIC).is_some() { self.transactions().await.map(Some) } else { Ok(None) }
    }
}

impl Transactions {
    async fn load(door: &Arc<Door>) -> Result<Arc<Self>, AdminError> {
        let cluster = door.cluster.clone();
        let log = InternalLog::open(&cluster, TRANSACTIONS_TOPIC).await?;
        let mut by_id = HashMap::new();
        log.replay(|replayed| {
            let Replayed::Record { record, .. } = replayed else { return };
            match (record.key.and_then(record::decode_key), record.value.map(record::decode_value)) {
                (None, _) | (_, Some(None)) => {
                    tracing::warn!("skipped the unreadable record at offset {} of {TRANSACTIONS_TOPIC}", record.offset);
                }
                (Some(id), value) => apply(&mut by_id, id, value.flatten()),
            }
        })
        .await?;
        let (alarm, bell) = cluster.clock().alarm();
        let transactions = Arc::new(Self { door: Arc::downgrade(door), cluster, log, by_id: by_id.into(), alarm });
        for (id, transaction) in transactions.all() {
            if matches!(transaction.phase, Phase::Prepare(_)) {
                drop(transactions.finish(id, transaction, None));
            }
        }
        transactions.alarm.set(0);
        transactions.cluster.spawn(transactions.clone().expire(bell));
        Ok(transactions)
    }

    pub fn all(&self) -> Vec<(String, Transaction)> {
        self.by_id.read().iter().map(|(id, transaction)| (id.clone(), transaction.clone())).collect()
    }

    pub fn get(&self, id: &str) -> Option<Transaction> {
        self.by_id.read().get(id).cloned()
    }

    fn id_expiry_ms(&self) -> i64 {
        self.cluster.config().int("transactional.id.expiration.ms")
    }

    fn store(
        &self,
        by_id: &mut HashMap<String, Transaction>,
        id: &str,
        transaction: Option<Transaction>,
    ) -> Result<Receipt, ResponseError> {
        let record = (record::encode_key(id), transaction.as_ref().map(record::encode_value));
        let receipt = self.log.append([record], None).map_err(unavailable)?;
        if let Some(due_ms) = transaction.as_ref().and_then(|transaction| transaction.deadline_ms(self.id_expiry_ms()))
        {
            self.alarm.set(due_ms);
        }
        apply(by_id, id.into(), transaction);
        Ok(receipt)
    }

    /// Gives `id` its next epoch, first aborting what an earlier instance left open.
    pub async fn init(
        self: &Arc<Self>,
        id: &str,
        timeout_ms: i32,
        claimed: Option<Producer>,
    ) -> Result<Producer, ResponseError> {
        if id.is_empty() || id.len() > record::MAX_ID_BYTES {
            return Err(ResponseError::InvalidRequest);
        }
        if !(1..=self.cluster.config().int("transaction.max.timeout.ms")).contains(&timeout_ms.into()) {
            return Err(ResponseError::InvalidTransactionTimeout);
        }
        let mut new_id = None;
        loop {
            let step = self.try_init(id, timeout_ms, claimed, new_id)?;
            match step {
                InitStep::Stored(producer, receipt) => {
                    return receipt.settled().await.map(|()| producer).map_err(unavailable);
                }
                InitStep::Aborting(done) => done.await.map_err(|_| ResponseError::CoordinatorNotAvailable)?,
                InitStep::NeedsId => new_id = Some(self.cluster.new_producer_id().await.map_err(unavailable)?),
            }
        }
    }

    fn try_init(
        self: &Arc<Self>,
        id: &str,
        timeout_ms: i32,
        claimed: Option<Producer>,
        new_id: Option<i64>,
    ) -> Result<InitStep, ResponseError> {
        let (mut by_id, now_ms) = (self.by_id.write(), self.cluster.clock().now_ms());
        let producer =
            match (by_id.get(id).map_or(Ok(Renewal::NeedsNewId), |current| current.renewal(claimed))?, new_id) {
                (Renewal::Become(producer), _) => producer,
                (Renewal::Repeat, _) => by_id[id].producer,
                (Renewal::NeedsNewId, Some(id)) => Producer { id, epoch: 0 },
                (Renewal::NeedsNewId, None) => return Ok(InitStep::NeedsId),
                (Renewal::AbortFirst, _) => {
                    let fenced = by_id[id].fence(now_ms);
                    return self.decide(&mut by_id, id, fenced).map(InitStep::Aborting);
                }
            };
        let receipt = self.store(&mut by_id, id, Some(Transaction::new(producer, claimed, timeout_ms, now_ms)))?;
        Ok(InitStep::Stored(producer, receipt))
    }

    pub async fn enrol(&self, id: &str, producer: Producer, partitions: Partitions) -> Result<(), ResponseError> {
        let receipt = {
            let mut by_id = self.by_id.write();
            let next = known(&by_id, id)?.enrol(producer, partitions, self.cluster.clock().now_ms())?;
            self.store(&mut by_id, id, Some(next))?
        };
        receipt.settled().await.map_err(unavailable)
    }

    /// Runs `write` if `partition` is part of the producer's open transaction. No marker can be decided meanwhile, so
    /// the write cannot land after its transaction's end and hang the partition.
    pub fn while_enrolled<T>(
        &self,
        id: &str,
        producer: Producer,
        partition: &Partition,
        write: impl FnOnce() -> T,
    ) -> Result<T, ResponseError> {
        let by_id = self.by_id.read();
        known(&by_id, id)?.check_enrolled(producer, partition.topic(), partition.index())?;
        Ok(write())
    }

    pub async fn end(self: &Arc<Self>, id: &str, producer: Producer, outcome: Outcome) -> Result<(), ResponseError> {
        let done = {
            let mut by_id = self.by_id.write();
            let Some(decided) = known(&by_id, id)?.end(producer, outcome, self.cluster.clock().now_ms())? else {
                return Ok(());
            };
            self.decide(&mut by_id, id, decided)?
        };
        done.await.map_err(|_| ResponseError::CoordinatorNotAvailable)
    }

    fn decide(
        self: &Arc<Self>,
        by_id: &mut HashMap<String, Transaction>,
        id: &str,
        decided: Transaction,
    ) -> Result<oneshot::Receiver<()>, ResponseError> {
        let receipt = self.store(by_id, id, Some(decided.clone()))?;
        Ok(self.finish(id.into(), decided, Some(receipt)))
    }

    /// Carries out a decision on a task of its own, since the client may leave. `decision` is `None` after a restart.
    /// The channel closes without a value if the first try fails.
    fn finish(self: &Arc<Self>, id: String, decided: Transaction, decision: Option<Receipt>) -> oneshot::Receiver<()> {
        let (done, receiver) = oneshot::channel();
        let this = self.clone();
        self.cluster.spawn(async move {
            let Phase::Prepare(outcome) = decided.phase else { return };
            if let Some(decision) = &decision
                && decision.settled().await.map_err(unavailable).is_err()
            {
                return;
            }
            let (mut done, mut again) = (Some(done), decision.is_none());
            while this.write_markers(&id, &decided, outcome, again).await.is_err() {
                (done, again) = (None, true);
                if this.log.partition().admit(Default::default()).is_err() {
                    return;
                }
                tokio::time::sleep(RETRY_MARKERS).await;
            }
            done.map(|done| done.send(()));
        });
        receiver
    }

    /// When it is done `again`, only partitions where the transaction is still open get a marker.
    async fn write_markers(
        &self,
        id: &str,
        decided: &Transaction,
        outcome: Outcome,
        again: bool,
    ) -> Result<(), ResponseError> {
        let mut receipts = Vec::new();
        for (topic, indexes) in &decided.partitions {
            // A deleted topic needs no marker.
            for partition in indexes.iter().filter_map(|&index| self.cluster.partition(topic, index).ok()) {
                let is_open = |info: &ProducerInfo| {
                    info.producer.id == decided.producer.id && info.open_transaction_from.is_some()
                };
                if !again || partition.producers().iter().any(is_open) {
                    let marker = Marker { outcome, coordinator_epoch: self.log.partition().leader().epoch };
                    receipts.push(self.write_marker(&partition, decided.producer, marker).await?);
                }
            }
        }
        for receipt in receipts {
            match async { receipt?.settled().await }.await {
                // Gone, or already under a newer epoch: as in Kafka, there is nothing more to write.
                Ok(()) | Err(PartitionError::Unknown | PartitionError::Append(_)) => {}
                Err(error) => return Err(unavailable(error)),
            }
        }
        // A crash may lose this record; the next start then finds every marker written.
        let complete = decided.complete(outcome, self.cluster.clock().now_ms());
        self.store(&mut self.by_id.write(), id, Some(complete)).map(drop)
    }

    /// The group coordinator writes the markers of its own log, since it must apply them too.
    async fn write_marker(
        &self,
        partition: &Arc<Partition>,
        producer: Producer,
        marker: Marker,
    ) -> Result<Result<Receipt, PartitionError>, ResponseError> {
        if **partition.topic() != *lowmark_cluster::OFFSETS_TOPIC {
            return Ok(partition.append_marker(producer, marker));
        }
        let groups = self.door.upgrade().ok_or(ResponseError::CoordinatorNotAvailable)?.groups.clone();
        groups.complete_transaction(producer, marker).await
    }

    /// Aborts transactions that have run too long, and forgets ids that have been idle too long.
    async fn expire(self: Arc<Self>, mut bell: Bell) {
        let mut topic_changes = self.cluster.watch_topics();
        while self.log.is_current() {
            tokio::select! {
                () = bell.rung() => {}
                _ = topic_changes.changed() => continue,
            }
            for aborted in self.expire_due() {
                let _ = aborted.await;
            }
        }
    }

    fn expire_due(self: &Arc<Self>) -> Vec<oneshot::Receiver<()>> {
        let (mut by_id, now_ms, id_expiry_ms) =
            (self.by_id.write(), self.cluster.clock().now_ms(), self.id_expiry_ms());
        let deadlines = by_id.iter().filter_map(|(id, transaction)| Some((id, transaction.deadline_ms(id_expiry_ms)?)));
        let (due, later): (Vec<_>, Vec<_>) = deadlines.partition(|&(_, due_ms)| due_ms <= now_ms);
        later.into_iter().for_each(|(_, due_ms)| self.alarm.set(due_ms));
        let due: Vec<String> = due.into_iter().map(|(id, _)| id.clone()).collect();
        let mut aborting = Vec::new();
        for id in due {
            let stored = if by_id[&id].phase == Phase::Ongoing {
                tracing::info!("aborting transaction {id:?}: it ran past its timeout");
                let fenced = by_id[&id].fence(now_ms);
                self.decide(&mut by_id, &id, fenced).map(|done| aborting.push(done))
            } else {
                self.store(&mut by_id, &id, None).map(drop)
            };
            if stored.is_err() {
                self.alarm.set(now_ms + RETRY_MARKERS.as_millis() as i64);
            }
        }
        aborting
    }
}

enum InitStep {
    Stored(Producer, Receipt),
    Aborting(oneshot::Receiver<()>),
    NeedsId,
}

fn known<'a>(by_id: &'a HashMap<String, Transaction>, id: &str) -> Result<&'a Transaction, ResponseError> {
    by_id.get(id).ok_or(if id.is_empty() {
        ResponseError::InvalidRequest
    } else {
        ResponseError::InvalidProducerIdMapping
    })
}

/// Clients from before KIP-588 know a fenced producer only as INVALID_PRODUCER_EPOCH.
pub(crate) fn fencing_error(error: ResponseError, client_knows_fenced: bool) -> ResponseError {
    if error == ResponseError::ProducerFenced && !client_knows_fenced {
        ResponseError::InvalidProducerEpoch
    } else {
        error
    }
}
