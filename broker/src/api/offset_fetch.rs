//! OffsetFetch. v2 brings a group-level error and "all topics", v5 leader epochs, v7 `require_stable`, v8 several
//! groups in a layout of their own, v9 KIP-848 members.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions, OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse, TopicName};
use kafka_protocol::protocol::StrBytes;
use lowmark_cluster::{Named, Operation, ResourceType};
use lowmark_groups::{FetchedOffset, OffsetQuery};

use super::{Api, Context, Declaration, Key, Parts, Report, error_code};

const SEVERAL_GROUPS_FROM: i16 = 8;

type Fetched<'a> = Vec<(String, Vec<FetchedOffset<'a>>)>;

/// One for each group. Only one of the two layouts holds anything.
fn queries(request: &OffsetFetchRequest, version: i16) -> Vec<OffsetQuery<'_>> {
    let require_stable = request.require_stable;
    if version < SEVERAL_GROUPS_FROM {
        let topics = request
            .topics
            .as_ref()
            .map(|topics| topics.iter().map(|topic| (topic.name.as_str(), &topic.partition_indexes[..])).collect());
        return vec![OffsetQuery {
            group_id: &request.group_id,
            member_id: None,
            member_epoch: -1,
            topics,
            require_stable,
        }];
    }
    let queries = request.groups.iter().map(|group| OffsetQuery {
        group_id: &group.group_id,
        member_id: group.member_id.as_deref(),
        member_epoch: group.member_epoch,
        topics: group
            .topics
            .as_ref()
            .map(|topics| topics.iter().map(|topic| (topic.name.as_str(), &topic.partition_indexes[..])).collect()),
        require_stable,
    });
    queries.collect()
}

fn fail_each_partition(query: &OffsetQuery, error: ResponseError) -> Fetched<'static> {
    let fail = |indexes: &[i32]| indexes.iter().map(|index| (*index, Err(error))).collect();
    query.topics.iter().flatten().map(|(topic, indexes)| (topic.to_string(), fail(indexes))).collect()
}

fn topics_of(
    fetched: Fetched,
) -> impl Iterator<Item = (TopicName, impl Iterator<Item = OffsetFetchResponsePartitions>)> {
    fetched.into_iter().map(|(topic, partitions)| (StrBytes::from(topic).into(), partitions.into_iter().map(partition)))
}

fn partition((index, found): FetchedOffset) -> OffsetFetchResponsePartitions {
    let answer =
        OffsetFetchResponsePartitions::default().with_partition_index(index).with_error_code(error_code(&found));
    let Ok(Some(committed)) = found else { return answer.with_committed_offset(-1) };
    answer
        .with_committed_offset(committed.offset)
        .with_committed_leader_epoch(committed.leader_epoch.unwrap_or(-1))
        .with_metadata(Some(committed.metadata.clone().into()))
}

fn old_partition(answer: OffsetFetchResponsePartitions) -> OffsetFetchResponsePartition {
    OffsetFetchResponsePartition::default()
        .with_partition_index(answer.partition_index)
        .with_committed_offset(answer.committed_offset)
        .with_committed_leader_epoch(answer.committed_leader_epoch)
        .with_metadata(answer.metadata)
        .with_error_code(answer.error_code)
}

fn respond(
    request: &OffsetFetchRequest,
    version: i16,
    mut outcomes: Vec<Result<Fetched, ResponseError>>,
) -> OffsetFetchResponse {
    if version < SEVERAL_GROUPS_FROM {
        let outcome = outcomes.swap_remove(0);
        let response = OffsetFetchResponse::default().with_error_code(error_code(&outcome));
        let topics = topics_of(outcome.unwrap_or_default()).map(|(name, partitions)| {
            OffsetFetchResponseTopic::default().with_name(name).with_partitions(partitions.map(old_partition).collect())
        });
        return response.with_topics(topics.collect());
    }
    let groups = request.groups.iter().zip(outcomes).map(|(group, outcome)| {
        let answer = OffsetFetchResponseGroup::default().with_error_code(error_code(&outcome));
        let topics = topics_of(outcome.unwrap_or_default()).map(|(name, partitions)| {
            OffsetFetchResponseTopics::default().with_name(name).with_partitions(partitions.collect())
        });
        answer.with_group_id(group.group_id.clone()).with_topics(topics.collect())
    });
    OffsetFetchResponse::default().with_groups(groups.collect())
}

fn size_in_reply(outcome: &Result<Fetched, ResponseError>) -> usize {
    let partitions = outcome.iter().flatten().flat_map(|(_, partitions)| partitions);
    let metadata = partitions.map(|(_, found)| found.ok().flatten().map_or(0, |committed| committed.metadata.len()));
    metadata.map(|bytes| size_of::<OffsetFetchResponsePartitions>() + bytes).sum()
}

/// Clients look for these errors on partitions, and for all others on the group.
fn concerns_partitions(error: ResponseError) -> bool {
    use ResponseError::{TopicAuthorizationFailed, UnknownTopicOrPartition, UnstableOffsetCommit};
    matches!(error, UnstableOffsetCommit | UnknownTopicOrPartition | TopicAuthorizationFailed)
}

impl Api for OffsetFetchRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=9;
    const NAMES: &'static [Named] = &[Named::Partition, Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        if call.version < SEVERAL_GROUPS_FROM {
            call.group(&self.group_id, Operation::Describe);
            let topics = self.topics.iter().flatten().map(|topic| (&topic.name, &topic.partition_indexes));
            call.partitions(topics, Operation::Describe, |&index| (index, None));
        }
        for group in &self.groups {
            let first = call.call.resources.len();
            let topics = group.topics.iter().flatten().map(|topic| (&topic.name, &topic.partition_indexes));
            call.partitions(topics, Operation::Describe, |&index| (index, None));
            let whole = Key::group(&group.group_id).resource(Operation::Describe);
            match &mut call.call.resources[first..] {
                [] => call.add(whole),
                partitions => partitions.iter_mut().for_each(|partition| partition.group = Some(whole.name.clone())),
            }
        }
        if let [only] = &self.groups[..] {
            call.member(only.member_id.as_deref().unwrap_or_default(), only.member_epoch);
        }
    }

    async fn handle(self, cx: &mut Context<'_>) -> OffsetFetchResponse {
        let queries = queries(&self, cx.version);
        let fetch = cx.coordinate(|groups, _| {
            let fetch = |query: &OffsetQuery| cx.check_group(query.group_id).and_then(|()| groups.fetch_offsets(query));
            let mut outcomes = cx.collect_reply(queries.iter().map(fetch), size_in_reply)?;
            // A query for all of a group's offsets names no topic that could have been refused.
            for topics in outcomes.iter_mut().flatten() {
                topics.retain(|(topic, _)| cx.allows(Operation::Describe, ResourceType::Topic, topic));
            }
            Ok(respond(&self, cx.version, outcomes))
        });
        fetch.await.flatten().unwrap_or_else(|error| self.refuse(cx.version, error))
    }

    fn refuse(self, version: i16, error: ResponseError) -> OffsetFetchResponse {
        let fail = |query: &OffsetQuery| {
            let on_partitions = version < 2 || (concerns_partitions(error) && query.topics.is_some());
            if on_partitions { Ok(fail_each_partition(query, error)) } else { Err(error) }
        };
        respond(&self, version, queries(&self, version).iter().map(fail).collect())
    }

    fn report(response: &OffsetFetchResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
        for topic in &response.topics {
            for answer in &topic.partitions {
                let key = Key::topic(&topic.name).partition(answer.partition_index);
                report.offset(key, answer.error_code, answer.committed_offset);
            }
        }
        for group in &response.groups {
            if group.topics.is_empty() {
                report.group(&group.group_id, group.error_code);
            }
            for topic in &group.topics {
                for answer in &topic.partitions {
                    let key = Key::topic(&topic.name).partition(answer.partition_index).in_group(&group.group_id);
                    report.offset(key, answer.error_code, answer.committed_offset);
                }
            }
        }
    }

    fn split(&mut self, mut keep: impl FnMut(Key<'_>) -> bool) -> bool {
        if let Some(topics) = &mut self.topics {
            topics.retain_mut(|topic| {
                topic.partition_indexes.retain(|&index| keep(Key::topic(&topic.name).partition(index)));
                !topic.partition_indexes.is_empty()
            });
        }
        self.groups.retain_mut(|group| match &mut group.topics {
            Some(topics) if topics.iter().any(|topic| !topic.partition_indexes.is_empty()) => {
                topics.retain_mut(|topic| {
                    let key = Key::topic(&topic.name).in_group(&group.group_id);
                    topic.partition_indexes.retain(|&index| keep(key.partition(index)));
                    !topic.partition_indexes.is_empty()
                });
                !topics.is_empty()
            }
            _ => keep(Key::group(&group.group_id)),
        });
        true
    }

    /// An error for a group takes the place of all its partitions.
    fn merge(response: &mut OffsetFetchResponse, refused: OffsetFetchResponse, parts: &mut Parts<'_>) {
        if refused.error_code != 0 {
            *response = refused;
            return;
        }
        parts.merge_topics(
            &mut response.topics,
            refused.topics,
            None,
            |topic| Key::topic(&topic.name),
            |topic| &mut topic.partitions,
            |answer| answer.partition_index,
        );
        let homes: HashMap<_, _> =
            response.groups.iter().enumerate().map(|(at, group)| (group.group_id.clone(), at)).collect();
        for refused in refused.groups {
            match homes.get(&refused.group_id).map(|&at| &mut response.groups[at]) {
                None => response.groups.push(refused),
                Some(group) if refused.error_code != 0 => *group = refused,
                Some(group) if group.error_code != 0 => {}
                Some(group) => parts.merge_topics(
                    &mut group.topics,
                    refused.topics,
                    Some(refused.group_id.as_str()),
                    |topic| Key::topic(&topic.name),
                    |topic| &mut topic.partitions,
                    |answer| answer.partition_index,
                ),
            }
        }
    }
}
