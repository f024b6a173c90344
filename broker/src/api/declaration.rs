//! How an API says what a request names. Authorization, fault rules and the journal all work from this.

use std::sync::Arc;

use kafka_protocol::messages::{ProducerId, TopicName};
use lowmark_cluster::{CLUSTER_NAME, Call, Cluster, Operation, Resource, ResourceType};
use lowmark_records::Producer;
use uuid::Uuid;

pub(crate) struct Declaration<'a> {
    pub cluster: &'a Cluster,
    pub call: &'a mut Call,
    pub version: i16,
}

impl Declaration<'_> {
    /// The whole request acts on this group.
    pub fn group(&mut self, id: &str, operation: Operation) {
        self.call.scope.push(Resource::new(ResourceType::Group, id, operation));
    }

    /// The whole request acts on this transactional id.
    pub fn transactional_id(&mut self, id: &str, operation: Operation) {
        self.call.scope.push(Resource::new(ResourceType::TransactionalId, id, operation));
    }

    /// The whole request acts on the cluster.
    pub fn cluster(&mut self, operation: Operation) {
        self.call.scope.push(Resource::new(ResourceType::Cluster, CLUSTER_NAME, operation));
    }

    /// The member that sends the request. A client that is none gives an empty id and a negative generation.
    pub fn member(&mut self, id: &str, generation: i32) {
        self.call.details.member = (!id.is_empty()).then(|| id.into());
        self.call.details.generation = (generation >= 0).then_some(generation);
    }

    /// The producer that sends the request. One without an id yet gives -1.
    pub fn producer(&mut self, id: ProducerId, epoch: i16) {
        self.call.details.producer = (id.0 >= 0).then_some(Producer { id: id.0, epoch });
    }

    /// Resources that get an answer each.
    pub fn each<'a>(&mut self, kind: ResourceType, names: impl Iterator<Item = &'a str>, operation: Operation) {
        self.call.resources.extend(names.map(|name| Resource::new(kind, name, operation)));
    }

    /// A topic that is named by `id`, or by `name` if the id is nil. It is yet to be [added](Self::add).
    pub fn topic(&self, name: &str, id: Uuid, operation: impl Into<Option<Operation>>) -> Resource {
        let found = if id.is_nil() { self.cluster.topic(name) } else { self.cluster.topic_by_id(id) };
        let name = match found {
            Some(topic) => topic.name.clone(),
            None if id.is_nil() => name.into(),
            None => Arc::default(),
        };
        Resource { topic_id: id, ..Resource::topic(name, operation) }
    }

    /// A resource that gets an answer of its own.
    pub fn add(&mut self, resource: Resource) {
        // Most requests name one, and room for four is past the sizes that the allocator keeps at hand.
        if self.call.resources.is_empty() {
            self.call.resources.reserve_exact(1);
        }
        self.call.resources.push(resource);
    }

    /// A topic whose partitions are created or deleted. `count` gives how many from how many it has, if it exists.
    pub fn changed_topic(&mut self, topic: Resource, count: impl FnOnce(Option<i32>) -> i32) {
        let partitions = self.cluster.topic(&topic.name).map(|found| found.partitions.len() as i32);
        self.add(Resource { mutations: count(partitions).try_into().unwrap_or(0), ..topic });
    }

    /// Partitions that are listed by topic. `describe` gives a partition's index and offset.
    pub fn partitions<'a, P: 'a>(
        &mut self,
        topics: impl Iterator<Item = (&'a TopicName, &'a Vec<P>)>,
        operation: impl Into<Option<Operation>> + Copy,
        describe: impl Fn(&P) -> (i32, Option<i64>),
    ) {
        for (name, partitions) in topics {
            let topic = self.topic(name, Uuid::nil(), operation);
            for (index, offset) in partitions.iter().map(&describe) {
                self.add(topic.partition(index, offset));
            }
        }
    }
}
