//! ListOffsets. Unlike Kafka's, a lookup by time or for the greatest timestamp never names a deleted record.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use lowmark_cluster::{Isolation, Named, OffsetQuery, Operation, TimedPosition};

use super::repeats::keep_last_mentions;
use super::{Api, Context, Declaration, answered_by_partition, error_code, fetch};

type Found = Result<Option<TimedPosition>, ResponseError>;

/// `None` asks for an offset of tiered storage, and there is none.
fn query(timestamp: i64, version: i16) -> Result<Option<OffsetQuery>, ResponseError> {
    Ok(match (timestamp, version) {
        (0.., _) => Some(OffsetQuery::AtOrAfter(timestamp)),
        (-1, _) => Some(OffsetQuery::Latest),
        (-2, _) | (-4, 8..) => Some(OffsetQuery::Earliest),
        (-3, 7..) => Some(OffsetQuery::MaxTimestamp),
        (-5, 9..) | (-6, 11..) => None,
        _ => return Err(ResponseError::UnsupportedVersion),
    })
}

async fn look_up(cx: &Context<'_>, topic: &str, asked: &ListOffsetsPartition, isolation: Isolation) -> Found {
    let (query, access) = (query(asked.timestamp, cx.version)?, cx.access(asked.current_leader_epoch));
    let partition = cx.cluster.partition(topic, asked.partition_index).map_err(|error| error.code())?;
    let found = match query {
        Some(query) => partition.list_offset(query, isolation, access).await,
        None => partition.check_access(access).map(|()| None),
    };
    found.map_err(|error| match error.code() {
        ResponseError::OffsetNotAvailable if cx.version < 5 => ResponseError::LeaderNotAvailable,
        code => code,
    })
}

fn respond(request: ListOffsetsRequest, version: i16, mut results: impl Iterator<Item = Found>) -> ListOffsetsResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut results).map(|(asked, result)| {
            let found = result.ok().flatten();
            ListOffsetsPartitionResponse::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(error_code(&result))
                .with_offset(found.map_or(-1, |found| found.offset.0))
                .with_timestamp(found.and_then(|found| found.timestamp_ms).unwrap_or(-1))
                .with_leader_epoch(if version >= 4 {
                    found.and_then(|found| found.leader_epoch).unwrap_or(-1)
                } else {
                    -1
                })
        });
        ListOffsetsTopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    let mut topics: Vec<_> = topics.collect();
    keep_last_mentions(
        &mut topics,
        |topic| topic.name.clone(),
        |topic| &mut topic.partitions,
        |one| one.partition_index,
    );
    ListOffsetsResponse::default().with_topics(topics)
}

impl Api for ListOffsetsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=10;
    const NAMES: &'static [Named] = &[Named::Partition];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.call.details.isolation = Some(fetch::isolation(self.isolation_level));
        let topics = self.topics.iter().map(|topic| (&topic.name, &topic.partitions));
        call.partitions(topics, Operation::Describe, |asked| (asked.partition_index, None));
    }

    async fn handle(self, cx: &mut Context<'_>) -> ListOffsetsResponse {
        // Replica id -1 is a consumer; any other reader may see up to the log's end.
        let isolation = if self.replica_id == -1 { fetch::isolation(self.isolation_level) } else { Isolation::Replica };
        let mut mentions = HashMap::<_, usize>::new();
        for topic in &self.topics {
            for asked in &topic.partitions {
                *mentions.entry((&topic.name, asked.partition_index)).or_default() += 1;
            }
        }
        let mut results = Vec::new();
        for topic in &self.topics {
            for asked in &topic.partitions {
                results.push(match mentions[&(&topic.name, asked.partition_index)] {
                    1 => look_up(cx, &topic.name, asked, isolation).await,
                    _ => Err(ResponseError::InvalidRequest),
                });
            }
        }
        respond(self, cx.version, results.into_iter())
    }

    fn refuse(self, version: i16, error: ResponseError) -> ListOffsetsResponse {
        respond(self, version, std::iter::repeat(Err(error)))
    }

    answered_by_partition! {
        request.topics[name].partitions[partition_index],
        response.topics[name].partitions[partition_index],
        offset: offset,
    }
}
