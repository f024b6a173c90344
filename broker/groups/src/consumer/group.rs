//! A KIP-848 group's state. All of it is stored, but for deadlines and compiled patterns.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use regex::Regex;

use super::{ClassicTerms, Current, Partitions, Progress};
use crate::record::Change;
use crate::step::Step;
use crate::{CommitKind, Committer, GroupState, Topics};

#[derive(Debug, Default)]
pub(crate) struct ConsumerGroup {
    pub(super) epoch: i32,
    /// The group epoch that the members' targets were computed for.
    pub(super) target_epoch: i32,
    /// The subscribed topics that exist, as of `epoch`.
    pub(super) topics: Topics,
    pub(super) members: BTreeMap<String, Member>,
    /// Whether `topics` has been compared with the cluster's since those last changed.
    pub(super) topics_are_checked: bool,
    pub(super) patterns: BTreeMap<String, Regex>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Member {
    pub subscription: Subscription,
    pub target: Partitions,
    pub current: Current,
    pub session_deadline_ms: i64,
    /// By when it must have revoked its partitions or, if classic, have joined or synced.
    pub rebalance_deadline_ms: Option<i64>,
}

/// What a member has said about itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Subscription {
    pub instance_id: Option<String>,
    pub rack_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub topics: BTreeSet<String>,
    /// Empty for none.
    pub regex: String,
    pub rebalance_timeout_ms: i32,
    pub assignor: Option<String>,
    pub classic: Option<ClassicTerms>,
}

/// A stored change. The strings are member ids, and `None` is a tombstone.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ConsumerChange {
    /// Its tombstone removes the group.
    Epoch(Option<i32>),
    Topics(Option<Topics>),
    TargetEpoch(Option<i32>),
    /// Its tombstone removes the member.
    Subscription(String, Option<Subscription>),
    Target(String, Option<Partitions>),
    Current(String, Option<Current>),
}

impl ConsumerChange {
    /// What deletes a group that has no members.
    pub const GROUP_TOMBSTONES: [Self; 3] = [Self::TargetEpoch(None), Self::Topics(None), Self::Epoch(None)];

    pub fn is_tombstone(&self) -> bool {
        matches!(
            self,
            Self::Epoch(None)
                | Self::Topics(None)
                | Self::TargetEpoch(None)
                | Self::Subscription(_, None)
                | Self::Target(_, None)
                | Self::Current(_, None)
        )
    }
}

impl Member {
    pub fn renew_session(&mut self, step: &Step) {
        let own_timeout_ms = self.subscription.classic.as_ref().map(|terms| terms.session_timeout_ms);
        self.session_deadline_ms = step.after(own_timeout_ms.unwrap_or(step.config.consumer_session_timeout_ms));
    }

    pub fn time_revocation(&mut self, step: &Step) {
        let is_revoking = self.current.progress == Progress::Revoking;
        self.rebalance_deadline_ms = is_revoking.then(|| step.after(self.subscription.rebalance_timeout_ms));
    }

    fn expires_at_ms(&self) -> i64 {
        self.session_deadline_ms.min(self.rebalance_deadline_ms.unwrap_or(i64::MAX))
    }

    fn check_epoch(&self, epoch: i32) -> Result<(), ResponseError> {
        match self.subscription.classic {
            _ if epoch == self.current.epoch => Ok(()),
            Some(_) => Err(ResponseError::IllegalGeneration),
            None => Err(ResponseError::StaleMemberEpoch),
        }
    }
}

impl ConsumerGroup {
    /// After compaction a member's records come in any order, so each of them creates the member.
    pub fn apply(&mut self, change: &ConsumerChange) {
        match change {
            ConsumerChange::Epoch(epoch) => self.epoch = epoch.unwrap_or(0),
            ConsumerChange::Topics(topics) => self.topics = topics.clone().unwrap_or_default(),
            ConsumerChange::TargetEpoch(epoch) => self.target_epoch = epoch.unwrap_or(0),
            ConsumerChange::Subscription(id, Some(value)) => self.entry(id).subscription = value.clone(),
            ConsumerChange::Target(id, Some(value)) => self.entry(id).target = value.clone(),
            ConsumerChange::Current(id, Some(value)) => self.entry(id).current = value.clone(),
            ConsumerChange::Subscription(id, None) => drop(self.members.remove(id)),
            // Written only beside the subscription's tombstone, to let compaction forget the member.
            ConsumerChange::Target(_, None) | ConsumerChange::Current(_, None) => {}
        }
    }

    pub(super) fn write(&mut self, change: ConsumerChange, step: &mut Step) {
        self.apply(&change);
        step.record(Change::Consumer(change));
    }

    pub(super) fn entry(&mut self, member_id: &str) -> &mut Member {
        self.members.entry(member_id.to_owned()).or_default()
    }

    pub(super) fn erase_member(&mut self, member_id: &str, step: &mut Step) {
        self.write(ConsumerChange::Current(member_id.to_owned(), None), step);
        self.write(ConsumerChange::Target(member_id.to_owned(), None), step);
        self.write(ConsumerChange::Subscription(member_id.to_owned(), None), step);
    }

    /// Removes a member and frees its partitions for the others.
    pub(super) fn remove_member(&mut self, member_id: &str, step: &mut Step) {
        self.erase_member(member_id, step);
        self.refresh_topics(step);
        self.raise_epoch(step);
    }

    pub fn raise_epoch(&mut self, step: &mut Step) {
        self.write(ConsumerChange::Epoch(Some(self.epoch.saturating_add(1))), step);
    }

    pub(super) fn static_member(&self, instance_id: &str) -> Option<(&String, &Member)> {
        self.members.iter().find(|(_, member)| member.subscription.instance_id.as_deref() == Some(instance_id))
    }

    pub fn epoch(&self) -> i32 {
        self.epoch
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn state(&self) -> GroupState {
        if self.is_empty() {
            GroupState::Empty
        } else if self.epoch > self.target_epoch {
            GroupState::Assigning
        } else if self.members.values().all(|member| member.current.has_reached(self.target_epoch)) {
            GroupState::Stable
        } else {
            GroupState::Reconciling
        }
    }

    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        self.topics.contains_key(topic) || self.members.values().any(|it| it.subscription.topics.contains(topic))
    }

    pub fn topics_changed(&mut self) {
        self.topics_are_checked = false;
    }

    pub fn check_commit(&self, committer: &Committer) -> Result<(), ResponseError> {
        let transactional = committer.kind == CommitKind::Transactional;
        if (committer.generation < 0 && self.is_empty()) || (transactional && committer.is_anonymous()) {
            return Ok(());
        }
        let member = self.members.get(committer.member_id).ok_or(ResponseError::UnknownMemberId)?;
        match committer.kind {
            CommitKind::Plain { version: ..9, .. } if member.subscription.classic.is_none() => {
                Err(ResponseError::UnsupportedVersion)
            }
            CommitKind::Transactional => {
                member.check_epoch(committer.generation).or(Err(ResponseError::IllegalGeneration))
            }
            _ => member.check_epoch(committer.generation),
        }
    }

    pub fn check_fetch(&self, member_id: Option<&str>, member_epoch: i32) -> Result<(), ResponseError> {
        if member_id.is_none() && member_epoch < 0 {
            return Ok(());
        }
        member_id.and_then(|id| self.members.get(id)).ok_or(ResponseError::UnknownMemberId)?.check_epoch(member_epoch)
    }

    pub fn resume(&mut self, step: &Step) {
        for member in self.members.values_mut() {
            member.renew_session(step);
            member.time_revocation(step);
        }
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        self.members.values().map(Member::expires_at_ms).min()
    }

    pub fn expire(&mut self, step: &mut Step) {
        let late = self.members.iter().filter(|(_, member)| member.expires_at_ms() <= step.now_ms);
        for member_id in late.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            tracing::info!(group = ?step.group_id, member = ?member_id, "removed a member that timed out");
            self.remove_member(&member_id, step);
        }
    }
}
