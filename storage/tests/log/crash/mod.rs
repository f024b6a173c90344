//! Crash simulation.
//!
//! A schedule is a seeded workload with one kind of fault at one I/O step. The workload goes on after each recovery,
//! which may itself be cut short, and ends with a power loss.

mod history;

use std::path::Path;

use fastrand::Rng;
use lowmark_records::{KafkaOffset, Outcome, ValidBatch};
use lowmark_storage::{
    Cleaned, Cleaning, Fault, Flush, Flushed, Fsync, Log, LogConfig, Now, OpenError, SimDisk, SuffixCopy,
};

use crate::support::*;
use history::History;

type IgnoredSyncs = fn(&Path) -> bool;

const OPERATIONS: usize = 70;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    PowerLoss,
    Kill,
    DiskFull,
    FailedSync,
}

const MISHAPS: [Mishap; 4] = [Mishap::PowerLoss, Mishap::Kill, Mishap::DiskFull, Mishap::FailedSync];

/// A job between its three steps, so that other operations fall between them.
enum Job<Prepared, Done> {
    None,
    Prepared(Prepared),
    Done(Done),
}

/// One process.
struct Life<'a> {
    log: Log,
    flush: Job<Flush, Flushed>,
    cleaning: Job<Cleaning, Cleaned>,
    world: &'a mut World,
}

struct World {
    random: Rng,
    disk: SimDisk,
    config: LogConfig,
    history: History,
    now: Now,
    epoch: i32,
    operations_left: usize,
    /// With more than a few, segment headers inherit them.
    idle_producers: usize,
}

impl Life<'_> {
    fn next_batch(&mut self) -> ValidBatch {
        let World { random, now, .. } = self.world;
        let id = random.i64(-2..3);
        let known = self.log.producers().into_iter().find(|info| info.producer.id == id);
        let sequence = known.map_or(0, |info| info.last_sequence + 1);
        let mut batch = match id {
            ..0 => builder(),
            0 => builder().producer(producer(id), sequence),
            _ if !self.log.has_open_transaction(producer(id)) || random.u8(..4) == 0 => {
                builder().producer(producer(id), sequence).transactional()
            }
            _ => return marker(producer(id), if random.bool() { Outcome::Abort } else { Outcome::Commit }),
        };
        for _ in 0..random.usize(1..4) {
            let value = random.u64(..).to_string().repeat(random.usize(1..16));
            batch.push(now.wall_ms, Some(&[random.u8(..6)]), (random.u8(..4) > 0).then_some(value.as_bytes()), &[]);
        }
        batch.finish_trusted()
    }

    fn step_flush(&mut self) {
        self.flush = match std::mem::replace(&mut self.flush, Job::None) {
            Job::None => self.log.begin_flush().map_or(Job::None, Job::Prepared),
            Job::Prepared(flush) => Job::Done(flush.run()),
            Job::Done(flushed) => {
                let result = self.log.end_flush(flushed);
                assert!(result.is_ok() || self.log.offline().is_some());
                Job::None
            }
        };
    }

    fn step_cleaning(&mut self) {
        let max_keys = self.world.random.usize(2..12);
        self.cleaning = match std::mem::replace(&mut self.cleaning, Job::None) {
            Job::None => self.log.begin_cleaning(self.world.now, true).map_or(Job::None, Job::Prepared),
            Job::Prepared(cleaning) => Job::Done(cleaning.with_max_keys(max_keys).run()),
            Job::Done(cleaned) => {
                let _ = self.log.end_cleaning(cleaned);
                Job::None
            }
        };
    }

    /// An unclean election gives up acknowledged records on purpose.
    fn cut_end(&mut self) {
        let World { random, history, now, .. } = self.world;
        if random.u8(..4) == 0 {
            let start = random.i64(0..history.end() + 5);
            history.restart_in_doubt = Some(start);
            if self.log.restart_at(KafkaOffset(start), *now).is_ok() {
                *history = History::empty_at(start);
            }
            return;
        }
        let from = history.end() - random.i64(1..8);
        let batch_base = history.batches.range(..=from).next_back().map_or(0, |(base, _)| *base);
        history.acknowledged = history.acknowledged.min(batch_base);
        if random.bool()
            && let Some(Ok(copied)) = self.log.begin_suffix_copy(KafkaOffset(from)).map(SuffixCopy::run)
        {
            self.log.end_suffix_copy(copied);
            // A roll makes the copy useless.
            if random.u8(..4) == 0 {
                let _ = self.log.roll(*now);
            }
        }
        if let Ok(end) = self.log.truncate_suffix(KafkaOffset(from), *now) {
            history.cut(end.0);
        }
    }

    /// Errors are expected here; what counts is what the log shows, now and after recovery.
    fn operate(&mut self) {
        let now = self.world.now;
        match self.world.random.u8(..100) {
            0..44 => {
                let batch = self.next_batch();
                if let Ok(appended) = self.log.append(&batch, now) {
                    assert_eq!(appended.base.0, self.world.history.end());
                    self.world.history.batches.insert(appended.base.0, batch);
                }
            }
            44..68 => (0..self.world.random.u8(1..4)).for_each(|_| self.step_flush()),
            68..86 if self.world.config.compact => (0..self.world.random.u8(1..4)).for_each(|_| self.step_cleaning()),
            68..72 => self.cut_end(),
            72..76 => {
                self.world.history.start_asked = self.world.history.start_asked.max(self.log.bounds().high_watermark.0);
                let _ = self.log.maintain(now);
            }
            76..90 => {
                let bounds = self.log.bounds();
                let before = bounds.high_watermark.min(bounds.start + self.world.random.i64(1..8));
                self.world.history.start_asked = self.world.history.start_asked.max(before.0);
                let _ = self.log.truncate_prefix(before, now);
            }
            90..93 => _ = self.log.roll(now),
            93..96 => {
                self.world.epoch += 1;
                let _ = self.log.begin_epoch(self.world.epoch, now);
            }
            96..98 => self.world.now.advance_ms += 10,
            _ => _ = self.log.close(),
        }
        if self.log.offline().is_none() {
            self.world.history.observe(&self.log, self.world.config.fsync == Fsync::Always);
        }
    }
}

impl World {
    fn new(seed: u64, fsync: Fsync, disk: SimDisk) -> Self {
        let mut random = Rng::with_seed(seed);
        let config = LogConfig {
            segment_bytes: random.u64(1100..4000),
            retention_bytes: Some(2500),
            compact: seed % 2 == 1,
            delete_retention_ms: random.i64(0..2),
            fsync,
            ..LogConfig::default()
        };
        let idle_producers = if seed.is_multiple_of(3) { 0 } else { 8 };
        let history = History::default();
        Self { random, disk, config, history, now: NOW, epoch: 0, operations_left: OPERATIONS, idle_producers }
    }

    fn recover(&mut self) -> Result<Log, String> {
        let mut log = loop {
            match try_open(&self.disk, &self.config) {
                Ok(log) if !self.disk.is_halted() => break log,
                Ok(_) | Err(OpenError::Storage(_)) if self.disk.is_halted() => self.disk.lose_power(),
                other => return Err(format!("recovery failed: {:?}", other.err())),
            }
        };
        self.history.check(&mut log, self.config.compact)?;
        Ok(log)
    }

    /// Runs operations until they are used up or the process cannot go on.
    fn live(&mut self, log: Log) {
        let mut life = Life { log, flush: Job::None, cleaning: Job::None, world: self };
        while life.world.operations_left > 0 && !life.world.disk.is_halted() && life.log.offline().is_none() {
            life.world.operations_left -= 1;
            life.operate();
        }
    }

    fn run(&mut self, mishap: Option<(Mishap, u64)>) -> Result<(), String> {
        let mut log = self.recover()?;
        for id in (100..).take(self.idle_producers) {
            let batch = idempotent(producer(id), 0, "a");
            self.history.batches.insert(log.append(&batch, NOW).unwrap().base.0, batch);
        }
        if let Some((mishap, step)) = mishap {
            let fault = match mishap {
                Mishap::PowerLoss | Mishap::Kill => Fault::Halt,
                Mishap::DiskFull => Fault::Full { steps: 1 + step % 7 },
                Mishap::FailedSync => Fault::FailedSync,
            };
            self.disk.fail_after(step, fault);
        }
        self.live(log);
        let Some((mishap, step)) = mishap else { return Ok(()) };
        if mishap == Mishap::DiskFull && self.operations_left > 0 {
            return Err("a full disk took the log offline".into());
        }
        if mishap == Mishap::Kill {
            self.disk.restart()
        } else {
            self.disk.lose_power()
        }
        // The second crash comes during recovery, or soon after it.
        self.disk.fail_after(step * 7 % 40, Fault::Halt);
        for _ in 0..2 {
            let log = self.recover()?;
            self.operations_left = self.operations_left.clamp(10, 20);
            self.live(log);
            self.disk.lose_power();
        }
        self.recover().map(drop)
    }
}

/// Runs `count` schedules, taking every `stride`-th I/O step of each workload, and returns the first broken promise.
fn simulate(fsync: Fsync, count: u64, stride: usize, ignored_syncs: IgnoredSyncs) -> Result<(), String> {
    let schedules = (0..).flat_map(|seed| {
        let mut rehearsal = World::new(seed, fsync, SimDisk::new(0));
        rehearsal.run(None).unwrap();
        let all = (0..rehearsal.disk.steps()).flat_map(move |step| MISHAPS.map(|mishap| (seed, mishap, step)));
        all.skip(seed as usize % stride).step_by(stride)
    });
    for (seed, mishap, step) in schedules.take(count as usize) {
        let context = Context(format!("seed {seed}, {mishap:?} at step {step}"));
        let disk = SimDisk::new(seed << 20 | step);
        disk.ignore_syncs(ignored_syncs);
        World::new(seed, fsync, disk).run(Some((mishap, step))).map_err(|broken| format!("{}: {broken}", context.0))?;
    }
    Ok(())
}

/// The quick share samples the steps of many workloads; `LOWMARK_CRASH_SCHEDULES=N` takes every step of each.
#[test]
fn no_fault_at_any_step_loses_an_acknowledged_record_or_revives_a_deleted_one() {
    let result = match count_from_env("LOWMARK_CRASH_SCHEDULES", 0) {
        0 => simulate(Fsync::Always, 600, 23, |_| false),
        count => simulate(Fsync::Always, count, count_from_env("LOWMARK_CRASH_STRIDE", 1) as usize, |_| false),
    };
    assert_eq!(result, Ok(()));
}

#[test]
fn under_interval_syncs_a_crash_loses_a_suffix_and_nothing_else() {
    let count = count_from_env("LOWMARK_CRASH_SCHEDULES", 200);
    assert_eq!(simulate(Fsync::Interval, count, 37, |_| false), Ok(()));
}

#[test]
fn the_simulation_fails_when_any_kind_of_sync_is_removed() {
    let kinds: [(&str, IgnoredSyncs); 4] = [
        ("a segment", |path| path.extension().is_some_and(|extension| extension == "log")),
        ("a rewritten segment", |path| path.extension().is_some_and(|extension| extension == "tmp")),
        ("the log's folder", |path| path == Path::new(DIR)),
        ("the folder's parent", |path| Some(path) == Path::new(DIR).parent()),
    ];
    for (kind, ignored) in kinds {
        assert!(simulate(Fsync::Always, 600, 23, ignored).is_err(), "nothing was lost without the sync of {kind}");
    }
}
