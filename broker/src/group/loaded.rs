//! The coordinator's state in memory, and its traffic with `__consumer_offsets`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use kafka_protocol::ResponseError;
use lowmark_cluster::{BrokerId, Cluster, InternalLog, OFFSETS_TOPIC, Partition, PartitionError, Receipt, Replayed};
use lowmark_groups::{Coordinator, Record, Reply, Topics, Waiter};
use lowmark_records::{Marker, Outcome, Producer};
use tokio::sync::{oneshot, watch};

use super::{Unsettled, settings, topics_of, unavailable};

/// A step's records are one atomic batch, unless they pass this size, as the tombstones of a vast group may.
const BATCH_BYTES: usize = 4 << 20;

/// One broker's time as the coordinator. Loading late gives the same state as loading when the term began.
pub(super) struct Term {
    pub broker: Option<BrokerId>,
    start_ms: i64,
    /// As they were then; none unless there was a log to load.
    topics: Topics,
}

impl Term {
    pub fn begin(cluster: &Cluster) -> Self {
        let topics = cluster.topic(OFFSETS_TOPIC).map(|_| topics_of(cluster)).unwrap_or_default();
        Self { broker: cluster.coordinator(), start_ms: cluster.clock().now_ms(), topics }
    }
}

pub(super) struct Loaded {
    pub coordinator: Coordinator,
    log: InternalLog,
    last_write: Option<Receipt>,
    /// An append failed, so the state is ahead of the log.
    failed: bool,
    topic_changes: watch::Receiver<()>,
    waiters: HashMap<Waiter, oneshot::Sender<Unsettled<Reply>>>,
    next_waiter: u64,
}

impl Loaded {
    pub async fn replay(cluster: &Cluster, term: &Term) -> Result<Self, ResponseError> {
        let began = Instant::now();
        let log = InternalLog::existing(cluster, OFFSETS_TOPIC).ok_or(ResponseError::CoordinatorNotAvailable)?;
        let mut coordinator = Coordinator::new(settings::read(&cluster.config()));
        log.replay(|entry| apply(&mut coordinator, entry)).await.map_err(unavailable)?;
        let mut topic_changes = cluster.watch_topics();
        topic_changes.mark_changed();
        let topics = topics_of(cluster);
        let log_id = |topics: &Topics| topics.get(OFFSETS_TOPIC).map(|topic| topic.id);
        if log_id(&term.topics) == log_id(&topics) {
            // Members could not be heard during the replay, so it does not count against their sessions.
            coordinator.resume(term.topics.clone(), term.start_ms + began.elapsed().as_millis() as i64);
        } else {
            coordinator.resume(topics, cluster.clock().now_ms());
        }
        Ok(Self {
            coordinator,
            log,
            last_write: None,
            failed: false,
            topic_changes,
            waiters: HashMap::new(),
            next_waiter: 0,
        })
    }

    pub fn is_usable(&self) -> bool {
        !self.failed && self.log.is_current()
    }

    pub fn partition(&self) -> &Arc<Partition> {
        self.log.partition()
    }

    pub fn catch_up(&mut self, cluster: &Cluster) {
        if self.topic_changes.borrow_and_update().has_changed() {
            self.coordinator.set_topics(topics_of(cluster));
        }
        self.coordinator.expire(cluster.clock().now_ms());
    }

    pub fn new_waiter(&mut self) -> (Waiter, oneshot::Receiver<Unsettled<Reply>>) {
        let (sender, receiver) = oneshot::channel();
        let waiter = Waiter(self.next_waiter);
        self.next_waiter += 1;
        self.waiters.insert(waiter, sender);
        (waiter, receiver)
    }

    pub fn unsettled<T>(&self, value: T) -> Unsettled<T> {
        Unsettled { value, last_write: self.last_write.clone() }
    }

    /// Appends the records of the steps so far, and passes on their replies.
    pub fn flush(&mut self) -> Result<(), PartitionError> {
        let effects = self.coordinator.take_effects();
        if let Err(error) = self.append(&effects.records) {
            if self.log.is_current() {
                tracing::warn!(
                    "the group coordinator cannot write to {OFFSETS_TOPIC}, and will load it again: {error}"
                );
            }
            self.failed = true;
            self.waiters.clear();
            return Err(error);
        }
        for (waiter, reply) in effects.replies {
            if let Some(sender) = self.waiters.remove(&waiter) {
                // The client may have hung up; its member stays until it times out.
                let _ = sender.send(self.unsettled(reply));
            }
        }
        Ok(())
    }

    fn append(&mut self, records: &[Record]) -> Result<(), PartitionError> {
        let mut encoded = records.iter().map(Record::encode).peekable();
        while encoded.peek().is_some() {
            let mut size = 0;
            let batch = std::iter::from_fn(|| {
                let (key, value) = encoded.next_if(|_| size < BATCH_BYTES)?;
                size += key.len() + value.as_ref().map_or(0, |value| value.len());
                Some((key, value))
            });
            self.last_write = Some(self.log.append(batch, None)?);
        }
        Ok(())
    }

    /// The log may refuse a transaction's records, so they are applied only once it has them.
    pub fn append_in_transaction(&mut self, records: &[Record], producer: Producer) -> Result<(), PartitionError> {
        if !records.is_empty() {
            self.last_write = Some(self.log.append(records.iter().map(Record::encode), Some(producer))?);
        }
        records.iter().for_each(|record| self.coordinator.apply(record, Some(producer.id)));
        Ok(())
    }

    pub fn append_marker(&mut self, producer: Producer, marker: Marker) -> Result<Receipt, PartitionError> {
        let receipt = self.log.append_marker(producer, marker)?;
        end_transaction(&mut self.coordinator, producer, marker);
        Ok(self.last_write.insert(receipt).clone())
    }
}

fn apply(coordinator: &mut Coordinator, entry: Replayed) {
    match entry {
        Replayed::Marker { producer, marker, .. } => end_transaction(coordinator, producer, marker),
        Replayed::Record { record, transaction } => {
            match Record::decode(record.key.unwrap_or_default(), record.value) {
                Ok(decoded) => coordinator.apply(&decoded, transaction.map(|producer| producer.id)),
                Err(error) => tracing::warn!("skipped offset {} of {OFFSETS_TOPIC}: {error}", record.offset),
            }
        }
    }
}

fn end_transaction(coordinator: &mut Coordinator, producer: Producer, marker: Marker) {
    coordinator.end_transaction(producer.id, marker.outcome == Outcome::Commit);
}
