//! All groups and offsets of a cluster: replay, time, and the topics that they refer to.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::classic::ClassicGroup;
use crate::consumer::{ConsumerChange, ConsumerGroup};
use crate::offsets::Offsets;
use crate::record::Change;
use crate::step::Step;
use crate::{Config, Effects, Record, Topics};

/// The group coordinator. Build it with [`new`](Self::new), [`apply`](Self::apply) the log, then [`resume`](Self::resume).
#[derive(Debug)]
pub struct Coordinator {
    pub(crate) config: Config,
    pub(crate) topics: Topics,
    /// Every group that has offsets is in here too.
    pub(crate) groups: BTreeMap<String, Group>,
    pub(crate) offsets: Offsets,
    pub(crate) effects: Effects,
    deadlines: Deadlines,
    next_retention_check_ms: i64,
}

#[derive(Debug)]
pub(crate) enum Group {
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
}

impl Coordinator {
    /// A coordinator with no groups, which knows no topics.
    pub fn new(config: Config) -> Self {
        Self {
            config,
            topics: Topics::new(),
            groups: BTreeMap::new(),
            offsets: Offsets::default(),
            effects: Effects::default(),
            deadlines: Deadlines::default(),
            next_retention_check_ms: 0,
        }
    }

    /// Applies a record of the log. `transaction` is the producer id, if the record was written in a transaction.
    pub fn apply(&mut self, record: &Record, transaction: Option<i64>) {
        let id = &record.group_id;
        match (&record.change, self.groups.get_mut(id)) {
            (Change::Offset { topic, partition, value: Some(value) }, group) => {
                if group.is_none() {
                    self.groups.insert(id.clone(), Group::Classic(ClassicGroup::default()));
                }
                self.offsets.put(id, topic, *partition, value.clone(), transaction);
            }
            (Change::Offset { topic, partition, value: None }, _) => self.offsets.remove(id, topic, *partition),
            (Change::Classic(Some(snapshot)), Some(Group::Classic(group))) => group.apply(snapshot),
            (Change::Classic(Some(snapshot)), _) => {
                let mut group = ClassicGroup::default();
                group.apply(snapshot);
                self.groups.insert(id.clone(), Group::Classic(group));
            }
            (Change::Classic(None), Some(Group::Classic(_)))
            | (Change::Consumer(ConsumerChange::Epoch(None)), Some(Group::Consumer(_))) => {
                self.groups.remove(id);
                self.deadlines.set(id, None);
            }
            (Change::Consumer(change), Some(Group::Consumer(group))) => group.apply(change),
            (Change::Consumer(change), _) if !change.is_tombstone() => {
                let mut group = ConsumerGroup::default();
                group.apply(change);
                self.groups.insert(id.clone(), Group::Consumer(group));
            }
            // Compaction leaves tombstones for what it has already removed.
            (Change::Classic(None) | Change::Consumer(_), _) => {}
        }
    }

    /// Applies a transaction marker of the log.
    pub fn end_transaction(&mut self, producer_id: i64, committed: bool) {
        self.offsets.end_transaction(producer_id, committed);
    }

    /// Ends replay: gives every member a full session to show up in, and drops the offsets of topics that are gone.
    pub fn resume(&mut self, topics: Topics, now_ms: i64) {
        self.set_topics(topics);
        self.next_retention_check_ms = now_ms.saturating_add(self.config.retention_check_interval_ms);
        for id in self.groups.keys().cloned().collect::<Vec<_>>() {
            self.step(&id, now_ms, |group, step| match group {
                Group::Classic(group) => group.resume(step),
                Group::Consumer(group) => group.resume(step),
            });
        }
    }

    /// Takes in the cluster's topics. A topic that is gone, or has a new id, loses its offsets.
    pub fn set_topics(&mut self, topics: Topics) {
        let same_topic =
            |name: &str| topics.get(name).is_some_and(|new| self.topics.get(name).is_none_or(|old| old.id == new.id));
        let tombstones = self.offsets.tombstones_where(|topic| !same_topic(topic));
        self.write(tombstones);
        self.topics = topics;
        for group in self.groups.values_mut() {
            if let Group::Consumer(group) = group {
                group.topics_changed();
            }
        }
    }

    /// When [`expire`](Self::expire) next has work.
    pub fn next_deadline_ms(&self) -> Option<i64> {
        let retention = (!self.groups.is_empty()).then_some(self.next_retention_check_ms);
        self.deadlines.queue.first().map(|(at_ms, _)| *at_ms).into_iter().chain(retention).min()
    }

    /// Runs every timeout that has fallen due. The timeouts that this starts count from `now_ms`, so a jump of the
    /// clock acts as one long pause.
    pub fn expire(&mut self, now_ms: i64) {
        let due = self.deadlines.queue.iter().take_while(|(at_ms, _)| *at_ms <= now_ms);
        for id in due.map(|(_, id)| id.clone()).collect::<Vec<_>>() {
            self.step(&id, now_ms, |group, step| match group {
                Group::Classic(group) => group.expire(step),
                Group::Consumer(group) => group.expire(step),
            });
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

    /// Runs `action` on a group, if it exists, and files the group's next deadline.
    pub(crate) fn step<T>(
        &mut self,
        group_id: &str,
        now_ms: i64,
        action: impl FnOnce(&mut Group, &mut Step) -> T,
    ) -> Option<T> {
        let group = self.groups.get_mut(group_id)?;
        let mut step =
            Step { group_id, now_ms, config: &self.config, topics: &self.topics, effects: &mut self.effects };
        let outcome = action(group, &mut step);
        group.downgrade_if_due(&mut step);
        self.deadlines.set(group_id, group.next_deadline_ms());
        Some(outcome)
    }

    /// Removes a group that has no members. Its offsets stay.
    pub(crate) fn remove_group(&mut self, group_id: &str) {
        let changes = match self.groups.get(group_id) {
            None => return,
            Some(Group::Classic(_)) => vec![Change::Classic(None)],
            Some(Group::Consumer(_)) => ConsumerChange::GROUP_TOMBSTONES.map(Change::Consumer).into(),
        };
        self.write(changes.into_iter().map(|change| Record { group_id: group_id.to_owned(), change }));
    }
}

impl Group {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Classic(group) => group.is_empty(),
            Self::Consumer(group) => group.is_empty(),
        }
    }

    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        match self {
            Self::Classic(group) => group.is_subscribed_to(topic),
            Self::Consumer(group) => group.is_subscribed_to(topic),
        }
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        match self {
            Self::Classic(group) => group.next_deadline_ms(),
            Self::Consumer(group) => group.next_deadline_ms(),
        }
    }
}

/// Each group's earliest deadline, in order of time.
#[derive(Debug, Default)]
struct Deadlines {
    queue: BTreeSet<(i64, String)>,
    by_group: HashMap<String, i64>,
}

impl Deadlines {
    fn set(&mut self, group_id: &str, deadline_ms: Option<i64>) {
        if self.by_group.get(group_id).copied() == deadline_ms {
            return;
        }
        if let Some((id, at_ms)) = self.by_group.remove_entry(group_id) {
            self.queue.remove(&(at_ms, id));
        }
        if let Some(at_ms) = deadline_ms {
            self.by_group.insert(group_id.to_owned(), at_ms);
            self.queue.insert((at_ms, group_id.to_owned()));
        }
    }
}
