//! A consumer that has had its answer moves on. This counts requests, so a busy machine cannot cause a verdict.

use std::collections::BTreeMap;

use super::Check;
use crate::judge::facts::Facts;
use crate::judge::{Event, Failure, Flaw};
use crate::scenario::TOPIC;

/// A consumer that is given records for the same offset this often is not going to move on.
const STUCK_FETCHES: u32 = 50;
/// One answer validates a position, so a consumer that has had this many is going round in circles.
const STUCK_VALIDATIONS: u32 = 10;
/// This many fetches of one offset are worth naming in a stall.
const NOTABLE_FETCHES: u32 = 3;

/// Both counts are since the last progress.
#[derive(Default)]
pub(super) struct Refetching {
    /// This many fetches returned records, by partition and offset.
    fetches: BTreeMap<(i32, i64), u32>,
    /// OffsetForLeaderEpoch was answered this often, by partition.
    validations: BTreeMap<i32, u32>,
}

fn describe(facts: &Facts, (index, offset): (i32, i64), times: u32) -> String {
    let next = facts.consumer.partitions.get(&index).and_then(|partition| partition.readable_from(offset).next());
    let rest = next.map_or_else(|| "no record follows".into(), |next| format!("the next record is {next}"));
    format!("fetched {TOPIC}/{index} at offset {offset}, {times} times; {rest}")
}

impl Check for Refetching {
    fn observe(&mut self, facts: &Facts, event: &Event) -> Result<(), Failure> {
        let Event::Request(request) = event else { return Ok(()) };
        if facts.consumer.has_stopped {
            return Ok(());
        }
        if let Some(position) = request.answered("Fetch")
            && request.bytes > 0
        {
            let times = self.fetches.entry(position).or_default();
            *times += 1;
            if *times >= STUCK_FETCHES {
                return Err(Flaw::Stalled.because(describe(facts, position, *times)));
            }
        }
        if let Some((partition, _)) = request.answered("OffsetForLeaderEpoch") {
            let times = self.validations.entry(partition).or_default();
            *times += 1;
            if *times >= STUCK_VALIDATIONS {
                return Err(Flaw::Stalled.because(format!(
                    "had its answer to OffsetForLeaderEpoch for {TOPIC}/{partition}, {times} times, and got no further"
                )));
            }
        }
        Ok(())
    }

    fn progressed(&mut self) {
        *self = Self::default();
    }

    fn explain_stall(&self, facts: &Facts) -> Option<String> {
        let (&position, &times) = self.fetches.iter().max_by_key(|&(_, times)| times)?;
        (times >= NOTABLE_FETCHES).then(|| describe(facts, position, times))
    }
}
