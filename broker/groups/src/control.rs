//! What the lab does to groups from outside: evicting a member, forcing a rebalance, and dropping offsets.

use kafka_protocol::ResponseError;

use crate::coordinator::Group;
use crate::{Coordinator, Record};

const ON_REQUEST: &str = "the lab asked for it";

impl Coordinator {
    /// Removes one member, as if its session had run out. A static member loses its place too.
    pub fn evict_member(&mut self, group_id: &str, member_id: &str, now_ms: i64) -> Result<(), ResponseError> {
        let outcome = self.step(group_id, now_ms, |group, step| match group {
            Group::Classic(group) => group.evict(member_id, ON_REQUEST, step),
            Group::Consumer(group) => group.evict(member_id, ON_REQUEST, step),
            Group::Share(group) => group.evict(member_id, ON_REQUEST, step),
        });
        outcome.unwrap_or(Err(ResponseError::GroupIdNotFound))
    }

    /// Makes every member of a classic group join again, or raises the epoch of any other group. A group without
    /// members gives UNKNOWN_MEMBER_ID.
    pub fn rebalance_group(&mut self, group_id: &str, now_ms: i64) -> Result<(), ResponseError> {
        let outcome = self.step(group_id, now_ms, |group, step| {
            if group.is_empty() {
                return Err(ResponseError::UnknownMemberId);
            }
            match group {
                Group::Classic(group) => group.rebalance(ON_REQUEST, step),
                Group::Consumer(group) => group.raise_epoch(ON_REQUEST, step),
                Group::Share(group) => group.raise_epoch(ON_REQUEST, step),
            }
            Ok(())
        });
        outcome.unwrap_or(Err(ResponseError::GroupIdNotFound))
    }

    /// Deletes a group's offsets for these partitions, whatever its members subscribe to.
    pub fn force_delete_offsets(&mut self, group_id: &str, partitions: &[(&str, i32)]) {
        let stored = partitions.iter().filter(|(topic, index)| self.offsets.get(group_id, topic, *index).is_some());
        let tombstones: Vec<_> = stored.map(|(topic, index)| Record::offset(group_id, topic, *index, None)).collect();
        self.write(tombstones);
    }

    /// Deletes every committed offset, and every group that has no members.
    pub fn clear_offsets(&mut self) {
        self.write(self.offsets.tombstones_where(|_, _| true));
        self.remove_unused_groups(|_| true);
    }
}
