//! Changing a group's protocol while it has members, as a rolling upgrade of its clients does.
//!
//! The first KIP-848 member turns a classic group into a KIP-848 one, which goes on serving its classic members. When
//! only those are left, it turns back. Members keep their ids and partitions both ways.

use bytes::Bytes;
use kafka_protocol::ResponseError;

use crate::classic::{ClassicGroup, Profile};
use crate::consumer::ConsumerGroup;
use crate::coordinator::Group;
use crate::record::Change;
use crate::step::Step;
use crate::{Refusal, embedded};

/// A classic member on its way from one kind of group to the other.
pub(crate) struct Migrant {
    pub id: String,
    pub profile: Profile,
    pub protocols: Vec<(String, Bytes)>,
    pub assignment: Bytes,
}

impl Group {
    /// Makes this a KIP-848 group, or changes nothing and says why not.
    pub fn upgrade(&mut self, step: &mut Step) -> Result<(), Refusal> {
        let Self::Classic(classic) = self else { return Ok(()) };
        let group_id = step.group_id;
        let refusal = |cause| {
            let message = format!("Group {group_id} is a classic group, and cannot be upgraded: {cause}.");
            Refusal::new(ResponseError::GroupIdNotFound, message)
        };
        let migrants = classic.migrants();
        if !step.config.upgrades_groups {
            return Err(refusal("group.consumer.migration.policy forbids it"));
        } else if !classic.is_of_consumers() {
            return Err(refusal("its members are not consumers"));
        } else if migrants.len() > step.config.consumer_max_size {
            return Err(refusal("it is larger than group.consumer.max.size"));
        }
        let mut members = Vec::new();
        for migrant in migrants {
            let metadata = migrant.protocols.first().map(|(_, metadata)| embedded::metadata(metadata));
            match (metadata, embedded::assignment(&migrant.assignment)) {
                (Some(Ok(metadata)), Ok(held)) if !held.has_user_data => members.push((migrant, metadata, held)),
                (Some(Ok(_)), Ok(_)) => return Err(refusal("its assignor passes data of its own to the members")),
                _ => return Err(refusal("a member's metadata or assignment is malformed")),
            }
        }
        classic.dismiss_all(ResponseError::RebalanceInProgress, step);
        step.record(Change::Classic(None));
        *self = Self::Consumer(Box::new(ConsumerGroup::adopt(classic.generation(), members, step)));
        Ok(())
    }

    /// Turns a KIP-848 group that has only classic members back into a classic one.
    pub fn downgrade_if_due(&mut self, step: &mut Step) {
        if let Self::Consumer(group) = self
            && step.config.downgrades_groups
            && let Some((generation, migrants)) = group.dissolve_if_all_classic(step)
        {
            *self = Self::Classic(Box::new(ClassicGroup::adopt(generation, migrants, step)));
        }
    }
}
