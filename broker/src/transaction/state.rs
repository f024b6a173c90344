//! One transactional id's state, and Kafka's rules for changing it. No I/O: a request yields the next state.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use lowmark_records::{Outcome, Producer};

/// The last epoch is kept for fencing, so a producer that reaches the one before it gets a new id.
const LAST_USABLE_EPOCH: i16 = i16::MAX - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Empty,
    Ongoing,
    /// Decided and on disk; markers are being written.
    Prepare(Outcome),
    Complete(Outcome),
}

impl Phase {
    /// In the order of Kafka's stored codes.
    pub const ALL: [Self; 6] = [
        Self::Empty,
        Self::Ongoing,
        Self::Prepare(Outcome::Commit),
        Self::Prepare(Outcome::Abort),
        Self::Complete(Outcome::Commit),
        Self::Complete(Outcome::Abort),
    ];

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

pub(crate) type Partitions = BTreeMap<String, BTreeSet<i32>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Transaction {
    pub producer: Producer,
    /// What the producer was before it bumped its own epoch, so that it can retry the bump. Kafka does not store it.
    pub previous: Option<Producer>,
    pub timeout_ms: i32,
    pub phase: Phase,
    pub partitions: Partitions,
    pub updated_ms: i64,
    pub started_ms: Option<i64>,
}

/// What InitProducerId does to an id that exists.
pub(crate) enum Renewal {
    Become(Producer),
    /// Answer as the first time.
    Repeat,
    NeedsNewId,
    AbortFirst,
}

impl Transaction {
    pub fn new(producer: Producer, previous: Option<Producer>, timeout_ms: i32, now_ms: i64) -> Self {
        let partitions = Partitions::new();
        Self { producer, previous, timeout_ms, phase: Phase::Empty, partitions, updated_ms: now_ms, started_ms: None }
    }

    /// `claimed` is what a running producer says it is (KIP-360); a new instance claims nothing.
    pub fn renewal(&self, claimed: Option<Producer>) -> Result<Renewal, ResponseError> {
        let repeats = claimed.is_some() && claimed == self.previous;
        match (self.phase, claimed) {
            (_, Some(claimed)) if claimed.id != self.producer.id && !repeats => Err(ResponseError::ProducerFenced),
            (Phase::Prepare(_), _) => Err(ResponseError::ConcurrentTransactions),
            (Phase::Ongoing, _) => Ok(Renewal::AbortFirst),
            _ if repeats => Ok(Renewal::Repeat),
            (_, Some(claimed)) if claimed != self.producer => Err(ResponseError::ProducerFenced),
            _ if self.producer.epoch >= LAST_USABLE_EPOCH => Ok(Renewal::NeedsNewId),
            _ => Ok(Renewal::Become(Producer { epoch: self.producer.epoch + 1, ..self.producer })),
        }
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

    fn check_writer(&self, producer: Producer) -> Result<(), ResponseError> {
        self.check_producer(producer)?;
        if matches!(self.phase, Phase::Prepare(_)) { Err(ResponseError::ConcurrentTransactions) } else { Ok(()) }
    }

    pub fn check_enrolled(&self, producer: Producer, topic: &str, partition: i32) -> Result<(), ResponseError> {
        self.check_writer(producer)?;
        let enrolled = self.partitions.get(topic).is_some_and(|indexes| indexes.contains(&partition));
        if enrolled { Ok(()) } else { Err(ResponseError::TransactionAbortable) }
    }

    pub fn enrol(&self, producer: Producer, partitions: Partitions, now_ms: i64) -> Result<Self, ResponseError> {
        self.check_writer(producer)?;
        let mut next = Self { phase: Phase::Ongoing, updated_ms: now_ms, ..self.clone() };
        if self.phase != Phase::Ongoing {
            next.started_ms = Some(now_ms);
        }
        for (topic, indexes) in partitions {
            next.partitions.entry(topic).or_default().extend(indexes);
        }
        Ok(next)
    }

    /// `None` when the request repeats one that has finished.
    pub fn end(&self, producer: Producer, outcome: Outcome, now_ms: i64) -> Result<Option<Self>, ResponseError> {
        self.check_producer(producer)?;
        match self.phase {
            Phase::Ongoing => Ok(Some(Self { phase: Phase::Prepare(outcome), updated_ms: now_ms, ..self.clone() })),
            Phase::Complete(decided) if decided == outcome => Ok(None),
            Phase::Prepare(decided) if decided == outcome => Err(ResponseError::ConcurrentTransactions),
            _ => Err(ResponseError::InvalidTxnState),
        }
    }

    /// Aborts under a higher epoch, so that the markers shut the old producer out of every partition.
    pub fn fence(&self, now_ms: i64) -> Self {
        let producer = Producer { epoch: self.producer.epoch.saturating_add(1), ..self.producer };
        Self { producer, previous: None, phase: Phase::Prepare(Outcome::Abort), updated_ms: now_ms, ..self.clone() }
    }

    pub fn complete(&self, outcome: Outcome, now_ms: i64) -> Self {
        Self { phase: Phase::Complete(outcome), partitions: Partitions::new(), updated_ms: now_ms, ..self.clone() }
    }

    /// When an open transaction is aborted, or an unused id forgotten.
    pub fn deadline_ms(&self, id_expiry_ms: i64) -> Option<i64> {
        match self.phase {
            Phase::Ongoing => self.started_ms.map(|started_ms| started_ms + i64::from(self.timeout_ms)),
            Phase::Prepare(_) => None,
            Phase::Empty | Phase::Complete(_) => Some(self.updated_ms.saturating_add(id_expiry_ms)),
        }
    }
}
