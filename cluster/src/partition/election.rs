//! Who leads a partition as its brokers stop and start.

use std::sync::Arc;

use lowmark_records::KafkaOffset;

use super::{Access, Leader, Partition, ReplicaSet, State};
use crate::{BrokerId, PartitionError, is_internal_topic};

impl State {
    /// Brings the replicas and the high watermark into line with the leader and the topic's configs.
    pub(super) fn replicate(&mut self) {
        if self.leader.broker.is_some() {
            self.replicas.follow(self.log.bounds().end);
        }
        self.log.hold_watermark(self.replicas.holds_watermark(self.config.min_insync_replicas));
    }

    pub(super) fn check_enough_replicas(&self) -> Result<(), PartitionError> {
        let in_sync = self.replicas.copies();
        let required = self.replicas.required(self.config.min_insync_replicas);
        if in_sync < required {
            return Err(PartitionError::NotEnoughReplicas { in_sync, required });
        }
        Ok(())
    }
}

impl Partition {
    /// The preferred leader comes first.
    pub fn replicas(&self) -> Arc<[BrokerId]> {
        self.state.lock().replicas.brokers().clone()
    }

    /// The leader and the replicas, at one moment.
    pub fn leadership(&self) -> (Leader, ReplicaSet) {
        let state = self.state.lock();
        (state.leader, state.replicas.clone())
    }

    /// Fails while fewer replicas are in sync than `min.insync.replicas` asks for.
    pub fn check_enough_replicas(&self) -> Result<(), PartitionError> {
        self.state.lock().check_enough_replicas()
    }

    /// Stops the high watermark as a slow replica would, or frees it.
    pub fn hold_watermark(self: &Arc<Self>, hold: bool) {
        self.change(|state| {
            state.replicas.is_lagging = hold;
            state.replicate();
        });
    }

    /// Notes which brokers are up, and replaces a leader that is stopped.
    pub(crate) fn set_live_brokers(self: &Arc<Self>, is_up: impl Fn(BrokerId) -> bool) -> Result<(), PartitionError> {
        let has_live_leader = self.change(|state| {
            state.replicas.set_up(&is_up);
            let has_live_leader = state.leader.broker.is_some_and(&is_up);
            if has_live_leader {
                state.replicate();
            }
            has_live_leader
        });
        if has_live_leader { Ok(()) } else { self.elect_best(self.config().unclean_leader_election) }
    }

    /// Elects the live replica that has the most of the log, or nobody. Unless the election may be `unclean`, a replica
    /// that lacks records cannot win.
    pub(crate) fn elect_best(self: &Arc<Self>, unclean: bool) -> Result<(), PartitionError> {
        let state = self.state.lock();
        let (bounds, current) = (state.log.bounds(), state.leader.broker);
        let best = state.replicas.best_candidate(bounds.end);
        // KIP-966: no writer or reader was promised the records above the high watermark.
        let needed = if state.config.has_eligible_leader_replicas { bounds.high_watermark } else { bounds.end };
        drop(state);
        // The coordinators and a follower count on their logs staying whole.
        let keeps_records = is_internal_topic(&self.topic) || self.services.follower;
        match best {
            Some(best) if best.end >= bounds.end || keeps_records => self.elect(Some(best.broker), None)?,
            Some(best) if best.end >= needed || unclean => self.elect(Some(best.broker), Some(best.end))?,
            _ if current.is_some() => self.elect(None, None)?,
            _ => return Ok(()),
        };
        Ok(())
    }

    /// Begins a new epoch under `broker`. With `lose_from` the election is unclean, and the log loses that suffix.
    pub(crate) fn elect(
        self: &Arc<Self>,
        broker: Option<BrokerId>,
        lose_from: Option<KafkaOffset>,
    ) -> Result<Leader, PartitionError> {
        let now = self.services.clock.now();
        self.change(|state| {
            state.check_access(Access::default())?;
            if let Some(from) = lose_from {
                state.unclean_elections += 1;
                state.log.truncate_suffix(from, now)?;
            }
            // A follower's epochs are its leader's.
            if !self.services.follower {
                state.log.begin_epoch(state.leader.epoch + 1, now)?;
                state.leader.epoch += 1;
            }
            state.leader.broker = broker;
            state.epoch_start = state.log.durable_end();
            state.replicate();
            Ok(state.leader)
        })
    }

    /// Moves the partition to `brokers`, one of which must be up. The leader stays if it is among them.
    pub(crate) fn reassign(
        self: &Arc<Self>,
        brokers: Vec<BrokerId>,
        is_up: impl Fn(BrokerId) -> bool,
    ) -> Result<(), PartitionError> {
        let current = self.leader().broker;
        let leader = match current {
            Some(current) if brokers.contains(&current) => Some(current),
            _ => brokers.iter().copied().find(|&broker| is_up(broker)),
        };
        self.change(|state| state.replicas.reassign(brokers, is_up));
        self.elect(leader, None).map(drop)
    }
}
