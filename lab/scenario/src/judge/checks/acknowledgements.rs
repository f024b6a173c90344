//! A producer prints each value once, after a reply has acknowledged it, and its transaction's commit if it has one.

use super::Check;
use crate::judge::facts::Facts;
use crate::judge::{Event, Failure, Flaw, Line};

pub(super) struct Acknowledgements;

impl Check for Acknowledgements {
    fn observe(&mut self, facts: &Facts, event: &Event) -> Result<(), Failure> {
        let Event::Printed { line: Line::Acknowledged(value), .. } = *event else { return Ok(()) };
        let producer = &facts.producer;
        let printed = format!("printed value {value}");
        let Some(batches) = producer.written.get(&value) else {
            return Err(Flaw::Unacknowledged.because(format!("{printed}, which is missing from the log")));
        };
        if batches.is_disjoint(&producer.acknowledged) {
            let what = if producer.is_transactional { "its commit" } else { "it" };
            return Err(Flaw::Unacknowledged.because(format!("{printed}, but no reply had acknowledged {what}")));
        }
        if producer.printed.contains(&value) {
            return Err(Flaw::Repeated.because(format!("{printed} twice")));
        }
        Ok(())
    }
}
