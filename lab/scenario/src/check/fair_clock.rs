//! Measuring silence fairly: the time that the service spends waiting for a processor does not count.
//!
//! Linux tells that time for each thread. Elsewhere the clock runs as the wall's does.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

/// Load slows the clock at most this much, so that a wait still ends.
const MAX_STRETCH: u32 = 8;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(150);
/// A longer gap between two samples means that we were suspended or starved ourselves, and does not count in full.
const MAX_STEP: Duration = Duration::from_millis(400);

/// Adds the nanoseconds that each thread of `process` and of its descendants has waited to run.
fn read_waits(process: u32, waits: &mut BTreeMap<u32, u64>) {
    let Ok(threads) = fs::read_dir(format!("/proc/{process}/task")) else { return };
    for thread in threads.flatten() {
        // A thread may end at any moment, and then has nothing to add.
        let read = |name: &str| fs::read_to_string(thread.path().join(name)).unwrap_or_default();
        let id = thread.file_name().to_string_lossy().parse().unwrap_or(0);
        let waited = read("schedstat").split(' ').nth(1).and_then(|field| field.parse().ok());
        waits.insert(id, waited.unwrap_or(0));
        for child in read("children").split_whitespace().flat_map(str::parse) {
            read_waits(child, waits);
        }
    }
}

pub(super) struct FairClock {
    sampled_at: Instant,
    waits: BTreeMap<u32, u64>,
    elapsed: Duration,
}

impl FairClock {
    pub fn new() -> Self {
        Self { sampled_at: Instant::now(), waits: BTreeMap::new(), elapsed: Duration::ZERO }
    }

    /// The fair time from the clock's making to its last sample.
    pub fn now(&self) -> Duration {
        self.elapsed
    }

    /// Moves the clock on for a service that consists of `processes`. Call it several times a second.
    pub fn sample(&mut self, processes: impl Iterator<Item = u32>) {
        let step = self.sampled_at.elapsed();
        if step < SAMPLE_INTERVAL {
            return;
        }
        let mut waits = BTreeMap::new();
        for process in processes {
            read_waits(process, &mut waits);
        }
        let since_last = |(id, waited): (&u32, &u64)| waited.saturating_sub(self.waits.get(id).copied().unwrap_or(0));
        let starved = Duration::from_nanos(waits.iter().map(since_last).sum());
        self.elapsed += step.saturating_sub(starved).max(step / MAX_STRETCH).min(MAX_STEP);
        self.sampled_at += step;
        self.waits = waits;
    }
}
