//! The course of a rebalance, and the timeouts that drive it.

use std::collections::HashMap;

use bytes::Bytes;
use kafka_protocol::ResponseError;

use super::group::{ClassicGroup, Phase};
use super::members::Member;
use crate::Reply;
use crate::step::{SESSION_RAN_OUT, Step};

impl Member {
    /// Answers the member's parked requests with an error.
    pub fn dismiss(&mut self, error: ResponseError, member_id: &str, step: &mut Step) {
        if let Some(waiter) = self.join.take() {
            step.reply(waiter, Reply::join_error(error, member_id));
        }
        if let Some(waiter) = self.sync.take() {
            step.reply(waiter, Reply::sync_error(error));
        }
    }
}

impl ClassicGroup {
    /// Starts a rebalance, or moves on the one under way.
    pub fn rebalance(&mut self, reason: &str, step: &mut Step) {
        if !matches!(self.phase, Phase::Gathering { .. } | Phase::Joining { .. }) {
            step.log_rebalance(reason);
        }
        match self.phase {
            Phase::Empty => {
                let delay_ms = step.config.initial_rebalance_delay_ms;
                if delay_ms <= 0 {
                    return self.complete_join(step);
                }
                let remaining_ms = self.rebalance_timeout_ms().saturating_sub(delay_ms);
                self.enter(Phase::Gathering { deadline_ms: step.after(delay_ms), remaining_ms, grew: false }, step);
            }
            Phase::Syncing | Phase::Stable => self.call_members_back(step),
            Phase::Gathering { .. } | Phase::Joining { .. } => {}
        }
        self.complete_join_if_all_came(step);
    }

    fn call_members_back(&mut self, step: &mut Step) {
        self.members.edit_all(|_, member| {
            member.owes_sync = false;
            if self.phase == Phase::Syncing {
                member.assignment = Bytes::new();
            }
            if let Some(waiter) = member.sync.take() {
                step.reply(waiter, Reply::sync_error(ResponseError::RebalanceInProgress));
                member.renew_session(step);
            }
        });
        self.sync_deadline_ms = None;
        self.enter(Phase::Joining { deadline_ms: step.after(self.rebalance_timeout_ms()) }, step);
    }

    fn complete_join_if_all_came(&mut self, step: &mut Step) {
        if matches!(self.phase, Phase::Joining { .. })
            && self.pending.is_empty()
            && self.members.joined() == self.members.len()
        {
            self.complete_join(step);
        }
    }

    /// Begins the next generation with the members that came, and the static ones whether they came or not.
    fn complete_join(&mut self, step: &mut Step) {
        let is_absent = |member: &Member| member.join.is_none() && member.profile.instance_id.is_none();
        self.remove_members_where(is_absent, "it did not join the rebalance in time", step);
        if self.members.is_empty() {
            self.generation = self.generation.wrapping_add(1);
            self.protocol = None;
            return self.store(step);
        }
        let candidates = self.leader.iter().chain(self.members.keys());
        let leader = candidates.into_iter().find(|id| self.members.get(*id).is_some_and(|it| it.join.is_some()));
        let Some(leader) = leader.cloned() else {
            // Only absent static members are left: wait until one comes, or their sessions end.
            self.phase = Phase::Joining { deadline_ms: step.after(self.rebalance_timeout_ms().max(1)) };
            return;
        };
        self.leader = Some(leader);
        self.generation = self.generation.wrapping_add(1);
        self.protocol = self.elect_protocol();
        self.read_subscriptions();
        self.enter(Phase::Syncing, step);
        self.sync_deadline_ms = Some(step.after(self.rebalance_timeout_ms()));
        for (id, member) in self.members.iter() {
            if let Some(waiter) = member.join {
                step.reply(waiter, Reply::Join(self.join_response(id)));
            }
        }
        self.members.edit_all(|_, member| {
            member.join = None;
            member.is_new = false;
            member.owes_sync = true;
            member.renew_session(step);
        });
        let members = self.members.len();
        tracing::info!(group = ?step.group_id, members, "generation {} began", self.generation);
    }

    /// Each member votes for its favourite among the protocols that all support. The leader's order breaks a tie.
    pub(super) fn elect_protocol(&self) -> Option<String> {
        let mut votes = HashMap::<&str, usize>::new();
        for member in self.members.values() {
            let (favourite, _) = member.protocols.iter().find(|(name, _)| self.members.all_support(name))?;
            *votes.entry(favourite).or_default() += 1;
        }
        let leader = self.members.get(self.leader.as_ref()?)?;
        leader.protocols.iter().rev().map(|(name, _)| name).max_by_key(|name| votes.get(name.as_str())).cloned()
    }

    /// Removes a member or a pending id. The caller moves the rebalance on.
    pub(super) fn remove_member(&mut self, member_id: &str, reason: &str, step: &mut Step) {
        self.remove_pending(member_id);
        if let Some(mut member) = self.members.remove(member_id) {
            step.log_removal(member_id, reason);
            member.dismiss(ResponseError::UnknownMemberId, "", step);
        }
        if self.is_leader(member_id) {
            self.leader = self.members.keys().next().cloned();
        }
    }

    pub fn evict(&mut self, member_id: &str, reason: &str, step: &mut Step) -> Result<(), ResponseError> {
        self.check_member(member_id, None)?;
        self.remove_member(member_id, reason, step);
        self.rebalance("a member was removed", step);
        Ok(())
    }

    /// Says whether any was removed.
    fn remove_members_where(&mut self, is_late: impl Fn(&Member) -> bool, reason: &str, step: &mut Step) -> bool {
        let late: Vec<_> =
            self.members.iter().filter(|(_, member)| is_late(member)).map(|(id, _)| id.clone()).collect();
        for member_id in &late {
            self.remove_member(member_id, reason, step);
        }
        !late.is_empty()
    }

    fn enter(&mut self, phase: Phase, step: &Step) {
        self.phase = phase;
        self.changed_ms = Some(step.now_ms);
    }

    fn rebalance_timeout_ms(&self) -> i32 {
        self.members.values().map(|member| member.profile.rebalance_timeout_ms).max().unwrap_or(0)
    }

    /// Goes back to what is stored, as a coordinator that loads the log does.
    pub fn resume(&mut self, step: &mut Step) {
        self.dismiss_all(ResponseError::NotCoordinator, step);
        if let Some(stored) = std::mem::take(self).stored {
            self.apply(&stored);
        }
        self.members.edit_all(|_, member| member.renew_session(step));
        if self.members.len() > step.config.classic_max_size {
            self.rebalance("it is larger than group.max.size", step);
        }
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        let phase = match self.phase {
            Phase::Gathering { deadline_ms, .. } | Phase::Joining { deadline_ms } => Some(deadline_ms),
            _ => self.sync_deadline_ms,
        };
        let sessions = self.members.values().filter_map(|member| member.expires_at_ms());
        sessions.chain(self.pending.values().copied()).chain(phase).min()
    }

    /// Runs the timeouts that are due, earliest first.
    pub fn expire(&mut self, step: &mut Step) {
        while let Some(due_ms) = self.next_deadline_ms().filter(|due_ms| *due_ms <= step.now_ms) {
            let unused = self.pending.iter().filter(|(_, deadline_ms)| **deadline_ms <= due_ms);
            for member_id in unused.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
                self.remove_pending(&member_id);
            }
            match self.phase {
                Phase::Gathering { deadline_ms, remaining_ms, grew: true }
                    if deadline_ms <= due_ms && remaining_ms > 0 =>
                {
                    let delay_ms = step.config.initial_rebalance_delay_ms.min(remaining_ms);
                    let (deadline_ms, remaining_ms) = (deadline_ms + i64::from(delay_ms), remaining_ms - delay_ms);
                    self.phase = Phase::Gathering { deadline_ms, remaining_ms, grew: false };
                }
                Phase::Gathering { deadline_ms, .. } | Phase::Joining { deadline_ms } if deadline_ms <= due_ms => {
                    self.complete_join(step);
                }
                _ => self.expire_members(due_ms, step),
            }
        }
    }

    fn expire_members(&mut self, due_ms: i64, step: &mut Step) {
        let sync_is_due = self.sync_deadline_ms.take_if(|deadline_ms| *deadline_ms <= due_ms).is_some();
        let is_silent = |member: &Member| member.expires_at_ms().is_some_and(|at_ms| at_ms <= due_ms);
        let mut removed = self.remove_members_where(is_silent, SESSION_RAN_OUT, step);
        if sync_is_due {
            removed |= self.remove_members_where(|member| member.owes_sync, "it sent no SyncGroup in time", step);
        }
        if removed {
            self.rebalance("a member was removed", step);
        } else {
            self.complete_join_if_all_came(step);
        }
    }
}
