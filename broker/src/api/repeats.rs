//! Kafka keeps the partitions of some requests in a map, so one that is named twice counts once.

use std::collections::HashSet;
use std::hash::Hash;

pub(super) fn keep_first_mentions<T, K: Eq + Hash>(items: &mut Vec<T>, key: impl Fn(&T) -> K) {
    if items.len() > 1 {
        let mut seen = HashSet::new();
        items.retain(|item| seen.insert(key(item)));
    }
}

/// Keeps the last mention of each partition, and drops the topics that have none left.
pub(super) fn keep_last_mentions<T, P, K: Clone + Eq + Hash>(
    topics: &mut Vec<T>,
    key: impl Fn(&T) -> K,
    partitions: impl Fn(&mut T) -> &mut Vec<P>,
    index: impl Fn(&P) -> i32,
) {
    if let [only] = &mut topics[..]
        && partitions(only).len() == 1
    {
        return;
    }
    let mut seen = HashSet::new();
    for topic in topics.iter_mut().rev() {
        let key = key(topic);
        let mentions = partitions(topic);
        mentions.reverse();
        mentions.retain(|partition| seen.insert((key.clone(), index(partition))));
        mentions.reverse();
    }
    topics.retain_mut(|topic| !partitions(topic).is_empty());
}
