//! Running totals over a KIP-848 group's members, so that a heartbeat costs the same however many there are.

use std::collections::{BTreeSet, HashMap};

use uuid::Uuid;

use super::group::Member;
use super::uniform::Rank;
use crate::tally::Tally;

/// About how much memory a partition takes in one of a member's sets.
const PARTITION_BYTES: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Index {
    /// The members that name each topic, regular expression, assignor and classic protocol.
    pub topics: Tally<String>,
    pub regexes: Tally<String>,
    pub assignors: Tally<String>,
    pub protocols: Tally<String>,
    pub classic_members: usize,
    /// The members that hold each partition.
    pub holders: Tally<(Uuid, i32)>,
    /// The size of each member's target, with its rank.
    pub loads: BTreeSet<(usize, Rank)>,
    by_instance_id: HashMap<String, String>,
    size_bytes: usize,
}

impl Index {
    pub fn add(&mut self, id: &str, member: &Member) {
        let subscription = &member.subscription;
        for topic in &subscription.topics {
            self.topics.add(topic.clone());
        }
        self.regexes.add(subscription.regex.clone());
        if let Some(assignor) = &subscription.assignor {
            self.assignors.add(assignor.clone());
        }
        for name in protocol_names(member) {
            self.protocols.add(name.to_owned());
        }
        self.classic_members += usize::from(subscription.classic.is_some());
        for partition in member.current.held_since.keys() {
            self.holders.add(*partition);
        }
        self.loads.insert((member.target.len(), Rank::of(id)));
        if let Some(instance_id) = &subscription.instance_id {
            self.by_instance_id.insert(instance_id.clone(), id.to_owned());
        }
        self.size_bytes += size_bytes(id, member);
    }

    /// Undoes [`Self::add`].
    pub fn remove(&mut self, id: &str, member: &Member) {
        let subscription = &member.subscription;
        for topic in &subscription.topics {
            self.topics.remove(topic);
        }
        self.regexes.remove(&subscription.regex);
        if let Some(assignor) = &subscription.assignor {
            self.assignors.remove(assignor);
        }
        for name in protocol_names(member) {
            self.protocols.remove(name);
        }
        self.classic_members -= usize::from(subscription.classic.is_some());
        for partition in member.current.held_since.keys() {
            self.holders.remove(partition);
        }
        self.loads.remove(&(member.target.len(), Rank::of(id)));
        if let Some(instance_id) = &subscription.instance_id {
            self.by_instance_id.remove(instance_id);
        }
        self.size_bytes -= size_bytes(id, member);
    }

    /// The id of the static member that holds this instance id.
    pub fn holder_of(&self, instance_id: &str) -> Option<&String> {
        self.by_instance_id.get(instance_id)
    }

    pub fn all_subscribe_alike(&self) -> bool {
        self.topics.all_have(self.loads.len()) && self.regexes.all_have(self.loads.len())
    }

    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }
}

fn protocol_names(member: &Member) -> BTreeSet<&str> {
    let protocols = member.subscription.classic.iter().flat_map(|terms| &terms.protocols);
    protocols.map(|(name, _)| name.as_str()).collect()
}

fn size_bytes(id: &str, member: &Member) -> usize {
    let partitions = member.target.len() + 3 * member.current.held_since.len();
    2 * id.len() + member.subscription.size_bytes() + partitions * PARTITION_BYTES
}
