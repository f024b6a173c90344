//! DeleteRecords. The reply waits until the new start is durable, since there is no replica to remember it.

use std::ops::RangeInclusive;

use futures_util::future::join_all;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_response::{DeleteRecordsPartitionResult, DeleteRecordsTopicResult};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};
use lowmark_cluster::{Named, Operation, PartitionError};
use lowmark_records::KafkaOffset;

use super::repeats::keep_last_mentions;
use super::{Api, Context, Declaration, answered_by_partition, error_code};

/// Stands for the high watermark.
const EVERYTHING: i64 = -1;

async fn delete(cx: &Context<'_>, topic: &str, index: i32, offset: i64) -> Result<KafkaOffset, PartitionError> {
    let partition = cx.cluster.partition(topic, index)?;
    partition.check_writable()?;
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
    const NAMES: &'static [Named] = &[Named::Partition];

    fn drop_repeats(&mut self) {
        keep_last_mentions(
            &mut self.topics,
            |topic| topic.name.clone(),
            |topic| &mut topic.partitions,
            |asked| asked.partition_index,
        );
    }

    fn declare(&self, call: &mut Declaration<'_>) {
        let topics = self.topics.iter().map(|topic| (&topic.name, &topic.partitions));
        call.partitions(topics, Operation::Delete, |asked| (asked.partition_index, Some(asked.offset)));
    }

    async fn handle(self, cx: &mut Context<'_>) -> DeleteRecordsResponse {
        let mut deletions = Vec::new();
        for topic in &self.topics {
            for asked in &topic.partitions {
                deletions.push(delete(cx, &topic.name, asked.partition_index, asked.offset));
            }
        }
        let results = join_all(deletions).await;
        respond(self, results.into_iter().map(|result| result.map_err(|error| error.code())))
    }

    fn refuse(self, _: i16, error: ResponseError) -> DeleteRecordsResponse {
        respond(self, std::iter::repeat(Err(error)))
    }

    answered_by_partition! {
        request.topics[name].partitions[partition_index],
        response.topics[name].partitions[partition_index],
    }
}
