//! What a cluster says of itself.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{MetadataResponsePartition, MetadataResponseTopic};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};
use uuid::Uuid;

use super::text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metadata {
    pub cluster_id: Option<String>,
    pub controller: Option<i32>,
    pub brokers: Vec<BrokerInfo>,
    /// By name. A topic that was asked for and does not exist is left out.
    pub topics: Vec<TopicInfo>,
    /// The topics that the cluster would not describe, and why.
    pub refused: Vec<(String, ResponseError)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BrokerInfo {
    pub id: i32,
    /// `HOST:PORT`.
    pub address: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicInfo {
    pub name: String,
    /// Nil before Kafka 2.8.
    pub id: Uuid,
    pub is_internal: bool,
    /// By index.
    pub partitions: Vec<PartitionInfo>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionInfo {
    pub index: i32,
    pub leader: Option<i32>,
    pub leader_epoch: Option<i32>,
    pub replicas: Vec<i32>,
    pub in_sync: Vec<i32>,
}

pub(super) fn request(topics: Option<&[&str]>) -> MetadataRequest {
    let topic = |name: &&str| MetadataRequestTopic::default().with_name(Some(text(name)));
    MetadataRequest::default()
        .with_topics(topics.map(|names| names.iter().map(topic).collect()))
        .with_allow_auto_topic_creation(false)
}

fn known(number: i32) -> Option<i32> {
    (number >= 0).then_some(number)
}

impl Metadata {
    pub(super) fn from_reply(reply: MetadataResponse) -> Self {
        let brokers = reply.brokers.iter().map(|broker| {
            let (host, port) = (broker.host.as_str(), broker.port);
            let is_bare_ipv6 = host.contains(':') && !host.starts_with('[');
            let address = if is_bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
            BrokerInfo { id: broker.node_id.0, address }
        });
        let (mut topics, mut refused) = (Vec::new(), Vec::new());
        for topic in &reply.topics {
            let name = topic.name.as_deref().map(ToString::to_string).unwrap_or_default();
            match ResponseError::try_from_code(topic.error_code) {
                None => topics.push(topic_info(name, topic)),
                Some(ResponseError::UnknownTopicOrPartition) => {}
                Some(error) => refused.push((name, error)),
            }
        }
        topics.sort_by(|one, other| one.name.cmp(&other.name));
        Self {
            cluster_id: reply.cluster_id.as_ref().map(ToString::to_string),
            controller: known(reply.controller_id.0),
            brokers: brokers.collect(),
            topics,
            refused,
        }
    }

    pub fn topic(&self, name: &str) -> Option<&TopicInfo> {
        self.topics.iter().find(|topic| topic.name == name)
    }

    pub fn address_of(&self, broker: i32) -> Option<&str> {
        self.brokers.iter().find(|info| info.id == broker).map(|info| info.address.as_str())
    }
}

fn topic_info(name: String, topic: &MetadataResponseTopic) -> TopicInfo {
    let mut partitions: Vec<_> = topic.partitions.iter().map(partition_info).collect();
    partitions.sort_by_key(|partition| partition.index);
    TopicInfo { name, id: topic.topic_id, is_internal: topic.is_internal, partitions }
}

fn partition_info(partition: &MetadataResponsePartition) -> PartitionInfo {
    let ids = |brokers: &[BrokerId]| brokers.iter().map(|broker| broker.0).collect();
    PartitionInfo {
        index: partition.partition_index,
        leader: known(partition.leader_id.0),
        leader_epoch: known(partition.leader_epoch),
        replicas: ids(&partition.replica_nodes),
        in_sync: ids(&partition.isr_nodes),
    }
}
