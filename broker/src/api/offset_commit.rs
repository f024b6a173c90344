//! OffsetCommit. The reply waits until the offsets are durable.
//!
//! v2 to v4 carry a retention time, v6 brings leader epochs, v7 static members, v9 KIP-848 members. v1, which Kafka 4
//! dropped, is served because older releases of sarama send it without asking.

use std::ops::RangeInclusive;

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use lowmark_cluster::{Named, Operation};
use lowmark_groups::{CommitKind, Committer, NewOffset};
use lowmark_proto::guard::{WireError, decode_request};

use super::{Api, Context, Declaration, Exchange, answered_by_partition, error_code};
use crate::connection::{Closed, Reply};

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

/// Copies a request from one layout into another, field by field.
struct Transcriber<'a> {
    rest: &'a [u8],
    out: Vec<u8>,
}

impl Transcriber<'_> {
    fn copy(&mut self, length: usize) -> Option<&[u8]> {
        let field = self.rest.split_off(..length)?;
        self.out.put_slice(field);
        Some(field)
    }

    fn copy_i32(&mut self) -> Option<i32> {
        Some(self.copy(4)?.get_i32())
    }

    fn copy_string(&mut self) -> Option<()> {
        let length = self.copy(2)?.get_i16();
        self.copy(length.max(0) as usize).map(drop)
    }
}

/// v1 is v2 without the retention time, and with a commit time after each offset, which is dropped.
fn v1_as_v2(body: &[u8]) -> Option<Bytes> {
    let mut fields = Transcriber { rest: body, out: Vec::new() };
    let (_group, _generation, _member) = (fields.copy_string()?, fields.copy_i32()?, fields.copy_string()?);
    fields.out.put_i64(DEFAULT_RETENTION);
    for _ in 0..fields.copy_i32()? {
        fields.copy_string()?;
        for _ in 0..fields.copy_i32()? {
            let _partition_and_offset = fields.copy(12)?;
            let _commit_time = fields.rest.split_off(..8)?;
            fields.copy_string()?;
        }
    }
    Some(fields.out.into())
}

impl Api for OffsetCommitRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=9;
    const NAMES: &'static [Named] = &[Named::Partition, Named::Group];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.group(&self.group_id, Operation::Read);
        call.member(&self.member_id, self.generation_id_or_member_epoch);
        let topics = self.topics.iter().map(|topic| (&topic.name, &topic.partitions));
        call.partitions(topics, Operation::Read, |asked| (asked.partition_index, Some(asked.committed_offset)));
    }

    fn read_request(mut body: Bytes, version: i16) -> Result<Self, WireError> {
        if version == 1 {
            body = v1_as_v2(&body).ok_or_else(|| WireError::Malformed("it is cut short".into()))?;
        }
        decode_request(&mut body, version.max(2))
    }

    fn write_reply(exchange: &Exchange, response: &OffsetCommitResponse) -> Result<Reply, Closed> {
        exchange.reply_at(exchange.version.max(2), response)
    }

    async fn handle(self, cx: &mut Context<'_>) -> OffsetCommitResponse {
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
                leader_epoch: Some(asked.committed_leader_epoch).filter(|epoch| *epoch >= 0),
                metadata: asked.committed_metadata.as_deref().unwrap_or_default(),
            })
        });
        let offsets: Vec<_> = offsets.collect();
        match cx.coordinate(|groups, now_ms| groups.commit_offsets(&committer, &offsets, now_ms)).await {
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
