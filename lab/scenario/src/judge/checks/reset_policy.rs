//! A consumer begins at the committed offset, or where its reset policy says.

use super::Check;
use crate::judge::facts::Facts;
use crate::judge::{Event, Failure, Flaw};

pub(super) struct ResetPolicy;

impl Check for ResetPolicy {
    fn observe(&mut self, facts: &Facts, event: &Event) -> Result<(), Failure> {
        let Some((_, index, offset)) = event.delivery() else { return Ok(()) };
        let Some(partition) = facts.consumer.partitions.get(&index) else { return Ok(()) };
        if partition.lost.contains(&offset) {
            return Ok(());
        }
        let delivered = format!("delivered {} offset {offset}", partition.name);
        if let Some(position) = partition.unreported_out_of_range
            && !facts.consumer.has_stopped
            && (offset >= position || partition.staged_commit == Some(position))
        {
            let detail = format!("{delivered}; offset {position} was out of range, which reset \"none\" must report");
            return Err(Flaw::WrongReset.because(detail));
        }
        let first = partition.allowed_from;
        if offset >= first {
            Ok(())
        } else if partition.staged_commit == Some(first) {
            Err(Flaw::Repeated.because(format!("{delivered}, below the committed offset {first}")))
        } else {
            Err(Flaw::WrongReset.because(format!("{delivered}; reset \"latest\" resumes at the end, {first}")))
        }
    }
}
