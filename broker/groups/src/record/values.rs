//! The value layouts. Each comment names the schema in Kafka's `group-coordinator` module.

use std::collections::BTreeMap;

use bytes::Bytes;
use uuid::Uuid;

use super::wire::{DecodeError, Decoded, Reader, Writer};
use crate::classic::{Profile, Snapshot, StoredMember};
use crate::consumer::{ClassicTerms, Current, Partitions, Progress, Subscription, by_topic};
use crate::{CommittedOffset, TopicInfo, Topics};

pub(super) trait Value: Sized {
    fn encode(&self) -> Bytes;
    fn decode(bytes: &[u8]) -> Decoded<Self>;
}

/// OffsetCommitValue 3, or 1 to hold an expiry time. The topic id is no part of it.
impl Value for CommittedOffset {
    fn encode(&self) -> Bytes {
        let mut writer = Writer::plain(if self.expire_ms.is_some() { 1 } else { 3 });
        writer.i64(self.offset);
        match self.expire_ms {
            Some(expire_ms) => writer.string(&self.metadata).i64(self.commit_ms).i64(expire_ms),
            None => writer.i32(self.leader_epoch.unwrap_or(-1)).string(&self.metadata).i64(self.commit_ms),
        };
        writer.finish()
    }

    fn decode(bytes: &[u8]) -> Decoded<Self> {
        let mut reader = Reader::plain(bytes);
        let version = reader.i16()?;
        if !matches!(version, 1 | 3) {
            return Err(DecodeError::UnknownVersion(version));
        }
        Ok(Self {
            offset: reader.i64()?,
            leader_epoch: if version == 3 { Some(reader.i32()?).filter(|epoch| *epoch != -1) } else { None },
            metadata: reader.string()?,
            commit_ms: reader.i64()?,
            expire_ms: if version == 1 { Some(reader.i64()?) } else { None },
            topic_id: None,
        })
    }
}

/// GroupMetadataValue 3.
impl Value for Snapshot {
    fn encode(&self) -> Bytes {
        Writer::plain(3)
            .string(&self.protocol_type)
            .i32(self.generation)
            .nullable_string(self.protocol.as_deref())
            .nullable_string(self.leader.as_deref())
            .i64(self.changed_ms.unwrap_or(-1))
            .array(&self.members, |writer, StoredMember { id, profile, metadata, assignment }| {
                writer.string(id).nullable_string(profile.instance_id.as_deref());
                writer.string(&profile.client_id).string(&profile.client_host);
                writer.i32(profile.rebalance_timeout_ms).i32(profile.session_timeout_ms);
                writer.bytes(metadata).bytes(assignment)
            })
            .finish()
    }

    fn decode(bytes: &[u8]) -> Decoded<Self> {
        let mut reader = Reader::plain(bytes);
        reader.expect_version(3)?;
        Ok(Self {
            protocol_type: reader.string()?,
            generation: reader.i32()?,
            protocol: reader.nullable_string()?,
            leader: reader.nullable_string()?,
            changed_ms: Some(reader.i64()?).filter(|ms| *ms != -1),
            members: reader.array(|reader| {
                Ok(StoredMember {
                    id: reader.string()?,
                    profile: Profile {
                        instance_id: reader.nullable_string()?,
                        client_id: reader.string()?,
                        client_host: reader.string()?,
                        rebalance_timeout_ms: reader.i32()?,
                        session_timeout_ms: reader.i32()?,
                    },
                    metadata: reader.bytes()?,
                    assignment: reader.bytes()?,
                })
            })?,
        })
    }
}

/// ConsumerGroupMetadataValue 0 and ConsumerGroupTargetAssignmentMetadataValue 0: an epoch.
impl Value for i32 {
    fn encode(&self) -> Bytes {
        Writer::flexible(0).i32(*self).no_tags().finish()
    }

    fn decode(bytes: &[u8]) -> Decoded<Self> {
        open(bytes)?.i32()
    }
}

/// ConsumerGroupPartitionMetadataValue 0, with no racks.
impl Value for Topics {
    fn encode(&self) -> Bytes {
        Writer::flexible(0)
            .array(self, |writer, (name, info)| {
                writer.uuid(info.id).string(name).i32(info.partitions).array([0; 0], Writer::i32).no_tags()
            })
            .no_tags()
            .finish()
    }

    fn decode(bytes: &[u8]) -> Decoded<Self> {
        open(bytes)?.array(|reader| {
            let (id, name, partitions) = (reader.uuid()?, reader.string()?, reader.i32()?);
            reader.array::<(), ()>(|_racks| Err(DecodeError::Malformed))?;
            reader.tags()?;
            Ok((name, TopicInfo { id, partitions }))
        })
    }
}

/// ConsumerGroupMemberMetadataValue 0.
impl Value for Subscription {
    fn encode(&self) -> Bytes {
        let mut writer = Writer::flexible(0);
        writer
            .nullable_string(self.instance_id.as_deref())
            .nullable_string(self.rack_id.as_deref())
            .string(&self.client_id)
            .string(&self.client_host)
            .array(&self.topics, |writer, topic| writer.string(topic))
            .string(&self.regex)
            .i32(self.rebalance_timeout_ms)
            .nullable_string(self.assignor.as_deref());
        match &self.classic {
            Some(terms) => writer.first_tag(|writer| write_terms(writer, terms)).finish(),
            None => writer.no_tags().finish(),
        }
    }

    fn decode(bytes: &[u8]) -> Decoded<Self> {
        let mut reader = open(bytes)?;
        Ok(Self {
            instance_id: reader.nullable_string()?,
            rack_id: reader.nullable_string()?,
            client_id: reader.string()?,
            client_host: reader.string()?,
            topics: reader.array(Reader::string)?,
            regex: reader.nullable_string()?.unwrap_or_default(),
            rebalance_timeout_ms: reader.i32()?,
            assignor: reader.nullable_string()?,
            classic: reader.tags()?.map(read_terms).transpose()?,
        })
    }
}

/// ConsumerGroupTargetAssignmentMemberValue 0.
impl Value for Partitions {
    fn encode(&self) -> Bytes {
        write_partitions(&mut Writer::flexible(0), self).no_tags().finish()
    }

    fn decode(bytes: &[u8]) -> Decoded<Self> {
        read_partitions(&mut open(bytes)?)
    }
}

/// ConsumerGroupCurrentMemberAssignmentValue 0.
impl Value for Current {
    fn encode(&self) -> Bytes {
        let mut writer = Writer::flexible(0);
        writer.i32(self.epoch).i32(self.previous_epoch).i8(self.progress as i8);
        for partitions in [&self.assigned, &self.revoking] {
            writer.array(by_topic(partitions), |writer, (id, indexes)| {
                let epochs = indexes.iter().map(|index| self.held_since[&(id, *index)]);
                writer.uuid(id).array(indexes.iter().copied(), Writer::i32);
                writer.first_tag(|writer| writer.array(epochs, Writer::i32))
            });
        }
        writer.no_tags().finish()
    }

    fn decode(bytes: &[u8]) -> Decoded<Self> {
        let mut reader = open(bytes)?;
        let epoch = reader.i32()?;
        let previous_epoch = reader.i32()?;
        let progress = match reader.i8()? {
            0 => Progress::Stable,
            1 => Progress::Revoking,
            2 => Progress::AwaitingRelease,
            _ => return Err(DecodeError::Malformed),
        };
        let assigned = read_held(&mut reader, epoch)?;
        let revoking = read_held(&mut reader, epoch)?;
        Ok(Self {
            epoch,
            previous_epoch,
            progress,
            assigned: assigned.keys().copied().collect(),
            revoking: revoking.keys().copied().collect(),
            held_since: assigned.into_iter().chain(revoking).collect(),
        })
    }
}

/// Partitions with the epoch at which each was assigned. The first release stored none, so `member_epoch` stands in.
fn read_held(reader: &mut Reader, member_epoch: i32) -> Decoded<BTreeMap<(Uuid, i32), i32>> {
    let mut held = BTreeMap::new();
    reader.array::<(), ()>(|reader| {
        let id = reader.uuid()?;
        let indexes: Vec<_> = reader.array(Reader::i32)?;
        let epochs: Vec<_> = match reader.tags()? {
            Some(field) => Reader::flexible(field).array(Reader::i32)?,
            None => Vec::new(),
        };
        let epochs = epochs.into_iter().chain(std::iter::repeat(member_epoch));
        held.extend(indexes.into_iter().map(|index| (id, index)).zip(epochs));
        Ok(())
    })?;
    Ok(held)
}

pub(super) fn open(bytes: &[u8]) -> Decoded<Reader<'_>> {
    let mut reader = Reader::flexible(bytes);
    reader.expect_version(0)?;
    Ok(reader)
}

fn write_terms<'w>(writer: &'w mut Writer, terms: &ClassicTerms) -> &'w mut Writer {
    let not_null = 1;
    writer.i8(not_null).i32(terms.session_timeout_ms);
    writer.array(&terms.protocols, |writer, (name, metadata)| writer.string(name).bytes(metadata).no_tags()).no_tags()
}

fn read_terms(bytes: &[u8]) -> Decoded<ClassicTerms> {
    let mut reader = Reader::flexible(bytes);
    let (_not_null, session_timeout_ms) = (reader.i8()?, reader.i32()?);
    let protocols = reader.array(|reader| {
        let protocol = (reader.string()?, reader.bytes()?);
        reader.tags()?;
        Ok(protocol)
    })?;
    Ok(ClassicTerms { session_timeout_ms, protocols })
}

pub(super) fn write_partitions<'w>(writer: &'w mut Writer, partitions: &Partitions) -> &'w mut Writer {
    writer.array(by_topic(partitions), |writer, (id, indexes)| writer.uuid(id).array(indexes, Writer::i32).no_tags())
}

pub(super) fn read_partitions(reader: &mut Reader) -> Decoded<Partitions> {
    let topics: Vec<Vec<_>> = reader.array(|reader| {
        let id = reader.uuid()?;
        let partitions = reader.array(|reader| Ok((id, reader.i32()?)))?;
        reader.tags()?;
        Ok(partitions)
    })?;
    Ok(topics.into_iter().flatten().collect())
}
