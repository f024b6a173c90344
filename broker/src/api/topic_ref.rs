//! A topic as Produce and Fetch name it: by name, or in their newer versions by id.

use std::sync::Arc;

use kafka_protocol::messages::TopicName;
use lowmark_cluster::{Call, Cluster, Partition, PartitionError, Topic};
use uuid::Uuid;

pub(super) struct TopicRef {
    /// Empty for an unknown id.
    pub name: Arc<str>,
    found: Result<Arc<Topic>, PartitionError>,
}

impl TopicRef {
    pub fn find(cluster: &Cluster, name: &str, id: Option<Uuid>) -> Self {
        let found = match id {
            Some(id) => cluster.topic_by_id(id).ok_or(PartitionError::UnknownTopicId),
            None => cluster.topic(name).ok_or(PartitionError::Unknown),
        };
        Self { name: found.as_ref().map_or_else(|_| name.into(), |topic| topic.name.clone()), found }
    }

    /// A copy for the reply: the request's own would pin the read buffer while the reply waits.
    pub fn wire_name(&self) -> TopicName {
        TopicName(String::from(&*self.name).into())
    }

    /// The partition that target `index` of `call` names, unless a rule fails it.
    pub fn partition(&self, call: &Call, index: usize) -> Result<Arc<Partition>, PartitionError> {
        let target = &call.targets[index];
        if let Some(error) = call.effects.error {
            return Err(PartitionError::Injected(error));
        }
        target.admit()?;
        let topic = self.found.as_ref().map_err(Clone::clone)?;
        target.partition.and_then(|index| topic.partition(index)).cloned().ok_or(PartitionError::Unknown)
    }
}
