//! The operating system's clocks in whole milliseconds, for the paths that every request takes.
//!
//! `std`'s types would double the cost of reading one. The coarse clocks are cheaper still, and lag by a few
//! milliseconds at most.

use rustix::time::{ClockId, clock_gettime};

#[cfg(target_os = "linux")]
const COARSE_WALL: ClockId = ClockId::RealtimeCoarse;
#[cfg(target_os = "linux")]
const COARSE_MONOTONIC: ClockId = ClockId::MonotonicCoarse;
#[cfg(not(target_os = "linux"))]
const COARSE_WALL: ClockId = ClockId::Realtime;
#[cfg(not(target_os = "linux"))]
const COARSE_MONOTONIC: ClockId = ClockId::Monotonic;

fn read_ms(clock: ClockId) -> i64 {
    let now = clock_gettime(clock);
    now.tv_sec * 1000 + now.tv_nsec / 1_000_000
}

pub(crate) fn wall_ms() -> i64 {
    read_ms(ClockId::Realtime)
}

pub fn coarse_wall_ms() -> i64 {
    read_ms(COARSE_WALL)
}

/// Only the difference between two readings has a meaning.
pub fn coarse_monotonic_ms() -> i64 {
    read_ms(COARSE_MONOTONIC)
}
