//! A record that is appended while the group is stable is delivered by one member only.

use std::collections::BTreeMap;

use super::Check;
use crate::judge::facts::Facts;
use crate::judge::{Event, Failure, Flaw};

#[derive(Default)]
pub(super) struct Ownership {
    /// Each partition's log ended here when the group became stable. This is empty while it is not.
    stable_from: BTreeMap<i32, i64>,
    /// This client delivered each partition and offset since then.
    owners: BTreeMap<(i32, i64), usize>,
}

impl Check for Ownership {
    fn observe(&mut self, facts: &Facts, event: &Event) -> Result<(), Failure> {
        let partitions = &facts.consumer.partitions;
        match event {
            Event::GroupStable => {
                self.stable_from = partitions.iter().map(|(&index, partition)| (index, partition.log.end)).collect();
            }
            Event::Started { .. } | Event::Lost { .. } => *self = Self::default(),
            Event::Request(request) if request.is_rejoin() => *self = Self::default(),
            _ => {}
        }
        let Some((client, index, offset)) = event.delivery() else { return Ok(()) };
        if self.stable_from.get(&index).is_some_and(|&from| offset >= from)
            && *self.owners.entry((index, offset)).or_insert(client) != client
        {
            let name = &partitions[&index].name;
            return Err(
                Flaw::Repeated.because(format!("two members of a stable group delivered {name} offset {offset}"))
            );
        }
        Ok(())
    }
}
