//! OffsetForLeaderEpoch: how a client learns that an unclean election cut the log below its position (KIP-320).

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use lowmark_cluster::Target;
use lowmark_records::KafkaOffset;

use super::{Api, Context, error_code};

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
    const TARGETS_FAIL_ALONE: bool = true;

    fn targets(&self) -> Vec<Target> {
        let named = self.topics.iter().map(|topic| (&topic.topic, &topic.partitions));
        super::partition_targets(named, |asked| (asked.partition, None))
    }

    async fn handle(self, cx: &mut Context<'_>) -> OffsetForLeaderEpochResponse {
        let mut results = Vec::new();
        for (index, asked) in self.topics.iter().flat_map(|topic| &topic.partitions).enumerate() {
            let access = cx.access(asked.current_leader_epoch);
            let result =
                cx.target_partition(index).and_then(|partition| partition.end_of_epoch(asked.leader_epoch, access));
            let result = result.map_err(|error| error.code());
            cx.call.targets[index].offset = result.ok().flatten().map(|(_, end)| end.0);
            results.push(result);
        }
        respond(self, results.into_iter())
    }

    fn refuse(self, _: i16, error: ResponseError) -> OffsetForLeaderEpochResponse {
        respond(self, std::iter::repeat(Err(error)))
    }

    fn error_codes(response: &OffsetForLeaderEpochResponse) -> Vec<i16> {
        response.topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error_code).collect()
    }
}
