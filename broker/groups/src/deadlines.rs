//! One deadline for each group or transactional id, in order of time.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

#[derive(Debug, Default)]
pub(crate) struct Deadlines {
    queue: BTreeSet<(i64, Arc<str>)>,
    by_key: HashMap<Arc<str>, i64>,
}

impl Deadlines {
    pub fn set(&mut self, key: &str, deadline_ms: Option<i64>) {
        if self.by_key.get(key).copied() == deadline_ms {
            return;
        }
        if let Some((key, at_ms)) = self.by_key.remove_entry(key) {
            self.queue.remove(&(at_ms, key));
        }
        if let Some(at_ms) = deadline_ms {
            let key = Arc::<str>::from(key);
            self.by_key.insert(key.clone(), at_ms);
            self.queue.insert((at_ms, key));
        }
    }

    /// Sets the deadline unless an earlier one stands.
    pub fn bring_forward(&mut self, key: &str, deadline_ms: i64) {
        if self.by_key.get(key).is_none_or(|&set_ms| deadline_ms < set_ms) {
            self.set(key, Some(deadline_ms));
        }
    }

    pub fn first_ms(&self) -> Option<i64> {
        self.queue.first().map(|(at_ms, _)| *at_ms)
    }

    /// The keys whose deadline has come, earliest first.
    pub fn due(&self, now_ms: i64) -> Vec<Arc<str>> {
        self.queue.iter().take_while(|(at_ms, _)| *at_ms <= now_ms).map(|(_, key)| key.clone()).collect()
    }
}
