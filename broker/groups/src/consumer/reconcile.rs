//! Moving one member from what it holds to its target.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::{ConsumerChange, ConsumerGroup, Partitions};
use crate::Refusal;
use crate::step::Step;

/// What a member holds now.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Current {
    pub epoch: i32,
    pub previous_epoch: i32,
    pub progress: Progress,
    pub assigned: Partitions,
    /// Taken from the member, which has not yet said that it let go.
    pub revoking: Partitions,
    /// The epoch at which it got each of `assigned` and `revoking`.
    pub held_since: BTreeMap<(Uuid, i32), i32>,
}

/// The numbers are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Progress {
    #[default]
    Stable = 0,
    Revoking = 1,
    /// Part of its target is still held by others.
    AwaitingRelease = 2,
}

impl Current {
    pub(super) fn has_reached(&self, target_epoch: i32) -> bool {
        self.progress == Progress::Stable && self.epoch == target_epoch
    }

    /// The previous epoch passes too, if the member can only have missed the reply that raised it.
    pub(super) fn check_epoch(&self, epoch: i32, owned: Option<&Partitions>) -> Result<(), Refusal> {
        let missed_a_reply = epoch < self.epoch
            && epoch == self.previous_epoch
            && owned.is_some_and(|owned| owned.is_subset(&self.assigned));
        if epoch == self.epoch || missed_a_reply {
            return Ok(());
        }
        let message =
            format!("The member's epoch is {}, not {epoch}. It must drop its partitions and rejoin.", self.epoch);
        Err(Refusal::new(ResponseError::FencedMemberEpoch, message))
    }

    pub(super) fn has_held_since(&self, partition: &(Uuid, i32), epoch: i32) -> bool {
        self.held_since.get(partition).is_some_and(|&since| since <= epoch)
    }

    /// The state that follows this one. A partition that is revoked and assigned again counts as new.
    fn followed_by(&self, epoch: i32, progress: Progress, assigned: Partitions, revoking: Partitions) -> Self {
        let since = |partition: &(Uuid, i32)| match self.held_since.get(partition) {
            Some(&since) if self.assigned.contains(partition) || revoking.contains(partition) => since,
            _ => epoch,
        };
        let held_since = assigned.union(&revoking).map(|partition| (*partition, since(partition))).collect();
        Self { epoch, previous_epoch: self.epoch, progress, assigned, revoking, held_since }
    }
}

impl ConsumerGroup {
    pub(super) fn is_held(&self, partition: &(Uuid, i32)) -> bool {
        self.index.holders.count(partition) > 0
    }

    /// Takes a member one step towards its target, and says whether its assignment changed. `owned` is what the member
    /// says it holds; when it does not say, it may hold anything that it was given. A member that has `resubscribed`
    /// loses the topics that it dropped at once, whatever its target.
    pub(super) fn reconcile(
        &mut self,
        member_id: &str,
        owned: Option<&Partitions>,
        resubscribed: bool,
        step: &mut Step,
    ) -> bool {
        let Some(member) = self.members.get(member_id) else { return false };
        let current = &member.current;
        let still_owns = |partitions: &Partitions| {
            !partitions.is_empty() && owned.is_none_or(|owned| !owned.is_disjoint(partitions))
        };
        let is_waiting = current.has_reached(self.target_epoch) || still_owns(&current.revoking);
        if is_waiting && !resubscribed {
            return false;
        }
        let subscribed = self.topics_of(&member.subscription);
        let within_subscription = |partitions: &Partitions| -> Partitions {
            partitions.iter().filter(|(topic_id, _)| subscribed.contains_key(topic_id)).copied().collect()
        };
        let next = if is_waiting {
            let assigned = within_subscription(&current.assigned);
            if assigned == current.assigned {
                return false;
            }
            let revoking = &(&current.assigned - &assigned) | &current.revoking;
            if still_owns(&revoking) {
                current.followed_by(current.epoch, Progress::Revoking, assigned, revoking)
            } else {
                current.followed_by(current.epoch, current.progress, assigned, Partitions::new())
            }
        } else {
            let target = within_subscription(&member.target);
            let revoking = &current.assigned - &target;
            if still_owns(&revoking) {
                current.followed_by(current.epoch, Progress::Revoking, &current.assigned & &target, revoking)
            } else {
                let is_free =
                    |partition: &&(Uuid, i32)| current.held_since.contains_key(*partition) || !self.is_held(partition);
                let assigned: Partitions = target.iter().filter(is_free).copied().collect();
                let progress = if assigned == target { Progress::Stable } else { Progress::AwaitingRelease };
                current.followed_by(self.target_epoch, progress, assigned, Partitions::new())
            }
        };
        let reassigned = next.assigned != current.assigned;
        if next != *current {
            self.write(ConsumerChange::Current(member_id.to_owned(), Some(next)), step);
            self.member_mut(member_id).time_revocation(step);
        }
        reassigned
    }
}
