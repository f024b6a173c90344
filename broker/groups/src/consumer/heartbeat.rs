//! ConsumerGroupHeartbeat: joining, staying and leaving. Every check comes before the first write.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use super::group::Member;
use super::validate::check_regex;
use super::{AWAY, ConsumerChange, ConsumerGroup, Current, JOIN, LEAVE, Partitions, Progress, Subscription, by_topic};
use crate::step::{LEFT, Step, owned, random_member_id, text};
use crate::{Caller, Refusal};

type Request = ConsumerGroupHeartbeatRequest;
type Response = ConsumerGroupHeartbeatResponse;

impl ConsumerGroup {
    pub(super) fn heartbeat(
        &mut self,
        caller: &Caller,
        request: &Request,
        may_describe: Option<&dyn Fn(&str) -> bool>,
        step: &mut Step,
    ) -> Result<Response, Refusal> {
        let member_id = match request.member_id.as_str() {
            "" => random_member_id(),
            given => given.to_owned(),
        };
        let instance_id = request.instance_id.as_deref();
        let owned: Option<Partitions> = request.topic_partitions.as_ref().map(|topics| {
            topics.iter().flat_map(|topic| topic.partitions.iter().map(|index| (topic.topic_id, *index))).collect()
        });
        if matches!(request.member_epoch, LEAVE | AWAY) {
            return self.leave(request, step);
        }
        if request.member_epoch == JOIN {
            self.check_join(&member_id, instance_id, false, step)?;
        } else {
            self.find_member(&member_id, instance_id)?.current.check_epoch(request.member_epoch, owned.as_ref())?;
        }
        let subscription = updated(self.subscription_of(&member_id, instance_id).cloned(), caller, request);
        if !subscription.regex.is_empty() && !self.patterns.contains_key(&subscription.regex) {
            check_regex(request)?;
        }
        self.check_memory(&member_id, &subscription, step)?;
        if request.member_epoch == JOIN {
            self.take_over(&member_id, instance_id, step);
        }
        if let Some(may_describe) = may_describe {
            self.hide_topics(&member_id, &subscription.regex, may_describe, step);
        }
        let resubscribed = self.subscribe(&member_id, subscription, step);
        let reassigned = self.reconcile(&member_id, owned.as_ref(), resubscribed, step);

        let member = self.member_mut(&member_id);
        member.renew_session(step);
        Ok(Response::default()
            .with_member_id(Some(text(&member_id)))
            .with_member_epoch(member.current.epoch)
            .with_heartbeat_interval_ms(step.config.consumer_heartbeat_interval_ms)
            .with_assignment((reassigned || is_full(request)).then(|| assignment(&member.current.assigned))))
    }

    /// What the member has said before, under this id or as the last holder of its instance id.
    pub(super) fn subscription_of(&self, member_id: &str, instance_id: Option<&str>) -> Option<&Subscription> {
        let holder = instance_id.and_then(|instance_id| self.index.holder_of(instance_id));
        self.members.get(holder.map_or(member_id, String::as_str)).map(|member| &member.subscription)
    }

    pub(super) fn check_memory(&self, member_id: &str, new: &Subscription, step: &Step) -> Result<(), Refusal> {
        let old = self.subscription_of(member_id, new.instance_id.as_deref());
        step.check_room(old.map_or(0, Subscription::size_bytes), new.size_bytes())
    }

    /// Classic static members do not announce that they leave, so one replaces, and is replaced, at any time.
    pub(super) fn check_join(
        &self,
        member_id: &str,
        instance_id: Option<&str>,
        is_classic: bool,
        step: &Step,
    ) -> Result<(), Refusal> {
        if let Some((holder, member)) = instance_id.and_then(|instance_id| self.static_member(instance_id)) {
            let is_released = member.current.epoch == AWAY || is_classic || member.subscription.classic.is_some();
            if is_released || (holder == member_id && step.config.static_members_rejoin) {
                return Ok(());
            }
            let message = format!("The instance id is still held by member {holder}.");
            return Err(Refusal::new(ResponseError::UnreleasedInstanceId, message));
        }
        let max_size = step.config.consumer_max_size;
        if self.members.len() >= max_size && !self.members.contains_key(member_id) {
            let message = format!("The consumer group has reached its maximum capacity of {max_size} members.");
            return Err(Refusal::new(ResponseError::GroupMaxSizeReached, message));
        }
        Ok(())
    }

    /// Moves a returning static member's place to its new id.
    pub(super) fn take_over(&mut self, new_id: &str, instance_id: Option<&str>, step: &mut Step) {
        let Some((old_id, old)) = instance_id.and_then(|instance_id| self.static_member(instance_id)) else { return };
        let (old_id, old) = (old_id.clone(), old.clone());
        if old_id != new_id && self.members.contains_key(new_id) {
            self.remove_member(new_id, "a static member took its id", step);
        }
        step.log_removal(&old_id, "its instance id has a new member");
        step.log_join(new_id, &old.subscription.client_id);
        self.erase_member(&old_id, step);
        let current = Current { epoch: JOIN, previous_epoch: JOIN, ..old.current };
        self.write(ConsumerChange::Subscription(new_id.to_owned(), Some(old.subscription)), step);
        self.write(ConsumerChange::Target(new_id.to_owned(), Some(old.target)), step);
        self.write(ConsumerChange::Current(new_id.to_owned(), Some(current)), step);
        self.member_mut(new_id).time_revocation(step);
    }

    pub(super) fn find_member(&self, member_id: &str, instance_id: Option<&str>) -> Result<&Member, Refusal> {
        let unknown = |message| Refusal::new(ResponseError::UnknownMemberId, message);
        let Some(instance_id) = instance_id else {
            return self
                .members
                .get(member_id)
                .map(Box::as_ref)
                .ok_or_else(|| unknown(format!("Member {member_id} is not in the group.")));
        };
        match self.static_member(instance_id) {
            None => Err(unknown(format!("Instance id {instance_id} is unknown."))),
            Some((holder, member)) if holder == member_id => Ok(member),
            Some((holder, _)) => {
                let message = format!("Instance id {instance_id} now belongs to member {holder}.");
                Err(Refusal::new(ResponseError::FencedInstanceId, message))
            }
        }
    }

    fn leave(&mut self, request: &Request, step: &mut Step) -> Result<Response, Refusal> {
        let member = self.find_member(&request.member_id, request.instance_id.as_deref())?;
        if request.member_epoch == AWAY {
            // It keeps its partitions until its session ends, but has nothing left to revoke.
            let mut current = Current { epoch: AWAY, revoking: Partitions::new(), ..member.current.clone() };
            // Its successor starts at epoch 0, and may commit for these partitions from then on.
            current.held_since = current.assigned.iter().map(|partition| (*partition, JOIN)).collect();
            if current.progress == Progress::Revoking {
                current.progress = Progress::AwaitingRelease;
            }
            self.write(ConsumerChange::Current(request.member_id.to_string(), Some(current)), step);
            self.member_mut(&request.member_id).time_revocation(step);
        } else {
            self.remove_member(&request.member_id, LEFT, step);
        }
        Ok(Response::default().with_member_id(Some(request.member_id.clone())).with_member_epoch(request.member_epoch))
    }

    pub fn evict(&mut self, member_id: &str, reason: &str, step: &mut Step) -> Result<(), ResponseError> {
        self.find_member(member_id, None).map_err(|refusal| refusal.error)?;
        self.remove_member(member_id, reason, step);
        Ok(())
    }

    /// Removes a member that LeaveGroup names, perhaps by its instance id alone.
    pub fn remove_leaver(&mut self, leaver: &MemberIdentity, step: &mut Step) -> Result<(), ResponseError> {
        let instance_id = leaver.group_instance_id.as_deref();
        let member_id = match instance_id.and_then(|instance_id| self.static_member(instance_id)) {
            Some((holder, _)) if leaver.member_id.is_empty() => holder.clone(),
            _ => leaver.member_id.to_string(),
        };
        self.find_member(&member_id, instance_id).map_err(|refusal| refusal.error)?;
        self.remove_member(&member_id, LEFT, step);
        Ok(())
    }
}

/// A heartbeat leaves out the fields that have not changed.
fn updated(old: Option<Subscription>, caller: &Caller, request: &Request) -> Subscription {
    let old = old.unwrap_or_default();
    let topics =
        request.subscribed_topic_names.as_ref().map(|names| names.iter().map(|name| name.to_string()).collect());
    Subscription {
        instance_id: owned(&request.instance_id).or(old.instance_id),
        rack_id: owned(&request.rack_id).or(old.rack_id),
        client_id: caller.client_id.to_owned(),
        client_host: caller.client_host.to_owned(),
        topics: topics.unwrap_or(old.topics),
        regex: owned(&request.subscribed_topic_regex).unwrap_or(old.regex),
        rebalance_timeout_ms: match request.rebalance_timeout_ms {
            -1 => old.rebalance_timeout_ms,
            given => given,
        },
        assignor: owned(&request.server_assignor).or(old.assignor),
        classic: None,
    }
}

/// A client sends every field when it joins, and after an error, when it may have missed its assignment.
fn is_full(request: &Request) -> bool {
    request.rebalance_timeout_ms != -1
        && (request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some())
        && request.topic_partitions.is_some()
}

fn assignment(partitions: &Partitions) -> Assignment {
    let topics = by_topic(partitions).into_iter();
    let topics = topics.map(|(id, indexes)| TopicPartitions::default().with_topic_id(id).with_partitions(indexes));
    Assignment::default().with_topic_partitions(topics.collect())
}
