//! OffsetDelete.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};
use lowmark_cluster::Target;

use super::{Api, Context, error_code, partition_targets};

impl Api for OffsetDeleteRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const TARGETS_FAIL_ALONE: bool = true;

    fn targets(&self) -> Vec<Target> {
        let named = self.topics.iter().map(|topic| (&topic.name, &topic.partitions));
        partition_targets(named, |asked| (asked.partition_index, None))
    }

    async fn handle(self, cx: &mut Context<'_>) -> OffsetDeleteResponse {
        let partitions = cx.admitted(
            self.topics
                .iter()
                .flat_map(|topic| topic.partitions.iter().map(|asked| (topic.name.as_str(), asked.partition_index))),
        );
        let mut outcomes =
            match cx.coordinate(|groups, _| groups.delete_offsets(&self.group_id, &partitions)).await.flatten() {
                Ok(outcomes) => cx.with_injected(outcomes),
                Err(error) => return self.refuse(cx.version, error),
            };
        let topics = self.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.iter().zip(&mut outcomes).map(|(asked, outcome)| {
                OffsetDeleteResponsePartition::default()
                    .with_partition_index(asked.partition_index)
                    .with_error_code(error_code(&outcome))
            });
            OffsetDeleteResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
        });
        OffsetDeleteResponse::default().with_topics(topics.collect())
    }

    fn refuse(self, _: i16, error: ResponseError) -> OffsetDeleteResponse {
        OffsetDeleteResponse::default().with_error_code(error.code())
    }

    fn error_codes(response: &OffsetDeleteResponse) -> Vec<i16> {
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        partitions.map(|partition| partition.error_code).chain([response.error_code]).collect()
    }
}
