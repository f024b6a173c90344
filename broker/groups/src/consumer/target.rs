//! From subscriptions to the target assignment.

use std::collections::{BTreeMap, BTreeSet};

use super::assignor::Candidate;
use super::{Assignor, ConsumerChange, ConsumerGroup, Subscription, pattern};
use crate::step::Step;
use crate::{Config, TopicInfo, Topics};

impl ConsumerGroup {
    /// Stores a member's subscription, and brings the group epoch and the targets up to date.
    pub(super) fn subscribe(&mut self, member_id: &str, new: Subscription, step: &mut Step) {
        let old = self.members.get(member_id).map(|member| &member.subscription);
        let wants_other_topics = old.is_none_or(|old| old.topics != new.topics || old.regex != new.regex);
        if old != Some(&new) {
            self.write(ConsumerChange::Subscription(member_id.to_owned(), Some(new)), step);
        }
        let topics_changed = (wants_other_topics || !self.topics_are_checked) && self.refresh_topics(step);
        if wants_other_topics || topics_changed {
            self.raise_epoch(step);
        }
        if self.epoch > self.target_epoch {
            self.assign(step);
        }
    }

    /// Looks up the subscribed topics afresh, and says whether they changed.
    pub(super) fn refresh_topics(&mut self, step: &mut Step) -> bool {
        let subscriptions = || self.members.values().map(|member| &member.subscription);
        let regexes: BTreeSet<_> = subscriptions().map(|it| &it.regex).filter(|regex| !regex.is_empty()).collect();
        self.patterns.retain(|regex, _| regexes.contains(regex));
        for regex in regexes {
            if !self.patterns.contains_key(regex) {
                self.patterns.extend(pattern::compile(regex).map(|compiled| (regex.clone(), compiled)));
            }
        }
        let named = subscriptions().flat_map(|it| &it.topics).filter_map(|name| step.topics.get_key_value(name));
        let matched = self.patterns.values().flat_map(|it| step.topics.iter().filter(|(name, _)| it.is_match(name)));
        let found: BTreeMap<_, _> = named.chain(matched).collect();
        self.topics_are_checked = true;
        if found.iter().map(|(name, info)| (*name, *info)).eq(&self.topics) {
            return false;
        }
        let topics: Topics = found.into_iter().map(|(name, info)| (name.clone(), *info)).collect();
        self.write(ConsumerChange::Topics(Some(topics)), step);
        true
    }

    fn assign(&mut self, step: &mut Step) {
        let candidates = self.members.iter().map(|(id, member)| Candidate {
            id,
            instance_id: member.subscription.instance_id.as_deref(),
            topics: self.topics_of(&member.subscription).map(|info| (info.id, info.partitions)).collect(),
            previous: &member.target,
        });
        let targets = self.assignor(step.config).assign(&candidates.collect::<Vec<_>>());
        let changed = self.members.iter().zip(targets).filter(|((_, member), target)| member.target != *target);
        let changes: Vec<_> =
            changed.map(|((id, _), target)| ConsumerChange::Target(id.clone(), Some(target))).collect();
        for change in changes {
            self.write(change, step);
        }
        self.write(ConsumerChange::TargetEpoch(Some(self.epoch)), step);
    }

    fn topics_of(&self, subscription: &Subscription) -> impl Iterator<Item = &TopicInfo> {
        let pattern = self.patterns.get(&subscription.regex);
        let wanted = self.topics.iter().filter(move |(name, _)| {
            subscription.topics.contains(*name) || pattern.is_some_and(|pattern| pattern.is_match(name))
        });
        wanted.map(|(_, info)| info)
    }

    /// The assignor that most members ask for. The order of the config breaks a tie.
    pub fn assignor(&self, config: &Config) -> Assignor {
        let votes = |assignor: &Assignor| {
            self.members.values().filter(|it| it.subscription.assignor.as_deref() == Some(assignor.name())).count()
        };
        config.assignors.iter().copied().rev().max_by_key(votes).unwrap_or(Assignor::Uniform)
    }
}
