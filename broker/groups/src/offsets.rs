//! Committed offsets, and those that wait for their transaction's marker.
//!
//! Of two commits to one partition, the one written later wins, whenever their transactions end. That is also the one
//! that compaction keeps.

use std::collections::BTreeMap;

use crate::Record;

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
}

#[derive(Debug, Default)]
pub(crate) struct Offsets {
    groups: BTreeMap<String, BTreeMap<String, BTreeMap<i32, Slot>>>,
    /// The group, topic and partition of each open transaction's commits, by producer id.
    transactions: BTreeMap<i64, Vec<(String, String, i32)>>,
    writes: u64,
}

/// One partition of one group. It is never empty.
#[derive(Debug, Default)]
pub(crate) struct Slot {
    committed: Option<Write>,
    pending: BTreeMap<i64, Write>,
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
}

impl Offsets {
    pub fn get(&self, group: &str, topic: &str, partition: i32) -> Option<&Slot> {
        self.groups.get(group)?.get(topic)?.get(&partition)
    }

    /// A group's slots, in order of topic and partition.
    pub fn of(&self, group: &str) -> impl Iterator<Item = (&str, i32, &Slot)> {
        self.groups
            .get(group)
            .into_iter()
            .flatten()
            .flat_map(|(topic, slots)| slots.iter().map(move |(partition, slot)| (topic.as_str(), *partition, slot)))
    }

    /// Tombstones for every group's offsets in the chosen topics.
    pub fn tombstones_where(&self, chosen: impl Fn(&str) -> bool) -> Vec<Record> {
        let mut records = Vec::new();
        for (group, topics) in &self.groups {
            for (topic, slots) in topics.iter().filter(|(topic, _)| chosen(topic)) {
                records.extend(slots.keys().map(|partition| Record::offset(group, topic, *partition, None)));
            }
        }
        records
    }

    pub fn put(&mut self, group: &str, topic: &str, partition: i32, value: CommittedOffset, transaction: Option<i64>) {
        self.writes += 1;
        let write = Write { order: self.writes, value };
        let topics = self.groups.entry(group.to_owned()).or_default();
        let slot = topics.entry(topic.to_owned()).or_default().entry(partition).or_default();
        let Some(producer_id) = transaction else {
            slot.committed = Some(write);
            return;
        };
        if slot.pending.insert(producer_id, write).is_none() {
            self.transactions.entry(producer_id).or_default().push((group.to_owned(), topic.to_owned(), partition));
        }
    }

    /// Removes the committed offset and the pending ones.
    pub fn remove(&mut self, group: &str, topic: &str, partition: i32) {
        let Some(topics) = self.groups.get_mut(group) else { return };
        let Some(slots) = topics.get_mut(topic) else { return };
        slots.remove(&partition);
        if slots.is_empty() {
            topics.remove(topic);
        }
        if topics.is_empty() {
            self.groups.remove(group);
        }
    }

    pub fn end_transaction(&mut self, producer_id: i64, committed: bool) {
        for (group, topic, partition) in self.transactions.remove(&producer_id).unwrap_or_default() {
            let Some(slot) = self.get_mut(&group, &topic, partition) else { continue };
            let Some(write) = slot.pending.remove(&producer_id) else { continue };
            if committed && slot.committed.as_ref().is_none_or(|current| current.order < write.order) {
                slot.committed = Some(write);
            }
            if slot.committed.is_none() && !slot.is_pending() {
                self.remove(&group, &topic, partition);
            }
        }
    }

    fn get_mut(&mut self, group: &str, topic: &str, partition: i32) -> Option<&mut Slot> {
        self.groups.get_mut(group)?.get_mut(topic)?.get_mut(&partition)
    }
}
