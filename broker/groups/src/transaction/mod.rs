//! The transaction coordinator as a state machine.
//!
//! A transaction ends in three durable steps: the decision, a marker in each partition, the completion. The machine
//! stores the decision and asks for the markers; the caller writes them, and calls
//! [`TransactionCoordinator::complete`]. A start that finds a decision without its completion asks again.

mod record;
mod state;

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use lowmark_records::{Outcome, Producer};

pub use self::record::TransactionRecord;
use self::state::{Ending, Renewal};
pub use self::state::{Transaction, TransactionPartitions, TransactionState};
use crate::deadlines::Deadlines;
use crate::record::MAX_STRING_BYTES;

/// The most memory that all transactional ids may take, with the partitions of their open transactions.
const MAX_TOTAL_BYTES: usize = 64 << 20;

/// Each field names the broker config that sets it, if there is one.
#[derive(Clone, Debug)]
pub struct TransactionConfig {
    /// `transaction.max.timeout.ms`
    pub max_timeout_ms: i32,
    /// `transactional.id.expiration.ms`
    pub id_expiration_ms: i64,
    /// `transaction.abort.timed.out.transaction.cleanup.interval.ms`: a timeout is noticed at the next multiple of it.
    pub sweep_interval_ms: i64,
    /// A producer whose transaction timed out may abort it and go on, as from `transaction.version` 2.
    pub recovers_from_timeouts: bool,
    /// `max.transactional.ids`
    pub max_ids: usize,
}

impl Default for TransactionConfig {
    fn default() -> Self {
        Self {
            max_timeout_ms: 900_000,
            id_expiration_ms: 7 * 24 * 3_600_000,
            sweep_interval_ms: 1,
            recovers_from_timeouts: false,
            max_ids: 100_000,
        }
    }
}

/// Which transaction protocol a request speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionVersion {
    /// The client adds its partitions itself, and keeps its epoch.
    V1,
    /// KIP-890: a write adds its partition, and every transaction has an epoch of its own.
    V2,
}

/// How far a request that yields a producer has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The client is this producer from now on.
    Done(Producer),
    /// Ask again with a producer id that was never used.
    NeedsProducerId,
    /// An open transaction is being aborted. Ask again once it is complete.
    Aborting,
}

/// A transaction whose markers must be written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    /// The transactional id.
    pub id: String,
    /// The id and epoch for the markers.
    pub producer: Producer,
    /// Commit or abort.
    pub outcome: Outcome,
    /// Where the markers go.
    pub partitions: TransactionPartitions,
    /// It was found in the log, so some markers may exist already.
    pub is_replayed: bool,
}

/// What the caller must do after a step: store the records and, once they are durable, write the markers.
#[derive(Debug, Default)]
pub struct TransactionEffects {
    /// Already applied.
    pub records: Vec<TransactionRecord>,
    /// The transactions that were decided.
    pub decisions: Vec<Decision>,
}

/// Build it with [`new`](Self::new), [`apply`](Self::apply) the log, then [`resume`](Self::resume).
#[derive(Debug)]
pub struct TransactionCoordinator {
    config: TransactionConfig,
    by_id: BTreeMap<String, Transaction>,
    deadlines: Deadlines,
    total_bytes: usize,
    effects: TransactionEffects,
}

impl TransactionCoordinator {
    /// A coordinator that knows no transactional id.
    pub fn new(config: TransactionConfig) -> Self {
        let effects = TransactionEffects::default();
        Self { config, by_id: BTreeMap::new(), deadlines: Deadlines::default(), total_bytes: 0, effects }
    }

    /// Applies a record of the log.
    pub fn apply(&mut self, record: &TransactionRecord) {
        let TransactionRecord { id, value } = record;
        self.total_bytes -= self.by_id.remove(id).map_or(0, |old| old.size_bytes(id));
        self.deadlines.set(id, value.as_ref().and_then(|transaction| self.deadline_ms(transaction)));
        if let Some(transaction) = value {
            self.total_bytes += transaction.size_bytes(id);
            self.by_id.insert(id.clone(), transaction.clone());
        }
    }

    /// Ends replay: asks for the markers of every transaction that was decided and not completed.
    pub fn resume(&mut self) {
        let decisions = self.by_id.iter().filter_map(|(id, transaction)| decision(id, transaction, true));
        self.effects.decisions.extend(decisions);
    }

    /// The records and decisions of all steps since the last call.
    pub fn take_effects(&mut self) -> TransactionEffects {
        std::mem::take(&mut self.effects)
    }

    /// Every transactional id, in order.
    pub fn all(&self) -> impl Iterator<Item = (&str, &Transaction)> {
        self.by_id.iter().map(|(id, transaction)| (id.as_str(), transaction))
    }

    /// One transactional id.
    pub fn get(&self, id: &str) -> Option<&Transaction> {
        self.by_id.get(id)
    }

    /// InitProducerId: gives `id` its next epoch, first aborting what is open. `claimed` is what a running producer
    /// says it is, and `unused_id` the answer to [`Progress::NeedsProducerId`].
    pub fn init_producer(
        &mut self,
        id: &str,
        timeout_ms: i32,
        claimed: Option<Producer>,
        unused_id: Option<i64>,
        now_ms: i64,
    ) -> Result<Progress, ResponseError> {
        if id.is_empty() || id.len() > MAX_STRING_BYTES {
            return Err(ResponseError::InvalidRequest);
        }
        if !(1..=self.config.max_timeout_ms).contains(&timeout_ms) {
            return Err(ResponseError::InvalidTransactionTimeout);
        }
        let renewal = self.get(id).map_or(Ok(Renewal::NeedsNewId), |current| current.renewal(claimed))?;
        let producer = match (renewal, unused_id) {
            (Renewal::Become(producer), _) => producer,
            (Renewal::NeedsNewId, Some(id)) => Producer { id, epoch: 0 },
            (Renewal::NeedsNewId, None) => return Ok(Progress::NeedsProducerId),
            (Renewal::AbortFirst, _) => {
                let open = &self.by_id[id];
                let is_own = claimed == Some(open.producer);
                self.write(id, Some(open.decided(Outcome::Abort, now_ms).bumped(is_own)));
                return Ok(Progress::Aborting);
            }
        };
        self.write_within_limits(id, Transaction::new(producer, claimed, timeout_ms, now_ms))?;
        Ok(Progress::Done(producer))
    }

    /// Adds partitions to the producer's transaction, and opens it if need be.
    pub fn add_partitions(
        &mut self,
        id: &str,
        producer: Producer,
        partitions: TransactionPartitions,
        now_ms: i64,
    ) -> Result<(), ResponseError> {
        let current = self.known(id)?;
        current.check_writer(producer)?;
        let next = current.with_partitions(partitions, now_ms);
        if next.state == current.state && next.partitions == current.partitions {
            return Ok(());
        }
        self.write_within_limits(id, next)
    }

    /// Checks that the partition is part of the producer's open transaction.
    pub fn verify(&self, id: &str, producer: Producer, topic: &str, partition: i32) -> Result<(), ResponseError> {
        let current = self.known(id)?;
        current.check_writer(producer)?;
        if current.has_partition(topic, partition) { Ok(()) } else { Err(ResponseError::TransactionAbortable) }
    }

    /// EndTxn. `unused_id` is the answer to [`Progress::NeedsProducerId`].
    pub fn end(
        &mut self,
        id: &str,
        producer: Producer,
        (outcome, version): (Outcome, TransactionVersion),
        unused_id: Option<i64>,
        now_ms: i64,
    ) -> Result<Progress, ResponseError> {
        let current = self.known(id)?;
        let ending = match version {
            TransactionVersion::V1 => current.ending_v1(producer, outcome)?,
            TransactionVersion::V2 => current.ending_v2(producer, outcome)?,
        };
        if ending == Ending::Repeat {
            return Ok(Progress::Done(current.producer));
        }
        let mut next = current.decided(outcome, now_ms);
        if version == TransactionVersion::V2 {
            if current.is_out_of_epochs() {
                let Some(unused_id) = unused_id else { return Ok(Progress::NeedsProducerId) };
                next.next_producer_id = Some(unused_id);
            }
            next = next.bumped(true);
        }
        let successor = next.successor();
        self.write(id, Some(next));
        Ok(Progress::Done(successor))
    }

    /// Records that a decision's markers are all written.
    pub fn complete(&mut self, decision: &Decision, now_ms: i64) {
        if let Some(current) = self.get(&decision.id)
            && current.producer == decision.producer
            && current.state == TransactionState::Prepare(decision.outcome)
        {
            self.write(&decision.id, Some(current.completed(decision.outcome, now_ms)));
        }
    }

    /// Aborts an open transaction under a new epoch, as its timeout does.
    pub fn time_out(&mut self, id: &str, now_ms: i64) -> Result<(), ResponseError> {
        let open = self.get(id).ok_or(ResponseError::TransactionalIdNotFound)?;
        if open.state != TransactionState::Ongoing {
            return Err(ResponseError::InvalidTxnState);
        }
        tracing::info!(transactional_id = ?id, "aborting a transaction: it ran past its timeout");
        self.write(id, Some(open.decided(Outcome::Abort, now_ms).bumped(self.config.recovers_from_timeouts)));
        Ok(())
    }

    /// Aborts every open transaction, and fences no producer.
    pub fn abort_all(&mut self, now_ms: i64) {
        let open = self.all().filter(|(_, transaction)| transaction.state == TransactionState::Ongoing);
        let aborted: Vec<_> = open.map(|(id, open)| (id.to_owned(), open.decided(Outcome::Abort, now_ms))).collect();
        for (id, transaction) in aborted {
            self.write(&id, Some(transaction));
        }
    }

    /// When [`expire`](Self::expire) next has work.
    pub fn next_deadline_ms(&self) -> Option<i64> {
        self.deadlines.first_ms()
    }

    /// Aborts the transactions that have run too long, and forgets the ids that have been idle too long.
    pub fn expire(&mut self, now_ms: i64) {
        for id in self.deadlines.due(now_ms) {
            if self.time_out(&id, now_ms).is_err() {
                self.write(&id, None);
            }
        }
    }

    fn deadline_ms(&self, transaction: &Transaction) -> Option<i64> {
        match transaction.state {
            TransactionState::Ongoing => {
                let due_ms = transaction.started_ms? + i64::from(transaction.timeout_ms);
                Some(due_ms + (-due_ms).rem_euclid(self.config.sweep_interval_ms.max(1)))
            }
            TransactionState::Prepare(_) => None,
            TransactionState::Empty | TransactionState::Complete(_) => {
                Some(transaction.updated_ms.saturating_add(self.config.id_expiration_ms))
            }
        }
    }

    fn known(&self, id: &str) -> Result<&Transaction, ResponseError> {
        let unknown =
            if id.is_empty() { ResponseError::InvalidRequest } else { ResponseError::InvalidProducerIdMapping };
        self.get(id).ok_or(unknown)
    }

    fn write_within_limits(&mut self, id: &str, next: Transaction) -> Result<(), ResponseError> {
        let old = self.get(id);
        let growth = next.size_bytes(id).saturating_sub(old.map_or(0, |old| old.size_bytes(id)));
        let limit = if old.is_none() && self.by_id.len() >= self.config.max_ids {
            format!("max.transactional.ids, {}", self.config.max_ids)
        } else if growth > MAX_TOTAL_BYTES.saturating_sub(self.total_bytes) {
            format!("the memory of all transactional ids, {MAX_TOTAL_BYTES} bytes")
        } else {
            self.write(id, Some(next));
            return Ok(());
        };
        tracing::warn!(transactional_id = ?id, "refused a request: it would pass the limit on {limit}");
        Err(ResponseError::PolicyViolation)
    }

    fn write(&mut self, id: &str, value: Option<Transaction>) {
        self.effects.decisions.extend(value.as_ref().and_then(|transaction| decision(id, transaction, false)));
        let record = TransactionRecord { id: id.to_owned(), value };
        self.apply(&record);
        self.effects.records.push(record);
    }
}

fn decision(id: &str, transaction: &Transaction, is_replayed: bool) -> Option<Decision> {
    let TransactionState::Prepare(outcome) = transaction.state else { return None };
    let partitions = transaction.partitions.clone();
    Some(Decision { id: id.to_owned(), producer: transaction.producer, outcome, partitions, is_replayed })
}
