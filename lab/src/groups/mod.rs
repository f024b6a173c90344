//! Consumer groups as a test sees them: members, offsets and lag, and waiting for those.

mod lag;
mod offsets;

use std::time::Duration;

use lowmark_groups::{GroupKind, GroupState, GroupSummary};
use serde::Serialize;
use tokio::time::{Instant, sleep_until};

pub use lag::{GroupLag, PartitionLag};
pub use offsets::OffsetTarget;

use crate::coordinators::coordinator_failed;
use crate::fields::excerpt;
use crate::{Lab, LabError, did_you_mean};

/// Lag also falls when a log is truncated or a transaction aborts, and the coordinator hears of neither.
const LAG_RECHECK: Duration = Duration::from_millis(100);
/// Counting lag reads logs, so a busy coordinator must not set the pace.
const LEAST_PAUSE: Duration = Duration::from_millis(5);

#[derive(Clone, Debug, Serialize)]
pub struct GroupView {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub state: &'static str,
    pub generation: i32,
    pub members: Vec<MemberView>,
    pub offsets: Vec<GroupOffset>,
}

#[derive(Clone, Debug, Serialize)]
pub struct MemberView {
    pub id: String,
    pub client_id: String,
    pub partitions: Vec<TopicPartition>,
    /// The topics that it subscribes to by name.
    #[serde(skip)]
    pub subscribed: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TopicPartition {
    pub topic: String,
    pub partition: i32,
}

#[derive(Clone, Debug, Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GroupOffset {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
}

/// What to wait for. With neither field, the group as it stands will do.
#[derive(Clone, Copy, Debug, Default)]
pub struct GroupGoal {
    /// Exactly so many members, each of which has its assignment.
    pub members: Option<usize>,
    /// At most this lag, in a group that reads something and is not rebalancing.
    pub lag: Option<u64>,
}

impl From<GroupSummary> for GroupView {
    fn from(group: GroupSummary) -> Self {
        let members = group.members.into_iter().map(|member| {
            let partitions =
                member.partitions.into_iter().map(|(topic, partition)| TopicPartition { topic, partition });
            MemberView {
                id: member.id,
                client_id: member.client_id,
                partitions: partitions.collect(),
                subscribed: member.subscribed,
            }
        });
        let offsets = group.offsets.into_iter().map(|offset| GroupOffset {
            topic: offset.topic,
            partition: offset.partition,
            offset: offset.committed.offset,
        });
        Self {
            id: group.id,
            kind: group.kind.name(),
            state: group.state.name(),
            generation: group.generation,
            members: members.collect(),
            offsets: offsets.collect(),
        }
    }
}

impl GroupView {
    /// A share group commits nothing. Its offsets say where its unacknowledged records start.
    pub fn is_share(&self) -> bool {
        self.kind == GroupKind::Share.name()
    }

    pub fn is_rebalancing(&self) -> bool {
        !self.members.is_empty() && self.state != GroupState::Stable.name()
    }
}

impl GroupGoal {
    pub fn is_met_by(&self, counted: &GroupLag) -> bool {
        let group = &counted.group;
        // A consumer that does not know its topics yet is handed an empty assignment, and has no lag.
        let is_assigned = group.members.iter().any(|member| !member.partitions.is_empty());
        let is_settled = !group.is_rebalancing() && (is_assigned || group.members.is_empty());
        let has_members = self.members.is_none_or(|count| is_settled && group.members.len() == count);
        let has_lag = self.lag.is_none_or(|most| is_settled && !counted.partitions.is_empty() && counted.lag <= most);
        has_members && has_lag
    }
}

impl Lab {
    /// Every group's id, in order.
    pub async fn group_ids(&self) -> Result<Vec<String>, LabError> {
        self.kafka().groups().ids().await.map_err(coordinator_failed)
    }

    /// A group without its lag, which is cheaper to get.
    pub async fn find_group(&self, id: &str) -> Result<Option<GroupView>, LabError> {
        let summary = self.kafka().groups().summary(id).await.map_err(coordinator_failed)?;
        Ok(summary.map(GroupView::from))
    }

    /// A group with its lag.
    pub async fn group(&self, id: &str) -> Result<GroupLag, LabError> {
        match self.find_group_with_lag(id).await? {
            Some(group) => Ok(group),
            None => Err(self.unknown_group(id).await),
        }
    }

    async fn find_group_with_lag(&self, id: &str) -> Result<Option<GroupLag>, LabError> {
        let _turn = self.build_turn().await;
        let Some(group) = self.find_group(id).await? else { return Ok(None) };
        self.count_lag(group).await.map(Some)
    }

    /// The group once it meets `goal`, or as it stands when the time is up. It need not exist yet.
    pub async fn wait_for_group(&self, id: &str, goal: GroupGoal, timeout: Duration) -> Result<GroupLag, LabError> {
        if goal.members.is_none() && goal.lag.is_none() {
            return self.group(id).await;
        }
        let deadline = Instant::now() + timeout.min(Duration::from_millis(u32::MAX.into()));
        let mut changes = self.kafka().groups().watch();
        while Instant::now() < deadline {
            changes.mark_unchanged();
            if let Some(group) = self.find_group_with_lag(id).await?
                && goal.is_met_by(&group)
            {
                return Ok(group);
            }
            let checked = Instant::now();
            let _ = tokio::time::timeout_at(deadline.min(checked + LAG_RECHECK), changes.changed()).await;
            sleep_until(checked + LEAST_PAUSE).await;
        }
        self.group(id).await
    }

    /// Deletes a group that has no members, with its offsets.
    pub async fn delete_group(&self, id: &str) -> Result<(), LabError> {
        self.require_no_members(id).await?;
        match self.kafka().groups().delete(id).await {
            Ok(()) => Ok(()),
            Err(kafka_protocol::ResponseError::GroupIdNotFound) => Err(self.unknown_group(id).await),
            Err(error) => Err(coordinator_failed(error)),
        }
    }

    /// A member keeps its position in memory, so it would not see a change, and its next commit would undo it.
    async fn require_no_members(&self, id: &str) -> Result<(), LabError> {
        let group = self.find_group(id).await?;
        match group.as_ref().and_then(|group| group.members.first()) {
            None => Ok(()),
            Some(member) => Err(LabError::Conflict(format!(
                "group {:?} has members, such as client {:?}; stop or evict them first",
                excerpt(id),
                excerpt(&member.client_id)
            ))),
        }
    }

    async fn unknown_group(&self, id: &str) -> LabError {
        let known = self.group_ids().await.unwrap_or_default();
        LabError::NotFound(format!("there is no group {:?}{}", excerpt(id), did_you_mean(id, known)))
    }
}
