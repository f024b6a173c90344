//! Metadata. A topic that is auto-created is in the same reply, but at Kafka's pace the client asks again.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{self, MetadataRequest, MetadataResponse, TopicName};
use lowmark_cluster::{
    Named, NewTopic, Operation, Partition, ResourceType, Topic, check_topic_name, is_internal_topic,
};

use super::describe_cluster::cluster_operations;
use super::repeats::keep_first_mentions;
use super::{Api, Context, Declaration, Key, Parts, Report};

/// One request creates at most this many topics. The rest are reported unknown, so the client asks again.
const MAX_AUTO_CREATED: usize = 1000;

pub(super) fn broker_ids(brokers: impl Iterator<Item = i32>) -> Vec<messages::BrokerId> {
    brokers.map(messages::BrokerId).collect()
}

fn describe_partition(partition: &Partition, version: i16) -> MetadataResponsePartition {
    let (leader, replicas) = partition.leadership();
    let offline = broker_ids(replicas.offline());
    let mut listed = broker_ids(replicas.brokers().iter().copied());
    if version == 0 {
        listed.retain(|broker| !offline.contains(broker));
    }
    let error = match leader.broker {
        None => ResponseError::LeaderNotAvailable.code(),
        Some(_) if version == 0 && !offline.is_empty() => ResponseError::ReplicaNotAvailable.code(),
        Some(_) => 0,
    };
    MetadataResponsePartition::default()
        .with_error_code(error)
        .with_partition_index(partition.index())
        .with_leader_id(leader.broker.unwrap_or(-1).into())
        .with_leader_epoch(leader.epoch)
        .with_replica_nodes(listed)
        .with_isr_nodes(broker_ids(replicas.in_sync()))
        .with_offline_replicas(offline)
}

fn describe(topic: &Topic, version: i16) -> MetadataResponseTopic {
    MetadataResponseTopic::default()
        .with_name(Some(TopicName(topic.name.to_string().into())))
        .with_topic_id(topic.id)
        .with_is_internal(topic.is_internal())
        .with_partitions(topic.partitions.iter().map(|partition| describe_partition(partition, version)).collect())
}

fn failed(asked: MetadataRequestTopic, version: i16, error: ResponseError) -> MetadataResponseTopic {
    let name = match version {
        ..12 => Some(asked.name.unwrap_or_default()),
        _ if asked.topic_id.is_nil() => asked.name,
        _ => None,
    };
    MetadataResponseTopic::default().with_name(name).with_topic_id(asked.topic_id).with_error_code(error.code())
}

fn key(name: &Option<TopicName>, id: uuid::Uuid) -> Key<'_> {
    Key::topic(name.as_ref().map_or("", |name| name.as_str())).or_id(id)
}

async fn find(
    cx: &Context<'_>,
    asked: &MetadataRequestTopic,
    creatable: &mut usize,
) -> Result<Arc<Topic>, ResponseError> {
    let cluster = &cx.cluster;
    let (true, Some(name)) = (asked.topic_id.is_nil(), &asked.name) else {
        return cluster.topic_by_id(asked.topic_id).ok_or(ResponseError::UnknownTopicId);
    };
    if let Some(topic) = cluster.topic(name) {
        return Ok(topic);
    }
    check_topic_name(name).map_err(|error| error.code())?;
    *creatable = creatable.checked_sub(1).ok_or(ResponseError::UnknownTopicOrPartition)?;
    if !cx.allows(Operation::Create, ResourceType::Topic, name) {
        return Err(ResponseError::TopicAuthorizationFailed);
    }
    let new = if is_internal_topic(name) {
        NewTopic::internal(name, cluster.broker_count())
    } else {
        NewTopic::new(name.as_str(), None)
    };
    tokio::task::coop::consume_budget().await;
    match cluster.ensure_topic(new).await {
        Ok(_) if cluster.config().kafka_pace() => Err(ResponseError::UnknownTopicOrPartition),
        Ok(topic) => Ok(topic),
        Err(error) => {
            tracing::warn!("cannot auto-create topic {:?}: {error}", name.as_str());
            Err(error.code())
        }
    }
}

impl Api for MetadataRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=13;
    const NAMES: &'static [Named] = &[Named::Topic];

    fn drop_repeats(&mut self) {
        if let Some(topics) = &mut self.topics {
            keep_first_mentions(topics, |topic| (topic.name.clone(), topic.topic_id));
        }
    }

    fn declare(&self, call: &mut Declaration<'_>) {
        for topic in self.topics.iter().flatten() {
            let name = topic.name.as_ref().map_or("", |name| name.as_str());
            call.add(call.topic(name, topic.topic_id, Operation::Describe));
        }
    }

    async fn handle(self, cx: &mut Context<'_>) -> MetadataResponse {
        let (cluster, version) = (&cx.cluster, cx.version);
        let by_id = |topic: &MetadataRequestTopic| topic.name.is_none() || !topic.topic_id.is_nil();
        if version < 12 && self.topics.iter().flatten().any(by_id) {
            return self.refuse(version, ResponseError::InvalidRequest);
        }
        let names_nothing = |topic: &MetadataRequestTopic| topic.name.is_none() && topic.topic_id.is_nil();
        let names_ids = self.topics.iter().flatten().any(|topic| !topic.topic_id.is_nil());
        if cx.parses_as_kafka() && !names_ids && self.topics.iter().flatten().any(names_nothing) {
            let mut response = self.refuse(version, ResponseError::UnknownServerError);
            response.topics.iter_mut().for_each(|topic| _ = topic.name.get_or_insert_default());
            return response;
        }
        let membership = cluster.membership();
        let mut topics = Vec::new();
        // In v0 an empty list asks for every topic.
        let wants_all = version == 0 && cx.call.resources.is_empty();
        let named = if wants_all { None } else { self.topics };
        match named {
            None => {
                let mut all = cluster.topics();
                all.retain(|topic| cx.allows(Operation::Describe, ResourceType::Topic, &topic.name));
                topics.extend(all.iter().map(|topic| describe(topic, version)));
            }
            Some(asked) => {
                let may_create = self.allow_auto_topic_creation
                    && cluster.config().auto_create_topics_enable
                    && !cluster.is_follower();
                let mut creatable = if may_create { MAX_AUTO_CREATED } else { 0 };
                let mut seen = HashSet::new();
                for asked in asked {
                    let name = if asked.topic_id.is_nil() { asked.name.clone() } else { None };
                    if !seen.insert((asked.topic_id, name)) {
                        continue;
                    }
                    topics.push(match find(cx, &asked, &mut creatable).await {
                        Ok(topic) => describe(&topic, version),
                        Err(error) => failed(asked, version, error),
                    });
                }
            }
        }
        if self.include_topic_authorized_operations {
            for topic in &mut topics {
                let Some(name) = &topic.name else { continue };
                topic.topic_authorized_operations = cx.authorized_operations(ResourceType::Topic, name);
            }
        }
        let brokers = membership.live_brokers().map(|broker| {
            let (host, port) = cx.endpoint(broker);
            let rack = cluster.rack(broker).map(Into::into);
            MetadataResponseBroker::default()
                .with_node_id(broker.into())
                .with_host(host)
                .with_port(port)
                .with_rack(rack)
        });
        let mut response = MetadataResponse::default()
            .with_brokers(brokers.collect())
            .with_cluster_id(Some(cluster.id().to_owned().into()))
            .with_controller_id(membership.controller().unwrap_or(-1).into())
            .with_topics(topics);
        if self.include_cluster_authorized_operations {
            response.cluster_authorized_operations = cluster_operations(cx);
        }
        response
    }

    fn refuse(self, version: i16, error: ResponseError) -> MetadataResponse {
        let topics = self.topics.into_iter().flatten().map(|asked| failed(asked, version, error));
        MetadataResponse::default().with_topics(topics.collect()).with_error_code(error.code())
    }

    fn report(response: &MetadataResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
        for topic in &response.topics {
            report.resource(key(&topic.name, topic.topic_id), topic.error_code);
        }
    }

    fn split(&mut self, mut keep: impl FnMut(Key<'_>) -> bool) -> bool {
        if let Some(topics) = &mut self.topics {
            topics.retain(|topic| keep(key(&topic.name, topic.topic_id)));
        }
        true
    }

    fn merge(response: &mut MetadataResponse, refused: MetadataResponse, parts: &mut Parts<'_>) {
        parts.merge(&mut response.topics, refused.topics, |parts, topic| {
            parts.first_position(key(&topic.name, topic.topic_id))
        });
    }
}
