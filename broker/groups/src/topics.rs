//! What the coordinator knows of the cluster's topics.

use std::collections::{BTreeMap, HashMap};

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

/// All of the cluster's topics, by name and by id.
#[derive(Debug, Default)]
pub(crate) struct Catalog {
    by_name: Topics,
    names: HashMap<Uuid, String>,
    serial: u64,
}

impl Catalog {
    pub fn all(&self) -> &Topics {
        &self.by_name
    }

    pub fn get(&self, name: &str) -> Option<&TopicInfo> {
        self.by_name.get(name)
    }

    pub fn name_of(&self, id: Uuid) -> Option<&str> {
        self.names.get(&id).map(String::as_str)
    }

    pub fn has_partition(&self, topic: &str, partition: i32) -> bool {
        self.get(topic).is_some_and(|info| (0..info.partitions).contains(&partition))
    }

    /// Rises with every change. A group compares it at its next heartbeat, so a change need not visit any group.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// Adds, replaces or removes a topic, and returns what stood under its name.
    pub fn set(&mut self, name: &str, info: Option<TopicInfo>) -> Option<TopicInfo> {
        let old = self.by_name.remove(name);
        if let Some(old) = old {
            self.names.remove(&old.id);
        }
        if let Some(info) = info {
            self.by_name.insert(name.to_owned(), info);
            self.names.insert(info.id, name.to_owned());
        }
        if old != info {
            self.serial += 1;
        }
        old
    }
}
