//! A classic group's state, and the part of it that is stored.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kafka_protocol::ResponseError;

use crate::admin::Ageing;
use crate::embedded::{self, CONSUMER_PROTOCOL_TYPE};
use crate::record::Change;
use crate::step::Step;
use crate::{CommitKind, Committer, GroupState, Waiter};

#[derive(Debug, Default)]
pub(crate) struct ClassicGroup {
    pub(super) phase: Phase,
    /// Empty until a member joins.
    pub(super) protocol_type: String,
    pub(super) generation: i32,
    pub(super) protocol: Option<String>,
    pub(super) leader: Option<String>,
    /// When the phase last changed.
    pub(super) changed_ms: Option<i64>,
    pub(super) members: BTreeMap<String, Member>,
    /// Ids handed out with MEMBER_ID_REQUIRED, and until when each may be used.
    pub(super) invited: BTreeMap<String, i64>,
    /// When the members that still owe a SyncGroup are removed.
    pub(super) sync_deadline_ms: Option<i64>,
    /// The generation's topics, if its members are consumers whose metadata could be read.
    pub(super) subscribed: Option<BTreeSet<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Empty,
    /// The first rebalance of an empty group waits a while for more members, and again each time that one came.
    Gathering {
        deadline_ms: i64,
        remaining_ms: i32,
        grew: bool,
    },
    Joining {
        deadline_ms: i64,
    },
    Syncing,
    Stable,
}

#[derive(Debug, Default)]
pub(super) struct Member {
    pub profile: Profile,
    /// Names with their metadata, in the member's order of preference.
    pub protocols: Vec<(String, Bytes)>,
    pub assignment: Bytes,
    pub join: Option<Waiter>,
    pub sync: Option<Waiter>,
    pub owes_sync: bool,
    /// It has not been part of a generation yet.
    pub is_new: bool,
    pub session_deadline_ms: i64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Profile {
    pub instance_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub rebalance_timeout_ms: i32,
    pub session_timeout_ms: i32,
}

/// A stable or empty group, as stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Snapshot {
    pub protocol_type: String,
    pub generation: i32,
    pub protocol: Option<String>,
    pub leader: Option<String>,
    pub changed_ms: Option<i64>,
    pub members: Vec<StoredMember>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredMember {
    pub id: String,
    pub profile: Profile,
    /// For the group's protocol; the member's other protocols are not stored.
    pub metadata: Bytes,
    pub assignment: Bytes,
}

impl Member {
    pub fn supports(&self, protocol: &str) -> bool {
        self.protocols.iter().any(|(name, _)| name == protocol)
    }

    pub fn metadata(&self, protocol: Option<&str>) -> Bytes {
        let found = self.protocols.iter().find(|(name, _)| Some(name.as_str()) == protocol);
        found.map(|(_, metadata)| metadata.clone()).unwrap_or_default()
    }

    pub fn renew_session(&mut self, step: &Step) {
        self.session_deadline_ms = step.after(self.profile.session_timeout_ms);
    }

    /// A member cannot send heartbeats while its request is parked, so its session then stands still.
    pub fn expires_at_ms(&self) -> Option<i64> {
        (self.is_new || (self.join.is_none() && self.sync.is_none())).then_some(self.session_deadline_ms)
    }
}

impl ClassicGroup {
    /// Takes on a stored state. Members that were here already keep what is not stored.
    pub fn apply(&mut self, snapshot: &Snapshot) {
        let mut known = std::mem::take(&mut self.members);
        let protocol = snapshot.protocol.clone().unwrap_or_default();
        for stored in &snapshot.members {
            let mut member = known.remove(&stored.id).unwrap_or_default();
            if !member.supports(&protocol) || member.metadata(Some(&protocol)) != stored.metadata {
                member.protocols = vec![(protocol.clone(), stored.metadata.clone())];
            }
            member.profile = stored.profile.clone();
            member.assignment = stored.assignment.clone();
            self.members.insert(stored.id.clone(), member);
        }
        self.phase = if self.members.is_empty() { Phase::Empty } else { Phase::Stable };
        self.protocol_type = snapshot.protocol_type.clone();
        self.generation = snapshot.generation;
        self.protocol = snapshot.protocol.clone();
        self.leader = snapshot.leader.clone();
        self.changed_ms = snapshot.changed_ms;
        self.read_subscriptions();
    }

    /// Makes the group stable (or empty) with the members and assignments that it has now.
    pub(super) fn store(&mut self, step: &mut Step) {
        let members = self.members.iter().map(|(id, member)| StoredMember {
            id: id.clone(),
            profile: member.profile.clone(),
            metadata: member.metadata(self.protocol()),
            assignment: member.assignment.clone(),
        });
        let snapshot = Snapshot {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            changed_ms: Some(step.now_ms),
            members: members.collect(),
        };
        self.apply(&snapshot);
        step.record(Change::Classic(Some(snapshot)));
    }

    pub(super) fn read_subscriptions(&mut self) {
        let topics = self.members.values().map(|member| embedded::subscribed_topics(&member.metadata(self.protocol())));
        let topics: Option<Vec<_>> = if self.is_of_consumers() { topics.map(Result::ok).collect() } else { None };
        self.subscribed = topics.map(|topics| topics.into_iter().flatten().collect());
    }

    pub fn state(&self) -> GroupState {
        match self.phase {
            Phase::Empty => GroupState::Empty,
            Phase::Gathering { .. } | Phase::Joining { .. } => GroupState::PreparingRebalance,
            Phase::Syncing => GroupState::CompletingRebalance,
            Phase::Stable => GroupState::Stable,
        }
    }

    pub fn generation(&self) -> i32 {
        self.generation
    }

    pub fn protocol(&self) -> Option<&str> {
        self.protocol.as_deref()
    }

    pub fn protocol_type(&self) -> &str {
        &self.protocol_type
    }

    pub fn is_empty(&self) -> bool {
        self.phase == Phase::Empty
    }

    pub fn is_of_consumers(&self) -> bool {
        self.protocol_type == CONSUMER_PROTOCOL_TYPE
    }

    /// Consumers whose subscriptions cannot be read may be using any topic.
    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        self.subscribed.as_ref().map_or(self.is_of_consumers(), |topics| topics.contains(topic))
    }

    pub fn ageing(&self) -> Ageing {
        match self.phase {
            _ if self.protocol_type.is_empty() => Ageing::SinceCommit,
            Phase::Empty => self.changed_ms.map_or(Ageing::SinceCommit, Ageing::Since),
            Phase::Stable if self.subscribed.is_some() => Ageing::SinceCommit,
            _ => Ageing::Never,
        }
    }

    pub(super) fn is_leader(&self, member_id: &str) -> bool {
        self.leader.as_deref() == Some(member_id)
    }

    pub(super) fn static_member_id(&self, instance_id: &str) -> Option<&String> {
        let mut members = self.members.iter();
        members.find(|(_, member)| member.profile.instance_id.as_deref() == Some(instance_id)).map(|(id, _)| id)
    }

    pub(super) fn check_member(&self, member_id: &str, instance_id: Option<&str>) -> Result<(), ResponseError> {
        match instance_id.map(|instance_id| self.static_member_id(instance_id)) {
            Some(Some(holder)) if holder == member_id => Ok(()),
            Some(Some(_)) => Err(ResponseError::FencedInstanceId),
            None if self.members.contains_key(member_id) => Ok(()),
            _ => Err(ResponseError::UnknownMemberId),
        }
    }

    pub(super) fn check_generation(&self, generation: i32) -> Result<(), ResponseError> {
        if generation == self.generation { Ok(()) } else { Err(ResponseError::IllegalGeneration) }
    }

    pub fn check_commit(&self, committer: &Committer) -> Result<(), ResponseError> {
        let transactional = committer.kind == CommitKind::Transactional;
        // Before version 3, TxnOffsetCommit has no field for the member.
        if (committer.generation < 0 && self.is_empty()) || (transactional && committer.is_anonymous()) {
            return Ok(());
        }
        self.check_member(committer.member_id, committer.instance_id)?;
        self.check_generation(committer.generation)?;
        if self.phase == Phase::Syncing && !transactional { Err(ResponseError::RebalanceInProgress) } else { Ok(()) }
    }

    /// Counts a request as a heartbeat.
    pub fn keep_alive(&mut self, member_id: &str, step: &Step) {
        if let Some(member) = self.members.get_mut(member_id) {
            member.renew_session(step);
        }
    }
}
