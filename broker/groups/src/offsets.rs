//! Committed offsets, and those that wait for their transaction's marker.
//!
//! Of two commits to one partition, the one written later wins, whenever their transactions end. That is also the one
//! that compaction keeps.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use uuid::Uuid;

use crate::Record;

/// About how much memory an offset takes, without its metadata.
const OFFSET_BYTES: usize = 160;
/// About how much memory a group's first offset in a topic takes beyond that, without the names.
const TOPIC_BYTES: usize = 400;

/// What a group stored for a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommittedOffset {
    /// The next offset to read. It is never compared with the log's bounds.
    pub offset: i64,
    /// The leader epoch of the last record read.
    pub leader_epoch: Option<i32>,
    /// The client's note.
    pub metadata: String,
    /// When it was committed.
    pub commit_ms: i64,
    /// Set by clients that name their own retention (OffsetCommit 2 to 4).
    pub expire_ms: Option<i64>,
    /// The topic that bore the name at the time. The first release did not store it.
    pub topic_id: Option<Uuid>,
}

/// How many offsets there are, committed or pending, and about how much memory they take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    pub count: usize,
    pub bytes: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Offsets {
    /// Slots are boxed, since a tree node has room for eleven and most groups have fewer in a topic.
    groups: BTreeMap<String, BTreeMap<String, BTreeMap<i32, Box<Slot>>>>,
    groups_by_topic: HashMap<String, BTreeSet<String>>,
    /// The group, topic and partition of each open transaction's commits, by producer id.
    transactions: BTreeMap<i64, Vec<(String, String, i32)>>,
    writes: u64,
    usage: Usage,
}

/// One partition of one group. It is never empty.
#[derive(Debug, Default)]
pub(crate) struct Slot {
    committed: Option<Write>,
    /// With the producer id of each.
    pending: Vec<(i64, Write)>,
}

#[derive(Debug)]
struct Write {
    order: u64,
    value: CommittedOffset,
}

impl Slot {
    pub fn committed(&self) -> Option<&CommittedOffset> {
        self.committed.as_ref().map(|write| &write.value)
    }

    pub fn is_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Whether it was committed to another topic than the one with this id.
    pub fn predates(&self, topic_id: Uuid) -> bool {
        self.values().any(|value| value.topic_id.is_some_and(|own| own != topic_id))
    }

    fn values(&self) -> impl Iterator<Item = &CommittedOffset> {
        self.committed().into_iter().chain(self.pending.iter().map(|(_, write)| &write.value))
    }

    fn take_pending(&mut self, producer_id: i64) -> Option<Write> {
        let position = self.pending.iter().position(|(id, _)| *id == producer_id)?;
        let (_, write) = self.pending.swap_remove(position);
        self.pending.shrink_to_fit();
        Some(write)
    }

    /// A pending offset is listed under its transaction too, with the names of its group and topic.
    fn usage(&self, name_bytes: usize) -> Usage {
        let bytes: usize = self.values().map(|value| OFFSET_BYTES + value.metadata.len()).sum();
        Usage { count: self.values().count(), bytes: bytes + self.pending.len() * name_bytes }
    }
}

impl Usage {
    fn replace(&mut self, old: Self, new: Self) {
        self.count = self.count + new.count - old.count;
        self.bytes = self.bytes + new.bytes - old.bytes;
    }
}

impl Offsets {
    pub fn get(&self, group: &str, topic: &str, partition: i32) -> Option<&Slot> {
        self.groups.get(group)?.get(topic)?.get(&partition).map(Box::as_ref)
    }

    /// A group's slots, in order of topic and partition.
    pub fn of(&self, group: &str) -> impl Iterator<Item = (&str, i32, &Slot)> {
        let topics = self.groups.get(group).into_iter().flatten();
        topics.flat_map(|(topic, slots)| slots.iter().map(move |(index, slot)| (topic.as_str(), *index, &**slot)))
    }

    /// The groups that have offsets in a topic.
    pub fn groups_in(&self, topic: &str) -> impl Iterator<Item = &String> {
        self.groups_by_topic.get(topic).into_iter().flatten()
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// At most how much the usage grows with one more commit.
    pub fn growth(&self, group: &str, topic: &str, partition: i32, metadata: &str, pending: bool) -> Usage {
        let name_bytes = group.len() + topic.len();
        let bytes = OFFSET_BYTES + metadata.len();
        match self.get(group, topic, partition).and_then(Slot::committed) {
            Some(_) if pending => Usage { count: 1, bytes: bytes + name_bytes },
            Some(old) => Usage { count: 0, bytes: metadata.len().saturating_sub(old.metadata.len()) },
            None => Usage { count: 1, bytes: bytes + TOPIC_BYTES + 2 * name_bytes },
        }
    }

    /// Tombstones for the chosen offsets of every group.
    pub fn tombstones_where(&self, chosen: impl Fn(&str, &Slot) -> bool) -> Vec<Record> {
        let mut records = Vec::new();
        for group in self.groups.keys() {
            let slots = self.of(group).filter(|(topic, _, slot)| chosen(topic, slot));
            records.extend(slots.map(|(topic, partition, _)| Record::offset(group, topic, partition, None)));
        }
        records
    }

    /// Tombstones for every group's offsets in one topic.
    pub fn tombstones_of_topic(&self, topic: &str) -> Vec<Record> {
        let mut records = Vec::new();
        for group in self.groups_in(topic) {
            let partitions = self.groups[group][topic].keys();
            records.extend(partitions.map(|partition| Record::offset(group, topic, *partition, None)));
        }
        records
    }

    pub fn put(&mut self, group: &str, topic: &str, partition: i32, value: CommittedOffset, transaction: Option<i64>) {
        self.writes += 1;
        let write = Write { order: self.writes, value };
        let name_bytes = group.len() + topic.len();
        let slots = self.groups.entry(group.to_owned()).or_default().entry(topic.to_owned()).or_default();
        if slots.is_empty() {
            self.groups_by_topic.entry(topic.to_owned()).or_default().insert(group.to_owned());
            self.usage.bytes += TOPIC_BYTES + name_bytes;
        }
        let slot = slots.entry(partition).or_default();
        let old = slot.usage(name_bytes);
        if let Some(producer_id) = transaction {
            if slot.take_pending(producer_id).is_none() {
                self.transactions.entry(producer_id).or_default().push((group.to_owned(), topic.to_owned(), partition));
            }
            slot.pending.reserve_exact(1);
            slot.pending.push((producer_id, write));
        } else {
            slot.committed = Some(write);
        }
        self.usage.replace(old, slot.usage(name_bytes));
    }

    /// Removes the committed offset and the pending ones.
    pub fn remove(&mut self, group: &str, topic: &str, partition: i32) {
        let Some(topics) = self.groups.get_mut(group) else { return };
        let Some(slots) = topics.get_mut(topic) else { return };
        let Some(slot) = slots.remove(&partition) else { return };
        let name_bytes = group.len() + topic.len();
        self.usage.replace(slot.usage(name_bytes), Usage::default());
        if !slots.is_empty() {
            return;
        }
        topics.remove(topic);
        self.usage.bytes -= TOPIC_BYTES + name_bytes;
        if topics.is_empty() {
            self.groups.remove(group);
        }
        if let Some(groups) = self.groups_by_topic.get_mut(topic) {
            groups.remove(group);
            if groups.is_empty() {
                self.groups_by_topic.remove(topic);
            }
        }
    }

    pub fn end_transaction(&mut self, producer_id: i64, committed: bool) {
        for (group, topic, partition) in self.transactions.remove(&producer_id).unwrap_or_default() {
            let slots = self.groups.get_mut(&group).and_then(|topics| topics.get_mut(&topic));
            let Some(slot) = slots.and_then(|slots| slots.get_mut(&partition)) else { continue };
            let name_bytes = group.len() + topic.len();
            let old = slot.usage(name_bytes);
            let Some(write) = slot.take_pending(producer_id) else { continue };
            if committed && slot.committed.as_ref().is_none_or(|current| current.order < write.order) {
                slot.committed = Some(write);
            }
            self.usage.replace(old, slot.usage(name_bytes));
            if slot.committed.is_none() && !slot.is_pending() {
                self.remove(&group, &topic, partition);
            }
        }
    }
}
