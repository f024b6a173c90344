//! WriteTxnMarkers, with which `kafka-transactions abort` ends a hanging transaction in one partition.
//!
//! The coordinator is not told, as in Kafka. Internal topics are refused, since their markers are the coordinators' own.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::write_txn_markers_request::WritableTxnMarker;
use kafka_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use lowmark_cluster::{Named, Operation, PartitionError};
use lowmark_records::{Marker, Outcome, Producer};

use super::{Api, Context, Declaration, Key, Report, error_code};

async fn write(cx: &Context<'_>, asked: &WritableTxnMarker, topic: &str, index: i32) -> Result<(), PartitionError> {
    let partition = cx.cluster.partition(topic, index)?;
    partition.check_writable()?;
    partition.check_access(cx.access(-1))?;
    partition.check_enough_replicas()?;
    let producer = Producer { id: asked.producer_id.0, epoch: asked.producer_epoch };
    if producer.id < 0 || producer.epoch < 0 {
        return Err(lowmark_records::BatchError::InvalidBatch("a marker needs a producer id and epoch".into()).into());
    }
    let outcome = if asked.transaction_result { Outcome::Commit } else { Outcome::Abort };
    partition
        .append_marker(producer, Marker { outcome, coordinator_epoch: asked.coordinator_epoch })?
        .acknowledged()
        .await
}

fn respond(
    request: WriteTxnMarkersRequest,
    mut results: impl Iterator<Item = Result<(), ResponseError>>,
) -> WriteTxnMarkersResponse {
    let mut response = WriteTxnMarkersResponse::default();
    for marker in request.markers {
        let topics = marker.topics.into_iter().map(|topic| {
            let partitions = topic.partition_indexes.iter().zip(&mut results).map(|(&index, result)| {
                WritableTxnMarkerPartitionResult::default()
                    .with_partition_index(index)
                    .with_error_code(error_code(&result))
            });
            WritableTxnMarkerTopicResult::default().with_partitions(partitions.collect()).with_name(topic.name)
        });
        let answer = WritableTxnMarkerResult::default().with_producer_id(marker.producer_id);
        response.markers.push(answer.with_topics(topics.collect()));
    }
    response
}

impl Api for WriteTxnMarkersRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=1;
    const NAMES: &'static [Named] = &[Named::Partition];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::Alter);
        let topics = self.markers.iter().flat_map(|marker| &marker.topics);
        call.partitions(topics.map(|topic| (&topic.name, &topic.partition_indexes)), None, |&index| (index, None));
    }

    async fn handle(self, cx: &mut Context<'_>) -> WriteTxnMarkersResponse {
        let mut results = Vec::new();
        for marker in &self.markers {
            for topic in &marker.topics {
                for &index in &topic.partition_indexes {
                    results.push(write(cx, marker, &topic.name, index).await.map_err(|error| error.code()));
                    tokio::task::coop::consume_budget().await;
                }
            }
        }
        respond(self, results.into_iter())
    }

    fn refuse(self, _: i16, error: ResponseError) -> WriteTxnMarkersResponse {
        respond(self, std::iter::repeat(Err(error)))
    }

    fn report(response: &WriteTxnMarkersResponse, report: &mut Report<'_>) {
        for topic in response.markers.iter().flat_map(|marker| &marker.topics) {
            for result in &topic.partitions {
                report.resource(Key::topic(&topic.name).partition(result.partition_index), result.error_code);
            }
        }
    }
}
