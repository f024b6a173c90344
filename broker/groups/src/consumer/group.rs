//! A KIP-848 group's state. All of it is stored, but for deadlines and what can be derived.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use regex::Regex;
use uuid::Uuid;

use super::index::Index;
use super::{ClassicTerms, Current, Partitions, Progress};
use crate::record::Change;
use crate::step::{MEMBER_BYTES, SESSION_RAN_OUT, Step};
use crate::{CommitKind, Committer, Config, GroupState, Topics};

/// About how much memory a string in a set takes, without its text.
const NAME_BYTES: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct ConsumerGroup {
    pub(super) epoch: i32,
    /// The group epoch that the members' targets were computed for.
    pub(super) target_epoch: i32,
    /// The subscribed topics that exist, as of `epoch`.
    pub(super) topics: Topics,
    pub(super) members: BTreeMap<String, Box<Member>>,
    pub(super) index: Index,
    /// The serial of the cluster's topics when `topics` was last compared with them.
    pub(super) checked_serial: Option<u64>,
    pub(super) patterns: BTreeMap<String, Regex>,
    /// By member: the topics that its pattern matches and that it may not describe. Each heartbeat renews its entry.
    pub(super) hidden: BTreeMap<String, BTreeSet<String>>,
    /// The partitions of `topics` that are in no member's target. It is unknown once `topics` has changed.
    pub(super) unassigned: Option<Partitions>,
    /// When the targets were last computed.
    pub(super) assigned_ms: Option<i64>,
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

impl Subscription {
    /// About how much memory it takes.
    pub(super) fn size_bytes(&self) -> usize {
        let optional = [&self.instance_id, &self.rack_id].into_iter().flatten();
        let names = optional.chain([&self.client_id, &self.regex]).chain(&self.topics);
        let protocols = self.classic.iter().flat_map(|terms| &terms.protocols);
        MEMBER_BYTES
            + names.map(|name| 2 * (NAME_BYTES + name.len())).sum::<usize>()
            + protocols.map(|(name, metadata)| NAME_BYTES + name.len() + metadata.len()).sum::<usize>()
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

    fn wrong_epoch(&self) -> ResponseError {
        match self.subscription.classic {
            Some(_) => ResponseError::IllegalGeneration,
            None => ResponseError::StaleMemberEpoch,
        }
    }
}

impl ConsumerGroup {
    pub fn apply(&mut self, change: &ConsumerChange) {
        match change {
            ConsumerChange::Epoch(epoch) => self.epoch = epoch.unwrap_or(0),
            ConsumerChange::Topics(topics) => {
                self.topics = topics.clone().unwrap_or_default();
                self.unassigned = None;
            }
            ConsumerChange::TargetEpoch(epoch) => self.target_epoch = epoch.unwrap_or(0),
            ConsumerChange::Subscription(id, Some(value)) => self.edit(id, |it| it.subscription = value.clone()),
            ConsumerChange::Target(id, Some(value)) => {
                if let Some(unassigned) = &mut self.unassigned {
                    for partition in value {
                        unassigned.remove(partition);
                    }
                }
                self.edit(id, |member| member.target = value.clone());
            }
            ConsumerChange::Current(id, Some(value)) => self.edit(id, |member| member.current = value.clone()),
            ConsumerChange::Subscription(id, None) => {
                if let (Some(member), Some(unassigned)) = (self.members.get(id), &mut self.unassigned) {
                    unassigned.extend(&member.target);
                }
                self.take_member(id);
                self.hidden.remove(id);
            }
            // Written only beside the subscription's tombstone, to let compaction forget the member.
            ConsumerChange::Target(_, None) | ConsumerChange::Current(_, None) => {}
        }
    }

    /// After compaction a member's records come in any order, so each of them creates the member.
    fn edit(&mut self, member_id: &str, change: impl FnOnce(&mut Member)) {
        let mut member = self.take_member(member_id).unwrap_or_default();
        change(&mut member);
        self.index.add(member_id, &member);
        self.members.insert(member_id.to_owned(), member);
    }

    fn take_member(&mut self, member_id: &str) -> Option<Box<Member>> {
        let member = self.members.remove(member_id)?;
        self.index.remove(member_id, &member);
        Some(member)
    }

    pub(super) fn write(&mut self, change: ConsumerChange, step: &mut Step) {
        self.apply(&change);
        step.record(Change::Consumer(change));
    }

    /// A member that is known to exist, for a change to its deadlines.
    pub(super) fn member_mut(&mut self, member_id: &str) -> &mut Member {
        self.members.get_mut(member_id).expect("the member was just found or stored")
    }

    pub(super) fn erase_member(&mut self, member_id: &str, step: &mut Step) {
        self.write(ConsumerChange::Current(member_id.to_owned(), None), step);
        self.write(ConsumerChange::Target(member_id.to_owned(), None), step);
        self.write(ConsumerChange::Subscription(member_id.to_owned(), None), step);
    }

    /// Removes a member and frees its partitions for the others.
    pub(super) fn remove_member(&mut self, member_id: &str, reason: &str, step: &mut Step) {
        step.log_removal(member_id, reason);
        self.erase_member(member_id, step);
        self.refresh_topics(step);
        self.raise_epoch("a member was removed", step);
        if self.is_empty() {
            self.write(ConsumerChange::TargetEpoch(Some(self.epoch)), step);
            self.assigned_ms = None;
        }
    }

    pub fn raise_epoch(&mut self, reason: &str, step: &mut Step) {
        step.log_rebalance(reason);
        self.write(ConsumerChange::Epoch(Some(self.epoch.saturating_add(1))), step);
    }

    pub(super) fn static_member(&self, instance_id: &str) -> Option<(&String, &Member)> {
        let member_id = self.index.holder_of(instance_id)?;
        Some((member_id, self.members.get(member_id)?))
    }

    pub fn size_bytes(&self) -> usize {
        self.index.size_bytes()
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
        self.topics.contains_key(topic) || self.index.topics.count(topic) > 0
    }

    /// `partitions` are those of the commit that exist.
    pub fn check_commit(
        &self,
        committer: &Committer,
        mut partitions: impl Iterator<Item = (Uuid, i32)>,
        config: &Config,
    ) -> Result<(), ResponseError> {
        let transactional = committer.kind == CommitKind::Transactional;
        if (committer.generation < 0 && self.is_empty()) || (transactional && committer.is_anonymous()) {
            return Ok(());
        }
        let member = self.members.get(committer.member_id).ok_or(ResponseError::UnknownMemberId)?;
        if matches!(committer.kind, CommitKind::Plain { version: ..9, .. }) && member.subscription.classic.is_none() {
            return Err(ResponseError::UnsupportedVersion);
        }
        let accepted = match committer.generation.cmp(&member.current.epoch) {
            Ordering::Equal => true,
            Ordering::Greater => false,
            Ordering::Less => {
                config.accepts_earlier_epochs
                    && partitions.all(|partition| member.current.has_held_since(&partition, committer.generation))
            }
        };
        if accepted { Ok(()) } else { Err(member.wrong_epoch()) }
    }

    pub fn check_fetch(&self, member_id: Option<&str>, member_epoch: i32) -> Result<(), ResponseError> {
        if member_id.is_none() && member_epoch < 0 {
            return Ok(());
        }
        let member = member_id.and_then(|id| self.members.get(id)).ok_or(ResponseError::UnknownMemberId)?;
        if member_epoch == member.current.epoch { Ok(()) } else { Err(member.wrong_epoch()) }
    }

    pub fn resume(&mut self, step: &Step) {
        for member in self.members.values_mut() {
            member.renew_session(step);
            member.time_revocation(step);
        }
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        self.members.values().map(|member| member.expires_at_ms()).min()
    }

    pub fn expire(&mut self, step: &mut Step) {
        let late = self.members.iter().filter(|(_, member)| member.expires_at_ms() <= step.now_ms);
        for member_id in late.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            let reason = if self.members[&member_id].session_deadline_ms <= step.now_ms {
                SESSION_RAN_OUT
            } else {
                "it did not follow a rebalance in time"
            };
            self.remove_member(&member_id, reason, step);
        }
    }
}
