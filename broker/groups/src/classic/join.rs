//! JoinGroup: who is let in, and whether that starts a rebalance.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use uuid::Uuid;

use super::group::{ClassicGroup, Phase, Profile};
use super::members::Member;
use crate::record::{FIXED_BYTES, MAX_STORED_BYTES, MAX_STRING_BYTES};
use crate::step::{MEMBER_BYTES, Step, owned, text};
use crate::{Caller, Refusal, Reply, Waiter};

/// How long a new member may wait for its first generation. Kafka has no setting for it either.
const NEW_MEMBER_TIMEOUT_MS: i32 = 300_000;

/// A JoinGroup request in hand.
struct Join<'a> {
    caller: &'a Caller<'a>,
    request: &'a JoinGroupRequest,
    waiter: Waiter,
}

impl Join<'_> {
    fn refuse(&self, error: ResponseError, member_id: &str, step: &mut Step) {
        step.reply(self.waiter, Reply::join_error(error, member_id));
    }

    fn has_protocols_of(&self, member: &Member) -> bool {
        let offered = self.request.protocols.iter().map(|protocol| (protocol.name.as_str(), &protocol.metadata));
        offered.eq(member.protocols.iter().map(|(name, metadata)| (name.as_str(), metadata)))
    }

    /// Gives the member this request's protocols and timeouts, and parks the request with it.
    fn park_with(&self, member: &mut Member, member_id: &str, step: &mut Step) {
        let Self { caller, request, waiter } = self;
        let offered = Profile::of(caller, request);
        member.protocols = protocols_of(request);
        member.profile.session_timeout_ms = offered.session_timeout_ms;
        member.profile.rebalance_timeout_ms = offered.rebalance_timeout_ms;
        if let Some(superseded) = member.join.replace(*waiter) {
            step.reply(superseded, Reply::join_error(ResponseError::RebalanceInProgress, member_id));
        }
    }
}

impl ClassicGroup {
    pub(super) fn join(&mut self, caller: &Caller, request: &JoinGroupRequest, waiter: Waiter, step: &mut Step) {
        let join = Join { caller, request, waiter };
        let member_id = request.member_id.as_str();
        let instance_id = request.group_instance_id.as_deref();
        if !self.has_room_for(member_id, step.config.classic_max_size) || self.would_outgrow_its_record(request) {
            let was_stable =
                self.members.contains_key(member_id) && matches!(self.phase, Phase::Syncing | Phase::Stable);
            self.remove_member(member_id, "the group is full", step);
            join.refuse(ResponseError::GroupMaxSizeReached, "", step);
            if was_stable {
                self.rebalance("a member was removed", step);
            }
        } else if let Err(refusal) = self.check_memory(&join, step) {
            join.refuse(refusal.error, "", step);
        } else if !self.accepts_protocols(request) {
            join.refuse(ResponseError::InconsistentGroupProtocol, member_id, step);
        } else if member_id.is_empty() {
            self.join_without_id(&join, step);
        } else if instance_id.is_none() && self.remove_pending(member_id) {
            self.add_member(member_id.to_owned(), &join, step);
        } else if let Err(error) = self.check_member(member_id, instance_id) {
            join.refuse(error, member_id, step);
        } else {
            self.rejoin(member_id, &join, step);
        }
    }

    fn has_room_for(&self, member_id: &str, max_size: usize) -> bool {
        let member = self.members.get(member_id);
        match self.phase {
            Phase::Empty => true,
            Phase::Gathering { .. } | Phase::Joining { .. } => {
                member.is_some_and(|member| member.join.is_some()) || self.members.joined() < max_size
            }
            Phase::Syncing | Phase::Stable => member.is_some() || self.members.len() < max_size,
        }
    }

    fn record_bytes_of(&self, member_id: &str) -> usize {
        self.members.get(member_id).map_or(0, |member| member.record_bytes(member_id))
    }

    fn would_outgrow_its_record(&self, request: &JoinGroupRequest) -> bool {
        let others = self.members.record_bytes() - self.record_bytes_of(&request.member_id);
        others + offered_bytes(request) > MAX_STORED_BYTES
    }

    /// A member that is known, and offers no more than before, always passes.
    fn check_memory(&self, join: &Join, step: &Step) -> Result<(), Refusal> {
        let offered = offered_bytes(join.request);
        match self.record_bytes_of(&join.request.member_id) {
            0 => step.check_room(0, MEMBER_BYTES + 2 * join.caller.client_id.len() + offered),
            held => step.check_room(held, offered),
        }
    }

    fn accepts_protocols(&self, request: &JoinGroupRequest) -> bool {
        if request.protocol_type.is_empty() || request.protocols.is_empty() {
            return false;
        }
        let same_type = self.is_empty() || self.protocol_type == request.protocol_type.as_str();
        same_type && request.protocols.iter().any(|protocol| self.members.all_support(&protocol.name))
    }

    fn join_without_id(&mut self, join: &Join, step: &mut Step) {
        let instance_id = join.request.group_instance_id.as_deref();
        let member_id = new_member_id(instance_id.unwrap_or(join.caller.client_id));
        if let Some(old_id) = instance_id.and_then(|instance_id| self.members.holder_of(instance_id)) {
            self.replace_static_member(&old_id.clone(), member_id, join, step);
        } else if instance_id.is_none() && join.caller.version >= 4 {
            join.refuse(ResponseError::MemberIdRequired, &member_id, step);
            self.add_pending(member_id, step.after(join.request.session_timeout_ms));
        } else {
            self.add_member(member_id, join, step);
        }
    }

    fn add_member(&mut self, member_id: String, join: &Join, step: &mut Step) {
        let profile = Profile::of(join.caller, join.request);
        let session_deadline_ms = step.after(NEW_MEMBER_TIMEOUT_MS);
        let mut member = Member { profile, is_new: true, session_deadline_ms, ..Member::default() };
        join.park_with(&mut member, &member_id, step);
        if let Phase::Gathering { grew, .. } = &mut self.phase {
            *grew = true;
        }
        self.protocol_type = join.request.protocol_type.to_string();
        self.leader.get_or_insert_with(|| member_id.clone());
        step.log_join(&member_id, join.caller.client_id);
        self.members.insert(member_id, Box::new(member));
        self.rebalance("a member joined", step);
    }

    fn rejoin(&mut self, member_id: &str, join: &Join, step: &mut Step) {
        // The leader of a stable group joins again when it sees a change that the coordinator cannot, such as a topic's.
        let may_have_missed_its_reply =
            self.phase == Phase::Syncing || (self.phase == Phase::Stable && !self.is_leader(member_id));
        let Some(member) = self.members.get(member_id) else { return };
        if may_have_missed_its_reply && join.has_protocols_of(member) {
            return step.reply(join.waiter, Reply::Join(self.join_response(member_id)));
        }
        self.members.edit(member_id, |member| join.park_with(member, member_id, step));
        self.rebalance("a member joined again", step);
    }

    /// A static member came back: it takes over its old place, without a rebalance if the group is stable.
    fn replace_static_member(&mut self, old_id: &str, new_id: String, join: &Join, step: &mut Step) {
        let Some(mut member) = self.members.remove(old_id) else { return };
        member.dismiss(ResponseError::FencedInstanceId, old_id, step);
        join.park_with(&mut member, &new_id, step);
        member.is_new = false;
        member.renew_session(step);
        let old_leader = self.leader.clone().unwrap_or_default();
        if self.is_leader(old_id) {
            self.leader = Some(new_id.clone());
        }
        step.log_removal(old_id, "its instance id has a new member");
        step.log_join(&new_id, join.caller.client_id);
        self.members.insert(new_id.clone(), member);
        if self.phase != Phase::Stable || self.elect_protocol() != self.protocol {
            return self.rebalance("a static member came back", step);
        }
        self.members.edit(&new_id, |member| member.join = None);
        self.store(step);
        let response = self.join_response(&new_id);
        let response = if join.caller.version >= 9 {
            response.with_skip_assignment(self.is_leader(&new_id))
        } else {
            // An older leader cannot be told to skip assigning, so it is not told that it leads.
            response.with_leader(text(&old_leader)).with_members(Vec::new())
        };
        step.reply(join.waiter, Reply::Join(response));
    }

    pub(super) fn join_response(&self, member_id: &str) -> JoinGroupResponse {
        let mut response = JoinGroupResponse::default()
            .with_generation_id(self.generation)
            .with_protocol_type(Some(text(&self.protocol_type)))
            .with_protocol_name(self.protocol().map(text))
            .with_leader(text(self.leader.as_deref().unwrap_or_default()))
            .with_member_id(text(member_id));
        if self.is_leader(member_id) {
            response.members.extend(self.members.iter().map(|(id, member)| {
                JoinGroupResponseMember::default()
                    .with_member_id(text(id))
                    .with_group_instance_id(member.profile.instance_id.as_deref().map(text))
                    .with_metadata(member.metadata(self.protocol()))
            }));
        }
        response
    }
}

impl Profile {
    pub fn of(caller: &Caller, request: &JoinGroupRequest) -> Self {
        let JoinGroupRequest { session_timeout_ms, rebalance_timeout_ms, .. } = *request;
        Self {
            instance_id: owned(&request.group_instance_id),
            client_id: caller.client_id.to_owned(),
            client_host: caller.client_host.to_owned(),
            rebalance_timeout_ms: if caller.version == 0 { session_timeout_ms } else { rebalance_timeout_ms },
            session_timeout_ms,
        }
    }
}

pub(super) fn offered_bytes(request: &JoinGroupRequest) -> usize {
    request.protocols.iter().map(|protocol| FIXED_BYTES + protocol.name.len() + protocol.metadata.len()).sum()
}

pub(crate) fn protocols_of(request: &JoinGroupRequest) -> Vec<(String, Bytes)> {
    request.protocols.iter().map(|it| (it.name.to_string(), Bytes::copy_from_slice(&it.metadata))).collect()
}

fn new_member_id(prefix: &str) -> String {
    let suffix = format!("-{}", Uuid::new_v4());
    format!("{}{suffix}", &prefix[..prefix.floor_char_boundary(MAX_STRING_BYTES - suffix.len())])
}
