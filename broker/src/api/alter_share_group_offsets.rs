//! AlterShareGroupOffsets (KIP-932): starts share-partitions afresh, in a group that has no members.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_share_group_offsets_response::{
    AlterShareGroupOffsetsResponsePartition, AlterShareGroupOffsetsResponseTopic,
};
use kafka_protocol::messages::{AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse};
use lowmark_cluster::{Named, Operation};
use lowmark_groups::{NewOffset, Refusal};

use super::{Api, Context, Declaration, answered_by_partition, error_code};

fn respond(
    request: AlterShareGroupOffsetsRequest,
    mut outcomes: impl Iterator<Item = Result<(), ResponseError>>,
) -> AlterShareGroupOffsetsResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut outcomes).map(|(asked, outcome)| {
            AlterShareGroupOffsetsResponsePartition::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(error_code(&outcome))
                .with_error_message(outcome.err().map(|error| error.to_string().into()))
        });
        let answer = AlterShareGroupOffsetsResponseTopic::default().with_partitions(partitions.collect());
        answer.with_topic_name(topic.topic_name)
    });
    AlterShareGroupOffsetsResponse::default().with_responses(topics.collect())
}

impl Api for AlterShareGroupOffsetsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const NAMES: &'static [Named] = &[Named::Partition, Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.group(&self.group_id, Operation::Read);
        let topics = self.topics.iter().map(|topic| (&topic.topic_name, &topic.partitions));
        call.partitions(topics, Operation::Read, |asked| (asked.partition_index, Some(asked.start_offset)));
    }

    async fn handle(self, cx: &mut Context<'_>) -> AlterShareGroupOffsetsResponse {
        let offsets = self.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|asked| NewOffset {
                topic: &topic.topic_name,
                partition: asked.partition_index,
                offset: asked.start_offset,
                leader_epoch: None,
                metadata: "",
            })
        });
        let offsets: Vec<_> = offsets.collect();
        match cx.coordinate(|groups, now_ms| groups.alter_share_offsets(&self.group_id, &offsets, now_ms)).await {
            Ok(Ok(outcomes)) => {
                let mut response = respond(self, outcomes.into_iter());
                for answer in &mut response.responses {
                    answer.topic_id = cx.cluster.topic(&answer.topic_name).map(|topic| topic.id).unwrap_or_default();
                }
                response
            }
            Ok(Err(Refusal { error, message })) => {
                self.refuse(cx.version, error).with_error_message(Some(message.into()))
            }
            Err(error) => self.refuse(cx.version, error),
        }
    }

    fn refuse(self, _: i16, error: ResponseError) -> AlterShareGroupOffsetsResponse {
        AlterShareGroupOffsetsResponse::default().with_error_code(error.code())
    }

    fn refuse_part(self, _: i16, error: ResponseError) -> AlterShareGroupOffsetsResponse {
        respond(self, std::iter::repeat(Err(error)))
    }

    answered_by_partition! {
        request.topics[topic_name].partitions[partition_index],
        response.responses[topic_name].partitions[partition_index],
        error: error_code,
    }
}
