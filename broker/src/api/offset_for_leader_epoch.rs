//! OffsetForLeaderEpoch: how a client learns that an unclean election cut the log below its position (KIP-320).

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use lowmark_cluster::{Named, Operation};
use lowmark_records::KafkaOffset;

use super::{Api, Context, Declaration, answered_by_partition, error_code};

fn respond(
    request: OffsetForLeaderEpochRequest,
    mut results: impl Iterator<Item = Result<Option<(i32, KafkaOffset)>, ResponseError>>,
) -> OffsetForLeaderEpochResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut results).map(|(asked, result)| {
            let (epoch, end) = result.ok().flatten().unwrap_or((-1, KafkaOffset(-1)));
            let answer = EpochEndOffset::default().with_partition(asked.partition).with_error_code(error_code(&result));
            answer.with_leader_epoch(epoch).with_end_offset(end.0)
        });
        OffsetForLeaderTopicResult::default().with_partitions(partitions.collect()).with_topic(topic.topic)
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}

impl Api for OffsetForLeaderEpochRequest {
    const VERSIONS: RangeInclusive<i16> = 2..=4;
    const NAMES: &'static [Named] = &[Named::Partition];

    fn declare(&self, call: &mut Declaration<'_>) {
        let topics = self.topics.iter().map(|topic| (&topic.topic, &topic.partitions));
        call.partitions(topics, Operation::Describe, |asked| (asked.partition, None));
    }

    async fn handle(self, cx: &mut Context<'_>) -> OffsetForLeaderEpochResponse {
        let mut results = Vec::new();
        for topic in &self.topics {
            for asked in &topic.partitions {
                let access = cx.access(asked.current_leader_epoch);
                let partition = cx.cluster.partition(&topic.topic, asked.partition);
                let result = partition.and_then(|partition| partition.end_of_epoch(asked.leader_epoch, access));
                results.push(result.map_err(|error| error.code()));
            }
        }
        respond(self, results.into_iter())
    }

    fn refuse(self, _: i16, error: ResponseError) -> OffsetForLeaderEpochResponse {
        respond(self, std::iter::repeat(Err(error)))
    }

    answered_by_partition! {
        request.topics[topic].partitions[partition],
        response.topics[topic].partitions[partition],
        offset: end_offset,
    }
}
