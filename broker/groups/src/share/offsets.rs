//! A share group's start offsets: showing, setting and deleting them, and where a new share-partition starts.

use std::str::FromStr;

use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::group::PARTITION_BYTES;
use super::partition::NO_START;
use super::{PartitionId, ShareChange, ShareGroup, StoredPartition, check_share_group_id};
use crate::coordinator::Group;
use crate::topics::Catalog;
use crate::{CommittedOffset, Coordinator, NewOffset, OffsetSummary, PartitionOutcomes, Refusal};

/// `share.auto.offset.reset`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetReset {
    /// At the end of the log.
    Latest,
    /// At its start.
    Earliest,
    /// At the first record that is at most this many milliseconds old.
    ByDuration(i64),
}

/// How far a share group has come in a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShareOffset {
    /// The topic's name.
    pub topic: String,
    /// Its id.
    pub topic_id: Uuid,
    /// The partition.
    pub partition: i32,
    /// Every record below this is done with. It is -1 until the partition is first read.
    pub start: i64,
    /// As Kafka reports it. There is none from the first read until a delivery ends.
    pub reported: Option<ShareProgress>,
}

/// A share-partition when a delivery last ended. Kafka stores that before it moves the start, so the start trails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShareProgress {
    /// The start offset.
    pub start: i64,
    /// How many records from there on were done with.
    pub done: i64,
}

impl FromStr for OffsetReset {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text {
            "latest" => Ok(Self::Latest),
            "earliest" => Ok(Self::Earliest),
            _ => text.strip_prefix("by_duration:").and_then(duration_ms).map(Self::ByDuration).ok_or(()),
        }
    }
}

/// Reads ISO 8601's `PnDTnHnMn.nS`.
fn duration_ms(text: &str) -> Option<i64> {
    let pattern = r"(?i-u)^P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d{0,9})?)S)?)?$";
    let parts = regex::Regex::new(pattern).ok()?.captures(text)?;
    let units_ms = [86_400_000.0, 3_600_000.0, 60_000.0, 1_000.0];
    let given = parts.iter().skip(1).zip(units_ms);
    let given = given.filter_map(|(number, unit_ms)| Some(number?.as_str().parse::<f64>().ok()? * unit_ms));
    given.reduce(|total, part| total + part).map(|total| total as i64)
}

impl ShareGroup {
    /// In order of topic and partition, without deleted topics.
    fn offsets(&self, topics: &Catalog) -> Vec<ShareOffset> {
        let offsets = self.partitions().iter().filter_map(|(&(topic_id, partition), state)| {
            let topic = topics.name_of(topic_id)?.to_owned();
            Some(ShareOffset { topic, topic_id, partition, start: state.start(), reported: state.reported })
        });
        let mut offsets: Vec<_> = offsets.collect();
        offsets.sort_by(|a, b| a.topic.cmp(&b.topic));
        offsets
    }

    pub fn offset_summaries(&self, topics: &Catalog) -> Vec<OffsetSummary> {
        let started = self.offsets(topics).into_iter().filter(|offset| offset.start != NO_START);
        let summaries = started.map(|offset| OffsetSummary {
            topic: offset.topic,
            partition: offset.partition,
            committed: CommittedOffset {
                offset: offset.start,
                leader_epoch: None,
                metadata: String::new(),
                commit_ms: -1,
                expire_ms: None,
                topic_id: Some(offset.topic_id),
            },
        });
        summaries.collect()
    }

    pub(super) fn partitions_where(&self, chosen: impl Fn(PartitionId) -> bool) -> Vec<PartitionId> {
        self.partitions().keys().copied().filter(|&id| chosen(id)).collect()
    }

    fn check_is_empty(&self) -> Result<(), Refusal> {
        if self.is_empty() {
            Ok(())
        } else {
            Err(Refusal::new(ResponseError::NonEmptyGroup, "The group is not empty."))
        }
    }
}

impl Coordinator {
    /// The start offsets of a share group, in order of topic and partition. Any other group has none.
    pub fn share_offsets(&self, group_id: &str) -> Vec<ShareOffset> {
        match self.groups.get(group_id) {
            Some(Group::Share(group)) => group.offsets(&self.topics),
            _ => Vec::new(),
        }
    }

    /// AlterShareGroupOffsets. The group must have no members. It is created if any of the partitions exists.
    pub fn alter_share_offsets(
        &mut self,
        group_id: &str,
        offsets: &[NewOffset],
        now_ms: i64,
    ) -> Result<PartitionOutcomes, Refusal> {
        check_share_group_id(group_id)?;
        let exists = |new: &NewOffset| {
            self.topics.get(new.topic).is_some_and(|info| (0..info.partitions).contains(&new.partition))
        };
        if !self.groups.contains_key(group_id) && !offsets.iter().any(exists) {
            return Ok(vec![Err(ResponseError::UnknownTopicOrPartition); offsets.len()]);
        }
        self.create_share_group(group_id)?;
        self.share_step(group_id, now_ms, |group, _| group.check_is_empty())??;
        Ok(self.set_share_offsets(group_id, offsets, now_ms))
    }

    /// Starts these share-partitions afresh, forgetting their locks and delivery counts. After an offset of -1,
    /// `share.auto.offset.reset` decides.
    pub(crate) fn set_share_offsets(
        &mut self,
        group_id: &str,
        offsets: &[NewOffset],
        now_ms: i64,
    ) -> PartitionOutcomes {
        let outcomes = offsets.iter().map(|new| {
            let topic = self.topics.get(new.topic).filter(|info| (0..info.partitions).contains(&new.partition));
            let id = (topic.ok_or(ResponseError::UnknownTopicOrPartition)?.id, new.partition);
            let stored = Some(StoredPartition { start: new.offset, runs: Vec::new() });
            let outcome = self.share_step(group_id, now_ms, |group, step| {
                if !group.partitions().contains_key(&id) {
                    step.check_room(0, PARTITION_BYTES)?;
                }
                group.write(ShareChange::Partition(id, stored), step);
                Ok(())
            });
            outcome.flatten().map_err(|refusal| refusal.error)
        });
        outcomes.collect()
    }

    /// DeleteShareGroupOffsets: the id of each topic, or why nothing was deleted. The group must have no members.
    pub fn delete_share_offsets(
        &mut self,
        group_id: &str,
        topics: &[&str],
        now_ms: i64,
    ) -> Result<Vec<Result<Uuid, Refusal>>, Refusal> {
        check_share_group_id(group_id)?;
        self.share_step(group_id, now_ms, |group, step| {
            group.check_is_empty()?;
            let unknown = |message| Refusal::new(ResponseError::UnknownTopicOrPartition, message);
            let outcomes = topics.iter().map(|topic| {
                let topic_id = step.topics.get(topic).ok_or_else(|| unknown("There is no such topic."))?.id;
                let partitions = group.partitions_where(|(id, _)| id == topic_id);
                if partitions.is_empty() {
                    return Err(unknown("There is no offset information to delete."));
                }
                for id in partitions {
                    group.write(ShareChange::Partition(id, None), step);
                }
                Ok(topic_id)
            });
            Ok(outcomes.collect())
        })?
    }

    /// Share state is kept by topic id, so a new topic of the same name never meets it, and it can go at leisure.
    pub(crate) fn drop_share_state_of_deleted_topics(&mut self, now_ms: i64) {
        let ids: Vec<_> = self.groups.keys().filter(|id| self.is_share_group(id)).cloned().collect();
        for group_id in ids {
            self.step(&group_id, now_ms, |group, step| {
                let Group::Share(group) = group else { return };
                for id in group.partitions_where(|(topic_id, _)| step.topics.name_of(topic_id).is_none()) {
                    group.write(ShareChange::Partition(id, None), step);
                }
            });
        }
    }
}
