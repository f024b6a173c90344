//! The assignor of share groups. It gives the counts that Kafka's `simple` gives: every subscriber gets a partition,
//! and the partitions of a topic are each shared among equally many, as few as that allows.

use std::collections::BTreeMap;

use super::{PartitionId, ShareMember};
use crate::consumer::Partitions;
use crate::topics::Catalog;

pub(super) fn assign(members: &BTreeMap<String, ShareMember>, topics: &Catalog) -> BTreeMap<String, Partitions> {
    let mut subscribers = BTreeMap::<&str, Vec<&str>>::new();
    for (id, member) in members {
        for topic in &member.topics {
            subscribers.entry(topic).or_default().push(id);
        }
    }
    // Topics with the same subscribers are shared out together.
    let mut pools = BTreeMap::<Vec<&str>, Vec<PartitionId>>::new();
    for (topic, ids) in subscribers {
        if let Some(info) = topics.get(topic) {
            pools.entry(ids).or_default().extend((0..info.partitions).map(|index| (info.id, index)));
        }
    }
    let mut targets = BTreeMap::<String, Partitions>::new();
    for (ids, partitions) in pools {
        let places = partitions.len() * ids.len().div_ceil(partitions.len().max(1));
        let first_place = |position: usize| (places * position).div_ceil(ids.len());
        for (position, id) in ids.iter().enumerate() {
            let own = (first_place(position)..first_place(position + 1)).map(|at| partitions[at % partitions.len()]);
            targets.entry((*id).to_owned()).or_default().extend(own);
        }
    }
    targets
}
