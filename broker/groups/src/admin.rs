//! Listing, describing and deleting groups, and expiring what they left behind.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{ListGroupsRequest, consumer_group_describe_response, describe_groups_response};
use kafka_protocol::protocol::StrBytes;

use crate::coordinator::Group;
use crate::step::{check_group_id, text};
use crate::{CommittedOffset, Coordinator, Record, Refusal};

/// From when a group's offsets age.
#[derive(Clone, Copy)]
pub(crate) enum Ageing {
    Never,
    SinceCommit,
    Since(i64),
}

impl Coordinator {
    /// The groups that pass the request's filters, which ignore case.
    pub fn list_groups(&self, request: &ListGroupsRequest) -> Vec<ListedGroup> {
        let passes = |filter: &[StrBytes], name: &str| {
            filter.is_empty() || filter.iter().any(|wanted| wanted.trim().eq_ignore_ascii_case(name))
        };
        let listed = self.groups.iter().filter_map(|(id, group)| {
            let (state, kind) = (group.state().name(), group.kind().name());
            (passes(&request.states_filter, state) && passes(&request.types_filter, kind)).then(|| {
                ListedGroup::default()
                    .with_group_id(text(id).into())
                    .with_protocol_type(text(group.protocol_type()))
                    .with_group_state(state.into())
                    .with_group_type(kind.into())
            })
        });
        listed.collect()
    }

    /// One entry of DescribeGroups, which knows classic groups only.
    pub fn describe_classic_group(&self, group_id: &str) -> Result<describe_groups_response::DescribedGroup, Refusal> {
        match self.groups.get(group_id) {
            Some(Group::Classic(group)) => Ok(group.describe().with_group_id(text(group_id).into())),
            other => Err(not_found(group_id, other, "classic")),
        }
    }

    /// One entry of ConsumerGroupDescribe, which knows KIP-848 groups only.
    pub fn describe_consumer_group(
        &self,
        group_id: &str,
    ) -> Result<consumer_group_describe_response::DescribedGroup, Refusal> {
        check_group_id(group_id).map_err(|error| Refusal::new(error, "The group id is empty or too long."))?;
        match self.groups.get(group_id) {
            Some(Group::Consumer(group)) => {
                Ok(group.describe(&self.config, &self.topics).with_group_id(text(group_id).into()))
            }
            other => Err(not_found(group_id, other, "consumer")),
        }
    }

    /// Deletes a group that has no members, and its offsets.
    pub fn delete_group(&mut self, group_id: &str) -> Result<(), ResponseError> {
        if !self.groups.get(group_id).ok_or(ResponseError::GroupIdNotFound)?.is_empty() {
            return Err(ResponseError::NonEmptyGroup);
        }
        let slots = self.offsets.of(group_id);
        self.write(
            slots.map(|(topic, partition, _)| Record::offset(group_id, topic, partition, None)).collect::<Vec<_>>(),
        );
        self.remove_group(group_id);
        Ok(())
    }

    /// Deletes expired offsets, then the groups that are left with neither members nor offsets.
    pub(crate) fn enforce_retention(&mut self, now_ms: i64) {
        let expired = self.groups.iter().flat_map(|(id, group)| self.expired_offsets(id, group, now_ms));
        self.write(expired.collect::<Vec<_>>());
        self.drop_share_state_of_deleted_topics(now_ms);
        // As in Kafka, a share group stays until it is deleted.
        self.remove_unused_groups(|group| !matches!(group, Group::Share(_)));
    }

    /// Removes the chosen ones of the groups that have neither members nor committed offsets.
    pub(crate) fn remove_unused_groups(&mut self, chosen: impl Fn(&Group) -> bool) {
        // An empty group with a deadline has handed out a member id, and awaits that member.
        let unused = self.groups.iter().filter(|(id, group)| {
            chosen(group)
                && group.is_empty()
                && group.next_deadline_ms().is_none()
                && self.offsets.of(id).next().is_none()
        });
        for id in unused.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.remove_group(&id);
        }
    }

    fn expired_offsets(&self, id: &str, group: &Group, now_ms: i64) -> Vec<Record> {
        let ageing = match group {
            Group::Classic(group) => group.ageing(),
            Group::Consumer(_) | Group::Share(_) => Ageing::SinceCommit,
        };
        let retention_ms = self.config.offsets_retention_ms;
        let is_expired = |offset: &CommittedOffset| match (ageing, offset.expire_ms) {
            (Ageing::Never, _) => false,
            (_, Some(expire_ms)) => now_ms >= expire_ms,
            (Ageing::SinceCommit, None) => now_ms.saturating_sub(offset.commit_ms) >= retention_ms,
            (Ageing::Since(since_ms), None) => now_ms.saturating_sub(since_ms) >= retention_ms,
        };
        let expired = self.offsets.of(id).filter(|(topic, _, slot)| {
            !slot.is_pending() && slot.committed().is_some_and(is_expired) && !group.is_subscribed_to(topic)
        });
        expired.map(|(topic, partition, _)| Record::offset(id, topic, partition, None)).collect()
    }
}

pub(crate) fn not_found(group_id: &str, found: Option<&Group>, wanted: &str) -> Refusal {
    let message = match found {
        Some(_) => format!("Group {group_id} is not a {wanted} group."),
        None => format!("Group {group_id} not found."),
    };
    Refusal::new(ResponseError::GroupIdNotFound, message)
}
