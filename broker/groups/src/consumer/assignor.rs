//! The coordinator's assignors. Each gives every partition of a subscribed topic to exactly one of its subscribers.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::{Partitions, uniform};

/// A way to share partitions among the members of a KIP-848 group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assignor {
    /// Evens out the members' partition counts, and moves as few partitions as it can.
    Uniform,
    /// Cuts each topic into consecutive ranges, so that topics of one size are partitioned alike.
    Range,
}

/// A member, as an assignor sees it.
pub(super) struct Candidate<'a> {
    pub id: &'a str,
    pub instance_id: Option<&'a str>,
    /// The partition count of each topic that it subscribes to.
    pub topics: BTreeMap<Uuid, i32>,
    pub previous: &'a Partitions,
}

/// A topic's size, and the positions of its subscribers among the candidates.
pub(super) struct Demand {
    pub partitions: i32,
    pub subscribers: Vec<usize>,
}

impl Assignor {
    /// The name that clients ask for.
    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    /// Reads an entry of `group.consumer.assignors`: a name, or the name of Kafka's class.
    pub fn from_config(entry: &str) -> Option<Self> {
        match entry.strip_prefix("org.apache.kafka.coordinator.group.assignor.").unwrap_or(entry) {
            "uniform" | "UniformAssignor" => Some(Self::Uniform),
            "range" | "RangeAssignor" => Some(Self::Range),
            _ => None,
        }
    }

    /// One target for each candidate, in their order.
    pub(super) fn assign(self, candidates: &[Candidate]) -> Vec<Partitions> {
        let mut demands = BTreeMap::new();
        for (position, candidate) in candidates.iter().enumerate() {
            for (&topic_id, &partitions) in &candidate.topics {
                demands
                    .entry(topic_id)
                    .or_insert(Demand { partitions, subscribers: Vec::new() })
                    .subscribers
                    .push(position);
            }
        }
        match self {
            Self::Uniform => uniform::assign(candidates, demands),
            Self::Range => assign_ranges(candidates, demands),
        }
    }
}

fn assign_ranges(candidates: &[Candidate], demands: BTreeMap<Uuid, Demand>) -> Vec<Partitions> {
    let mut targets = vec![Partitions::new(); candidates.len()];
    for (topic_id, Demand { partitions, mut subscribers }) in demands {
        // Static members go first and by instance id, so that a restart, which changes the member id, moves nothing.
        subscribers.sort_by_key(|&position| {
            let Candidate { id, instance_id, .. } = candidates[position];
            (instance_id.is_none(), instance_id.unwrap_or(id))
        });
        let mut rest = 0..partitions;
        for (served, &position) in subscribers.iter().enumerate() {
            let share = rest.len().div_ceil(subscribers.len() - served);
            targets[position].extend(rest.by_ref().take(share).map(|partition| (topic_id, partition)));
        }
    }
    targets
}

#[cfg(test)]
mod tests;
