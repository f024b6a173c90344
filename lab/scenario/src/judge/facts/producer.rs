//! What a producer has written, been told and printed.

use std::collections::{BTreeMap, BTreeSet};

use crate::judge::{Event, Failure, Flaw, Holds, Line, Request, Snapshot, StoredRecord};

/// A batch, by its partition and base offset.
type BatchId = (i32, i64);

#[derive(Default)]
pub(in crate::judge) struct Producer {
    pub count: i64,
    pub is_transactional: bool,
    has_started: bool,
    /// In each partition, the records below this offset are not the client's, or are in `stored` already.
    next_offsets: BTreeMap<i32, i64>,
    /// Each value has been written in these batches, committed or not.
    pub written: BTreeMap<i64, BTreeSet<BatchId>>,
    /// These values are in the log for good: for a transactional producer, they are committed.
    stored: BTreeSet<i64>,
    /// These batches got their reply, and their transaction has not ended.
    in_transaction: BTreeSet<BatchId>,
    /// These batches got their reply, and so did the commit of their transaction, if they have one.
    pub acknowledged: BTreeSet<BatchId>,
    pub printed: BTreeSet<i64>,
    pub has_had_failure: bool,
}

impl Producer {
    pub fn new(count: u32, is_transactional: bool) -> Self {
        Self { count: count.into(), is_transactional, ..Self::default() }
    }

    /// Returns whether the event stores or prints a value for the first time.
    pub fn apply(&mut self, event: &Event) -> bool {
        match *event {
            Event::Log { partition, ref log } if self.has_started => return self.log_changed(partition, log),
            Event::Log { partition, ref log } => {
                self.next_offsets.insert(partition, log.end);
            }
            Event::Started { .. } => self.has_started = true,
            Event::BrokerStopped => self.has_had_failure = true,
            Event::Request(ref request) => self.request(request),
            Event::Printed { line: Line::Acknowledged(value), .. } => return self.printed.insert(value),
            _ => {}
        }
        false
    }

    fn request(&mut self, request: &Request) {
        match (request.api, request.succeeded()) {
            ("Produce", true) if self.is_transactional => self.in_transaction.extend(request.answered("Produce")),
            ("Produce", true) => self.acknowledged.extend(request.answered("Produce")),
            ("Produce", false) => self.has_had_failure = true,
            ("EndTxn", true) if request.commits => self.acknowledged.append(&mut self.in_transaction),
            ("EndTxn" | "InitProducerId", true) => self.in_transaction.clear(),
            _ => {}
        }
    }

    fn unseen<'a>(&self, partition: i32, log: &'a Snapshot) -> &'a [StoredRecord] {
        let next = self.next_offsets.get(&partition).copied().unwrap_or(0);
        &log.records[log.records.partition_point(|record| record.offset < next)..]
    }

    /// Returns the client's records that are in `log` for good, and were not when it was last seen.
    pub fn newly_stored(&self, partition: i32, log: &Snapshot) -> Vec<StoredRecord> {
        if !self.has_started {
            return Vec::new();
        }
        let mut records = self.unseen(partition, log).to_vec();
        if self.is_transactional {
            records.retain(|record| log.offsets.get(&record.offset) == Some(&Holds::Readable));
        }
        records
    }

    fn log_changed(&mut self, partition: i32, log: &Snapshot) -> bool {
        for record in self.unseen(partition, log) {
            if let Some(value) = record.value {
                self.written.entry(value).or_default().insert((partition, record.batch_base));
            }
        }
        let values_before = self.stored.len();
        for record in self.newly_stored(partition, log) {
            self.stored.extend(record.value);
            self.next_offsets.insert(partition, record.offset + 1);
        }
        self.stored.len() > values_before
    }

    pub fn has_printed_all(&self) -> bool {
        self.printed.len() as i64 == self.count
    }

    pub fn shortfall(&self) -> Option<Failure> {
        let value = (0..self.count).find(|value| !self.printed.contains(value))?;
        let tally = format!("{} of {} values were acknowledged", self.printed.len(), self.count);
        let stored = if self.is_transactional { "committed" } else { "in the log" };
        Some(if self.stored.contains(&value) {
            Flaw::Stalled.because(format!("{tally}; value {value} is {stored}, but was never printed"))
        } else if self.printed.last().is_some_and(|&last| last > value) {
            Flaw::Skipped.because(format!("{tally}; value {value} never reached the log"))
        } else {
            Flaw::Stalled.because(format!("{tally}; value {value} is not {stored}"))
        })
    }
}
