//! OffsetDelete.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};
use lowmark_cluster::{Named, Operation};

use super::{Api, Context, Declaration, Exchange, answered_by_partition, error_code};

fn respond(
    request: OffsetDeleteRequest,
    mut outcomes: impl Iterator<Item = Result<(), ResponseError>>,
) -> OffsetDeleteResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut outcomes).map(|(asked, outcome)| {
            OffsetDeleteResponsePartition::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(error_code(&outcome))
        });
        OffsetDeleteResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    OffsetDeleteResponse::default().with_topics(topics.collect())
}

impl Api for OffsetDeleteRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const NAMES: &'static [Named] = &[Named::Partition, Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.group(&self.group_id, Operation::Delete);
        let topics = self.topics.iter().map(|topic| (&topic.name, &topic.partitions));
        call.partitions(topics, Operation::Read, |asked| (asked.partition_index, None));
    }

    async fn handle(mut self, cx: &mut Context<'_>) -> OffsetDeleteResponse {
        self.topics.retain(|topic| cx.echoes_topic(&topic.name, topic.partitions.len()));
        let mut partitions = Vec::new();
        for topic in &self.topics {
            partitions.extend(topic.partitions.iter().map(|asked| (topic.name.as_str(), asked.partition_index)));
        }
        match cx.coordinate(|groups, _| groups.delete_offsets(&self.group_id, &partitions)).await.flatten() {
            Ok(outcomes) => respond(self, outcomes.into_iter()),
            Err(error) => self.refuse(cx.version, error),
        }
    }

    fn refuse_part(self, _: i16, error: ResponseError) -> OffsetDeleteResponse {
        respond(self, std::iter::repeat(Err(error)))
    }

    fn refuse(self, _: i16, error: ResponseError) -> OffsetDeleteResponse {
        OffsetDeleteResponse::default().with_error_code(error.code())
    }

    /// An error for the group takes the place of those for topics that were refused.
    fn finish(response: &mut OffsetDeleteResponse, _: &mut Exchange) {
        if response.error_code != 0 {
            response.topics.clear();
        }
    }

    answered_by_partition! {
        request.topics[name].partitions[partition_index],
        response.topics[name].partitions[partition_index],
        error: error_code,
    }
}
