//! A read-only view of groups of any protocol.

use crate::coordinator::Group;
use crate::offsets::Slot;
use crate::share::ASSIGNOR_NAME;
use crate::{CommittedOffset, Coordinator};

/// The protocol that a group speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupKind {
    /// JoinGroup and SyncGroup; also a group that only stores offsets.
    Classic,
    /// KIP-848.
    Consumer,
    /// KIP-932.
    Share,
}

/// A group's state, as ListGroups names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupState {
    /// No members.
    Empty,
    /// Classic: waiting for the members to join.
    PreparingRebalance,
    /// Classic: waiting for the leader's assignment.
    CompletingRebalance,
    /// KIP-848: the target assignment is out of date.
    Assigning,
    /// KIP-848: some member has not reached its target.
    Reconciling,
    /// Every member has its assignment.
    Stable,
}

/// A group with its members and offsets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupSummary {
    /// The group id.
    pub id: String,
    /// Its protocol.
    pub kind: GroupKind,
    /// Its state.
    pub state: GroupState,
    /// `consumer`, `connect`, …; empty if no member ever joined.
    pub protocol_type: String,
    /// The assignor in use.
    pub protocol: Option<String>,
    /// The classic generation, or the group epoch.
    pub generation: i32,
    /// In order of id.
    pub members: Vec<MemberSummary>,
    /// In order of topic and partition, without those of open transactions. A share group has its start offsets here.
    pub offsets: Vec<OffsetSummary>,
}

/// A member of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberSummary {
    /// The member id.
    pub id: String,
    /// Its static identity.
    pub instance_id: Option<String>,
    /// From its request header.
    pub client_id: String,
    /// Its address.
    pub client_host: String,
    /// The topics that it subscribes to by name; none if it is not a consumer.
    pub subscribed: Vec<String>,
    /// The topics and partitions that it holds; none if it is not a consumer.
    pub partitions: Vec<(String, i32)>,
}

/// A committed offset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OffsetSummary {
    /// The topic.
    pub topic: String,
    /// The partition.
    pub partition: i32,
    /// What was committed.
    pub committed: CommittedOffset,
}

impl GroupKind {
    /// Kafka's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Consumer => "consumer",
            Self::Share => "share",
        }
    }
}

impl GroupState {
    /// Kafka's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::PreparingRebalance => "PreparingRebalance",
            Self::CompletingRebalance => "CompletingRebalance",
            Self::Assigning => "Assigning",
            Self::Reconciling => "Reconciling",
            Self::Stable => "Stable",
        }
    }
}

impl Group {
    pub(crate) fn kind(&self) -> GroupKind {
        match self {
            Self::Classic(_) => GroupKind::Classic,
            Self::Consumer(_) => GroupKind::Consumer,
            Self::Share(_) => GroupKind::Share,
        }
    }

    pub(crate) fn state(&self) -> GroupState {
        match self {
            Self::Classic(group) => group.state(),
            Self::Consumer(group) => group.state(),
            Self::Share(group) => group.state(),
        }
    }

    pub(crate) fn protocol_type(&self) -> &str {
        match self {
            Self::Classic(group) => group.protocol_type(),
            Self::Consumer(_) => crate::embedded::CONSUMER_PROTOCOL_TYPE,
            Self::Share(_) => "share",
        }
    }
}

impl Coordinator {
    /// Every group, in order of id.
    pub fn summaries(&self) -> Vec<GroupSummary> {
        self.groups.keys().filter_map(|id| self.summary(id)).collect()
    }

    /// The id of every group, in order.
    pub fn group_ids(&self) -> Vec<String> {
        self.groups.keys().cloned().collect()
    }

    /// Every offset that is committed in these partitions: its group, the partition's position here, and the offset.
    pub fn committed_in(&self, partitions: &[(&str, i32)]) -> Vec<(String, usize, i64)> {
        let mut found = Vec::new();
        for (position, &(topic, partition)) in partitions.iter().enumerate() {
            for group in self.offsets.groups_in(topic) {
                let committed = self.offsets.get(group, topic, partition).and_then(Slot::committed);
                found.extend(committed.map(|committed| (group.clone(), position, committed.offset)));
            }
        }
        found
    }

    /// One group.
    pub fn summary(&self, group_id: &str) -> Option<GroupSummary> {
        let group = self.groups.get(group_id)?;
        let (generation, protocol, members) = match group {
            Group::Classic(group) => (group.generation(), group.protocol(), group.member_summaries(&self.topics)),
            Group::Consumer(group) => {
                (group.epoch(), Some(group.assignor(&self.config).name()), group.member_summaries(&self.topics))
            }
            Group::Share(group) => (group.epoch(), Some(ASSIGNOR_NAME), group.member_summaries(&self.topics)),
        };
        let committed = self.offsets.of(group_id).filter_map(|(topic, partition, slot)| {
            Some(OffsetSummary { topic: topic.to_owned(), partition, committed: slot.committed()?.clone() })
        });
        let offsets = match group {
            Group::Share(group) => group.offset_summaries(&self.topics),
            _ => committed.collect(),
        };
        Some(GroupSummary {
            id: group_id.to_owned(),
            kind: group.kind(),
            state: group.state(),
            protocol_type: group.protocol_type().to_owned(),
            protocol: protocol.map(str::to_owned),
            generation,
            members,
            offsets,
        })
    }
}
