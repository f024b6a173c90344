//! Consumer groups, their offsets, and transactions.

use lowmark_lab::{GroupLag, GroupOffset, MemberSelector, OffsetTarget};

use crate::{Broker, Error};

/// A consumer group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Group {
    /// Its group id.
    pub id: String,
    /// As Kafka names it, such as `Stable`.
    pub state: String,
    /// The classic generation, or the group epoch.
    pub generation: i32,
    /// In order of id.
    pub members: Vec<Member>,
    /// How many records it has yet to commit, in all of `partitions`.
    pub lag: u64,
    /// Those that a member is assigned, or that have a committed offset.
    pub partitions: Vec<GroupPartition>,
}

/// A member of a [`Group`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// Its member id.
    pub id: String,
    /// Its `client.id`.
    pub client_id: String,
}

/// Where a [`Group`] stands in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupPartition {
    /// The topic's name.
    pub topic: String,
    /// The partition's index.
    pub partition: i32,
    /// The group's offset.
    pub committed: Option<i64>,
    /// The records from there, or from the log start, to the high watermark.
    pub lag: u64,
    /// The member that it is assigned to.
    pub member_id: Option<String>,
}

/// Where [`Broker::reset_offsets`] puts a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ResetTo {
    /// The log start.
    Earliest,
    /// The high watermark.
    Latest,
    /// This offset, even if it is outside the log.
    Offset(i64),
    /// The first record at or after this time, in milliseconds since 1970, or else the high watermark.
    TimeMs(i64),
}

pub(super) fn group(GroupLag { group, lag, partitions }: GroupLag) -> Group {
    let members = group.members.into_iter().map(|member| Member { id: member.id, client_id: member.client_id });
    let partitions = partitions.into_iter().map(|at| GroupPartition {
        topic: at.topic,
        partition: at.partition,
        committed: at.committed,
        lag: at.lag,
        member_id: at.member_id,
    });
    Group {
        id: group.id,
        state: group.state.into(),
        generation: group.generation,
        members: members.collect(),
        lag,
        partitions: partitions.collect(),
    }
}

impl Broker {
    /// Every group's id, in order.
    pub fn groups(&self) -> Result<Vec<String>, Error> {
        self.call(|lab| async move { lab.group_ids().await })
    }

    /// A group with its members and lag.
    ///
    /// ```
    /// use lowmark::{Batch, Broker};
    ///
    /// let broker = Broker::builder().topic("orders", 1).start()?;
    /// broker.append("orders", 0, Batch::count(10))?;
    /// broker.set_offsets("billing", &[("orders", 0, 4)])?;
    /// assert_eq!(broker.group("billing")?.lag, 6);
    /// # Ok::<(), lowmark::Error>(())
    /// ```
    pub fn group(&self, id: &str) -> Result<Group, Error> {
        self.call_on(id, |lab, id| async move { lab.group(&id).await.map(group) })
    }

    /// Commits each `(topic, partition, offset)` for a group that has no members.
    pub fn set_offsets(&self, group: &str, offsets: &[(&str, i32, i64)]) -> Result<(), Error> {
        let offsets =
            offsets.iter().map(|&(topic, partition, offset)| GroupOffset { topic: topic.into(), partition, offset });
        let offsets: Vec<_> = offsets.collect();
        self.call_on(group, |lab, group| async move { lab.set_offsets(&group, &offsets).await })
    }

    /// Commits one place in every partition of a topic, for a group that has no members.
    pub fn reset_offsets(&self, group: &str, topic: &str, to: ResetTo) -> Result<(), Error> {
        let topic = topic.to_owned();
        let target = match to {
            ResetTo::Earliest => OffsetTarget::Earliest,
            ResetTo::Latest => OffsetTarget::Latest,
            ResetTo::Offset(offset) => OffsetTarget::Offset(offset),
            ResetTo::TimeMs(time_ms) => OffsetTarget::TimeMs(time_ms),
        };
        self.call_on(group, |lab, group| async move { lab.reset_offsets(&group, &topic, None, target).await.map(drop) })
    }

    /// Deletes the offsets in one topic of a group that has no members.
    pub fn delete_offsets(&self, group: &str, topic: &str) -> Result<(), Error> {
        let topic = topic.to_owned();
        self.call_on(group, |lab, group| async move { lab.delete_offsets(&group, &topic, None).await })
    }

    /// Deletes a group that has no members.
    pub fn delete_group(&self, group: &str) -> Result<(), Error> {
        self.call_on(group, |lab, group| async move { lab.delete_group(&group).await })
    }

    /// Removes the member with this `client.id`, as if its session had run out.
    pub fn evict_client(&self, group: &str, client_id: &str) -> Result<(), Error> {
        self.evict(group, MemberSelector::ClientId(client_id.into()))
    }

    /// Removes the member with this member id, as if its session had run out.
    pub fn evict_member(&self, group: &str, member_id: &str) -> Result<(), Error> {
        self.evict(group, MemberSelector::MemberId(member_id.into()))
    }

    fn evict(&self, group: &str, member: MemberSelector) -> Result<(), Error> {
        self.call_on(group, |lab, group| async move { lab.evict_member(&group, &member).await.map(drop) })
    }

    /// Makes every member of a classic group join again. Any other group gets a new epoch.
    pub fn rebalance(&self, group: &str) -> Result<(), Error> {
        self.call_on(group, |lab, group| async move { lab.rebalance_group(&group).await })
    }

    /// Aborts an open transaction as its timeout would.
    pub fn expire_transaction(&self, transactional_id: &str) -> Result<(), Error> {
        self.call_on(transactional_id, |lab, id| async move { lab.expire_transaction(&id).await })
    }
}
