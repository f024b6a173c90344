//! Measuring silence fairly: time counts for less while the machine has more to run than cores to run it.

use std::time::{Duration, Instant};

/// Load slows the clock at most this much, so that a wait still ends.
const MAX_STRETCH: f64 = 5.0;
/// A longer gap between two readings means that we were suspended or starved ourselves, and does not count in full.
const MAX_STEP: Duration = Duration::from_millis(250);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(40);

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The share of a core that a process can get now. It is 1 where the system does not tell.
pub(crate) fn core_share() -> f64 {
    let runnable = || std::fs::read_to_string("/proc/loadavg").ok()?.split([' ', '/']).nth(3)?.parse::<f64>().ok();
    // This thread is one of the runnable ones, and takes nothing from the client.
    runnable().map_or(1.0, |threads| (cores() as f64 / (threads - 1.0).max(1.0)).min(1.0))
}

pub(crate) struct FairClock {
    sampled_at: Instant,
    elapsed: Duration,
}

impl FairClock {
    pub fn new() -> Self {
        Self { sampled_at: Instant::now(), elapsed: Duration::ZERO }
    }

    /// The fair time since the clock was made. Read it several times a second.
    pub fn now(&mut self) -> Duration {
        let step = self.sampled_at.elapsed();
        if step >= SAMPLE_INTERVAL {
            self.sampled_at += step;
            self.elapsed += step.min(MAX_STEP).mul_f64(core_share().max(1.0 / MAX_STRETCH));
        }
        self.elapsed
    }
}
