//! All groups and offsets of a cluster: replay, time, and the topics that they refer to.

use std::cell::Cell;
use std::collections::BTreeMap;

use kafka_protocol::ResponseError;

use crate::classic::ClassicGroup;
use crate::config::Overrides;
use crate::consumer::{ConsumerChange, ConsumerGroup};
use crate::deadlines::Deadlines;
use crate::offsets::Offsets;
use crate::record::Change;
use crate::share::{ShareChange, ShareGroup};
use crate::step::Step;
use crate::topics::Catalog;
use crate::{Config, Effects, Record, Refusal, TopicInfo, Topics};

/// The group coordinator. Build it with [`new`](Self::new), [`apply`](Self::apply) the log, then [`resume`](Self::resume).
#[derive(Debug)]
pub struct Coordinator {
    pub(crate) config: Config,
    pub(crate) overrides: BTreeMap<String, Overrides>,
    pub(crate) topics: Catalog,
    /// Every group that has offsets is in here too.
    pub(crate) groups: BTreeMap<String, Group>,
    pub(crate) offsets: Offsets,
    pub(crate) effects: Effects,
    /// About how much memory `groups` and `overrides` take.
    group_bytes: usize,
    /// No timeout of a group falls before its entry here. Only [`Self::expire`] puts an entry back, so that a
    /// heartbeat need not look at the other members.
    deadlines: Deadlines,
    next_retention_check_ms: i64,
}

#[derive(Debug)]
pub(crate) enum Group {
    Classic(Box<ClassicGroup>),
    Consumer(Box<ConsumerGroup>),
    Share(Box<ShareGroup>),
}

impl Coordinator {
    /// A coordinator with no groups, which knows no topics.
    pub fn new(config: Config) -> Self {
        Self {
            config,
            overrides: BTreeMap::new(),
            topics: Catalog::default(),
            groups: BTreeMap::new(),
            offsets: Offsets::default(),
            effects: Effects::default(),
            group_bytes: 0,
            deadlines: Deadlines::default(),
            next_retention_check_ms: 0,
        }
    }

    /// Applies a record of the log. `transaction` is the producer id, if the record was written in a transaction.
    pub fn apply(&mut self, record: &Record, transaction: Option<i64>) {
        let id = &record.group_id;
        let old_bytes = self.bytes_of(id);
        match (&record.change, self.groups.get_mut(id)) {
            (Change::Offset { topic, partition, value: Some(value) }, group) => {
                if group.is_none() {
                    self.groups.insert(id.clone(), Group::Classic(Box::default()));
                }
                self.offsets.put(id, topic, *partition, value.clone(), transaction);
            }
            (Change::Offset { topic, partition, value: None }, _) => self.offsets.remove(id, topic, *partition),
            (Change::Configs(Some(entries)), _) => {
                self.overrides.insert(id.clone(), Overrides::new(entries.clone(), &self.config));
            }
            (Change::Configs(None), _) => _ = self.overrides.remove(id),
            (Change::Classic(None), Some(Group::Classic(_)))
            | (Change::Consumer(ConsumerChange::Epoch(None)), Some(Group::Consumer(_)))
            | (Change::Share(ShareChange::Epoch(None)), Some(Group::Share(_))) => {
                self.groups.remove(id);
                self.deadlines.set(id, None);
            }
            (Change::Classic(Some(snapshot)), Some(Group::Classic(group))) => group.apply(snapshot),
            (Change::Consumer(change), Some(Group::Consumer(group))) => group.apply(change),
            (Change::Share(change), Some(Group::Share(group))) => group.apply(change),
            (change, _) => {
                if let Some(group) = Group::begun_by(change) {
                    self.groups.insert(id.clone(), group);
                }
            }
        }
        self.group_bytes = self.group_bytes + self.bytes_of(id) - old_bytes;
    }

    /// Applies a transaction marker of the log.
    pub fn end_transaction(&mut self, producer_id: i64, committed: bool) {
        self.offsets.end_transaction(producer_id, committed);
    }

    /// Ends replay: gives every member a full session to show up in, and drops the offsets of topics that are gone.
    pub fn resume(&mut self, topics: Topics, now_ms: i64) {
        let tombstones =
            self.offsets.tombstones_where(|topic, slot| topics.get(topic).is_none_or(|info| slot.predates(info.id)));
        self.write(tombstones);
        self.set_topics(topics);
        self.next_retention_check_ms = now_ms.saturating_add(self.config.retention_check_interval_ms);
        self.hand_over(|_| true, now_ms);
    }

    /// Puts the groups that have `moved` to another broker in the state that it would load from the log. Their parked
    /// requests get NOT_COORDINATOR, and their members a full session to find it.
    pub fn hand_over(&mut self, moved: impl Fn(&str) -> bool, now_ms: i64) {
        let ids: Vec<_> = self.groups.keys().filter(|id| moved(id)).cloned().collect();
        for id in ids {
            self.step(&id, now_ms, |group, step| match group {
                Group::Classic(group) => group.resume(step),
                Group::Consumer(group) => group.resume(step),
                Group::Share(group) => group.resume(step),
            });
        }
    }

    /// Takes in all of the cluster's topics.
    pub fn set_topics(&mut self, topics: Topics) {
        let gone: Vec<_> = self.topics.all().keys().filter(|name| !topics.contains_key(*name)).cloned().collect();
        for name in gone {
            self.set_topic(&name, None);
        }
        for (name, info) in topics {
            self.set_topic(&name, Some(info));
        }
    }

    /// Takes in one topic. A topic that is gone, or has a new id, loses its offsets.
    pub fn set_topic(&mut self, name: &str, info: Option<TopicInfo>) {
        let old = self.topics.set(name, info);
        if old.is_some_and(|old| info.is_none_or(|new| new.id != old.id)) {
            self.write(self.offsets.tombstones_of_topic(name));
        }
    }

    /// When [`expire`](Self::expire) may next have work.
    pub fn next_deadline_ms(&self) -> Option<i64> {
        let retention = (!self.groups.is_empty()).then_some(self.next_retention_check_ms);
        self.deadlines.first_ms().into_iter().chain(retention).min()
    }

    /// Runs every timeout that has fallen due. The timeouts that this starts count from `now_ms`, so a jump of the
    /// clock acts as one long pause.
    pub fn expire(&mut self, now_ms: i64) {
        for id in self.deadlines.due(now_ms) {
            self.step(&id, now_ms, |group, step| match group {
                Group::Classic(group) => group.expire(step),
                Group::Consumer(group) => group.expire(step),
                Group::Share(group) => group.expire(step),
            });
            self.deadlines.set(&id, self.groups.get(&*id).and_then(Group::next_deadline_ms));
        }
        if self.next_retention_check_ms <= now_ms {
            self.next_retention_check_ms = now_ms.saturating_add(self.config.retention_check_interval_ms.max(1));
            self.enforce_retention(now_ms);
        }
    }

    /// The records and replies of all steps since the last call.
    pub fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    pub(crate) fn write(&mut self, records: impl IntoIterator<Item = Record>) {
        for record in records {
            self.apply(&record, None);
            self.effects.records.push(record);
        }
    }

    /// Runs `action` on a group, if it exists, and files the timeouts that it starts.
    pub(crate) fn step<T>(
        &mut self,
        group_id: &str,
        now_ms: i64,
        action: impl FnOnce(&mut Group, &mut Step) -> T,
    ) -> Option<T> {
        let room = self.room();
        let group = self.groups.get_mut(group_id)?;
        let old_bytes = group.size_bytes();
        let mut step = Step {
            group_id,
            now_ms,
            config: self.overrides.get(group_id).map_or(&self.config, |overrides| &overrides.config),
            topics: &self.topics,
            effects: &mut self.effects,
            room,
            first_deadline_ms: Cell::new(None),
        };
        let outcome = action(group, &mut step);
        group.downgrade_if_due(&mut step);
        if let Some(deadline_ms) = step.first_deadline_ms.get() {
            self.deadlines.bring_forward(group_id, deadline_ms);
        }
        self.group_bytes = self.group_bytes + group.size_bytes() - old_bytes;
        Some(outcome)
    }

    /// Removes a group that has no members. Its committed offsets stay.
    pub(crate) fn remove_group(&mut self, group_id: &str) {
        let changes = match self.groups.get(group_id) {
            None => return,
            Some(Group::Classic(_)) => vec![Change::Classic(None)],
            Some(Group::Consumer(_)) => ConsumerChange::GROUP_TOMBSTONES.map(Change::Consumer).into(),
            Some(Group::Share(group)) => group.tombstones().map(Change::Share).collect(),
        };
        self.write(changes.into_iter().map(|change| Record { group_id: group_id.to_owned(), change }));
    }

    /// How many more bytes all groups together may take.
    pub(crate) fn room(&self) -> usize {
        self.config.max_group_bytes.saturating_sub(self.group_bytes)
    }

    /// Checks that this group exists, or that the limits allow one more.
    pub(crate) fn check_room_for_group(&self, group_id: &str) -> Result<(), Refusal> {
        if self.groups.contains_key(group_id) {
            Ok(())
        } else if self.groups.len() >= self.config.max_groups {
            let message = format!("The broker has {} groups, the most that max.groups allows.", self.groups.len());
            tracing::warn!(group = ?group_id, "refused a new group: {message}");
            Err(Refusal::new(ResponseError::GroupMaxSizeReached, message))
        } else if GROUP_BYTES + 3 * group_id.len() > self.room() {
            Err(Refusal::out_of_room(group_id, &self.config))
        } else {
            Ok(())
        }
    }

    /// The id is held by this map, by the deadlines and by the offsets.
    fn bytes_of(&self, group_id: &str) -> usize {
        let group = self.groups.get(group_id).map(|group| GROUP_BYTES + 3 * group_id.len() + group.size_bytes());
        let configs = self.overrides.get(group_id).map(|own| Overrides::size_bytes(group_id, &own.entries));
        group.unwrap_or(0) + configs.unwrap_or(0)
    }
}

/// About how much memory a group without members takes.
const GROUP_BYTES: usize = 1000;

impl Group {
    /// The group that a record begins. Compaction leaves tombstones for what it has already removed; they begin none.
    fn begun_by(change: &Change) -> Option<Self> {
        match change {
            Change::Classic(Some(snapshot)) => {
                let mut group = Box::<ClassicGroup>::default();
                group.apply(snapshot);
                Some(Self::Classic(group))
            }
            Change::Consumer(change) if !change.is_tombstone() => {
                let mut group = Box::<ConsumerGroup>::default();
                group.apply(change);
                Some(Self::Consumer(group))
            }
            Change::Share(change) if !change.is_tombstone() => {
                let mut group = Box::<ShareGroup>::default();
                group.apply(change);
                Some(Self::Share(group))
            }
            _ => None,
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Classic(group) => group.is_empty(),
            Self::Consumer(group) => group.is_empty(),
            Self::Share(group) => group.is_empty(),
        }
    }

    /// A share group has no committed offsets for a subscription to protect.
    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        match self {
            Self::Classic(group) => group.is_subscribed_to(topic),
            Self::Consumer(group) => group.is_subscribed_to(topic),
            Self::Share(_) => false,
        }
    }

    /// Looks at every member.
    pub fn next_deadline_ms(&self) -> Option<i64> {
        match self {
            Self::Classic(group) => group.next_deadline_ms(),
            Self::Consumer(group) => group.next_deadline_ms(),
            Self::Share(group) => group.next_deadline_ms(),
        }
    }

    /// About how much memory the members and the share state take.
    fn size_bytes(&self) -> usize {
        match self {
            Self::Classic(group) => group.size_bytes(),
            Self::Consumer(group) => group.size_bytes(),
            Self::Share(group) => group.size_bytes(),
        }
    }
}
