//! One transactional id's state, and Kafka's rules for changing it. A request yields the next state.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use lowmark_records::{Outcome, Producer};

/// The last epoch is kept for markers, so a producer that reaches the one before it gets a new id.
const LAST_USABLE_EPOCH: i16 = i16::MAX - 1;

/// Kafka's transaction states, without those that it never stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionState {
    /// The producer has begun no transaction yet.
    Empty,
    /// A transaction is open.
    Ongoing,
    /// It is decided, and its markers are being written.
    Prepare(Outcome),
    /// Its markers are written.
    Complete(Outcome),
}

impl TransactionState {
    /// In the order of Kafka's stored codes.
    pub const ALL: [Self; 6] = [
        Self::Empty,
        Self::Ongoing,
        Self::Prepare(Outcome::Commit),
        Self::Prepare(Outcome::Abort),
        Self::Complete(Outcome::Commit),
        Self::Complete(Outcome::Abort),
    ];

    /// Kafka's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Ongoing => "Ongoing",
            Self::Prepare(Outcome::Commit) => "PrepareCommit",
            Self::Prepare(Outcome::Abort) => "PrepareAbort",
            Self::Complete(Outcome::Commit) => "CompleteCommit",
            Self::Complete(Outcome::Abort) => "CompleteAbort",
        }
    }
}

/// Partition indexes by topic name.
pub type TransactionPartitions = BTreeMap<String, BTreeSet<i32>>;

/// All that is known of one transactional id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transaction {
    /// The current producer id and epoch. Markers are written under them.
    pub producer: Producer,
    /// What the same client was before its epoch was bumped. It may still claim that, to learn the new one.
    pub previous: Option<Producer>,
    /// The producer id that follows once the markers are written, because the epochs are used up.
    pub next_producer_id: Option<i64>,
    /// How long a transaction may stay open.
    pub timeout_ms: i32,
    /// The state of the latest transaction.
    pub state: TransactionState,
    /// The partitions that are owed a marker.
    pub partitions: TransactionPartitions,
    /// When this last changed.
    pub updated_ms: i64,
    /// When the latest transaction began.
    pub started_ms: Option<i64>,
}

/// What InitProducerId does to an id that exists.
pub(super) enum Renewal {
    Become(Producer),
    NeedsNewId,
    AbortFirst,
}

/// What EndTxn does.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Decide,
    /// The request repeats one that has finished.
    Repeat,
}

impl Transaction {
    pub(super) fn new(producer: Producer, previous: Option<Producer>, timeout_ms: i32, now_ms: i64) -> Self {
        Self {
            producer,
            previous,
            next_producer_id: None,
            timeout_ms,
            state: TransactionState::Empty,
            partitions: TransactionPartitions::new(),
            updated_ms: now_ms,
            started_ms: None,
        }
    }

    /// `claimed` is what a running producer says it is (KIP-360); a new instance claims nothing.
    pub(super) fn renewal(&self, claimed: Option<Producer>) -> Result<Renewal, ResponseError> {
        let repeats = claimed.is_some() && claimed == self.previous;
        match (self.state, claimed) {
            (_, Some(claimed)) if claimed.id != self.producer.id && !repeats => Err(ResponseError::ProducerFenced),
            (TransactionState::Prepare(_), _) => Err(ResponseError::ConcurrentTransactions),
            (TransactionState::Ongoing, _) => Ok(Renewal::AbortFirst),
            (_, Some(claimed)) if claimed != self.producer && !repeats => Err(ResponseError::ProducerFenced),
            _ if repeats && self.producer.epoch <= LAST_USABLE_EPOCH => Ok(Renewal::Become(self.producer)),
            _ if self.is_out_of_epochs() => Ok(Renewal::NeedsNewId),
            _ => Ok(Renewal::Become(Producer { epoch: self.producer.epoch + 1, ..self.producer })),
        }
    }

    pub(super) fn is_out_of_epochs(&self) -> bool {
        self.producer.epoch >= LAST_USABLE_EPOCH
    }

    fn check_producer(&self, producer: Producer) -> Result<(), ResponseError> {
        if producer.id != self.producer.id {
            Err(ResponseError::InvalidProducerIdMapping)
        } else if producer.epoch != self.producer.epoch {
            Err(ResponseError::ProducerFenced)
        } else {
            Ok(())
        }
    }

    pub(super) fn check_writer(&self, producer: Producer) -> Result<(), ResponseError> {
        self.check_producer(producer)?;
        if self.is_completing() { Err(ResponseError::ConcurrentTransactions) } else { Ok(()) }
    }

    /// Whether its markers are being written.
    pub fn is_completing(&self) -> bool {
        matches!(self.state, TransactionState::Prepare(_))
    }

    pub(super) fn has_partition(&self, topic: &str, partition: i32) -> bool {
        self.partitions.get(topic).is_some_and(|indexes| indexes.contains(&partition))
    }

    pub(super) fn with_partitions(&self, partitions: TransactionPartitions, now_ms: i64) -> Self {
        let mut next = Self { state: TransactionState::Ongoing, updated_ms: now_ms, ..self.clone() };
        if self.state != TransactionState::Ongoing {
            next.started_ms = Some(now_ms);
        }
        for (topic, indexes) in partitions {
            next.partitions.entry(topic).or_default().extend(indexes);
        }
        next
    }

    /// EndTxn up to version 4, where all of a producer's transactions have the same epoch.
    pub(super) fn ending_v1(&self, producer: Producer, outcome: Outcome) -> Result<Ending, ResponseError> {
        self.check_producer(producer)?;
        match self.state {
            TransactionState::Ongoing => Ok(Ending::Decide),
            TransactionState::Complete(decided) if decided == outcome => Ok(Ending::Repeat),
            TransactionState::Prepare(decided) if decided == outcome => Err(ResponseError::ConcurrentTransactions),
            _ => Err(ResponseError::InvalidTxnState),
        }
    }

    /// EndTxn from version 5 (KIP-890). Each ending bumps the epoch, so a retry comes with the epoch before this one.
    pub(super) fn ending_v2(&self, producer: Producer, outcome: Outcome) -> Result<Ending, ResponseError> {
        use TransactionState::{Complete, Empty, Ongoing, Prepare};
        let was_bumped = producer.id == self.producer.id && producer.epoch.checked_add(1) == Some(self.producer.epoch);
        let was_replaced = Some(producer) == self.previous && self.producer.epoch == 0;
        let is_retry = (was_bumped && self.successor().epoch <= LAST_USABLE_EPOCH) || was_replaced;
        if !is_retry {
            self.check_producer(producer)?;
        }
        match (self.state, is_retry) {
            (Empty | Ongoing, true) | (Prepare(_), false) => Err(ResponseError::ProducerFenced),
            (Ongoing, false) => Ok(Ending::Decide),
            // The client cannot know whether a failed write began a transaction, so it may always abort.
            (Empty | Complete(_), false) if outcome == Outcome::Abort => Ok(Ending::Decide),
            (Prepare(decided), true) if decided == outcome => Err(ResponseError::ConcurrentTransactions),
            (Complete(decided), true) if decided == outcome => Ok(Ending::Repeat),
            _ => Err(ResponseError::InvalidTxnState),
        }
    }

    pub(super) fn decided(&self, outcome: Outcome, now_ms: i64) -> Self {
        let started_ms = if self.state == TransactionState::Ongoing { self.started_ms } else { Some(now_ms) };
        Self { state: TransactionState::Prepare(outcome), updated_ms: now_ms, started_ms, ..self.clone() }
    }

    /// Under a higher epoch, so that the markers shut the old one out of every partition. A client that `may_recover`
    /// can still claim the old epoch.
    pub(super) fn bumped(self, may_recover: bool) -> Self {
        let producer = Producer { epoch: self.producer.epoch.saturating_add(1), ..self.producer };
        Self { producer, previous: may_recover.then_some(self.producer), ..self }
    }

    /// What the producer is once the markers are written.
    pub(super) fn successor(&self) -> Producer {
        self.next_producer_id.map_or(self.producer, |id| Producer { id, epoch: 0 })
    }

    pub(super) fn completed(&self, outcome: Outcome, now_ms: i64) -> Self {
        Self {
            state: TransactionState::Complete(outcome),
            started_ms: self.started_ms,
            ..Self::new(self.successor(), self.previous, self.timeout_ms, now_ms)
        }
    }

    /// About how much memory it takes, with its id.
    pub(super) fn size_bytes(&self, id: &str) -> usize {
        let partitions = self.partitions.iter().map(|(topic, indexes)| 160 + topic.len() + 8 * indexes.len());
        400 + 2 * id.len() + partitions.sum::<usize>()
    }
}
