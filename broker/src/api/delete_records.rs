//! DeleteRecords. The reply waits until the new start is durable, since there is no replica to remember it.

use std::ops::RangeInclusive;

use futures_util::future::join_all;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_response::{DeleteRecordsPartitionResult, DeleteRecordsTopicResult};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};
use lowmark_cluster::{PartitionError, Target};
use lowmark_records::KafkaOffset;

use super::{Api, Context, error_code};

/// Stands for the high watermark.
const EVERYTHING: i64 = -1;

async fn delete(cx: &Context<'_>, index: usize, offset: i64) -> Result<KafkaOffset, PartitionError> {
    let partition = cx.target_partition(index)?;
    partition.admit_client_write()?;
    partition.delete_records((offset != EVERYTHING).then_some(KafkaOffset(offset)), cx.access(-1), false).await
}

fn respond(
    request: DeleteRecordsRequest,
    mut results: impl Iterator<Item = Result<KafkaOffset, ResponseError>>,
) -> DeleteRecordsResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut results).map(|(asked, result)| {
            DeleteRecordsPartitionResult::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(error_code(&result))
                .with_low_watermark(result.map_or(-1, |start| start.0))
        });
        DeleteRecordsTopicResult::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    DeleteRecordsResponse::default().with_topics(topics.collect())
}

impl Api for DeleteRecordsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    const TARGETS_FAIL_ALONE: bool = true;

    fn targets(&self) -> Vec<Target> {
        let named = self.topics.iter().map(|topic| (&topic.name, &topic.partitions));
        super::partition_targets(named, |asked| (asked.partition_index, Some(asked.offset)))
    }

    async fn handle(self, cx: &mut Context<'_>) -> DeleteRecordsResponse {
        let offsets: Vec<_> =
            self.topics.iter().flat_map(|topic| &topic.partitions).map(|asked| asked.offset).collect();
        let results = join_all(offsets.into_iter().enumerate().map(|(index, offset)| delete(cx, index, offset))).await;
        respond(self, results.into_iter().map(|result| result.map_err(|error| error.code())))
    }

    fn refuse(self, _: i16, error: ResponseError) -> DeleteRecordsResponse {
        respond(self, std::iter::repeat(Err(error)))
    }

    fn error_codes(response: &DeleteRecordsResponse) -> Vec<i16> {
        response.topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error_code).collect()
    }
}
