//! A share group's members and their assignment. Several members may have the same partition, so none waits for another.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::share_group_describe_response as described;
use kafka_protocol::messages::share_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};

use super::partition::{NO_START, SharePartition, StoredPartition};
use super::{ASSIGNOR_NAME, JOIN, LEAVE, PartitionId, assignor};
use crate::consumer::{Partitions, by_name, by_topic};
use crate::record::Change;
use crate::step::{LEFT, MEMBER_BYTES, SESSION_RAN_OUT, Step, owned, text};
use crate::topics::Catalog;
use crate::{Caller, GroupState, MemberSummary, Refusal};

/// About how much memory a share-partition takes, and each of its runs.
pub(super) const PARTITION_BYTES: usize = 800;
const RUN_BYTES: usize = 96;

#[derive(Debug, Default)]
pub(crate) struct ShareGroup {
    epoch: i32,
    members: BTreeMap<String, ShareMember>,
    session_deadlines_ms: BTreeMap<String, i64>,
    /// Each member's partitions, with the group epoch and the serial of the topics that they were computed for.
    targets: Option<(i32, u64, BTreeMap<String, Partitions>)>,
    partitions: BTreeMap<PartitionId, SharePartition>,
    size_bytes: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ShareMember {
    pub rack_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub topics: BTreeSet<String>,
    pub epoch: i32,
    pub previous_epoch: i32,
    pub assigned: Partitions,
}

/// A stored change. `None` is a tombstone.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ShareChange {
    /// Its tombstone removes the group.
    Epoch(Option<i32>),
    Member(String, Option<ShareMember>),
    Partition(PartitionId, Option<StoredPartition>),
}

impl ShareChange {
    pub fn is_tombstone(&self) -> bool {
        matches!(self, Self::Epoch(None) | Self::Member(_, None) | Self::Partition(_, None))
    }
}

impl ShareMember {
    fn size_bytes(&self, id: &str) -> usize {
        let names = self.topics.iter().chain(&self.rack_id).chain([&self.client_id]);
        MEMBER_BYTES + 3 * id.len() + names.map(|name| 64 + name.len()).sum::<usize>() + 64 * self.assigned.len()
    }
}

fn size_bytes(partition: &SharePartition) -> usize {
    PARTITION_BYTES + partition.run_count() * RUN_BYTES
}

impl ShareGroup {
    pub fn apply(&mut self, change: &ShareChange) {
        match change {
            ShareChange::Epoch(epoch) => self.epoch = epoch.unwrap_or(0),
            ShareChange::Member(id, member) => {
                self.size_bytes -= self.members.remove(id).map_or(0, |old| old.size_bytes(id));
                if let Some(member) = member {
                    self.size_bytes += member.size_bytes(id);
                    self.members.insert(id.clone(), member.clone());
                }
            }
            ShareChange::Partition(id, stored) => {
                self.size_bytes -= self.partitions.remove(id).as_ref().map_or(0, size_bytes);
                if let Some(partition) = stored.as_ref().map(SharePartition::load) {
                    self.size_bytes += size_bytes(&partition);
                    self.partitions.insert(*id, partition);
                }
            }
        }
    }

    pub(super) fn write(&mut self, change: ShareChange, step: &mut Step) {
        self.apply(&change);
        step.effects.share_state_changed |= matches!(change, ShareChange::Partition(..));
        step.record(Change::Share(change));
    }

    pub(super) fn partitions(&self) -> &BTreeMap<PartitionId, SharePartition> {
        &self.partitions
    }

    /// Changes a share-partition, if it exists. It is stored if `change` returns true beside its outcome.
    pub(super) fn edit_partition<T>(
        &mut self,
        id: PartitionId,
        step: &mut Step,
        change: impl FnOnce(&mut SharePartition, &Step) -> (T, bool),
    ) -> Option<T> {
        let partition = self.partitions.get_mut(&id)?;
        self.size_bytes -= size_bytes(partition);
        let (outcome, must_store) = change(partition, step);
        self.size_bytes += size_bytes(partition);
        if must_store {
            step.effects.share_state_changed = true;
            step.record(Change::Share(ShareChange::Partition(id, Some(partition.stored()))));
        }
        Some(outcome)
    }

    /// What deletes a group that has no members.
    pub fn tombstones(&self) -> impl Iterator<Item = ShareChange> {
        self.partitions.keys().map(|id| ShareChange::Partition(*id, None)).chain([ShareChange::Epoch(None)])
    }

    pub(super) fn heartbeat(
        &mut self,
        caller: &Caller,
        request: &ShareGroupHeartbeatRequest,
        step: &mut Step,
    ) -> Result<ShareGroupHeartbeatResponse, Refusal> {
        let member_id = request.member_id.as_str();
        self.check_heartbeat(member_id, request.member_epoch, step)?;
        let response = ShareGroupHeartbeatResponse::default().with_member_id(Some(text(member_id)));
        if request.member_epoch == LEAVE {
            self.remove_member(member_id, LEFT, step);
            return Ok(response.with_member_epoch(LEAVE));
        }
        let old = self.members.get(member_id).cloned();
        let mut member = old.clone().unwrap_or_default();
        member.rack_id = owned(&request.rack_id).or(member.rack_id);
        member.client_id = caller.client_id.to_owned();
        member.client_host = caller.client_host.to_owned();
        if let Some(names) = &request.subscribed_topic_names {
            member.topics = names.iter().map(|name| name.to_string()).collect();
        }
        step.check_room(old.as_ref().map_or(0, |old| old.size_bytes(member_id)), member.size_bytes(member_id))?;
        if old.as_ref().is_none_or(|old| old.topics != member.topics) {
            if old.is_none() {
                step.log_join(member_id, caller.client_id);
            }
            self.apply(&ShareChange::Member(member_id.to_owned(), Some(member.clone())));
            self.raise_epoch(if old.is_none() { "a member joined" } else { "a subscription changed" }, step);
        }
        let mut target = self.target_of(member_id, step);
        if member.assigned != target {
            let added = self.add_partitions(&member.topics, step);
            if step.config.share.assigns_new_partitions_later {
                target = &target - &added;
            }
        }
        if member.assigned != target && member.epoch == self.epoch {
            self.raise_epoch("a subscribed topic changed", step);
        }
        let reassigned = member.assigned != target;
        if member.epoch != self.epoch {
            member.previous_epoch = std::mem::replace(&mut member.epoch, self.epoch);
            member.assigned = target;
        }
        let is_told = reassigned || request.subscribed_topic_names.is_some();
        let response = response
            .with_member_epoch(member.epoch)
            .with_heartbeat_interval_ms(step.config.share.heartbeat_interval_ms)
            .with_assignment(is_told.then(|| assignment(&member.assigned)));
        if old.as_ref() != Some(&member) {
            self.write(ShareChange::Member(member_id.to_owned(), Some(member)), step);
        }
        self.session_deadlines_ms.insert(member_id.to_owned(), step.after(step.config.share.session_timeout_ms));
        Ok(response)
    }

    /// A subscribed partition is listed among the group's offsets before it is read. One that was added to a topic which
    /// the group knew starts at 0, whatever `share.auto.offset.reset` says, so that its first records are not missed.
    fn add_partitions(&mut self, topics: &BTreeSet<String>, step: &mut Step) -> Partitions {
        let mut added = Partitions::new();
        for info in topics.iter().filter_map(|name| step.topics.get(name)) {
            let all = (0..info.partitions).map(|index| (info.id, index));
            let new: Vec<_> = all.filter(|id| !self.partitions.contains_key(id)).collect();
            let start = if new.len() < info.partitions as usize { 0 } else { NO_START };
            // Without room, the log says why, and every fetch is refused.
            if step.check_room(0, new.len() * PARTITION_BYTES).is_ok() {
                for id in new {
                    self.write(ShareChange::Partition(id, Some(StoredPartition { start, runs: Vec::new() })), step);
                    added.insert(id);
                }
            }
        }
        added
    }

    fn check_heartbeat(&self, member_id: &str, epoch: i32, step: &Step) -> Result<(), Refusal> {
        let max_size = step.config.share.max_size;
        match self.members.get(member_id) {
            None if epoch != JOIN => {
                Err(Refusal::new(ResponseError::UnknownMemberId, format!("Member {member_id} is not in the group.")))
            }
            None if self.members.len() >= max_size => {
                let message = format!("The share group has reached its maximum capacity of {max_size} members.");
                Err(Refusal::new(ResponseError::GroupMaxSizeReached, message))
            }
            Some(member) if ![JOIN, LEAVE, member.epoch, member.previous_epoch].contains(&epoch) => {
                let message = format!("The member's epoch is {}, not {epoch}. It must rejoin.", member.epoch);
                Err(Refusal::new(ResponseError::FencedMemberEpoch, message))
            }
            _ => Ok(()),
        }
    }

    fn target_of(&mut self, member_id: &str, step: &Step) -> Partitions {
        let current = (self.epoch, step.topics.serial());
        self.targets.take_if(|(epoch, serial, _)| (*epoch, *serial) != current);
        let assign = || (current.0, current.1, assignor::assign(&self.members, step.topics));
        let (.., targets) = self.targets.get_or_insert_with(assign);
        targets.get(member_id).cloned().unwrap_or_default()
    }

    pub fn raise_epoch(&mut self, reason: &str, step: &mut Step) {
        step.log_rebalance(reason);
        self.write(ShareChange::Epoch(Some(self.epoch.saturating_add(1))), step);
    }

    /// Its locks stay until they run out or its share session ends, as in Kafka.
    fn remove_member(&mut self, member_id: &str, reason: &str, step: &mut Step) {
        step.log_removal(member_id, reason);
        self.session_deadlines_ms.remove(member_id);
        self.write(ShareChange::Member(member_id.to_owned(), None), step);
        self.raise_epoch("a member was removed", step);
    }

    pub fn evict(&mut self, member_id: &str, reason: &str, step: &mut Step) -> Result<(), ResponseError> {
        if !self.members.contains_key(member_id) {
            return Err(ResponseError::UnknownMemberId);
        }
        self.remove_member(member_id, reason, step);
        Ok(())
    }

    /// Locks belong to the partition's leader, so they outlast a move of the coordinator.
    pub fn resume(&mut self, step: &Step) {
        let timeout_ms = step.config.share.session_timeout_ms;
        self.session_deadlines_ms = self.members.keys().map(|id| (id.clone(), step.after(timeout_ms))).collect();
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        let locks = self.partitions.values().filter_map(SharePartition::next_deadline_ms);
        locks.chain(self.session_deadlines_ms.values().copied()).min()
    }

    pub fn expire(&mut self, step: &mut Step) {
        let now_ms = step.now_ms;
        let late = self.session_deadlines_ms.iter().filter(|(_, deadline_ms)| **deadline_ms <= now_ms);
        for member_id in late.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.remove_member(&member_id, SESSION_RAN_OUT, step);
        }
        for id in self.partitions.keys().copied().collect::<Vec<_>>() {
            self.edit_partition(id, step, |partition, step| {
                ((), partition.release_where(|_, until_ms| until_ms <= now_ms, &step.config.share))
            });
        }
    }

    pub fn epoch(&self) -> i32 {
        self.epoch
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn state(&self) -> GroupState {
        if self.is_empty() { GroupState::Empty } else { GroupState::Stable }
    }

    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    pub(super) fn describe(&self, topics: &Catalog) -> described::DescribedGroup {
        let members = self.members.iter().map(|(id, member)| {
            let assigned = by_topic(&member.assigned).into_iter().filter_map(|(topic_id, indexes)| {
                let named =
                    described::TopicPartitions::default().with_topic_name(text(topics.name_of(topic_id)?).into());
                Some(named.with_topic_id(topic_id).with_partitions(indexes))
            });
            described::Member::default()
                .with_member_id(text(id))
                .with_rack_id(member.rack_id.as_deref().map(text))
                .with_member_epoch(member.epoch)
                .with_client_id(text(&member.client_id))
                .with_client_host(text(&member.client_host))
                .with_subscribed_topic_names(member.topics.iter().map(|name| text(name).into()).collect())
                .with_assignment(described::Assignment::default().with_topic_partitions(assigned.collect()))
        });
        described::DescribedGroup::default()
            .with_group_state(self.state().name().into())
            .with_group_epoch(self.epoch)
            .with_assignment_epoch(self.epoch)
            .with_assignor_name(ASSIGNOR_NAME.into())
            .with_members(members.collect())
    }

    pub fn member_summaries(&self, topics: &Catalog) -> Vec<MemberSummary> {
        let summaries = self.members.iter().map(|(id, member)| MemberSummary {
            id: id.clone(),
            instance_id: None,
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            subscribed: member.topics.iter().cloned().collect(),
            partitions: by_name(&member.assigned, topics),
        });
        summaries.collect()
    }
}

fn assignment(partitions: &Partitions) -> Assignment {
    let topics = by_topic(partitions).into_iter();
    let topics = topics.map(|(id, indexes)| TopicPartitions::default().with_topic_id(id).with_partitions(indexes));
    Assignment::default().with_topic_partitions(topics.collect())
}
