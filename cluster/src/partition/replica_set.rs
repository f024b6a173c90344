//! A partition's replicas, as cursors over the one log that all brokers share.
//!
//! A live replica catches up at once, so while there is a leader the in-sync replicas are the live ones. A replica that
//! stops keeps the log end that it had, which decides whether it may lead when it returns alone.

use std::sync::Arc;

use lowmark_records::KafkaOffset;

use crate::BrokerId;

#[derive(Clone, Debug)]
pub struct ReplicaSet {
    /// The preferred leader comes first.
    brokers: Arc<[BrokerId]>,
    /// One for each of `brokers`.
    replicas: Vec<Replica>,
    /// The lab holds the high watermark, as a slow replica would.
    pub(super) is_lagging: bool,
}

#[derive(Clone, Copy, Debug)]
struct Replica {
    is_up: bool,
    /// Where its copy of the log ends, or `None` if it has the whole log. The last leader keeps the whole log.
    behind_at: Option<KafkaOffset>,
}

/// A replica that can become the leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Candidate {
    pub broker: BrokerId,
    /// Where its copy of the log ends.
    pub end: KafkaOffset,
}

impl ReplicaSet {
    /// The replicas of a log that is new or was just opened, so that each has all of it.
    pub(super) fn new(brokers: Vec<BrokerId>, is_up: impl Fn(BrokerId) -> bool) -> Self {
        let replicas = brokers.iter().map(|&broker| Replica { is_up: is_up(broker), behind_at: None }).collect();
        Self { brokers: brokers.into(), replicas, is_lagging: false }
    }

    fn iter(&self) -> impl Iterator<Item = (BrokerId, Replica)> {
        self.brokers.iter().copied().zip(self.replicas.iter().copied())
    }

    /// The preferred leader comes first.
    pub fn brokers(&self) -> &Arc<[BrokerId]> {
        &self.brokers
    }

    pub fn in_sync(&self) -> impl Iterator<Item = BrokerId> {
        self.iter().filter(|(_, replica)| replica.is_up && replica.behind_at.is_none()).map(|(broker, _)| broker)
    }

    /// The replicas whose brokers are stopped.
    pub fn offline(&self) -> impl Iterator<Item = BrokerId> {
        self.iter().filter(|(_, replica)| !replica.is_up).map(|(broker, _)| broker)
    }

    /// How many replicas a write reaches. As in Kafka, the last leader counts even when it is stopped.
    pub(super) fn copies(&self) -> usize {
        self.in_sync().count().max(1)
    }

    /// As in Kafka, `min.insync.replicas` asks for no more than there are.
    pub(super) fn required(&self, min_in_sync: usize) -> usize {
        min_in_sync.min(self.brokers.len())
    }

    pub(super) fn holds_watermark(&self, min_in_sync: usize) -> bool {
        self.is_lagging || self.copies() < self.required(min_in_sync)
    }

    pub(super) fn set_up(&mut self, is_up: impl Fn(BrokerId) -> bool) {
        for (&broker, replica) in self.brokers.iter().zip(&mut self.replicas) {
            replica.is_up = is_up(broker);
        }
    }

    /// Under a leader whose log ends at `end`, the live replicas catch up and the stopped ones stay behind.
    pub(super) fn follow(&mut self, end: KafkaOffset) {
        for replica in &mut self.replicas {
            replica.behind_at = if replica.is_up { None } else { Some(replica.behind_at.unwrap_or(end).min(end)) };
        }
    }

    /// The live replica that has the most of a log that ends at `end`. Of equals, it is the first.
    pub(super) fn best_candidate(&self, end: KafkaOffset) -> Option<Candidate> {
        let live = self.iter().filter(|(_, replica)| replica.is_up);
        let candidates = live.map(|(broker, replica)| Candidate { broker, end: replica.behind_at.unwrap_or(end) });
        candidates.min_by_key(|candidate| std::cmp::Reverse(candidate.end))
    }

    /// Moves the partition to `brokers`. A replica that is new has nothing until it follows a leader.
    pub(super) fn reassign(&mut self, brokers: Vec<BrokerId>, is_up: impl Fn(BrokerId) -> bool) {
        let replica_on = |broker| match self.iter().find(|&(known, _)| known == broker) {
            Some((_, replica)) => replica,
            None => Replica { is_up: is_up(broker), behind_at: Some(KafkaOffset(0)) },
        };
        self.replicas = brokers.iter().copied().map(replica_on).collect();
        self.brokers = brokers.into();
    }
}
