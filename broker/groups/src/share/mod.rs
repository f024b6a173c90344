//! Share groups (KIP-932): members take records from the same partitions, and acknowledge them one by one.
//!
//! Kafka splits this among the group coordinator, the partition's leader and a share coordinator. Here one machine
//! holds the members and the state of every share-partition, in one log.

mod assignor;
mod delivery;
mod group;
mod offsets;
mod partition;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::share_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};
use uuid::Uuid;

pub use self::delivery::{AcknowledgeType, Acknowledgement, Acquired, FetchedBatch, Quota, ShareAccess, SharePosition};
pub(crate) use self::group::{ShareChange, ShareGroup, ShareMember};
pub use self::offsets::{OffsetReset, ShareOffset, ShareProgress};
pub(crate) use self::partition::{StoredPartition, StoredRun};
use crate::admin::not_found;
use crate::consumer::{check_name, check_subscription_size};
use crate::coordinator::Group;
use crate::record::Change;
use crate::step::{Step, check_group_id, text};
use crate::{Caller, Coordinator, Record, Refusal};

/// A topic id with a partition index.
pub type PartitionId = (Uuid, i32);

/// Kafka takes nothing longer than a UUID's text.
pub const MAX_SHARE_MEMBER_ID_BYTES: usize = 36;
pub(crate) const ASSIGNOR_NAME: &str = "simple";
/// The member epoch of a heartbeat that joins.
const JOIN: i32 = 0;
/// The member epoch of a heartbeat that leaves.
const LEAVE: i32 = -1;

impl Coordinator {
    /// ShareGroupHeartbeat.
    pub fn share_heartbeat(
        &mut self,
        caller: &Caller,
        request: &ShareGroupHeartbeatRequest,
        now_ms: i64,
    ) -> Result<ShareGroupHeartbeatResponse, Refusal> {
        check_heartbeat(request)?;
        if request.member_epoch == JOIN {
            self.create_share_group(&request.group_id)?;
        }
        self.share_step(&request.group_id, now_ms, |group, step| group.heartbeat(caller, request, step))?
    }

    /// One entry of ShareGroupDescribe.
    pub fn describe_share_group(&self, group_id: &str) -> Result<DescribedGroup, Refusal> {
        check_share_group_id(group_id)?;
        match self.groups.get(group_id) {
            Some(Group::Share(group)) => Ok(group.describe(&self.topics).with_group_id(text(group_id).into())),
            other => Err(not_found(group_id, other, "share")),
        }
    }

    pub(crate) fn is_share_group(&self, group_id: &str) -> bool {
        matches!(self.groups.get(group_id), Some(Group::Share(_)))
    }

    /// Creates the group unless the id is taken, by a group of any kind.
    fn create_share_group(&mut self, group_id: &str) -> Result<(), Refusal> {
        check_share_group_id(group_id)?;
        self.check_room_for_group(group_id)?;
        if !self.groups.contains_key(group_id) {
            let change = Change::Share(ShareChange::Epoch(Some(self.config.initial_group_epoch)));
            self.write([Record { group_id: group_id.to_owned(), change }]);
        }
        Ok(())
    }

    fn share_step<T>(
        &mut self,
        group_id: &str,
        now_ms: i64,
        action: impl FnOnce(&mut ShareGroup, &mut Step) -> T,
    ) -> Result<T, Refusal> {
        let outcome = self.step(group_id, now_ms, |group, step| match group {
            Group::Share(group) => Ok(action(group, step)),
            _ => Err(not_found(group_id, Some(group), "share")),
        });
        outcome.unwrap_or_else(|| Err(not_found(group_id, None, "share")))
    }
}

fn check_share_group_id(group_id: &str) -> Result<(), Refusal> {
    check_group_id(group_id).map_err(|error| Refusal::new(error, "The group id is empty or too long."))
}

fn check_heartbeat(request: &ShareGroupHeartbeatRequest) -> Result<(), Refusal> {
    check_name("MemberId", Some(&request.member_id))?;
    check_name("GroupId", Some(&request.group_id))?;
    check_name("RackId", request.rack_id.as_deref())?;
    check_subscription_size(request.subscribed_topic_names.as_deref())?;
    let problem = match request.member_epoch {
        _ if request.member_id.len() > MAX_SHARE_MEMBER_ID_BYTES => "MemberId is too long.",
        JOIN if request.subscribed_topic_names.as_ref().is_none_or(Vec::is_empty) => {
            "SubscribedTopicNames must be set in first request."
        }
        epoch if epoch < LEAVE => "MemberEpoch is invalid.",
        _ => return Ok(()),
    };
    Err(Refusal::new(ResponseError::InvalidRequest, problem))
}
