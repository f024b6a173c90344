//! What a classic group shows of itself.

use std::collections::BTreeSet;

use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};

use super::group::{ClassicGroup, Phase};
use crate::step::text;
use crate::topics::Catalog;
use crate::{MemberSummary, embedded};

impl ClassicGroup {
    /// Only a stable group shows its protocol and its members' metadata.
    pub fn describe(&self) -> DescribedGroup {
        let protocol = if self.phase == Phase::Stable { self.protocol() } else { None };
        let members = self.members.iter().map(|(id, member)| {
            DescribedGroupMember::default()
                .with_member_id(text(id))
                .with_group_instance_id(member.profile.instance_id.as_deref().map(text))
                .with_client_id(text(&member.profile.client_id))
                .with_client_host(text(&member.profile.client_host))
                .with_member_metadata(member.metadata(protocol))
                .with_member_assignment(member.assignment.clone())
        });
        DescribedGroup::default()
            .with_group_state(self.state().name().into())
            .with_protocol_type(text(&self.protocol_type))
            .with_protocol_data(text(protocol.unwrap_or_default()))
            .with_members(members.collect())
    }

    pub fn member_summaries(&self, topics: &Catalog) -> Vec<MemberSummary> {
        let summaries = self.members.iter().map(|(id, member)| {
            let held = if self.is_of_consumers() { embedded::assignment(&member.assignment).ok() } else { None };
            let mut partitions = BTreeSet::new();
            for (topic, indexes) in held.iter().flat_map(|held| &held.partitions) {
                partitions.extend(
                    indexes.iter().filter(|index| topics.has_partition(topic, **index)).map(|index| (topic, *index)),
                );
            }
            let mut subscribed = Vec::new();
            if self.is_of_consumers() {
                subscribed = embedded::subscribed_topics(&member.metadata(self.protocol())).unwrap_or_default();
            }
            MemberSummary {
                id: id.clone(),
                instance_id: member.profile.instance_id.clone(),
                client_id: member.profile.client_id.clone(),
                client_host: member.profile.client_host.clone(),
                subscribed,
                partitions: partitions.into_iter().map(|(topic, index)| (topic.clone(), index)).collect(),
            }
        });
        summaries.collect()
    }
}
