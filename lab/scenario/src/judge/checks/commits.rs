//! A consumer commits no offset beyond those that it has reached, or its successor would skip records.

use std::collections::BTreeMap;

use super::Check;
use crate::judge::facts::Facts;
use crate::judge::{Event, Failure, Flaw};
use crate::scenario::TOPIC;

#[derive(Default)]
pub(super) struct Commits {
    /// In each partition, this is the highest offset that the group has fetched up to, or been given as a position.
    reached: BTreeMap<i32, i64>,
}

impl Commits {
    fn reach(&mut self, partition: i32, offset: i64) {
        let reached = self.reached.entry(partition).or_default();
        *reached = offset.max(*reached);
    }
}

impl Check for Commits {
    fn observe(&mut self, _: &Facts, event: &Event) -> Result<(), Failure> {
        let request = match *event {
            Event::Request(ref request) => request,
            Event::Committed { partition, offset } | Event::Parked { partition, offset } => {
                self.reach(partition, offset);
                return Ok(());
            }
            _ => return Ok(()),
        };
        if let Some((partition, offset)) = request.answered("Fetch").or(request.answered("ListOffsets")) {
            self.reach(partition, request.next_offset.unwrap_or(offset));
        }
        if let Some((partition, offset)) = request.answered("OffsetCommit") {
            let reached = self.reached.get(&partition).copied().unwrap_or(0);
            if offset > reached {
                let detail =
                    format!("committed {TOPIC}/{partition} offset {offset}, but had fetched only up to {reached}");
                return Err(Flaw::WrongCommit.because(detail));
            }
        }
        Ok(())
    }
}
