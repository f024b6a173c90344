//! A consumer delivers only committed records that it was served.

use super::Check;
use crate::judge::facts::{Facts, Partition};
use crate::judge::{Event, Failure, Flaw, Holds, Line};
use crate::scenario::TOPIC;

pub(super) struct Existence;

impl Check for Existence {
    fn observe(&mut self, facts: &Facts, event: &Event) -> Result<(), Failure> {
        let Event::Printed { line: Line::Record { partition, offset }, .. } = *event else { return Ok(()) };
        match i32::try_from(partition).ok().and_then(|index| facts.consumer.partitions.get(&index)) {
            Some(partition) if partition.lost.contains(&offset) => Ok(()),
            Some(partition) => check(partition, offset),
            None => Err(Flaw::Invented.because(format!("delivered from {TOPIC}/{partition}, which does not exist"))),
        }
    }
}

fn check(partition: &Partition, offset: i64) -> Result<(), Failure> {
    let log = &partition.log;
    let (flaw, cause) = match partition.history.get(&offset) {
        None => (Flaw::Invented, format!("but the log has no record there; it ends at {}", log.end)),
        Some(Holds::Marker) => (Flaw::Invented, "which is a transaction marker".into()),
        Some(Holds::Aborted) => (Flaw::Aborted, "whose transaction was aborted".into()),
        Some(Holds::Unstable) => {
            (Flaw::Aborted, "past the last stable offset, while a transaction was still uncommitted".into())
        }
        Some(Holds::Readable) if partition.served.contains(&offset) => return Ok(()),
        Some(Holds::Readable) if offset < log.start => {
            (Flaw::Deleted, format!("which was deleted: the log starts at {}", log.start))
        }
        Some(Holds::Readable) if !log.offsets.contains_key(&offset) => {
            (Flaw::Deleted, "which compaction had removed".into())
        }
        // It came in the batch that holds the position. The reset policy's check says why that is wrong.
        Some(Holds::Readable) if offset < partition.allowed_from => return Ok(()),
        Some(Holds::Readable) if partition.lowest_fetch.is_some_and(|lowest| lowest <= offset) => return Ok(()),
        Some(Holds::Readable) => (Flaw::Invented, "which it had not fetched".into()),
    };
    Err(flaw.because(format!("delivered {} offset {offset}, {cause}", partition.name)))
}
