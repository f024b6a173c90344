//! The rules that have firings left, by topic, so that a request never walks the rules for other topics.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use lowmark_cluster::{Call, Named};

use super::names::apis_matching;
use super::{Fault, Rule};

#[derive(Default)]
pub(super) struct LiveRules {
    by_topic: HashMap<String, BTreeSet<u64>>,
    for_any_topic: BTreeSet<u64>,
}

/// The topic that a request must name for the rule to fire.
fn required_topic(rule: &Rule) -> Option<&str> {
    // A truncation may be set off by a request that names no topic.
    let all_name_topics = || apis_matching(&rule.api).iter().flatten().all(|api| api.can_name(Named::Topic));
    if rule.action.truncates_before().is_some() && !all_name_topics() { None } else { rule.exact_topic() }
}

impl LiveRules {
    pub fn insert(&mut self, fault: &Fault) {
        match required_topic(&fault.rule) {
            Some(topic) => self.by_topic.entry(topic.into()).or_default().insert(fault.id),
            None => self.for_any_topic.insert(fault.id),
        };
    }

    pub fn remove(&mut self, fault: &Fault) {
        self.for_any_topic.remove(&fault.id);
        if let Some(topic) = fault.rule.exact_topic()
            && let Some(ids) = self.by_topic.get_mut(topic)
        {
            ids.remove(&fault.id);
            if ids.is_empty() {
                self.by_topic.remove(topic);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_topic.is_empty() && self.for_any_topic.is_empty()
    }

    /// The ids above `after` of the rules that might match `call`, in order.
    pub fn candidates(&self, call: &Call, after: u64) -> BTreeSet<u64> {
        let topics = call.resources.chunk_by(|a, b| Arc::ptr_eq(&a.name, &b.name));
        let lists = topics.filter_map(|partitions| self.by_topic.get(&*partitions[0].name));
        lists.chain([&self.for_any_topic]).flat_map(|ids| ids.range(after + 1..)).copied().collect()
    }
}
