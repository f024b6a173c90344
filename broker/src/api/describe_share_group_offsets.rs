//! DescribeShareGroupOffsets (KIP-932): each share-partition's start offset, or -1 if it has none. v1 brings the lag.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup as AskedGroup;
use kafka_protocol::messages::describe_share_group_offsets_response::{
    DescribeShareGroupOffsetsResponseGroup as GroupAnswer,
    DescribeShareGroupOffsetsResponsePartition as PartitionAnswer,
    DescribeShareGroupOffsetsResponseTopic as TopicAnswer,
};
use kafka_protocol::messages::{DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse, TopicName};
use lowmark_cluster::{Named, Operation, ResourceType};
use lowmark_groups::{Coordinator, ShareOffset};

use super::repeats::keep_first_mentions;
use super::share_context::ADAPTED_FIELDS;
use super::{Api, Context, Declaration, Key, answered_by_resource};

fn refused(asked: &AskedGroup, error: ResponseError) -> GroupAnswer {
    GroupAnswer::default().with_group_id(asked.group_id.clone()).with_error_code(error.code())
}

fn describe_partition(cx: &Context<'_>, index: i32, offset: Option<&ShareOffset>) -> PartitionAnswer {
    let mut answer = PartitionAnswer::default().with_partition_index(index).with_start_offset(-1);
    let Some(offset @ ShareOffset { reported: Some(progress), .. }) = offset else { return answer };
    answer.start_offset = progress.start;
    if let Ok(partition) = cx.cluster.partition(&offset.topic, index) {
        answer.leader_epoch = partition.leader().epoch;
        if cx.version >= 1 {
            let lag = partition.bounds().high_watermark.0.saturating_sub(progress.start + progress.done);
            answer.unknown_tagged_fields.insert(ADAPTED_FIELDS, Bytes::copy_from_slice(&lag.to_be_bytes()));
        }
    }
    answer
}

/// Kafka trips over these when it looks up a topic that exists.
fn is_malformed(cx: &Context<'_>, asked: &AskedGroup) -> bool {
    let topics = asked.topics.iter().flatten().filter(|topic| cx.cluster.topic(&topic.topic_name).is_some());
    let mut visible = topics.filter(|topic| cx.allows(Operation::Describe, ResourceType::Topic, &topic.topic_name));
    visible.any(|topic| {
        asked.group_id.is_empty() || topic.partitions.is_empty() || topic.partitions.iter().any(|&index| index < 0)
    })
}

fn describe(cx: &Context<'_>, groups: &Coordinator, asked: &AskedGroup) -> GroupAnswer {
    if let Err(error) = cx.check_group(&asked.group_id) {
        return refused(asked, error);
    }
    if is_malformed(cx, asked) {
        return refused(asked, ResponseError::UnknownServerError);
    }
    let mut known = BTreeMap::<String, BTreeMap<i32, ShareOffset>>::new();
    for offset in groups.share_offsets(&asked.group_id) {
        known.entry(offset.topic.clone()).or_default().insert(offset.partition, offset);
    }
    let may_see = |topic: &str| cx.allows(Operation::Describe, ResourceType::Topic, topic);
    let wanted: Vec<(&str, Vec<i32>)> = match &asked.topics {
        Some(topics) => topics.iter().map(|topic| (topic.topic_name.as_str(), topic.partitions.clone())).collect(),
        None => {
            let visible = known.iter().filter(|(topic, _)| may_see(topic));
            visible.map(|(topic, offsets)| (topic.as_str(), offsets.keys().copied().collect())).collect()
        }
    };
    let topics = wanted.into_iter().map(|(topic, indexes)| {
        let answer = TopicAnswer::default().with_topic_name(TopicName(topic.to_owned().into()));
        if !may_see(topic) {
            let denied = ResponseError::TopicAuthorizationFailed.code();
            let partitions =
                indexes.into_iter().map(|index| describe_partition(cx, index, None).with_error_code(denied));
            return answer.with_partitions(partitions.collect());
        }
        let offset_of = |index| known.get(topic).and_then(|offsets| offsets.get(&index));
        let partitions = indexes.into_iter().map(|index| describe_partition(cx, index, offset_of(index)));
        let topic_id = cx.cluster.topic(topic).map(|topic| topic.id).unwrap_or_default();
        answer.with_topic_id(topic_id).with_partitions(partitions.collect())
    });
    GroupAnswer::default().with_group_id(asked.group_id.clone()).with_topics(topics.collect())
}

impl Api for DescribeShareGroupOffsetsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const NAMES: &'static [Named] = &[Named::Group];

    fn drop_repeats(&mut self) {
        for topic in self.groups.iter_mut().flat_map(|group| group.topics.iter_mut().flatten()) {
            keep_first_mentions(&mut topic.partitions, |&index| index);
        }
    }

    fn declare(&self, call: &mut Declaration<'_>) {
        call.each(ResourceType::Group, self.groups.iter().map(|asked| asked.group_id.as_str()), Operation::Describe);
    }

    async fn handle(self, cx: &mut Context<'_>) -> DescribeShareGroupOffsetsResponse {
        let size = |group: &GroupAnswer| {
            group.topics.iter().map(|topic| topic.partitions.len() * 4 * size_of::<PartitionAnswer>()).sum::<usize>()
        };
        let described = cx.coordinate(|groups, _| {
            cx.collect_reply(self.groups.iter().map(|asked| describe(cx, groups, asked)), size)
        });
        match described.await.flatten() {
            Ok(groups) => DescribeShareGroupOffsetsResponse::default().with_groups(groups),
            Err(error) => self.refuse(cx.version, error),
        }
    }

    fn refuse(self, _: i16, error: ResponseError) -> DescribeShareGroupOffsetsResponse {
        let groups = self.groups.iter().map(|asked| refused(asked, error));
        DescribeShareGroupOffsetsResponse::default().with_groups(groups.collect())
    }

    answered_by_resource! {
        request.groups: |asked| Key::group(&asked.group_id),
        response.groups: |group| Key::group(&group.group_id),
    }
}
