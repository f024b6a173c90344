//! What a schedule wrote and what readers saw, and the promises that a recovered log must keep.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use lowmark_records::{Batch, KafkaOffset, Outcome, Record, ValidBatch};
use lowmark_storage::{Isolation, Log};

use crate::support::*;

#[derive(Default)]
pub struct History {
    /// Every batch that was appended, by base offset.
    pub batches: BTreeMap<i64, ValidBatch>,
    /// The highest watermark shown: all below it was acknowledged, and readers may have seen it.
    pub acknowledged: i64,
    pub start_shown: i64,
    /// No start above this was asked for.
    pub start_asked: i64,
    /// A restart of the log that failed, and so may or may not have happened.
    pub restart_in_doubt: Option<i64>,
}

macro_rules! promise {
    ($holds:expr, $($cause:tt)+) => {
        if !$holds {
            return Err(format!($($cause)+));
        }
    };
}

impl History {
    pub fn empty_at(start: i64) -> Self {
        Self { acknowledged: start, start_shown: start, start_asked: start, ..Self::default() }
    }

    pub fn end(&self) -> i64 {
        let last = self.batches.last_key_value();
        last.map_or(0, |(base, batch)| base + i64::from(batch.header().record_count)).max(self.start_shown)
    }

    pub fn observe(&mut self, log: &Log, durable: bool) {
        if durable {
            self.acknowledged = self.acknowledged.max(log.bounds().high_watermark.0);
        }
        self.start_shown = self.start_shown.max(log.bounds().start.0);
    }

    pub fn cut(&mut self, end: i64) {
        self.batches.retain(|base, batch| base + i64::from(batch.header().record_count) <= end);
    }

    /// Each record with its fate, which is `None` in an open transaction; and where the first of those begins.
    fn records(&self) -> (Vec<(Record, Option<Outcome>)>, Option<i64>) {
        let (mut records, mut open) = (Vec::new(), HashMap::<i64, Vec<usize>>::new());
        for (&base, batch) in &self.batches {
            let bytes = Bytes::from(stamped(batch, base, 0));
            let batch = Batch::parse(&bytes).unwrap();
            let (id, transactional) = (batch.header.producer_id, batch.header.is_transactional());
            if let Some(marker) = batch.marker().unwrap() {
                for place in open.remove(&id).unwrap_or_default() {
                    let (_, fate): &mut (Record, _) = &mut records[place];
                    *fate = Some(marker.outcome);
                }
                continue;
            }
            let visited = batch.for_each_record(|record| {
                if transactional {
                    open.entry(id).or_default().push(records.len());
                }
                records.push((record.to_record(&bytes), (!transactional).then_some(Outcome::Commit)));
            });
            visited.unwrap();
        }
        let first_open = open.values().map(|places| records[places[0]].0.offset.0).min();
        (records, first_open)
    }

    /// Checks a log that was just opened, and forgets what it rightly lost.
    pub fn check(&mut self, log: &mut Log, compacted: bool) -> Result<(), String> {
        let (start, end) = (log.bounds().start.0, log.bounds().end.0);
        if self.restart_in_doubt.take().is_some_and(|at| (at, at) == (start, end) && log.producers().is_empty()) {
            *self = Self::empty_at(start);
        }
        promise!(end >= self.acknowledged, "the end fell from {} to {end}", self.acknowledged);
        promise!(end <= self.end().max(start), "the end rose from {} to {end}", self.end());
        promise!(start >= self.start_shown, "the start fell from {} to {start}", self.start_shown);
        promise!(start <= self.start_asked, "the start rose from {} to {start}", self.start_asked);
        self.cut(end);
        self.observe(log, true);
        self.check_records(log, compacted)?;
        self.check_retries(log)
    }

    fn check_records(&self, log: &Log, compacted: bool) -> Result<(), String> {
        let bounds = log.bounds();
        let (mut written, first_open) = self.records();
        let stable = KafkaOffset(first_open.unwrap_or(bounds.end.0)).max(bounds.start);
        promise!(bounds.last_stable == stable, "the last stable offset is {}, not {stable}", bounds.last_stable);
        written.retain(|(record, _)| record.offset >= bounds.start);

        let stored = consume(log, Isolation::Uncommitted, 4096);
        let foreign = stored.iter().find(|record| !written.iter().any(|(known, _)| known == *record));
        promise!(foreign.is_none(), "{foreign:?} was never written");
        promise!(compacted || stored.len() == written.len(), "records are missing");

        let committed =
            written.iter().filter(|(record, fate)| *fate == Some(Outcome::Commit) && record.offset < stable);
        let committed: Vec<Record> = committed.map(|(record, _)| record.clone()).collect();
        let delivered = consume(log, Isolation::Committed, 300);
        promise!(delivered.iter().all(|record| committed.contains(record)), "an aborted record was delivered");
        promise!(compacted || delivered == committed, "committed records are missing");
        promise!(table(&delivered) == table(&committed), "the keys' newest values differ");
        let mut undecided = written.iter().filter(|(record, _)| record.offset >= stable);
        promise!(undecided.all(|(record, _)| stored.contains(record)), "a record above the stable offset is missing");
        Ok(())
    }

    fn check_retries(&self, log: &mut Log) -> Result<(), String> {
        let data = self.batches.iter().filter(|(_, batch)| batch.header().base_sequence >= 0);
        let last: HashMap<_, _> = data.map(|(&base, batch)| (batch.header().producer_id, (base, batch))).collect();
        for (base, batch) in last.into_values() {
            let answer = log.append(batch, NOW);
            promise!(answer.as_ref().is_ok_and(|one| one.duplicate && one.base.0 == base), "a retry got {answer:?}");
        }
        Ok(())
    }
}

/// What an application that keeps the newest value of each key ends up with.
fn table(records: &[Record]) -> BTreeMap<Option<Bytes>, Bytes> {
    let newest: BTreeMap<_, _> = records.iter().map(|record| (record.key.clone(), record.value.clone())).collect();
    newest.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}
