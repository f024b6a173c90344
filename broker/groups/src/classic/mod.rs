//! The classic group protocol: members join, one of them assigns, all of them sync.
//!
//! A [`Snapshot`] is stored when a group is created, becomes stable or empty, or replaces a static member. A group
//! that restarts in mid-rebalance therefore goes back to its last stable generation, and its members join again.
//! The members of a group always have at least one protocol in common.

mod describe;
mod group;
mod join;
mod members;
mod migrate;
mod rebalance;
mod sync;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::{HeartbeatRequest, JoinGroupRequest, SyncGroupRequest};

pub(crate) use self::group::{ClassicGroup, Profile, Snapshot, StoredMember};
pub(crate) use self::join::protocols_of;
use crate::coordinator::Group;
use crate::record::{Change, MAX_STORED_BYTES, MAX_STRING_BYTES};
use crate::step::check_group_id;
use crate::{Caller, Coordinator, Record, Reply, Waiter};

impl Coordinator {
    /// JoinGroup. The reply goes to `waiter`, in this step or a later one.
    pub fn join(&mut self, caller: &Caller, request: &JoinGroupRequest, waiter: Waiter, now_ms: i64) {
        if let Err(error) = self.open_classic_group(request, now_ms) {
            return self.effects.replies.push((waiter, Reply::join_error(error, &request.member_id)));
        }
        self.step(&request.group_id, now_ms, |group, step| match group {
            Group::Classic(group) => group.join(caller, request, waiter, step),
            Group::Consumer(group) => {
                let reply = group.classic_join(caller, request, step);
                step.reply(waiter, reply);
            }
            Group::Share(_) => {
                step.reply(waiter, Reply::join_error(ResponseError::InconsistentGroupProtocol, &request.member_id));
            }
        });
    }

    /// Checks a join, and creates its group or turns an empty KIP-848 group into a classic one.
    fn open_classic_group(&mut self, request: &JoinGroupRequest, now_ms: i64) -> Result<(), ResponseError> {
        let group_id = request.group_id.as_str();
        check_group_id(group_id)?;
        let allowed = self.config.min_session_timeout_ms..=self.config.max_session_timeout_ms;
        if !allowed.contains(&request.session_timeout_ms) {
            return Err(ResponseError::InvalidSessionTimeout);
        }
        let names = request.protocols.iter().map(|protocol| &protocol.name);
        if names
            .chain([&request.protocol_type, &request.member_id])
            .chain(&request.group_instance_id)
            .any(|name| name.len() > MAX_STRING_BYTES)
        {
            return Err(ResponseError::InvalidRequest);
        }
        if join::offered_bytes(request) > MAX_STORED_BYTES {
            return Err(ResponseError::GroupMaxSizeReached);
        }
        match self.groups.get(group_id) {
            Some(Group::Classic(_) | Group::Share(_)) => return Ok(()),
            Some(group) if !group.is_empty() => return Ok(()),
            _ if !request.member_id.is_empty() => {
                // Kafka drops an empty KIP-848 group even for a join that it refuses.
                if self.offsets.of(group_id).next().is_none() {
                    self.remove_group(group_id);
                }
                return Err(ResponseError::UnknownMemberId);
            }
            _ => self.check_room_for_group(group_id).map_err(|refusal| refusal.error)?,
        }
        self.remove_group(group_id);
        let snapshot = Snapshot { changed_ms: Some(now_ms), ..Snapshot::default() };
        self.write([Record { group_id: group_id.to_owned(), change: Change::Classic(Some(snapshot)) }]);
        Ok(())
    }

    /// SyncGroup. The reply goes to `waiter`, in this step or a later one.
    pub fn sync(&mut self, request: &SyncGroupRequest, waiter: Waiter, now_ms: i64) {
        let outcome = check_group_id(&request.group_id).and_then(|()| {
            let outcome = self.step(&request.group_id, now_ms, |group, step| match group {
                Group::Classic(group) => group.sync(request, waiter, step),
                Group::Consumer(group) => group.classic_sync(request, step).map(|reply| step.reply(waiter, reply)),
                Group::Share(_) => Err(ResponseError::UnknownMemberId),
            });
            outcome.unwrap_or(Err(ResponseError::UnknownMemberId))
        });
        if let Err(error) = outcome {
            self.effects.replies.push((waiter, Reply::sync_error(error)));
        }
    }

    /// Heartbeat.
    pub fn heartbeat(&mut self, request: &HeartbeatRequest, now_ms: i64) -> Result<(), ResponseError> {
        check_group_id(&request.group_id)?;
        let outcome = self.step(&request.group_id, now_ms, |group, step| match group {
            Group::Classic(group) => group.heartbeat(request, step),
            Group::Consumer(group) => group.classic_heartbeat(request, step),
            Group::Share(_) => Err(ResponseError::UnknownMemberId),
        });
        outcome.unwrap_or(Err(ResponseError::UnknownMemberId))
    }

    /// LeaveGroup, with an outcome for each member. Tools use it on KIP-848 members too.
    pub fn leave(
        &mut self,
        group_id: &str,
        members: &[MemberIdentity],
        now_ms: i64,
    ) -> Result<Vec<Result<(), ResponseError>>, ResponseError> {
        check_group_id(group_id)?;
        let outcomes = self.step(group_id, now_ms, |group, step| match group {
            Group::Classic(group) => Some(group.leave(members, step)),
            Group::Consumer(group) => Some(members.iter().map(|member| group.remove_leaver(member, step)).collect()),
            Group::Share(_) => None,
        });
        Ok(outcomes.flatten().unwrap_or_else(|| vec![Err(ResponseError::UnknownMemberId); members.len()]))
    }
}
