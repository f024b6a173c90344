//! A consumer passes over no record that is still in the log.

use super::Check;
use crate::judge::facts::Facts;
use crate::judge::{Failure, Flaw};

pub(super) struct Gaps;

impl Check for Gaps {
    /// A gap is a skip only once nothing more will come; until then the record may yet arrive, out of order.
    fn unexcused(&self, facts: &Facts) -> Option<Failure> {
        let partition = facts.consumer.partitions.values().find(|partition| !partition.gaps.is_empty())?;
        let (missed, later) = partition.gaps.first_key_value()?;
        let others = match partition.gaps.len() - 1 {
            0 => String::new(),
            more => format!(" (and {more} more)"),
        };
        let name = &partition.name;
        Some(Flaw::Skipped.because(format!("never delivered {name} offset {missed}{others}, but went on to {later}")))
    }
}
