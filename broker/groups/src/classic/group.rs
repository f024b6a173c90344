//! A classic group's state, and the part of it that is stored.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kafka_protocol::ResponseError;

use super::members::Members;
use crate::admin::Ageing;
use crate::embedded::{self, CONSUMER_PROTOCOL_TYPE};
use crate::record::Change;
use crate::step::{MEMBER_BYTES, Step};
use crate::{CommitKind, Committer, GroupState};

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
    pub(super) members: Members,
    /// Ids handed out with MEMBER_ID_REQUIRED, and until when each may be used.
    pub(super) pending: BTreeMap<String, i64>,
    pub(super) pending_bytes: usize,
    /// When the members that still owe a SyncGroup are removed.
    pub(super) sync_deadline_ms: Option<i64>,
    /// The generation's topics, if its members are consumers whose metadata could be read.
    pub(super) subscribed: Option<BTreeSet<String>>,
    /// What the log holds, which the group goes back to when its coordinator moves.
    pub(super) stored: Option<Snapshot>,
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
        self.stored = Some(snapshot.clone());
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

    pub(super) fn add_pending(&mut self, member_id: String, deadline_ms: i64) {
        self.pending_bytes += MEMBER_BYTES + member_id.len();
        self.pending.insert(member_id, deadline_ms);
    }

    /// Says whether the id was pending.
    pub(super) fn remove_pending(&mut self, member_id: &str) -> bool {
        let was_pending = self.pending.remove(member_id).is_some();
        if was_pending {
            self.pending_bytes -= MEMBER_BYTES + member_id.len();
        }
        was_pending
    }

    pub fn size_bytes(&self) -> usize {
        self.members.size_bytes() + self.pending_bytes + self.protocol_type.len()
    }

    pub(super) fn check_member(&self, member_id: &str, instance_id: Option<&str>) -> Result<(), ResponseError> {
        match instance_id.map(|instance_id| self.members.holder_of(instance_id)) {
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
        self.members.renew_session(member_id, step);
    }
}
