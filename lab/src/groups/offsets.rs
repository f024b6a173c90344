//! Setting, resetting and deleting the offsets of a group that has no members.

use std::str::FromStr;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use lowmark_cluster::{Access, Isolation, OffsetQuery, Partition};

use super::GroupOffset;
use crate::coordinators::coordinator_failed;
use crate::fields::excerpt;
use crate::{Lab, LabError, did_you_mean};

const SHARE_GROUP: &str = "this is a share group; change its offsets with a Kafka admin client";

/// Where a reset puts a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetTarget {
    Earliest,
    Latest,
    /// This offset, even if it is outside the log.
    Offset(i64),
    /// The first record at or after this time, or else the end.
    TimeMs(i64),
}

impl FromStr for OffsetTarget {
    type Err = LabError;

    fn from_str(text: &str) -> Result<Self, LabError> {
        let number = |digits: &str| digits.parse::<i64>().ok().filter(|number| *number >= 0);
        let target = match text {
            "earliest" => Some(Self::Earliest),
            "latest" => Some(Self::Latest),
            _ => match text.strip_prefix('@') {
                Some(time) => number(time).map(Self::TimeMs),
                None => number(text).map(Self::Offset),
            },
        };
        target.ok_or_else(|| {
            LabError::field("to", format!("{:?} is not earliest, latest, an offset or @MILLISECONDS", excerpt(text)))
        })
    }
}

impl Lab {
    /// Commits these offsets, all or none. It creates the group if need be.
    pub async fn set_offsets(&self, group: &str, offsets: &[GroupOffset]) -> Result<(), LabError> {
        for wanted in offsets {
            self.partition(&wanted.topic, wanted.partition)?;
            if wanted.offset < 0 {
                return Err(LabError::field("offset", format!("{} is below 0", wanted.offset)));
            }
        }
        self.require_no_members(group).await?;
        let offsets: Vec<_> = offsets.iter().map(|one| (one.topic.as_str(), one.partition, one.offset)).collect();
        self.kafka().groups().set_offsets(group, &offsets).await.map_err(|error| match error {
            ResponseError::InvalidGroupId => LabError::field("group", "this is not a legal group id"),
            ResponseError::GroupIdNotFound => LabError::Conflict(SHARE_GROUP.into()),
            other => coordinator_failed(other),
        })
    }

    /// Commits `target` for one partition of a topic, or for all, and returns what it committed.
    pub async fn reset_offsets(
        &self,
        group: &str,
        topic: &str,
        partition: Option<i32>,
        target: OffsetTarget,
    ) -> Result<Vec<GroupOffset>, LabError> {
        let mut offsets = Vec::new();
        for partition in self.partitions_of(topic, partition)? {
            let offset = resolve(&partition, target).await?;
            offsets.push(GroupOffset { topic: topic.into(), partition: partition.index(), offset });
        }
        self.set_offsets(group, &offsets).await?;
        Ok(offsets)
    }

    /// Deletes a group's offsets in one partition of a topic, or in all.
    pub async fn delete_offsets(&self, group: &str, topic: &str, partition: Option<i32>) -> Result<(), LabError> {
        match self.find_group(group).await? {
            None => return Err(self.unknown_group(group).await),
            Some(found) if found.is_share() => return Err(LabError::Conflict(SHARE_GROUP.into())),
            Some(_) => {}
        }
        self.require_no_members(group).await?;
        let partitions: Vec<_> = self.partitions_of(topic, partition)?.iter().map(|one| (topic, one.index())).collect();
        self.kafka().groups().delete_offsets(group, &partitions).await.map_err(coordinator_failed)
    }

    fn partitions_of(&self, topic: &str, only: Option<i32>) -> Result<Vec<Arc<Partition>>, LabError> {
        match (self.cluster().topic(topic), only) {
            (Some(_), Some(index)) => Ok(vec![self.partition(topic, index)?]),
            (Some(topic), None) => Ok(topic.partitions.clone()),
            (None, _) => {
                let hint = did_you_mean(topic, self.user_topics().iter().map(|topic| topic.name.clone()));
                Err(LabError::NotFound(format!("there is no topic {:?}{hint}", excerpt(topic))))
            }
        }
    }
}

async fn resolve(partition: &Partition, target: OffsetTarget) -> Result<i64, LabError> {
    let bounds = partition.bounds();
    Ok(match target {
        OffsetTarget::Earliest => bounds.start.0,
        OffsetTarget::Latest => bounds.high_watermark.0,
        OffsetTarget::Offset(offset) => offset,
        OffsetTarget::TimeMs(time_ms) => {
            let query = OffsetQuery::AtOrAfter(time_ms);
            let found = partition.list_offset(query, Isolation::Uncommitted, Access::default()).await?;
            found.map_or(bounds.high_watermark.0, |found| found.offset.0)
        }
    })
}
