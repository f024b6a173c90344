//! The names of the topics that changed last, so that whoever keeps a copy of the catalog need not walk all of it.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::Cluster;

/// A reader that falls further behind than this walks every topic.
const KEPT_CHANGES: usize = 1024;

#[derive(Default)]
pub(crate) struct TopicChanges {
    total: u64,
    latest: VecDeque<Arc<str>>,
}

/// How many topic changes a reader has seen. The default has seen no topic at all.
#[derive(Clone, Copy, Debug, Default)]
pub struct TopicCursor(Option<u64>);

impl TopicChanges {
    pub fn note(&mut self, name: &str) {
        if self.latest.len() == KEPT_CHANGES {
            self.latest.pop_front();
        }
        self.latest.push_back(name.into());
        self.total += 1;
    }
}

impl Cluster {
    /// The names of the topics that were created, changed or deleted since `cursor`, which moves to the present.
    /// `None` means that any topic may have been.
    pub fn topics_changed(&self, cursor: &mut TopicCursor) -> Option<Vec<Arc<str>>> {
        let changes = &self.0.catalog.read().changes;
        let unseen = changes.total - cursor.0.replace(changes.total)?;
        let first = changes.latest.len().checked_sub(usize::try_from(unseen).ok()?)?;
        Some(changes.latest.range(first..).cloned().collect())
    }
}
