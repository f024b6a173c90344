//! Classic members of a KIP-848 group. None of them leads: a member is told to join again whenever it is behind, each
//! join is one step of its reconciliation, and its sync fetches the result. Its generation is its member epoch.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{HeartbeatRequest, JoinGroupRequest, SyncGroupRequest};
use kafka_protocol::messages::{JoinGroupResponse, SyncGroupResponse};

use super::group::Member;
use super::{ConsumerGroup, Partitions, Progress, Subscription, by_id, by_topic};
use crate::classic::{Profile, protocols_of};
use crate::embedded::{self, CONSUMER_PROTOCOL_TYPE, Metadata};
use crate::step::{Step, random_member_id, text};
use crate::topics::Catalog;
use crate::{Caller, Reply};

/// What only a classic member has.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ClassicTerms {
    pub session_timeout_ms: i32,
    pub protocols: Vec<(String, Bytes)>,
}

impl ClassicTerms {
    pub(super) fn encode_assignment(&self, partitions: &Partitions, topics: &Catalog) -> Bytes {
        let named = by_topic(partitions).into_iter().filter_map(|(id, it)| Some((topics.name_of(id)?.to_owned(), it)));
        let metadata = self.protocols.first().map(|(_, metadata)| &metadata[..]).unwrap_or_default();
        embedded::encode_assignment(metadata, &named.collect())
    }
}

impl Subscription {
    pub(super) fn of_classic(profile: Profile, protocols: Vec<(String, Bytes)>, metadata: &Metadata) -> Self {
        let Profile { instance_id, client_id, client_host, rebalance_timeout_ms, session_timeout_ms } = profile;
        Self {
            instance_id,
            rack_id: metadata.rack_id.clone(),
            client_id,
            client_host,
            topics: metadata.topics.iter().cloned().collect(),
            rebalance_timeout_ms,
            classic: Some(ClassicTerms { session_timeout_ms, protocols }),
            ..Self::default()
        }
    }
}

impl ConsumerGroup {
    pub fn classic_join(&mut self, caller: &Caller, request: &JoinGroupRequest, step: &mut Step) -> Reply {
        let given_id = request.member_id.as_str();
        let instance_id = request.group_instance_id.as_deref();
        let Some(protocol) = request.protocols.first().filter(|_| self.takes_protocols(request, step)) else {
            return Reply::join_error(ResponseError::InconsistentGroupProtocol, "");
        };
        let member_id = match given_id {
            "" => random_member_id(),
            given => given.to_owned(),
        };
        if instance_id.is_none() && given_id.is_empty() && caller.version >= 4 {
            return Reply::join_error(ResponseError::MemberIdRequired, &member_id);
        }
        let Ok(metadata) = embedded::metadata(&protocol.metadata) else {
            return Reply::join_error(ResponseError::InconsistentGroupProtocol, "");
        };
        let is_known_static = instance_id.is_some() && !given_id.is_empty();
        let mut subscription = Subscription::of_classic(Profile::of(caller, request), protocols_of(request), &metadata);
        if instance_id.is_none() {
            subscription.instance_id = self.subscription_of(&member_id, None).and_then(|old| old.instance_id.clone());
        }
        let checked = if is_known_static {
            self.find_member(given_id, instance_id).map(drop)
        } else {
            self.check_join(&member_id, instance_id, true, step)
        };
        if let Err(refusal) = checked.and_then(|()| self.check_memory(&member_id, &subscription, step)) {
            return Reply::join_error(refusal.error, "");
        }
        if !is_known_static {
            self.take_over(&member_id, instance_id, step);
        }
        let resubscribed = self.subscribe(&member_id, subscription, step);
        self.reconcile(&member_id, Some(&by_id(&metadata.owned, step.topics)), resubscribed, step);

        let member = self.member_mut(&member_id);
        member.renew_session(step);
        member.rebalance_deadline_ms = Some(step.after(member.subscription.rebalance_timeout_ms));
        let response = JoinGroupResponse::default()
            .with_member_id(text(&member_id))
            .with_generation_id(member.current.epoch)
            .with_protocol_type(Some(CONSUMER_PROTOCOL_TYPE.into()));
        Reply::Join(response.with_protocol_name(Some(text(&protocol.name))))
    }

    /// The classic members keep one protocol in common, for a downgrade.
    fn takes_protocols(&self, request: &JoinGroupRequest, step: &Step) -> bool {
        let is_common = |wanted: &str| self.index.protocols.count(wanted) == self.index.classic_members;
        (step.config.upgrades_groups || step.config.downgrades_groups)
            && request.protocol_type.as_str() == CONSUMER_PROTOCOL_TYPE
            && request.protocols.iter().any(|protocol| is_common(&protocol.name))
    }

    pub fn classic_sync(&mut self, request: &SyncGroupRequest, step: &Step) -> Result<Reply, ResponseError> {
        let (member, terms) =
            self.find_classic(&request.member_id, request.group_instance_id.as_deref(), request.generation_id)?;
        let protocol = terms.protocols.first().map(|(name, _)| name.as_str());
        if request.protocol_type.as_deref().is_some_and(|name| name != CONSUMER_PROTOCOL_TYPE)
            || request.protocol_name.as_deref().is_some_and(|name| Some(name) != protocol)
        {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        if member.current.epoch < self.target_epoch && member.current.progress != Progress::Revoking {
            return Err(ResponseError::RebalanceInProgress);
        }
        let response = SyncGroupResponse::default()
            .with_protocol_type(Some(CONSUMER_PROTOCOL_TYPE.into()))
            .with_protocol_name(protocol.map(text))
            .with_assignment(terms.encode_assignment(&member.current.assigned, step.topics));
        let member = self.member_mut(&request.member_id);
        member.renew_session(step);
        member.rebalance_deadline_ms = None;
        Ok(Reply::Sync(response))
    }

    pub fn classic_heartbeat(&mut self, request: &HeartbeatRequest, step: &Step) -> Result<(), ResponseError> {
        let (member, _) =
            self.find_classic(&request.member_id, request.group_instance_id.as_deref(), request.generation_id)?;
        let is_behind = member.current.epoch < self.epoch
            || match member.current.progress {
                Progress::Stable => false,
                Progress::Revoking => true,
                Progress::AwaitingRelease => {
                    member.target.difference(&member.current.assigned).all(|partition| !self.is_held(partition))
                }
            };
        let member = self.member_mut(&request.member_id);
        member.renew_session(step);
        if !is_behind {
            return Ok(());
        }
        member.rebalance_deadline_ms.get_or_insert(step.after(member.subscription.rebalance_timeout_ms));
        Err(ResponseError::RebalanceInProgress)
    }

    fn find_classic(
        &self,
        member_id: &str,
        instance_id: Option<&str>,
        generation: i32,
    ) -> Result<(&Member, &ClassicTerms), ResponseError> {
        let member = self.find_member(member_id, instance_id).map_err(|refusal| refusal.error)?;
        let terms = member.subscription.classic.as_ref().ok_or(ResponseError::UnknownMemberId)?;
        if generation == member.current.epoch { Ok((member, terms)) } else { Err(ResponseError::IllegalGeneration) }
    }
}
