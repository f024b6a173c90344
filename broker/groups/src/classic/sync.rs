//! SyncGroup, Heartbeat and LeaveGroup: the requests of members that have joined.

use std::collections::HashMap;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::{HeartbeatRequest, SyncGroupRequest, SyncGroupResponse};

use super::group::{ClassicGroup, Phase};
use super::members::Member;
use crate::record::MAX_STORED_BYTES;
use crate::step::{LEFT, Step, text};
use crate::{GroupState, Reply, Waiter};

impl ClassicGroup {
    /// On an error, the waiter has not been answered.
    pub(super) fn sync(
        &mut self,
        request: &SyncGroupRequest,
        waiter: Waiter,
        step: &mut Step,
    ) -> Result<(), ResponseError> {
        let member_id = request.member_id.as_str();
        self.check_member(member_id, request.group_instance_id.as_deref())?;
        self.check_generation(request.generation_id)?;
        if request.protocol_type.as_deref().is_some_and(|name| name != self.protocol_type)
            || request.protocol_name.as_deref().zip(self.protocol()).is_some_and(|(theirs, ours)| theirs != ours)
        {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        self.check_not_joining()?;
        let assignment_bytes = request.assignments.iter().map(|given| given.assignment.len()).sum();
        if assignment_bytes > MAX_STORED_BYTES {
            tracing::warn!(group = ?step.group_id, "refused assignments of over {MAX_STORED_BYTES} bytes in all");
            return Err(ResponseError::UnknownServerError);
        }
        step.check_room(self.members.assignment_bytes(), assignment_bytes)
            .or(Err(ResponseError::UnknownServerError))?;
        self.members.edit(member_id, |member| {
            member.owes_sync = false;
            if let Some(superseded) = member.sync.replace(waiter) {
                step.reply(superseded, Reply::sync_error(ResponseError::RebalanceInProgress));
            }
        });
        if !self.members.any_owes_sync() {
            self.sync_deadline_ms = None;
        }
        let response = SyncGroupResponse::default()
            .with_protocol_type(Some(text(&self.protocol_type)))
            .with_protocol_name(self.protocol().map(text));
        if self.phase == Phase::Stable {
            self.members.edit(member_id, |member| answer_sync(member, &response, step));
        } else if self.is_leader(member_id) {
            self.take_assignment(request, step);
            self.members.edit_all(|_, member| answer_sync(member, &response, step));
        }
        Ok(())
    }

    fn take_assignment(&mut self, request: &SyncGroupRequest, step: &mut Step) {
        let given: HashMap<_, _> =
            request.assignments.iter().map(|given| (given.member_id.as_str(), &given.assignment[..])).collect();
        self.members.edit_all(|id, member| {
            member.assignment = Bytes::copy_from_slice(given.get(id).copied().unwrap_or_default());
        });
        self.store(step);
    }

    pub(super) fn heartbeat(&mut self, request: &HeartbeatRequest, step: &Step) -> Result<(), ResponseError> {
        self.check_member(&request.member_id, request.group_instance_id.as_deref())?;
        self.check_generation(request.generation_id)?;
        self.keep_alive(&request.member_id, step);
        self.check_not_joining()
    }

    fn check_not_joining(&self) -> Result<(), ResponseError> {
        if self.state() == GroupState::PreparingRebalance { Err(ResponseError::RebalanceInProgress) } else { Ok(()) }
    }

    pub(super) fn leave(&mut self, members: &[MemberIdentity], step: &mut Step) -> Vec<Result<(), ResponseError>> {
        let outcomes: Vec<_> = members.iter().map(|member| self.remove_leaver(member, step)).collect();
        if !self.is_empty() && outcomes.iter().any(Result::is_ok) {
            self.rebalance("a member left", step);
        }
        outcomes
    }

    fn remove_leaver(&mut self, leaver: &MemberIdentity, step: &mut Step) -> Result<(), ResponseError> {
        let (member_id, instance_id) = (leaver.member_id.as_str(), leaver.group_instance_id.as_deref());
        if member_id.is_empty() {
            // Tools name a static member by its instance id alone.
            let holder = instance_id.and_then(|id| self.members.holder_of(id)).ok_or(ResponseError::UnknownMemberId)?;
            self.remove_member(&holder.clone(), "a tool removed it", step);
            return Ok(());
        }
        if !self.pending.contains_key(member_id) {
            self.check_member(member_id, instance_id)?;
        }
        self.remove_member(member_id, LEFT, step);
        Ok(())
    }
}

/// Gives a member its assignment, if it has asked for it.
fn answer_sync(member: &mut Member, response: &SyncGroupResponse, step: &mut Step) {
    if let Some(waiter) = member.sync.take() {
        step.reply(waiter, Reply::Sync(response.clone().with_assignment(member.assignment.clone())));
        member.renew_session(step);
    }
}
