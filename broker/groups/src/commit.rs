//! Committing, fetching and deleting offsets.

use kafka_protocol::ResponseError;

use crate::coordinator::Group;
use crate::offsets::{Slot, Usage};
use crate::record::{FIXED_BYTES, MAX_STORED_BYTES, MAX_STRING_BYTES};
use crate::step::check_group_id;
use crate::{CommittedOffset, Coordinator, Record};

/// One outcome for each partition of a request, in its order.
pub type PartitionOutcomes = Vec<Result<(), ResponseError>>;

/// On whose behalf offsets are committed. A tool that is no member has an empty `member_id` and generation -1.
#[derive(Clone, Copy, Debug)]
pub struct Committer<'a> {
    /// The group.
    pub group_id: &'a str,
    /// The member.
    pub member_id: &'a str,
    /// Its static identity.
    pub instance_id: Option<&'a str>,
    /// The classic generation, or the member epoch.
    pub generation: i32,
    /// How the offsets arrive.
    pub kind: CommitKind,
}

/// How offsets arrive, which decides the checks that they meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitKind {
    /// OffsetCommit.
    Plain {
        /// The request's version.
        version: i16,
        /// The client's own retention for these offsets.
        retention_ms: Option<i64>,
    },
    /// TxnOffsetCommit.
    Transactional,
    /// From inside the broker: accepted whatever the group's members are doing.
    Forced,
}

/// An offset to commit.
#[derive(Clone, Copy, Debug)]
pub struct NewOffset<'a> {
    /// The topic.
    pub topic: &'a str,
    /// The partition.
    pub partition: i32,
    /// The next offset to read.
    pub offset: i64,
    /// The leader epoch of the last record read.
    pub leader_epoch: Option<i32>,
    /// The client's note.
    pub metadata: &'a str,
}

/// One group's part of an OffsetFetch.
#[derive(Clone, Debug)]
pub struct OffsetQuery<'a> {
    /// The group.
    pub group_id: &'a str,
    /// Checked, with the epoch, in KIP-848 groups only.
    pub member_id: Option<&'a str>,
    /// -1 from tools.
    pub member_epoch: i32,
    /// Topics with their partitions; `None` asks for all that have an offset.
    pub topics: Option<Vec<(&'a str, &'a [i32])>>,
    /// Refuse partitions that an open transaction has committed to.
    pub require_stable: bool,
}

/// A partition and what the group holds for it.
pub type FetchedOffset<'a> = (i32, Result<Option<&'a CommittedOffset>, ResponseError>);

impl Committer<'_> {
    pub(crate) fn is_anonymous(&self) -> bool {
        self.generation < 0 && self.member_id.is_empty() && self.instance_id.is_none()
    }
}

impl Coordinator {
    /// Commits offsets outside a transaction.
    pub fn commit_offsets(&mut self, committer: &Committer, offsets: &[NewOffset], now_ms: i64) -> PartitionOutcomes {
        if committer.kind == CommitKind::Forced && self.is_share_group(committer.group_id) {
            return self.set_share_offsets(committer.group_id, offsets, now_ms);
        }
        let (outcomes, records) = self.plan_commit(committer, offsets, now_ms);
        if !records.is_empty() {
            self.step(committer.group_id, now_ms, |group, step| {
                if let Group::Classic(group) = group {
                    group.keep_alive(committer.member_id, step);
                }
            });
        }
        self.write(records);
        outcomes
    }

    /// Judges a commit and changes nothing. A transaction's records may still be refused by the log (its producer may
    /// be fenced), so the caller appends them first and then [`apply`](Self::apply)s them.
    pub fn plan_commit(
        &self,
        committer: &Committer,
        offsets: &[NewOffset],
        now_ms: i64,
    ) -> (PartitionOutcomes, Vec<Record>) {
        let admitted =
            self.check_committer(committer, offsets).and_then(|()| self.check_commit_size(committer, offsets));
        let expire_ms = match committer.kind {
            CommitKind::Plain { retention_ms: Some(retention_ms), .. } => Some(now_ms.saturating_add(retention_ms)),
            _ => None,
        };
        let mut records = Vec::new();
        let outcomes = offsets.iter().map(|new| {
            if !self.topics.has_partition(new.topic, new.partition) {
                return Err(ResponseError::UnknownTopicOrPartition);
            }
            admitted?;
            // Kafka measures a Java string.
            if new.metadata.len() > MAX_STRING_BYTES
                || new.metadata.encode_utf16().count() > self.config.offset_metadata_max_bytes
            {
                return Err(ResponseError::OffsetMetadataTooLarge);
            }
            let value = CommittedOffset {
                offset: new.offset,
                leader_epoch: new.leader_epoch,
                metadata: new.metadata.to_owned(),
                commit_ms: now_ms,
                expire_ms,
                topic_id: self.topics.get(new.topic).map(|info| info.id),
            };
            records.push(Record::offset(committer.group_id, new.topic, new.partition, Some(value)));
            Ok(())
        });
        (outcomes.collect(), records)
    }

    /// A commit that only replaces offsets with ones no larger passes at any limit.
    fn check_commit_size(&self, committer: &Committer, offsets: &[NewOffset]) -> Result<(), ResponseError> {
        let group_id = committer.group_id;
        let pending = committer.kind == CommitKind::Transactional;
        let mut stored_bytes = 0;
        let mut growth = Usage::default();
        for new in offsets {
            stored_bytes += FIXED_BYTES + group_id.len() + new.topic.len() + new.metadata.len().min(MAX_STRING_BYTES);
            if self.topics.has_partition(new.topic, new.partition) && new.metadata.len() <= MAX_STRING_BYTES {
                let own = self.offsets.growth(group_id, new.topic, new.partition, new.metadata, pending);
                growth.count += own.count;
                growth.bytes += own.bytes;
            }
        }
        let usage = self.offsets.usage();
        let (limit, value) = if stored_bytes > MAX_STORED_BYTES {
            ("the size of one commit", MAX_STORED_BYTES)
        } else if growth.count > self.config.max_offsets.saturating_sub(usage.count) {
            ("max.committed.offsets", self.config.max_offsets)
        } else if growth.bytes > self.config.max_offset_bytes.saturating_sub(usage.bytes) {
            ("max.committed.offset.bytes", self.config.max_offset_bytes)
        } else {
            return self.check_room_for_group(group_id).or(Err(ResponseError::InvalidCommitOffsetSize));
        };
        tracing::warn!(group = ?group_id, "refused a commit: it would pass the limit on {limit}, {value}");
        Err(ResponseError::InvalidCommitOffsetSize)
    }

    fn check_committer(&self, committer: &Committer, offsets: &[NewOffset]) -> Result<(), ResponseError> {
        // Kafka still takes plain commits for the group named "".
        if !committer.group_id.is_empty() || committer.kind == CommitKind::Transactional {
            check_group_id(committer.group_id)?;
        }
        match (self.groups.get(committer.group_id), committer.kind) {
            (_, CommitKind::Forced) => Ok(()),
            (Some(Group::Classic(group)), _) => group.check_commit(committer),
            (Some(Group::Consumer(group)), _) => {
                let known = offsets.iter().filter(|new| self.topics.has_partition(new.topic, new.partition));
                let partitions = known.filter_map(|new| Some((self.topics.get(new.topic)?.id, new.partition)));
                group.check_commit(committer, partitions, &self.config)
            }
            (Some(Group::Share(_)), _) => Err(ResponseError::GroupIdNotFound),
            (None, _) if committer.generation < 0 => Ok(()),
            (None, CommitKind::Plain { version: 9.., .. } | CommitKind::Transactional) => {
                Err(ResponseError::GroupIdNotFound)
            }
            (None, _) => Err(ResponseError::IllegalGeneration),
        }
    }

    /// A group's offsets, by topic. An unknown group has none, which is no error.
    pub fn fetch_offsets<'a>(
        &'a self,
        query: &OffsetQuery,
    ) -> Result<Vec<(String, Vec<FetchedOffset<'a>>)>, ResponseError> {
        if let Some(Group::Consumer(group)) = self.groups.get(query.group_id) {
            group.check_fetch(query.member_id, query.member_epoch)?;
        }
        let read = |slot: Option<&'a Slot>| match slot {
            Some(slot) if query.require_stable && slot.is_pending() => Err(ResponseError::UnstableOffsetCommit),
            slot => Ok(slot.and_then(Slot::committed)),
        };
        let Some(topics) = &query.topics else {
            let slots: Vec<_> =
                self.offsets.of(query.group_id).filter(|(.., slot)| slot.committed().is_some()).collect();
            let by_topic = slots.chunk_by(|a, b| a.0 == b.0).map(|slots| {
                (
                    slots[0].0.to_owned(),
                    slots.iter().map(|&(_, partition, slot)| (partition, read(Some(slot)))).collect(),
                )
            });
            return Ok(by_topic.collect());
        };
        let by_topic = topics.iter().map(|&(topic, partitions)| {
            let fetch = |&partition| (partition, read(self.offsets.get(query.group_id, topic, partition)));
            (topic.to_owned(), partitions.iter().map(fetch).collect())
        });
        Ok(by_topic.collect())
    }

    /// Deletes the offsets of partitions whose topic the group does not subscribe to.
    pub fn delete_offsets(
        &mut self,
        group_id: &str,
        partitions: &[(&str, i32)],
    ) -> Result<PartitionOutcomes, ResponseError> {
        check_group_id(group_id)?;
        let group = self.groups.get(group_id).ok_or(ResponseError::GroupIdNotFound)?;
        if matches!(group, Group::Share(_)) {
            return Err(ResponseError::GroupIdNotFound);
        }
        if matches!(group, Group::Classic(group) if !group.is_empty() && !group.is_of_consumers()) {
            return Err(ResponseError::NonEmptyGroup);
        }
        let mut tombstones = Vec::new();
        let outcomes = partitions.iter().map(|&(topic, partition)| {
            if !self.topics.has_partition(topic, partition) {
                return Err(ResponseError::UnknownTopicOrPartition);
            }
            if group.is_subscribed_to(topic) {
                return Err(ResponseError::GroupSubscribedToTopic);
            }
            if self.offsets.get(group_id, topic, partition).is_some() {
                tombstones.push(Record::offset(group_id, topic, partition, None));
            }
            Ok(())
        });
        let outcomes = outcomes.collect();
        self.write(tombstones);
        Ok(outcomes)
    }
}
