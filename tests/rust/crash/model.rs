//! What a broker should hold, and what each operation does to that.

use std::collections::BTreeMap;

use fastrand::Rng;

/// A share group reads this topic. It gets no transaction and no truncation, so its offsets count its records.
pub const QUEUE: &str = "queue";
pub const TOPICS: [&str; 3] = ["a", "b", QUEUE];

/// All that a client can see once no transaction is open.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State {
    pub topics: BTreeMap<String, Topic>,
    /// The dynamic default of `message.max.bytes`.
    pub max_message_bytes: Option<u32>,
    /// The quota of some other client, which stands for all metadata that is kept in sections.
    pub quota: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topic {
    pub partitions: usize,
    pub retention_bytes: Option<u32>,
    /// The values in partition 0 that a reader of committed records gets.
    pub records: Vec<u32>,
    pub committed_offset: Option<u32>,
    /// How many records the share group has accepted.
    pub accepted: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Commit,
    Abort,
    LeftOpen,
}

/// Each operation is atomic: after any fault, all of it has happened or none.
#[derive(Clone, Debug)]
pub enum Operation {
    Create(String),
    Delete(String),
    AddPartitions(String, usize),
    SetRetention(String, u32),
    SetMaxMessageBytes(u32),
    SetQuota(u32),
    Produce(String, u32),
    DeleteRecords(String),
    CommitOffset(String, u32),
    /// It writes the value to each topic, and commits it as an offset of each.
    Transaction(Vec<String>, u32, Ending),
    /// The share group takes the queue's records from this offset on, and accepts them.
    AcceptFrom(usize),
    Reset,
}

impl Operation {
    /// Draws an operation that succeeds in `state`.
    pub fn draw(random: &mut Rng, state: &State) -> Self {
        let name = TOPICS[random.usize(..TOPICS.len())].to_owned();
        let value = random.u32(10_000_000..20_000_000);
        let Some(topic) = state.topics.get(&name) else { return Self::Create(name) };
        match random.u8(..20) {
            0..3 => Self::Delete(name),
            3 => Self::AddPartitions(name, topic.partitions + 1),
            4 => Self::SetRetention(name, value),
            5 => Self::SetMaxMessageBytes(value),
            6 => Self::SetQuota(value),
            7..10 => Self::Produce(name, value),
            10 | 14..18 if name == QUEUE && topic.accepted < topic.records.len() => Self::AcceptFrom(topic.accepted),
            10 | 14..18 if name == QUEUE => Self::Produce(name, value),
            10 => Self::DeleteRecords(name),
            11..14 => Self::CommitOffset(name, value),
            14..18 => {
                let ending = [Ending::Commit, Ending::Commit, Ending::Abort, Ending::LeftOpen][random.usize(..4)];
                Self::Transaction(state.topics.keys().filter(|name| *name != QUEUE).cloned().collect(), value, ending)
            }
            _ => Self::Reset,
        }
    }
}

impl State {
    fn topic(&mut self, name: &str) -> &mut Topic {
        self.topics.get_mut(name).expect("an operation is drawn for a topic that exists")
    }

    pub fn after(&self, operation: &Operation) -> Self {
        let mut next = self.clone();
        match operation {
            Operation::Create(name) => {
                _ = next.topics.insert(name.clone(), Topic { partitions: 1, ..Topic::default() })
            }
            Operation::Delete(name) => _ = next.topics.remove(name),
            Operation::AddPartitions(name, total) => next.topic(name).partitions = *total,
            Operation::SetRetention(name, bytes) => next.topic(name).retention_bytes = Some(*bytes),
            Operation::SetMaxMessageBytes(bytes) => next.max_message_bytes = Some(*bytes),
            Operation::SetQuota(rate) => next.quota = Some(*rate),
            Operation::Produce(name, value) => next.topic(name).records.push(*value),
            Operation::DeleteRecords(name) => next.topic(name).records.clear(),
            Operation::CommitOffset(name, offset) => next.topic(name).committed_offset = Some(*offset),
            Operation::Transaction(names, value, Ending::Commit) => {
                for name in names {
                    next.topic(name).records.push(*value);
                    next.topic(name).committed_offset = Some(*value);
                }
            }
            Operation::Transaction(_, _, Ending::Abort | Ending::LeftOpen) => {}
            Operation::AcceptFrom(_) => next.topic(QUEUE).accepted = next.topic(QUEUE).records.len(),
            Operation::Reset => next = Self::default(),
        }
        next
    }
}
