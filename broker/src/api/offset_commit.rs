//! OffsetCommit. The reply waits until the offsets are durable.
//!
//! v2 to v4 carry a retention time, v6 brings leader epochs, v7 static members, v9 KIP-848 members.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use lowmark_cluster::{Named, Operation};
use lowmark_groups::{CommitKind, Committer, NewOffset};

use super::{Api, Context, Declaration, answered_by_partition, error_code};

const DEFAULT_RETENTION: i64 = -1;

fn respond(
    request: OffsetCommitRequest,
    mut outcomes: impl Iterator<Item = Result<(), ResponseError>>,
) -> OffsetCommitResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut outcomes).map(|(asked, outcome)| {
            OffsetCommitResponsePartition::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(error_code(&outcome))
        });
        OffsetCommitResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    OffsetCommitResponse::default().with_topics(topics.collect())
}

impl Api for OffsetCommitRequest {
    const VERSIONS: RangeInclusive<i16> = 2..=9;
    const NAMES: &'static [Named] = &[Named::Partition, Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.group(&self.group_id, Operation::Read);
        call.member(&self.member_id, self.generation_id_or_member_epoch);
        let topics = self.topics.iter().map(|topic| (&topic.name, &topic.partitions));
        call.partitions(topics, Operation::Read, |asked| (asked.partition_index, Some(asked.committed_offset)));
    }

    async fn handle(mut self, cx: &mut Context<'_>) -> OffsetCommitResponse {
        self.topics.retain(|topic| cx.echoes_topic(&topic.name, topic.partitions.len()));
        let retention_ms = Some(self.retention_time_ms).filter(|ms| *ms != DEFAULT_RETENTION);
        let committer = Committer {
            group_id: &self.group_id,
            member_id: &self.member_id,
            instance_id: self.group_instance_id.as_deref(),
            generation: self.generation_id_or_member_epoch,
            kind: CommitKind::Plain { version: cx.version, retention_ms },
        };
        let offsets = self.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|asked| NewOffset {
                topic: &topic.name,
                partition: asked.partition_index,
                offset: asked.committed_offset,
                leader_epoch: Some(asked.committed_leader_epoch).filter(|epoch| *epoch != -1),
                metadata: asked.committed_metadata.as_deref().unwrap_or_default(),
            })
        });
        let offsets: Vec<_> = offsets.collect();
        match cx.server.groups.commit(cx.route(&self.group_id), &committer, &offsets).await {
            Ok(outcomes) => respond(self, outcomes.into_iter()),
            Err(error) => self.refuse(cx.version, error),
        }
    }

    fn refuse(self, _: i16, error: ResponseError) -> OffsetCommitResponse {
        respond(self, std::iter::repeat(Err(error)))
    }

    answered_by_partition! {
        request.topics[name].partitions[partition_index],
        response.topics[name].partitions[partition_index],
    }
}
