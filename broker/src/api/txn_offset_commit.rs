//! TxnOffsetCommit. The offsets are stored now, and count once the transaction's marker commits them.
//!
//! v2 brings leader epochs, v3 the member, v4 TRANSACTION_ABORTABLE. v5 stands in for AddOffsetsToTxn, and v6
//! names a wrong group or member epoch as such.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
use lowmark_cluster::{Named, OFFSETS_TOPIC, Operation};
use lowmark_groups::{CommitKind, Committer, NewOffset, PartitionOutcomes, TransactionVersion};
use lowmark_records::Producer;

use super::{Api, Context, Declaration, answered_by_partition, error_code};
use crate::transaction::TransactionalWrite;

async fn commit(cx: &Context<'_>, request: &TxnOffsetCommitRequest) -> Result<PartitionOutcomes, ResponseError> {
    let committer = Committer {
        group_id: &request.group_id,
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_deref(),
        generation: request.generation_id,
        kind: CommitKind::Transactional,
    };
    let offsets = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|asked| NewOffset {
            topic: &topic.name,
            partition: asked.partition_index,
            offset: asked.committed_offset,
            leader_epoch: Some(asked.committed_leader_epoch).filter(|epoch| *epoch != -1),
            metadata: asked.committed_metadata.as_deref().unwrap_or_default(),
        })
    });
    let offsets: Vec<_> = offsets.collect();
    if !offsets.iter().any(|offset| cx.cluster.partition(offset.topic, offset.partition).is_ok()) {
        return Err(ResponseError::UnknownTopicOrPartition);
    }
    let route = cx.route(&request.group_id);
    let write = TransactionalWrite {
        transactional_id: &request.transactional_id,
        producer: Producer { id: request.producer_id.0, epoch: request.producer_epoch },
        topic: OFFSETS_TOPIC,
        partition: cx.offsets_partition(&request.group_id),
        version: cx.transaction_version(5),
    };
    let transactions = &cx.server.transactions;
    // Adding the partition waits for the disk and for markers, so it comes before the groups' lock.
    if write.version == TransactionVersion::V2 {
        cx.server.groups.check_route(route)?;
        transactions.while_open(write, || ()).await?;
    }
    let verify = transactions.while_open(TransactionalWrite { version: TransactionVersion::V1, ..write }, || ());
    cx.server.groups.commit_in_transaction(route, &committer, &offsets, write.producer, verify).await
}

/// Kafka looks for each partition before it asks a coordinator, so one that is unknown keeps that error.
fn refused(cx: &Context<'_>, request: &TxnOffsetCommitRequest, error: ResponseError) -> PartitionOutcomes {
    let mut outcomes = Vec::new();
    for topic in &request.topics {
        for asked in &topic.partitions {
            outcomes.push(match cx.cluster.partition(&topic.name, asked.partition_index) {
                Ok(_) => Err(error),
                Err(unknown) => Err(unknown.code()),
            });
        }
    }
    outcomes
}

/// The coordinators' refusals, in the terms that producers expect of this API.
fn for_producer(error: ResponseError, version: i16) -> ResponseError {
    match error {
        ResponseError::ProducerFenced => ResponseError::InvalidProducerEpoch,
        ResponseError::TransactionAbortable if version < 4 => ResponseError::InvalidTxnState,
        ResponseError::ConcurrentTransactions => ResponseError::CoordinatorNotAvailable,
        ResponseError::StaleMemberEpoch | ResponseError::GroupIdNotFound if version < 6 => {
            ResponseError::IllegalGeneration
        }
        other => other,
    }
}

fn respond(
    request: TxnOffsetCommitRequest,
    mut outcomes: impl Iterator<Item = Result<(), ResponseError>>,
) -> TxnOffsetCommitResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut outcomes).map(|(asked, outcome)| {
            TxnOffsetCommitResponsePartition::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(error_code(&outcome))
        });
        TxnOffsetCommitResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    TxnOffsetCommitResponse::default().with_topics(topics.collect())
}

impl Api for TxnOffsetCommitRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    const NAMES: &'static [Named] = &[Named::Partition, Named::Group, Named::TransactionalId];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.transactional_id(&self.transactional_id, Operation::Write);
        call.group(&self.group_id, Operation::Read);
        call.producer(self.producer_id, self.producer_epoch);
        call.member(&self.member_id, self.generation_id);
        let topics = self.topics.iter().map(|topic| (&topic.name, &topic.partitions));
        call.partitions(topics, Operation::Read, |asked| (asked.partition_index, Some(asked.committed_offset)));
    }

    async fn handle(mut self, cx: &mut Context<'_>) -> TxnOffsetCommitResponse {
        self.topics.retain(|topic| cx.echoes_topic(&topic.name, topic.partitions.len()));
        let outcomes = match commit(cx, &self).await {
            Ok(outcomes) => outcomes,
            Err(error) => refused(cx, &self, error),
        };
        respond(self, outcomes.into_iter().map(|outcome| outcome.map_err(|error| for_producer(error, cx.version))))
    }

    fn refuse(self, _: i16, error: ResponseError) -> TxnOffsetCommitResponse {
        respond(self, std::iter::repeat(Err(error)))
    }

    answered_by_partition! {
        request.topics[name].partitions[partition_index],
        response.topics[name].partitions[partition_index],
    }
}
