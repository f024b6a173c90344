//! DescribeProducers. Any replica answers, as in Kafka. A partition that is named twice is answered once.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_producers_response::{PartitionResponse, ProducerState, TopicResponse};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};
use lowmark_cluster::{Target, check_topic_name};
use lowmark_storage::ProducerInfo;

use super::{Api, Context, partition_targets};

fn state(info: ProducerInfo) -> ProducerState {
    ProducerState::default()
        .with_producer_id(info.producer.id.into())
        .with_producer_epoch(info.producer.epoch.into())
        .with_last_sequence(info.last_sequence)
        .with_last_timestamp(info.last_timestamp_ms)
        .with_coordinator_epoch(info.coordinator_epoch)
        .with_current_txn_start_offset(info.open_transaction_from.map_or(-1, |offset| offset.0))
}

fn producers(cx: &Context<'_>, target: usize) -> Result<Vec<ProducerState>, ResponseError> {
    check_topic_name(&cx.call.targets[target].topic).map_err(|error| error.code())?;
    let partition = cx.target_partition(target).map_err(|error| error.code())?;
    if !partition.replicas().contains(&cx.session.broker) {
        return Err(ResponseError::NotLeaderOrFollower);
    }
    Ok(partition.producers().into_iter().map(state).collect())
}

/// `find` is given each partition's position among the request's targets.
fn respond(
    request: &DescribeProducersRequest,
    find: impl Fn(usize) -> Result<Vec<ProducerState>, ResponseError>,
) -> DescribeProducersResponse {
    let (mut targets, mut answered) = (0.., HashSet::new());
    let topics = request.topics.iter().map(|topic| {
        let asked = topic.partition_indexes.iter().zip(&mut targets);
        let partitions = asked.filter(|&(&index, _)| answered.insert((&topic.name, index))).map(|(&index, target)| {
            let partition = PartitionResponse::default().with_partition_index(index);
            match find(target) {
                Ok(producers) => partition.with_active_producers(producers),
                Err(error) => partition.with_error_code(error.code()),
            }
        });
        TopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    });
    DescribeProducersResponse::default().with_topics(topics.collect())
}

impl Api for DescribeProducersRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const TARGETS_FAIL_ALONE: bool = true;

    fn targets(&self) -> Vec<Target> {
        partition_targets(self.topics.iter().map(|topic| (&topic.name, &topic.partition_indexes)), |&index| {
            (index, None)
        })
    }

    async fn handle(self, cx: &mut Context<'_>) -> DescribeProducersResponse {
        respond(&self, |target| producers(cx, target))
    }

    fn refuse(self, _: i16, error: ResponseError) -> DescribeProducersResponse {
        respond(&self, |_| Err(error))
    }

    fn error_codes(response: &DescribeProducersResponse) -> Vec<i16> {
        response.topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error_code).collect()
    }
}
