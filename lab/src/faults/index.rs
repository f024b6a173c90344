//! The rules that have firings left, by topic, so that a request never walks the rules for other topics.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use lowmark_cluster::{Call, Named};

use super::names::apis_matching;
use super::{Fault, Rule};

/// How much of a topic's name a rule spells out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Spelled {
    Whole,
    /// So many bytes before the first `*`, in the longest run between two, and after the last.
    Runs {
        head: usize,
        middle: usize,
        tail: usize,
    },
}

/// Rule ids, by the text that their topic spells out.
type ByText = HashMap<Vec<u8>, BTreeSet<u64>>;

#[derive(Default)]
pub(super) struct LiveRules {
    by_topic: BTreeMap<Spelled, ByText>,
    for_any_topic: BTreeSet<u64>,
}

impl Spelled {
    /// Returns how much `pattern` spells out, and that text.
    fn of(pattern: &str) -> (Self, Vec<u8>) {
        let Some((head, rest)) = pattern.split_once('*') else { return (Self::Whole, pattern.into()) };
        let (between, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
        let middle = between.split('*').max_by_key(|run| run.len()).unwrap_or_default();
        (Self::Runs { head: head.len(), middle: middle.len(), tail: tail.len() }, [head, middle, tail].concat().into())
    }

    /// Returns the rules of `by_text`, which are all spelled this way, that might match `name`.
    fn look_up<'a>(self, name: &[u8], by_text: &'a ByText) -> Vec<&'a BTreeSet<u64>> {
        let Self::Runs { head, middle, tail } = self else { return Vec::from_iter(by_text.get(name)) };
        let Some(spare) = name.len().checked_sub(head + middle + tail) else { return Vec::new() };
        let places = if middle == 0 { 1 } else { spare + 1 };
        // A long name must not cost more than trying each rule.
        if places > by_text.len() {
            return by_text.values().collect();
        }
        let text_at = |place| [&name[..head], &name[head + place..][..middle], &name[name.len() - tail..]].concat();
        (0..places).filter_map(|place| by_text.get(&text_at(place))).collect()
    }
}

/// What a request must name for the rule to fire.
fn required_topic(rule: &Rule) -> Option<(Spelled, Vec<u8>)> {
    // A truncation may be set off by a request that names no topic.
    let all_name_topics = || apis_matching(&rule.api).iter().flatten().all(|api| api.can_name(Named::Topic));
    if rule.action.truncates_before().is_some() && !all_name_topics() {
        return None;
    }
    rule.topic.as_deref().map(Spelled::of)
}

impl LiveRules {
    pub fn insert(&mut self, fault: &Fault) {
        match required_topic(&fault.rule) {
            Some((spelled, text)) => {
                self.by_topic.entry(spelled).or_default().entry(text).or_default().insert(fault.id)
            }
            None => self.for_any_topic.insert(fault.id),
        };
    }

    pub fn remove(&mut self, fault: &Fault) {
        self.for_any_topic.remove(&fault.id);
        let Some((spelled, text)) = required_topic(&fault.rule) else { return };
        let Some(by_text) = self.by_topic.get_mut(&spelled) else { return };
        let Some(ids) = by_text.get_mut(&text) else { return };
        ids.remove(&fault.id);
        if ids.is_empty() {
            by_text.remove(&text);
        }
        if by_text.is_empty() {
            self.by_topic.remove(&spelled);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_topic.is_empty() && self.for_any_topic.is_empty()
    }

    fn for_topic(&self, name: &str) -> impl Iterator<Item = &BTreeSet<u64>> {
        self.by_topic.iter().flat_map(|(spelled, by_text)| spelled.look_up(name.as_bytes(), by_text))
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
    use std::collections::BTreeSet;

    use super::super::{Faults, matches, parse_rules};

    fn faults_for(patterns: &[impl AsRef<str>]) -> Faults {
        let faults = Faults::default();
        for pattern in patterns.iter().map(AsRef::as_ref) {
            let rule = format!(r#"[{{"api": "Produce", "topic": "{pattern}", "action": "disconnect"}}]"#);
            faults.add(parse_rules(&rule).unwrap().remove(0).1).unwrap();
        }
        faults
    }

    /// The positions among the patterns of the rules that `name` finds.
    fn found(faults: &Faults, name: &str) -> BTreeSet<usize> {
        faults.table.lock().live.for_topic(name).flatten().map(|&id| id as usize - 1).collect()
    }

    #[test]
    fn a_topic_finds_every_rule_that_matches_it_and_none_with_one_star_whose_ends_differ() {
        let mut random = fastrand::Rng::with_seed(18);
        let mut text =
            |letters: &[char]| String::from_iter((0..random.usize(1..8)).map(|_| *random.choice(letters).unwrap()));
        let patterns: Vec<_> = (0..500).map(|_| text(&['a', 'b', '*'])).collect();
        let faults = faults_for(&patterns);
        for name in (0..500).map(|_| text(&['a', 'b', 'é'])).chain([String::new()]) {
            let found = found(&faults, &name);
            for (index, pattern) in patterns.iter().enumerate() {
                if matches(pattern, &name) {
                    assert!(found.contains(&index), "{name} does not find {pattern}");
                } else if pattern.matches('*').count() <= 1 {
                    assert!(!found.contains(&index), "{name} finds {pattern}");
                }
            }
        }
        faults.clear();
        assert!(faults.table.lock().live.is_empty());
    }

    #[test]
    fn a_topic_finds_no_rule_for_its_many_neighbours() {
        for shape in ["test-N-orders", "test-N-*", "*-N-orders", "*-N-*", "t*-N-*s", "*t*-N-o*"] {
            let patterns: Vec<_> = (100..200).map(|number| shape.replace('N', &number.to_string())).collect();
            assert_eq!(found(&faults_for(&patterns), "test-142-orders"), [42].into(), "{shape}");
        }
    }
}
