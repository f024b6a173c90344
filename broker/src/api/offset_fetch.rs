//! OffsetFetch. v2 brings a group-level error and "all topics", v5 leader epochs, v7 `require_stable`, v8 several
//! groups in a layout of their own, v9 KIP-848 members.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions, OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse, TopicName};
use kafka_protocol::protocol::StrBytes;
use lowmark_cluster::Target;
use lowmark_groups::{FetchedOffset, OffsetQuery};

use super::group_context::collect_reply;
use super::{Api, Context, error_code};

const SEVERAL_GROUPS_FROM: i16 = 8;

type Fetched<'a> = Vec<(String, Vec<FetchedOffset<'a>>)>;

/// One for each group. Only one of the two layouts holds anything.
fn queries(request: &OffsetFetchRequest) -> Vec<OffsetQuery<'_>> {
    let require_stable = request.require_stable;
    if request.groups.is_empty() {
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

/// Puts the errors of fault rules in place of the offsets that were asked for by name.
fn inject(queries: &[OffsetQuery], outcomes: &mut [Result<Fetched, ResponseError>], mut targets: &[Target]) {
    for (query, outcome) in queries.iter().zip(outcomes) {
        let count = query.topics.iter().flatten().map(|(_, indexes)| indexes.len()).sum();
        let own_targets = targets.split_off(..count).unwrap_or_default();
        for ((_, found), target) in outcome.iter_mut().flatten().flat_map(|(_, partitions)| partitions).zip(own_targets)
        {
            if let Some(error) = target.injected {
                *found = Err(error);
            }
        }
    }
}

/// Clients look for these errors on partitions, and for all others on the group.
fn concerns_partitions(error: ResponseError) -> bool {
    use ResponseError::{TopicAuthorizationFailed, UnknownTopicOrPartition, UnstableOffsetCommit};
    matches!(error, UnstableOffsetCommit | UnknownTopicOrPartition | TopicAuthorizationFailed)
}

impl Api for OffsetFetchRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=9;
    const TARGETS_FAIL_ALONE: bool = true;

    fn targets(&self) -> Vec<Target> {
        let topics = queries(self).into_iter().flat_map(|query| query.topics.unwrap_or_default());
        let targets = topics.flat_map(|(topic, indexes)| {
            let topic = Target::topic(topic);
            indexes.iter().map(move |index| Target { partition: Some(*index), ..topic.clone() })
        });
        targets.collect()
    }

    async fn handle(self, cx: &mut Context<'_>) -> OffsetFetchResponse {
        if let Some(error) = cx.call.injected().filter(|error| !concerns_partitions(*error)) {
            return self.refuse(cx.version, error);
        }
        let queries = queries(&self);
        let fetch = cx.coordinate(|groups, _| {
            let mut outcomes = collect_reply(queries.iter().map(|query| groups.fetch_offsets(query)), size_in_reply)?;
            inject(&queries, &mut outcomes, &cx.call.targets);
            Ok(respond(&self, cx.version, outcomes))
        });
        fetch.await.flatten().unwrap_or_else(|error| self.refuse(cx.version, error))
    }

    fn refuse(self, version: i16, error: ResponseError) -> OffsetFetchResponse {
        let fail = |query: &OffsetQuery| {
            let on_partitions = version < 2 || (concerns_partitions(error) && query.topics.is_some());
            if on_partitions { Ok(fail_each_partition(query, error)) } else { Err(error) }
        };
        respond(&self, version, queries(&self).iter().map(fail).collect())
    }

    fn error_codes(response: &OffsetFetchResponse) -> Vec<i16> {
        let mut codes: Vec<_> =
            response.topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.error_code).collect();
        codes.extend(
            response
                .groups
                .iter()
                .flat_map(|group| &group.topics)
                .flat_map(|it| &it.partitions)
                .map(|it| it.error_code),
        );
        codes.extend(
            response.groups.iter().map(|group| group.error_code).chain([response.error_code]).find(|code| *code != 0),
        );
        codes
    }
}
