//! Lag: how many records a group has yet to commit.
//!
//! A difference of offsets would also count transaction markers, aborted records and the gaps that compaction leaves.
//! Many clients never commit past those, so their lag would never reach 0. The records are counted instead.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use lowmark_cluster::{Isolation, Partition, PartitionError};
use lowmark_records::{BatchHeader, KafkaOffset, visit_fetched};
use serde::Serialize;

use super::GroupView;
use crate::{Lab, LabError};

/// One read. Counting ends with the first read that finds a record, and what lies beyond is counted in offsets.
const COUNTED_BYTES: usize = 256 << 10;

/// A group with its lag.
#[derive(Clone, Debug, Serialize)]
pub struct GroupLag {
    #[serde(flatten)]
    pub group: GroupView,
    /// The sum over `partitions`.
    pub lag: u64,
    /// Those that a member is assigned, or that have a committed offset.
    pub partitions: Vec<PartitionLag>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PartitionLag {
    pub topic: String,
    pub partition: i32,
    pub committed: Option<i64>,
    pub start_offset: i64,
    /// The high watermark.
    pub end_offset: i64,
    pub lag: u64,
    pub member_id: Option<String>,
}

#[derive(Default)]
struct Interest<'a> {
    committed: Option<i64>,
    member_id: Option<&'a str>,
}

impl Lab {
    pub(crate) async fn count_lag(&self, group: GroupView) -> Result<GroupLag, LabError> {
        let mut interests = BTreeMap::<_, Interest>::new();
        for offset in &group.offsets {
            interests.entry((&offset.topic, offset.partition)).or_default().committed = Some(offset.offset);
        }
        for member in &group.members {
            for assigned in &member.partitions {
                interests.entry((&assigned.topic, assigned.partition)).or_default().member_id = Some(&member.id);
            }
        }
        let mut partitions = Vec::new();
        for ((topic, index), interest) in interests {
            // An assignment can outlive its topic.
            let Ok(partition) = self.cluster().partition(topic, index) else { continue };
            let bounds = partition.bounds();
            partitions.push(PartitionLag {
                topic: topic.clone(),
                partition: index,
                committed: interest.committed,
                start_offset: bounds.start.0,
                end_offset: bounds.high_watermark.0,
                lag: self.records_from(&partition, KafkaOffset(interest.committed.unwrap_or(0))).await?,
                member_id: interest.member_id.map(String::from),
            });
        }
        let lag = partitions.iter().map(|partition| partition.lag).sum();
        Ok(GroupLag { group, lag, partitions })
    }

    /// How many records lie between `from`, or the log start if that is later, and the high watermark.
    pub(crate) async fn records_from(&self, partition: &Partition, from: KafkaOffset) -> Result<u64, LabError> {
        loop {
            match self.try_records_from(partition, from).await {
                // The log was truncated meanwhile.
                Err(LabError::OutOfRange { .. }) => tokio::task::yield_now().await,
                outcome => return outcome,
            }
        }
    }

    async fn try_records_from(&self, partition: &Partition, from: KafkaOffset) -> Result<u64, LabError> {
        let bounds = partition.bounds();
        let mut next = from.max(bounds.start);
        let mut counted = 0;
        while counted == 0 && next < bounds.last_stable {
            let served = self.cluster().read(partition, next, COUNTED_BYTES, Isolation::Committed).await?;
            let bytes = served.records.load().map_err(PartitionError::from)?;
            let count = self.cluster().computing(move || {
                let mut count = 0;
                let after = visit_fetched(&bytes, next, &served.aborted, |_| {
                    count += 1;
                    ControlFlow::Continue(())
                });
                after.map(|after| (count, after))
            });
            let after;
            (counted, after) = count.await.map_err(|error| unreadable(next, error))?;
            // No batch is left below the last stable offset: compaction has taken them.
            next = if after == next { bounds.last_stable } else { after };
        }
        if next >= bounds.high_watermark {
            return Ok(counted);
        }
        let last = KafkaOffset(bounds.high_watermark.0 - 1);
        let ends_with_marker = self.is_marker(partition, last).await?;
        Ok(counted + bounds.high_watermark.0.abs_diff(next.0) - u64::from(ends_with_marker))
    }

    async fn is_marker(&self, partition: &Partition, offset: KafkaOffset) -> Result<bool, LabError> {
        let served = self.cluster().read(partition, offset, 1, Isolation::Uncommitted).await?;
        let bytes = served.records.load().map_err(PartitionError::from)?;
        Ok(BatchHeader::parse(&bytes).is_ok_and(|header| header.is_control()))
    }
}

fn unreadable(offset: KafkaOffset, error: impl std::fmt::Display) -> LabError {
    LabError::Failed(format!("the log cannot be read from offset {offset}: {error}"))
}
