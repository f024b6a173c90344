//! Moving one member from what it holds to its target.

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

    fn holds(&self, partition: &(Uuid, i32)) -> bool {
        self.assigned.contains(partition) || self.revoking.contains(partition)
    }
}

impl ConsumerGroup {
    pub(super) fn is_held(&self, partition: &(Uuid, i32)) -> bool {
        self.members.values().any(|member| member.current.holds(partition))
    }

    /// Takes a member one step towards its target, and says whether its assignment changed. `owned` is what the member
    /// says it holds; when it does not say, it may hold anything that it was given.
    pub(super) fn reconcile(&mut self, member_id: &str, owned: Option<&Partitions>, step: &mut Step) -> bool {
        let Some(member) = self.members.get(member_id) else { return false };
        let current = &member.current;
        let still_owns = |partitions: &Partitions| {
            !partitions.is_empty() && owned.is_none_or(|owned| !owned.is_disjoint(partitions))
        };
        if current.has_reached(self.target_epoch) || still_owns(&current.revoking) {
            return false;
        }
        let revoking = &current.assigned - &member.target;
        let next = if still_owns(&revoking) {
            Current {
                epoch: current.epoch + i32::from(current.progress == Progress::Revoking),
                previous_epoch: current.epoch,
                progress: Progress::Revoking,
                assigned: &current.assigned & &member.target,
                revoking,
            }
        } else {
            let is_free = |partition: &&_| current.holds(partition) || !self.is_held(partition);
            let assigned: Partitions = member.target.iter().filter(is_free).copied().collect();
            Current {
                epoch: self.target_epoch,
                previous_epoch: current.epoch,
                progress: if assigned == member.target { Progress::Stable } else { Progress::AwaitingRelease },
                assigned,
                revoking: Partitions::new(),
            }
        };
        let reassigned = next.assigned != current.assigned;
        if next != *current {
            self.write(ConsumerChange::Current(member_id.to_owned(), Some(next)), step);
            self.entry(member_id).time_revocation(step);
        }
        reassigned
    }
}
