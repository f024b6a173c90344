//! DescribeProducers. Any replica answers, as in Kafka.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_producers_response::{PartitionResponse, ProducerState, TopicResponse};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};
use lowmark_cluster::{Named, Operation, check_topic_name};
use lowmark_storage::ProducerInfo;

use super::{Api, Context, Declaration, answered_by_partition};

/// A small request can name one busy partition many times over.
const MAX_LISTED_PRODUCERS: usize = 1_000_000;

fn state(info: ProducerInfo) -> ProducerState {
    ProducerState::default()
        .with_producer_id(info.producer.id.into())
        .with_producer_epoch(info.producer.epoch.into())
        .with_last_sequence(info.last_sequence)
        .with_last_timestamp(info.last_timestamp_ms)
        .with_coordinator_epoch(info.coordinator_epoch)
        .with_current_txn_start_offset(info.open_transaction_from.map_or(-1, |offset| offset.0))
}

fn producers(cx: &Context<'_>, topic: &str, index: i32) -> Result<Vec<ProducerState>, ResponseError> {
    check_topic_name(topic).map_err(|error| error.code())?;
    let partition = cx.cluster.partition(topic, index).map_err(|error| error.code())?;
    if !partition.replicas().contains(&cx.session.broker) {
        return Err(ResponseError::NotLeaderOrFollower);
    }
    Ok(partition.producers().into_iter().map(state).collect())
}

fn respond(
    request: &DescribeProducersRequest,
    find: impl Fn(&str, i32) -> Result<Vec<ProducerState>, ResponseError>,
) -> DescribeProducersResponse {
    let mut listed = 0;
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partition_indexes.iter().map(|&index| {
            let partition = PartitionResponse::default().with_partition_index(index);
            if listed > MAX_LISTED_PRODUCERS {
                return partition.with_error_code(ResponseError::InvalidRequest.code());
            }
            match find(&topic.name, index) {
                Ok(producers) => {
                    listed += producers.len();
                    partition.with_active_producers(producers)
                }
                Err(error) => partition.with_error_code(error.code()),
            }
        });
        TopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    });
    DescribeProducersResponse::default().with_topics(topics.collect())
}

impl Api for DescribeProducersRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const NAMES: &'static [Named] = &[Named::Partition];

    fn declare(&self, call: &mut Declaration<'_>) {
        let topics = self.topics.iter().map(|topic| (&topic.name, &topic.partition_indexes));
        call.partitions(topics, Operation::Read, |&index| (index, None));
    }

    async fn handle(self, cx: &mut Context<'_>) -> DescribeProducersResponse {
        respond(&self, |topic, index| producers(cx, topic, index))
    }

    fn refuse(self, _: i16, error: ResponseError) -> DescribeProducersResponse {
        respond(&self, |_, _| Err(error))
    }

    answered_by_partition! {
        request.topics[name].partition_indexes[],
        response.topics[name].partitions[partition_index],
    }
}
