//! What ShareFetch and ShareAcknowledge share.

use std::collections::BTreeMap;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::GroupId;
use kafka_protocol::protocol::StrBytes;
use lowmark_cluster::{Leader, Operation, PartitionError};
use lowmark_groups::{AcknowledgeType, Acknowledgement, MAX_SHARE_MEMBER_ID_BYTES, PartitionId, Refusal};
use uuid::Uuid;

use super::{Context, Declaration, Key};
use crate::share::{SessionKey, ShareReader, refusal};

/// The version that brings `record_limit` (KIP-1206) and renewed locks (KIP-1222).
pub(super) const RENEWALS_FROM: i16 = 2;

/// The tag under which the adapters pass on the fields that the codec lacks.
pub(super) const ADAPTED_FIELDS: i32 = 0;

/// One acknowledgement batch as the wire has it: first offset, last offset, and one type for all or for each.
pub(super) type WireBatch<'a> = (i64, i64, &'a [i8]);

/// A byte of the fields that the adapter passed on, or 0 in a version that has none.
pub(super) fn adapted_byte(tagged_fields: &BTreeMap<i32, Bytes>, version: i16, position: usize) -> u8 {
    match tagged_fields.get(&ADAPTED_FIELDS) {
        Some(fields) if version >= RENEWALS_FROM => fields.get(position).copied().unwrap_or(0),
        _ => 0,
    }
}

pub(super) fn topic_key(topic_id: Uuid) -> Key<'static> {
    Key::topic("").or_id(topic_id)
}

pub(super) fn declare(
    call: &mut Declaration<'_>,
    group_id: &Option<GroupId>,
    member_id: &Option<StrBytes>,
    partitions: impl Iterator<Item = PartitionId>,
) {
    call.group(group_id.as_ref().map_or("", |id| id.as_str()), Operation::Read);
    call.member(member_id.as_deref().unwrap_or_default(), -1);
    for (topic_id, index) in partitions {
        call.add(call.topic("", topic_id, Operation::Read).partition(index, None));
    }
}

/// The wire's error code and message for an outcome.
pub(super) fn code_and_message<T>(outcome: &Result<T, Refusal>) -> (i16, Option<StrBytes>) {
    match outcome {
        Ok(_) => (0, None),
        Err(refusal) => (refusal.error.code(), Some(refusal.message.clone().into())),
    }
}

/// Checks one partition's batches, and splits them where the type changes.
pub(super) fn acknowledgements<'a>(
    batches: impl Iterator<Item = WireBatch<'a>>,
    may_renew: bool,
) -> Result<Vec<Acknowledgement>, Refusal> {
    let invalid = |message: &str| Refusal::new(ResponseError::InvalidRequest, message);
    let mut all = Vec::<Acknowledgement>::new();
    for (first, last, types) in batches {
        let earliest = all.last().map_or(0, |before| before.offsets.end - 1);
        if first < earliest || last < first || last == i64::MAX {
            return Err(invalid("The acknowledged offsets must ascend."));
        }
        if types.len() != 1 && types.len() as i64 != last - first + 1 {
            return Err(invalid("There must be one acknowledge type for the batch, or one for each offset."));
        }
        let mut start = first;
        for run in types.chunk_by(|a, b| a == b) {
            let kind = match run[0] {
                0 => AcknowledgeType::Gap,
                1 => AcknowledgeType::Accept,
                2 => AcknowledgeType::Release,
                3 => AcknowledgeType::Reject,
                4 if may_renew => AcknowledgeType::Renew,
                other => return Err(invalid(&format!("The request may not have the acknowledge type {other}."))),
            };
            let end = if types.len() == 1 { last + 1 } else { start + run.len() as i64 };
            all.push(Acknowledgement { offsets: start..end, kind });
            start = end;
        }
    }
    Ok(all)
}

impl Context<'_> {
    pub(super) fn share_session(
        &self,
        group_id: &Option<GroupId>,
        member_id: &Option<StrBytes>,
    ) -> Result<SessionKey, ResponseError> {
        match (group_id, member_id) {
            (Some(group_id), Some(member_id))
                if group_id.len() <= i16::MAX as usize
                    && (1..=MAX_SHARE_MEMBER_ID_BYTES).contains(&member_id.len()) =>
            {
                let broker = self.session.broker;
                Ok(SessionKey { broker, group_id: group_id.as_str().into(), member_id: member_id.as_str().into() })
            }
            _ => Err(ResponseError::InvalidRequest),
        }
    }

    pub(super) fn share_reader<'a>(&'a self, key: &'a SessionKey) -> ShareReader<'a> {
        ShareReader { cluster: &self.server.cluster, groups: &self.server.groups, key }
    }

    /// Applies each partition's acknowledgements. It gives an outcome for each, and the group's lock duration.
    pub(super) async fn acknowledge(
        &self,
        key: &SessionKey,
        asked: Vec<(PartitionId, Result<Vec<Acknowledgement>, Refusal>)>,
    ) -> (BTreeMap<PartitionId, Result<(), Refusal>>, i32) {
        let reader = self.share_reader(key);
        let applied = reader.step(|coordinator, now_ms| {
            let outcomes = asked.iter().map(|(id, acknowledgements)| {
                let outcome = match (reader.find(*id), acknowledgements) {
                    (Err(error @ PartitionError::UnknownTopicId), _) | (Err(error), Ok(_)) => Err(refusal(error)),
                    (_, Err(malformed)) => Err(malformed.clone()),
                    (Ok(partition), Ok(sound)) => {
                        coordinator.acknowledge(&reader.access(*id, &partition), sound, now_ms)
                    }
                };
                (*id, outcome)
            });
            (outcomes.collect(), coordinator.config_of(&key.group_id).share.lock_duration_ms)
        });
        applied.await.unwrap_or_else(|refusal| (asked.iter().map(|(id, _)| (*id, Err(refusal.clone()))).collect(), 0))
    }

    /// The leader's id and epoch, if this broker is not it (KIP-951).
    pub(super) fn new_leader(&self, key: &SessionKey, id: PartitionId) -> Option<(i32, i32)> {
        let Leader { broker, epoch } = self.share_reader(key).find(id).err()?.leader_hint()?;
        Some((broker?, epoch))
    }
}
