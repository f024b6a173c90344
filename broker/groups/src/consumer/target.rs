//! From subscriptions to the target assignment.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::assignor::Candidate;
use super::uniform::{self, Rank};
use super::{Assignor, ConsumerChange, ConsumerGroup, JOIN, Partitions, Subscription, pattern};
use crate::step::Step;
use crate::{Config, Topics};

impl ConsumerGroup {
    /// Stores a member's subscription, and brings the group epoch and the targets up to date. Says whether the member
    /// wants other topics than before.
    pub(super) fn subscribe(&mut self, member_id: &str, new: Subscription, step: &mut Step) -> bool {
        let old = self.members.get(member_id).map(|member| &member.subscription);
        let is_new = old.is_none();
        let resubscribed = match old {
            Some(old) => old.topics != new.topics || old.regex != new.regex,
            // A member needs an epoch above that of a join, even if it wants nothing.
            None => !new.topics.is_empty() || !new.regex.is_empty() || self.target_epoch == JOIN,
        };
        let old_assignor = self.assignor(step.config);
        if is_new {
            step.log_join(member_id, &new.client_id);
        }
        if old != Some(&new) {
            self.write(ConsumerChange::Subscription(member_id.to_owned(), Some(new)), step);
        }
        let may_be_stale = resubscribed || self.checked_serial != Some(step.topics.serial());
        let topics_changed = may_be_stale && self.refresh_topics(step);
        if resubscribed {
            self.raise_epoch(if is_new { "a member joined" } else { "a subscription changed" }, step);
        } else if topics_changed {
            self.raise_epoch("a subscribed topic changed", step);
        } else if self.assignor(step.config) != old_assignor {
            self.raise_epoch("the members prefer another assignor", step);
        }
        let interval_ms = i64::from(step.config.consumer_assignment_interval_ms);
        let is_too_soon = interval_ms > 0 && self.assigned_ms.is_some_and(|at_ms| step.now_ms < at_ms + interval_ms);
        if self.epoch > self.target_epoch && !is_too_soon {
            self.assign(step);
        }
        resubscribed
    }

    /// Notes which topics the member's pattern must leave out, before its subscription is stored.
    pub(super) fn hide_topics(
        &mut self,
        member_id: &str,
        regex: &str,
        may_describe: &dyn Fn(&str) -> bool,
        step: &mut Step,
    ) {
        if !regex.is_empty() && !self.patterns.contains_key(regex) {
            self.patterns.extend(pattern::compile(regex).map(|compiled| (regex.to_owned(), compiled)));
        }
        let mut hidden = BTreeSet::new();
        if let Some(pattern) = self.patterns.get(regex) {
            let matched = step.topics.all().keys().filter(|name| pattern.is_match(name));
            hidden.extend(matched.filter(|name| !may_describe(name)).cloned());
        }
        let before = self.hidden.remove(member_id).unwrap_or_default();
        if hidden != before {
            self.checked_serial = None;
        }
        // Such a topic may stay in the group for another subscription's sake, so that nothing else raises the epoch.
        let is_in_use = |name: &String| self.topics.contains_key(name);
        if self.members.contains_key(member_id) && hidden.symmetric_difference(&before).any(is_in_use) {
            self.raise_epoch("a member's permissions changed", step);
        }
        if !hidden.is_empty() {
            self.hidden.insert(member_id.to_owned(), hidden);
        }
    }

    /// Whether `regex` matches the topic, and all who subscribe to it may describe the topic.
    fn pattern_covers(&self, regex: &str, topic: &str) -> bool {
        let subscribes = |id| self.members.get(id).is_some_and(|member| member.subscription.regex == regex);
        self.patterns.get(regex).is_some_and(|pattern| pattern.is_match(topic))
            && !self.hidden.iter().any(|(id, hidden)| hidden.contains(topic) && subscribes(id))
    }

    /// Looks up the subscribed topics afresh, and says whether they changed.
    pub(super) fn refresh_topics(&mut self, step: &mut Step) -> bool {
        self.patterns.retain(|regex, _| self.index.regexes.count(regex) > 0);
        for regex in self.index.regexes.keys() {
            if !regex.is_empty() && !self.patterns.contains_key(regex) {
                self.patterns.extend(pattern::compile(regex).map(|compiled| (regex.clone(), compiled)));
            }
        }
        let all = step.topics.all();
        let named = self.index.topics.keys().filter_map(|name| all.get_key_value(name));
        let matched = self.patterns.keys().flat_map(|it| all.iter().filter(|(name, _)| self.pattern_covers(it, name)));
        let found: BTreeMap<_, _> = named.chain(matched).collect();
        self.checked_serial = Some(step.topics.serial());
        if found.iter().map(|(name, info)| (*name, *info)).eq(&self.topics) {
            return false;
        }
        let topics: Topics = found.into_iter().map(|(name, info)| (name.clone(), *info)).collect();
        self.write(ConsumerChange::Topics(Some(topics)), step);
        true
    }

    fn assign(&mut self, step: &mut Step) {
        let assignor = self.assignor(step.config);
        let targets = match self.unassigned.take() {
            Some(unassigned) if assignor == Assignor::Uniform && self.index.all_subscribe_alike() => {
                self.level(unassigned)
            }
            _ => self.assign_afresh(assignor),
        };
        for (id, target) in targets {
            if self.members[&id].target != target {
                self.write(ConsumerChange::Target(id, Some(target)), step);
            }
        }
        self.write(ConsumerChange::TargetEpoch(Some(self.epoch)), step);
        self.unassigned = Some(Partitions::new());
        self.assigned_ms = Some(step.now_ms);
    }

    fn assign_afresh(&self, assignor: Assignor) -> BTreeMap<String, Partitions> {
        let candidates = self.members.iter().map(|(id, member)| Candidate {
            id,
            instance_id: member.subscription.instance_id.as_deref(),
            topics: self.topics_of(&member.subscription),
            previous: &member.target,
        });
        let targets = assignor.assign(&candidates.collect::<Vec<_>>());
        self.members.keys().cloned().zip(targets).collect()
    }

    /// What the uniform assignor gives members that subscribe alike, found by looking only at those whose target may
    /// change. It returns their new targets.
    fn level(&self, unassigned: Partitions) -> BTreeMap<String, Partitions> {
        let loads = &self.index.loads;
        let total = self.topics.values().map(|info| info.partitions as usize).sum::<usize>();
        let share = total / loads.len().max(1);
        let first_with = |load| (load, Rank::default());
        let lacking = loads.range(..first_with(share));
        let overloaded = loads.range(first_with(share + 2)..);
        let uneven: Vec<_> = lacking.chain(overloaded).collect();
        // Of the others, only the last in rank give or take a partition, and no more of them than there are to move.
        let moves = unassigned.len() + uneven.iter().map(|(load, _)| load.abs_diff(share)).sum::<usize>();
        let last_with = |load| loads.range(first_with(load)..first_with(load + 1)).rev().take(moves);
        let affected = uneven.into_iter().chain(last_with(share)).chain(last_with(share + 1));
        let ranks: BTreeSet<_> = affected.map(|(_, rank)| rank).collect();
        let mut targets: Vec<_> = ranks.iter().map(|rank| self.members[&rank.id].target.clone()).collect();
        uniform::share_out(targets.iter_mut().collect(), unassigned);
        ranks.into_iter().map(|rank| rank.id.clone()).zip(targets).collect()
    }

    /// The partition count of each topic of a subscription.
    pub(super) fn topics_of(&self, subscription: &Subscription) -> BTreeMap<Uuid, i32> {
        let wanted = self
            .topics
            .iter()
            .filter(|(name, _)| subscription.topics.contains(*name) || self.pattern_covers(&subscription.regex, name));
        wanted.map(|(_, info)| (info.id, info.partitions)).collect()
    }

    /// The assignor that most members ask for. The order of the config breaks a tie.
    pub fn assignor(&self, config: &Config) -> Assignor {
        let votes = |assignor: &Assignor| self.index.assignors.count(assignor.name());
        config.assignors.iter().copied().rev().max_by_key(votes).unwrap_or(Assignor::Uniform)
    }
}
