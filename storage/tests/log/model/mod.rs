//! Random operations on a log and on a plain model, compared at every offset.

mod reference;

use std::ops::ControlFlow;
use std::sync::Arc;

use fastrand::Rng;
use lowmark_records::{BatchHeader, KafkaOffset, Outcome, Producer, ValidBatch};
use lowmark_storage::{
    Event, Fsync, Inspected, Isolation, Log, LogConfig, OffsetOutOfRange, ReadError, ReadRequest, SimDisk, TimeQuery,
    TimedOffset, inspect_on,
};

use crate::support::*;
use reference::{Entry, Model};

const STEPS: usize = 120;
const ISOLATIONS: [Isolation; 3] = [Isolation::Uncommitted, Isolation::Committed, Isolation::Replica];

struct Run {
    random: Rng,
    disk: SimDisk,
    config: LogConfig,
    log: Log,
    model: Model,
    epoch: i32,
    max_value_bytes: usize,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        // Large batches bring the sparse index into play.
        let (max_value_bytes, segment_bytes) = [(40, 500), (40, 5000), (12_000, 900_000)][random.usize(..3)];
        let fsync = [Fsync::Always, Fsync::Interval, Fsync::Never][random.usize(..3)];
        let config = LogConfig { segment_bytes, fsync, ..LogConfig::default() };
        let (disk, log) = fresh(&config);
        let mut run = Self { random, disk, config, log, model: Model::empty_at(0), epoch: 0, max_value_bytes };
        run.log.begin_epoch(0, NOW).unwrap();
        run.append();
        run
    }

    fn next_batch(&mut self) -> ValidBatch {
        let id = self.random.i64(-2..5);
        let known = self.model.producers().into_iter().find(|info| info.producer.id == id);
        let (producer, sequence) = known.map_or((producer(id), 0), |info| (info.producer, info.last_sequence + 1));
        let mut batch = match id {
            ..0 => builder(),
            0 | 1 => builder().producer(producer, sequence),
            _ if self.random.u8(..5) >= 2 => builder().producer(producer, sequence).transactional(),
            _ => {
                let producer = Producer { id, epoch: producer.epoch + i16::from(self.random.u8(..5) == 0) };
                return marker(producer, if self.random.bool() { Outcome::Abort } else { Outcome::Commit });
            }
        };
        for _ in 0..self.random.usize(1..5) {
            let value = vec![self.random.u8(..); self.random.usize(..self.max_value_bytes)];
            batch.push(NOW.ms() + self.model.end + self.random.i64(0..30), None, Some(&value), &[]);
        }
        batch.finish_trusted()
    }

    fn append(&mut self) {
        let batch = self.next_batch();
        let appended = self.log.append(&batch, NOW).unwrap();
        assert_eq!((appended.base.0, appended.duplicate), (self.model.end, false));
        self.model.push(stamped(&batch, self.model.end, self.epoch));
    }

    fn replicate(&mut self) {
        let batch = self.next_batch();
        let overlap = if self.model.start == self.model.end { batch.header().last_offset_delta.into() } else { 0 };
        let straddles = overlap > 0 && !batch.header().is_transactional();
        let base = self.model.end + if straddles { -overlap.min(self.model.end) } else { self.random.i64(0..3) };
        self.epoch += i32::from(self.random.bool());
        let bytes = stamped(&batch, base, self.epoch);
        self.log.append_replica(&[&bytes, &bytes[..self.random.usize(..16)]].concat(), NOW).unwrap();
        self.model.push(bytes);
    }

    fn begin_epoch(&mut self) {
        self.epoch += self.random.i32(1..3);
        self.log.begin_epoch(self.epoch, NOW).unwrap();
        self.model.enter_epoch(self.epoch);
    }

    fn truncate_prefix(&mut self) {
        let visible = self.model.bounds().high_watermark.0;
        let before = self.model.start + self.random.i64(-1..12);
        let result = self.log.truncate_prefix(KafkaOffset(before), NOW);
        assert_eq!(result.is_ok(), before <= visible);
        if result.is_ok() && before > self.model.start {
            self.model.start = before;
            self.model.note(Event::PrefixTruncation { start: KafkaOffset(before) });
        }
    }

    fn truncate_suffix(&mut self) {
        let from = self.model.end - self.random.i64(-1..15);
        let mut sheltered = 0;
        self.inspect(|found| match found {
            Inspected::Segment { base, base_log_offset, .. } if base.0 <= from.max(self.model.start) => {
                sheltered = base_log_offset.0 - base.0;
            }
            _ => {}
        });
        let end = self.log.truncate_suffix(KafkaOffset(from), NOW).unwrap();
        self.model.truncate_suffix(from, sheltered);
        assert_eq!(end.0, self.model.end);
    }

    fn reopen(&mut self) {
        if self.random.bool() {
            self.log.close().unwrap();
        }
        self.log = open(&self.disk, &self.config);
        self.model.held = None;
        self.compare();
        self.begin_epoch();
    }

    fn step(&mut self) {
        match self.random.u8(..100) {
            0..62 => self.append(),
            62..68 => self.replicate(),
            68..74 => self.begin_epoch(),
            74..77 => self.log.roll(NOW).unwrap(),
            77..86 => self.truncate_prefix(),
            86..90 => self.truncate_suffix(),
            90..95 => self.reopen(),
            95..99 => {
                self.model.held = self.model.held.xor(Some(self.model.end));
                self.log.hold_watermark(self.model.held.is_some());
            }
            _ => {
                let start = self.random.i64(0..self.model.end + 20);
                self.log.restart_at(KafkaOffset(start), NOW).unwrap();
                self.model = Model { held: self.model.held.map(|_| start), ..Model::empty_at(start) };
            }
        }
    }

    fn compare(&mut self) {
        assert_eq!(self.log.bounds(), self.model.bounds());
        assert_eq!(self.log.producers(), self.model.producers());
        self.compare_reads();
        self.compare_epochs();
        self.compare_times();
        self.compare_log_offsets();
    }

    fn compare_reads(&mut self) {
        let (bounds, aborted, all) = (self.model.bounds(), self.model.aborted(), Vec::from_iter(self.model.batches()));
        for offset in (self.model.start - 2..self.model.end + 3).map(KafkaOffset) {
            let request = ReadRequest {
                offset,
                max_bytes: self.random.usize(..self.max_value_bytes * 20),
                at_least_one_batch: self.random.bool(),
                isolation: ISOLATIONS[self.random.usize(..3)],
            };
            if offset < bounds.start || offset > bounds.end {
                let expected = OffsetOutOfRange { requested: offset, start: bounds.start, end: bounds.end };
                assert_eq!(self.log.read(request).unwrap_err(), ReadError::OutOfRange(expected));
                continue;
            }
            let (mut expected, mut reach, limit) = (Vec::new(), offset, bounds.limit(request.isolation));
            for batch in all.iter().filter(|batch| (offset + 1..=limit).contains(&batch.header.next_offset())) {
                let forced = expected.is_empty() && request.at_least_one_batch;
                if expected.len() + batch.bytes.len() > request.max_bytes && !forced {
                    break;
                }
                expected.extend_from_slice(batch.bytes);
                reach = batch.header.next_offset();
            }
            let slice = read(&self.log, request);
            assert!(slice.read_bytes().unwrap() == expected, "{request:?}");
            let unended: Vec<_> = aborted.iter().filter(|(_, marker)| *marker >= offset).map(|(one, _)| *one).collect();
            assert!(slice.aborted.iter().all(|one| unended.contains(one)));
            if request.isolation == Isolation::Committed && !expected.is_empty() {
                let mut overlapping = unended.iter().filter(|one| one.first_offset < reach);
                assert!(overlapping.all(|one| slice.aborted.contains(one)), "{request:?}");
            }
        }
    }

    fn compare_epochs(&self) {
        let epochs = self.model.epochs();
        assert_eq!(self.log.latest_epoch(), epochs.last().map(|last| last.0));
        for offset in self.model.start..=self.model.end {
            let expected = epochs.iter().rfind(|(_, first)| *first <= offset).map(|found| found.0);
            assert_eq!(self.log.epoch_of(KafkaOffset(offset)), expected, "offset {offset} in {epochs:?}");
        }
        for asked in -1..self.epoch + 2 {
            let known = epochs.iter().rfind(|(epoch, _)| *epoch <= asked).map_or(asked, |found| found.0);
            let expected = match epochs.iter().find(|(epoch, _)| *epoch > asked) {
                Some(&(_, first)) => (asked >= 0).then_some((known, KafkaOffset(first))),
                None => epochs.last().filter(|last| last.0 == asked).map(|_| (asked, KafkaOffset(self.model.end))),
            };
            assert_eq!(self.log.end_of_epoch(asked), expected, "epoch {asked} in {epochs:?}");
        }
    }

    fn compare_times(&mut self) {
        let mut records = Vec::new();
        for batch in self.model.batches() {
            let leader_epoch = batch.header.leader_epoch;
            let visited = batch.for_each_record(|record| {
                records.push(TimedOffset { offset: record.offset, timestamp_ms: record.timestamp_ms, leader_epoch });
            });
            visited.unwrap();
        }
        records.retain(|record| record.offset.0 >= self.model.start);
        let newest_ms = records.iter().map(|record| record.timestamp_ms).max().unwrap_or(0);
        let times = (self.model.start - 3..self.model.end + 33).step_by(3).map(|time| NOW.ms() + time);
        for (query, wanted_ms) in
            times.map(|ms| (TimeQuery::AtOrAfter(ms), ms)).chain([(TimeQuery::MaxTimestamp, newest_ms)])
        {
            let isolation = ISOLATIONS[self.random.usize(..3)];
            let limit = self.log.bounds().limit(isolation);
            let expected =
                records.iter().find(|record| record.timestamp_ms >= wanted_ms).filter(|one| one.offset < limit);
            assert_eq!(self.log.time_lookup(query, isolation).unwrap().run().unwrap().as_ref(), expected, "{query:?}");
        }
    }

    fn inspect(&self, mut visit: impl FnMut(Inspected)) {
        let inspected = inspect_on(Arc::new(self.disk.clone()), DIR.as_ref(), |found| {
            visit(found);
            ControlFlow::Continue(())
        });
        inspected.unwrap();
    }

    /// A batch's log offset is its Kafka offset plus the internal entries that were ever before it.
    fn compare_log_offsets(&mut self) {
        let mut stored: Vec<(i64, Result<BatchHeader, Event>)> = Vec::new();
        self.inspect(|found| match found {
            Inspected::Batch { log_offset, header, .. } => stored.push((log_offset.0, Ok(header))),
            Inspected::Internal { log_offset, event, .. } => stored.push((log_offset.0, Err(event))),
            Inspected::Segment { .. } => {}
            Inspected::Flaw(flaw) => panic!("{flaw}"),
        });
        let (mut expected, mut internal) = (Vec::new(), 0);
        for entry in &self.model.entries {
            expected.push(match entry {
                Entry::Batch(bytes) => {
                    BatchHeader::parse(bytes).map(|one| (one.base_offset.0 + internal, Ok(one))).unwrap()
                }
                Entry::Internal { before, event } => (before + internal, Err(*event)),
            });
            internal += i64::from(matches!(entry, Entry::Internal { .. }));
        }
        assert!(expected.ends_with(&stored), "{expected:?} does not end with {stored:?}");
    }
}

#[test]
fn random_operations_match_a_plain_model_at_every_offset() {
    for seed in 0..count_from_env("LOWMARK_MODEL_SEEDS", 30) {
        let mut run = Run::new(seed);
        flush(&mut run.log);
        for step in 0..STEPS {
            let _context = Context(format!("seed {seed}, step {step}"));
            run.step();
            flush(&mut run.log);
            if step % 4 == 3 {
                run.compare();
            }
        }
    }
}
