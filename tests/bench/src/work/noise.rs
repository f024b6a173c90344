//! The p99 of single records on one partition, while another is read cold, compacted or synced.

use std::fs::{self, File};
use std::path::Path;
use std::thread;

use anyhow::{Context, Result};
use serde_json::json;

use super::Bench;
use super::large::{IN_FLIGHT, RECORDS_PER_BATCH};
use crate::link::{Link, Prepared, batch};
use crate::report::{Report, quantile};

const QUIET_TRIPS: usize = 5000;
const COLD_BATCHES: usize = 280;
/// Much depends on which threads come to share a core, so each round takes several samples.
const COLD_SLICES: usize = 6;
const COMPACTED_BATCHES: usize = 140;
const COMPACTED_KEYS: u32 = 50_000;
/// Just under the amount of unsynced data that would start a sync by itself.
const SYNCED_BATCHES: usize = 64;

fn evict(folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            evict(&path)?;
        } else if let Ok(file) = File::open(path) {
            rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)?;
        }
    }
    Ok(())
}

struct Bystander {
    link: Link,
    request: Prepared,
}

impl Bystander {
    fn endure(&mut self, report: &mut Report, what: &str, noise: impl FnOnce() -> Result<()> + Send) -> Result<()> {
        let quiet = self.link.round_trips(&self.request, |done| done == QUIET_TRIPS)?;
        let noisy = thread::scope(|scope| {
            let noise = scope.spawn(noise);
            let trips = self.link.round_trips(&self.request, |_| noise.is_finished());
            noise.join().ok().context("the noise panicked")?.and(trips)
        })?;
        for (column, trips) in [("during", noisy), ("quiet", quiet)] {
            report.add(&format!("p99 beside {what}, µs"), column, quantile(&trips, 0.99));
        }
        Ok(())
    }
}

pub fn run(bench: &mut Bench) -> Result<()> {
    // The timer never fires, so the only syncs are the ones that DeleteRecords forces.
    let contender = bench.lowmark.clone().with_setting("fsync=interval").with_setting("log.flush.interval.ms=3600000");
    let broker = contender.start()?;
    let (mut link, admin) = (broker.connect()?, broker.admin()?);
    for topic in ["bystander", "synced"] {
        link.create_topic(topic, 1, &[])?;
    }
    let mut bystander =
        Bystander { link: broker.connect()?, request: Prepared::new("bystander", 0, batch(1, 100, None))? };
    let large = batch(RECORDS_PER_BATCH, 1024, None);
    // The control: what the same read costs when it shares only the processors with the bystander.
    let other = contender.start()?;
    for link in [&mut link, &mut other.connect()?] {
        link.create_topic("cold", 1, &[])?;
        link.produce(&Prepared::new("cold", 0, large.clone())?, COLD_BATCHES, IN_FLIGHT)?;
    }
    let readers = [("a cold read", &broker), ("another broker's cold read", &other)];
    bench.repeat_in_slices(COLD_SLICES, |report| {
        for (what, reader) in report.in_turn(&readers) {
            rustix::fs::sync();
            evict(&reader.data_dir())?;
            let mut link = reader.connect()?;
            let read_all = || link.drain("cold", (COLD_BATCHES * RECORDS_PER_BATCH) as i64, |_| Ok(()));
            bystander.endure(report, what, read_all)?;
        }
        Ok(())
    })?;
    bench.repeat(|report, round| {
        let topic = format!("compacted-{round}");
        link.create_topic(&topic, 1, &[("cleanup.policy", "compact")])?;
        for _ in 0..COMPACTED_BATCHES {
            link.produce(&Prepared::new(&topic, 0, batch(RECORDS_PER_BATCH, 1024, Some(COMPACTED_KEYS)))?, 1, 1)?;
        }
        rustix::fs::sync();
        let compact = || admin.post(&format!("/v1/topics/{topic}/partitions/0/compact"), json!({}));
        bystander.endure(report, "a compaction", compact)?;
        link.delete_topic(&topic)?;

        link.produce(&Prepared::new("synced", 0, large.clone())?, SYNCED_BATCHES, IN_FLIGHT)?;
        bystander.endure(report, "a sync", || link.delete_records("synced", i64::from(round) + 1))
    })
}
