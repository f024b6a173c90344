//! The rules that have firings left, by topic, so that a request never walks the rules for other topics.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use lowmark_cluster::{Call, Named};

use super::names::apis_matching;
use super::{Fault, Rule};

/// How much of a topic's name a rule spells out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Spelled {
    Whole,
    /// So many bytes before the first `*`, and after the last.
    Ends(usize, usize),
}

#[derive(Default)]
pub(super) struct LiveRules {
    by_topic: BTreeMap<Spelled, HashMap<Vec<u8>, BTreeSet<u64>>>,
    for_any_topic: BTreeSet<u64>,
}

impl Spelled {
    fn of(pattern: &str) -> Self {
        match (pattern.find('*'), pattern.rfind('*')) {
            (Some(first), Some(last)) => Self::Ends(first, pattern.len() - last - 1),
            _ => Self::Whole,
        }
    }

    /// Returns that much of a name or pattern, unless it is too short.
    fn part_of(self, name: &str) -> Option<Cow<'_, [u8]>> {
        let Self::Ends(head_bytes, tail_bytes) = self else { return Some(name.as_bytes().into()) };
        let (head, rest) = name.as_bytes().split_at_checked(head_bytes)?;
        Some([head, &rest[rest.len().checked_sub(tail_bytes)?..]].concat().into())
    }
}

/// What a request must name for the rule to fire.
fn required_topic(rule: &Rule) -> Option<(Spelled, Vec<u8>)> {
    // A truncation may be set off by a request that names no topic.
    let all_name_topics = || apis_matching(&rule.api).iter().flatten().all(|api| api.can_name(Named::Topic));
    if rule.action.truncates_before().is_some() && !all_name_topics() {
        return None;
    }
    let pattern = rule.topic.as_deref()?;
    let spelled = Spelled::of(pattern);
    Some((spelled, spelled.part_of(pattern)?.into_owned()))
}

impl LiveRules {
    pub fn insert(&mut self, fault: &Fault) {
        match required_topic(&fault.rule) {
            Some((spelled, part)) => {
                self.by_topic.entry(spelled).or_default().entry(part).or_default().insert(fault.id)
            }
            None => self.for_any_topic.insert(fault.id),
        };
    }

    pub fn remove(&mut self, fault: &Fault) {
        self.for_any_topic.remove(&fault.id);
        let Some((spelled, part)) = required_topic(&fault.rule) else { return };
        let Some(by_part) = self.by_topic.get_mut(&spelled) else { return };
        let Some(ids) = by_part.get_mut(&part) else { return };
        ids.remove(&fault.id);
        if ids.is_empty() {
            by_part.remove(&part);
        }
        if by_part.is_empty() {
            self.by_topic.remove(&spelled);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_topic.is_empty() && self.for_any_topic.is_empty()
    }

    fn for_topic(&self, name: &str) -> impl Iterator<Item = &BTreeSet<u64>> {
        self.by_topic.iter().filter_map(|(spelled, by_part)| by_part.get(&*spelled.part_of(name)?))
    }

    /// The ids above `after` of the rules that might match `call`, in order.
    pub fn candidates(&self, call: &Call, after: u64) -> BTreeSet<u64> {
        let topics = call.resources.chunk_by(|a, b| Arc::ptr_eq(&a.name, &b.name));
        let lists = topics.flat_map(|partitions| self.for_topic(&partitions[0].name));
        lists.chain([&self.for_any_topic]).flat_map(|ids| ids.range(after + 1..)).copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Faults, matches, parse_rules};

    #[test]
    fn a_topic_finds_every_rule_that_matches_it_and_none_whose_ends_differ() {
        let patterns = ["orders", "orders*", "*s", "o*d*s", "or*rs", "order*ders", "a*", "other-*", "*-eu", "*"];
        let faults = Faults::default();
        for pattern in patterns {
            let rule = format!(r#"[{{"api": "Produce", "topic": "{pattern}", "action": "disconnect"}}]"#);
            faults.add(parse_rules(&rule).unwrap().remove(0).1).unwrap();
        }
        for name in ["orders", "orders-eu", "odds", "ors", "é", "aé", ""] {
            let table = faults.table.lock();
            let mut found: Vec<_> = table.live.for_topic(name).flatten().map(|&id| id as usize - 1).collect();
            found.sort_unstable();
            let ends_match = |&index: &usize| matches(&patterns[index].replace("*d*", "*"), name);
            assert_eq!(found, Vec::from_iter((0..patterns.len()).filter(ends_match)), "{name}");
        }
        faults.clear();
        assert!(faults.table.lock().live.is_empty());
    }
}
