//! Ten times the log: 0.5 and 5 GiB in batches of 16 KiB, in segments of the default size.

use std::ops::RangeInclusive;
use std::time::Instant;

use anyhow::Result;

use super::Bench;
use crate::contender::Running;
use crate::link::{Prepared, batch, now_ms};
use crate::report::{Report, quantile};

const TOPIC: &str = "long";
const RECORDS_PER_BATCH: usize = 16;
/// A fresh timestamp is made this often, so that lookups by time land all over the log.
const BATCHES_PER_TIMESTAMP: usize = 32;
const PROBES: usize = 500;

struct LongLog {
    label: &'static str,
    broker: Running,
    start: i64,
    end: i64,
    times: RangeInclusive<i64>,
    resident_mib: f64,
}

impl LongLog {
    fn write(bench: &Bench, label: &'static str, mib: usize) -> Result<Self> {
        let broker = bench.lowmark.start()?;
        let (mut link, first_ms) = (broker.connect()?, now_ms());
        link.create_topic(TOPIC, 1, &[])?;
        for _ in 0..mib * 1024 / RECORDS_PER_BATCH / BATCHES_PER_TIMESTAMP {
            link.produce(&Prepared::new(TOPIC, 0, batch(RECORDS_PER_BATCH, 1024, None))?, BATCHES_PER_TIMESTAMP, 5)?;
        }
        let (end, resident_mib) = (link.offset_at(TOPIC, 0, -1)?, broker.resident_mib()?);
        Ok(Self { label, broker, start: 0, end, times: first_ms..=now_ms(), resident_mib })
    }

    fn probe(&mut self, report: &mut Report) -> Result<()> {
        report.add("log size, memory after writing, MiB", self.label, self.resident_mib);
        self.broker.restart()?;
        let mut link = self.broker.connect()?;
        link.fetch(TOPIC, self.end - 1, 1)?;
        report.add(
            "log size, clean restart to first fetch, ms",
            self.label,
            self.broker.started.elapsed().as_secs_f64() * 1e3,
        );

        let seek = cached_micros(self.start..=self.end - 1, |offset| link.fetch(TOPIC, offset, 1).map(drop))?;
        report.add("log size, fetch at a random offset, µs", self.label, seek);
        let lookup = cached_micros(self.times.clone(), |time_ms| link.offset_at(TOPIC, 0, time_ms).map(drop))?;
        report.add("log size, ListOffsets by time, µs", self.label, lookup);
        let deletion = median_micros(|| {
            self.start += 7;
            link.delete_records(TOPIC, self.start)
        })?;
        report.add("log size, DeleteRecords, µs", self.label, deletion);
        report.add("log size, memory after those, MiB", self.label, self.broker.resident_mib()?);
        Ok(())
    }
}

fn median_micros(mut probe: impl FnMut() -> Result<()>) -> Result<f64> {
    let timed = |_| {
        let began = Instant::now();
        probe().map(|()| began.elapsed().as_secs_f64() * 1e6)
    };
    Ok(quantile(&(0..PROBES).map(timed).collect::<Result<Vec<_>>>()?, 0.5))
}

/// Visits the same random places twice and times the second visit. Else the log that has lost more of its pages from
/// the cache would be measuring the disk.
fn cached_micros(places: RangeInclusive<i64>, mut probe: impl FnMut(i64) -> Result<()>) -> Result<f64> {
    let seed = fastrand::u64(..);
    let mut visit = || {
        let mut random = fastrand::Rng::with_seed(seed);
        median_micros(|| probe(random.i64(places.clone())))
    };
    visit().and_then(|_| visit())
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let mut logs = [LongLog::write(bench, "5 GiB", 5 << 10)?, LongLog::write(bench, "0.5 GiB", 512)?];
    // Writing back gigabytes would slow whichever log was probed first.
    rustix::fs::sync();
    bench.repeat(|report, _| logs.iter_mut().try_for_each(|log| log.probe(report)))
}
