//! Measuring silence fairly: time counts for less while the machine has more to run than cores to run it.

use std::time::Duration;

use tokio::time::{Interval, MissedTickBehavior, interval};

const TICK: Duration = Duration::from_millis(100);
/// Load stretches a wait at most this much, so a run still ends.
const MAX_STRETCH: f64 = 2.0;
/// A program that has yet to connect gets twice the time, and so less of a stretch on top.
const STARTING_FACTOR: u32 = 2;
const MAX_STARTING_STRETCH: f64 = 1.4;

pub(super) struct Patience {
    limit: Duration,
    ticks: Interval,
    /// Since the last progress. Ticks that this process missed, being suspended or starved itself, are not counted.
    silence: Duration,
    /// The same, with each tick weighted by the share of a core that a process could get.
    fair_silence: Duration,
}

pub(super) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The threads that are ready to run, where the system tells.
fn runnable() -> Option<f64> {
    std::fs::read_to_string("/proc/loadavg").ok()?.split([' ', '/']).nth(3)?.parse().ok()
}

impl Patience {
    pub fn new(limit: Duration) -> Self {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        Self { limit, ticks, silence: Duration::ZERO, fair_silence: Duration::ZERO }
    }

    pub fn renew(&mut self) {
        (self.silence, self.fair_silence) = (Duration::ZERO, Duration::ZERO);
        self.ticks.reset();
    }

    pub async fn tick(&mut self) {
        self.ticks.tick().await;
        // This thread is one of the runnable ones, and takes nothing from the client.
        let share = runnable().map_or(1.0, |threads| (cores() as f64 / (threads - 1.0).max(1.0)).min(1.0));
        self.silence += TICK;
        self.fair_silence += TICK.mul_f64(share);
    }

    fn has_passed(&self, wanted: Duration, max_stretch: f64) -> bool {
        self.fair_silence >= wanted || self.silence >= wanted.mul_f64(max_stretch)
    }

    pub fn has_been_quiet_for(&self, wanted: Duration) -> bool {
        self.has_passed(wanted, MAX_STRETCH)
    }

    pub fn is_spent(&self, has_connected: bool) -> bool {
        if has_connected {
            self.has_been_quiet_for(self.limit)
        } else {
            self.has_passed(self.limit * STARTING_FACTOR, MAX_STARTING_STRETCH)
        }
    }
}
