//! DescribeTopicPartitions: topics in the order of their names, a page of partitions at a time. It creates no topic.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition as PartitionResult,
    DescribeTopicPartitionsResponseTopic as TopicResult,
};
use kafka_protocol::messages::{DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, TopicName};
use lowmark_cluster::{Named, Operation, Partition, ResourceType, check_topic_name, is_internal_topic};

use super::metadata::broker_ids;
use super::repeats::keep_first_mentions;
use super::{Api, Context, Declaration, Key, answered_by_resource};

fn describe(partition: &Partition) -> PartitionResult {
    let (leader, replicas) = partition.leadership();
    PartitionResult::default()
        .with_partition_index(partition.index())
        .with_leader_id(leader.broker.unwrap_or(-1).into())
        .with_leader_epoch(leader.epoch)
        .with_replica_nodes(broker_ids(replicas.brokers().iter().copied()))
        .with_isr_nodes(broker_ids(replicas.in_sync()))
        .with_offline_replicas(broker_ids(replicas.offline()))
        .with_eligible_leader_replicas(Some(Vec::new()))
        .with_last_known_elr(Some(Vec::new()))
}

fn topic_name(name: &str) -> TopicName {
    TopicName(name.to_owned().into())
}

fn page<'a>(
    cx: &Context<'_>,
    names: impl Iterator<Item = &'a str>,
    (first_topic, first_partition): (&str, usize),
    mut room: usize,
) -> DescribeTopicPartitionsResponse {
    let cursor = |name, index| Some(Cursor::default().with_topic_name(topic_name(name)).with_partition_index(index));
    let mut response = DescribeTopicPartitionsResponse::default();
    for name in names.filter(|&name| name >= first_topic) {
        if room == 0 {
            return response.with_next_cursor(cursor(name, 0));
        }
        let result = TopicResult::default()
            .with_name(Some(topic_name(name)))
            .with_is_internal(is_internal_topic(name))
            .with_topic_authorized_operations(cx.authorized_operations(ResourceType::Topic, name));
        let Some(topic) = cx.cluster.topic(name) else {
            let error =
                check_topic_name(name).map_or_else(|error| error.code(), |()| ResponseError::UnknownTopicOrPartition);
            response.topics.push(result.with_error_code(error.code()));
            continue;
        };
        let mut rest = topic.partitions.iter().skip(if name == first_topic { first_partition } else { 0 });
        let partitions: Vec<_> = rest.by_ref().take(room).map(|partition| describe(partition)).collect();
        room -= partitions.len();
        response.topics.push(result.with_topic_id(topic.id).with_partitions(partitions));
        if let Some(next) = rest.next() {
            return response.with_next_cursor(cursor(name, next.index()));
        }
    }
    response
}

impl Api for DescribeTopicPartitionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const NAMES: &'static [Named] = &[Named::Topic];

    fn drop_repeats(&mut self) {
        // Kafka answers a bad cursor with an error for each mention.
        if let Some(cursor) = &self.cursor
            && (cursor.partition_index < 0 || self.topics.iter().all(|topic| topic.name != cursor.topic_name))
        {
            return;
        }
        keep_first_mentions(&mut self.topics, |topic| topic.name.clone());
    }

    fn declare(&self, call: &mut Declaration<'_>) {
        call.each(ResourceType::Topic, self.topics.iter().map(|topic| topic.name.as_str()), Operation::Describe);
    }

    async fn handle(self, cx: &mut Context<'_>) -> DescribeTopicPartitionsResponse {
        let named: BTreeSet<_> = self.topics.iter().map(|topic| topic.name.as_str()).collect();
        let wants_all = cx.call.resources.is_empty();
        let was_named = |name: &str| cx.call.resources.iter().any(|resource| *resource.name == *name);
        let start = match &self.cursor {
            // Kafka takes an empty name for that of the cursor, and trips over there being none.
            None if cx.parses_as_kafka() && named.contains("") => {
                return self.refuse(cx.version, ResponseError::UnknownServerError);
            }
            None => ("", 0),
            Some(cursor) if cursor.partition_index >= 0 && (wants_all || was_named(&cursor.topic_name)) => {
                (cursor.topic_name.as_str(), cursor.partition_index as usize)
            }
            Some(_) => return self.refuse(cx.version, ResponseError::InvalidRequest),
        };
        let limit = cx.cluster.config().max_request_partition_size_limit;
        let room = (self.response_partition_limit.max(1) as usize).min(limit);
        if wants_all {
            let topics = cx.cluster.topics();
            let names = topics.iter().map(|topic| &*topic.name);
            page(cx, names.filter(|name| cx.allows(Operation::Describe, ResourceType::Topic, name)), start, room)
        } else {
            page(cx, named.into_iter(), start, room)
        }
    }

    fn refuse(self, _: i16, error: ResponseError) -> DescribeTopicPartitionsResponse {
        let failed = TopicResult::default().with_error_code(error.code());
        let topics = self.topics.into_iter().map(|topic| failed.clone().with_name(Some(topic.name)));
        DescribeTopicPartitionsResponse::default().with_topics(topics.collect())
    }

    answered_by_resource! {
        request.topics: |topic| Key::topic(&topic.name),
        response.topics: |topic| Key::topic(topic.name.as_ref().map_or("", |name| name.as_str())),
    }
}
