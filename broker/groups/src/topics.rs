//! What the coordinator knows of the cluster's topics.

use std::collections::BTreeMap;

use uuid::Uuid;

/// Topics by name.
pub type Topics = BTreeMap<String, TopicInfo>;

/// A topic's identity and size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicInfo {
    /// Differs between a deleted topic and a new one of the same name.
    pub id: Uuid,
    /// The number of partitions.
    pub partitions: i32,
}

pub(crate) fn has_partition(topics: &Topics, topic: &str, partition: i32) -> bool {
    topics.get(topic).is_some_and(|info| (0..info.partitions).contains(&partition))
}

pub(crate) fn names_by_id(topics: &Topics) -> BTreeMap<Uuid, &str> {
    topics.iter().map(|(name, info)| (info.id, name.as_str())).collect()
}
