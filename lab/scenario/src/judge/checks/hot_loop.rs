//! A client that repeats a request while nothing moves backs off. A busy machine can hide a hot loop, but not fake one.

use std::collections::BTreeMap;

use lowmark_lab::error_name;

use super::Check;
use crate::judge::facts::Facts;
use crate::judge::{Event, Failure, Flaw, Request};
use crate::scenario::TOPIC;

/// A repeat that follows within this time has not backed off. It is one tick of the journal's coarse clock.
const QUICK_MS: i64 = 4;
/// A burst ends with a pause this long.
const COOLING_MS: i64 = 1000;
/// Good clients retry at once until fresh metadata arrives. So a burst is a hot loop only if it has this many
/// repeats and lasts [`HOT_MS`], or has [`RUNAWAY_REPEATS`].
const HOT_REPEATS: u32 = 200;
const HOT_MS: i64 = 2000;
const RUNAWAY_REPEATS: u32 = 2000;
/// A burst this long is watched to its end before a pass is given.
const WARM_REPEATS: u32 = 20;
/// This many tries of one failing request are worth naming in a stall.
const NOTABLE_TRIES: u32 = 3;
/// An application may make these as often as it likes, as long as they succeed.
const PACED_BY_THE_APPLICATION: [&str; 4] = ["Produce", "OffsetCommit", "Heartbeat", "ConsumerGroupHeartbeat"];

#[derive(Default)]
pub(super) struct HotLoop {
    /// These are the requests since the last progress, by API and partition.
    streaks: BTreeMap<(&'static str, Option<i32>), Streak>,
    /// A client that lets the broker hold its empty fetches is paced by that, however short its wait.
    uses_long_polls: bool,
}

struct Streak {
    last: Request,
    count: u32,
    burst_from_ms: i64,
    burst_until_ms: i64,
    burst_repeats: u32,
}

impl Streak {
    fn new(first: Request) -> Self {
        Self { last: first, count: 1, burst_from_ms: first.time_ms, burst_until_ms: first.time_ms, burst_repeats: 0 }
    }

    fn extend(&mut self, request: Request) {
        // One request may name many topics.
        if request.call == self.last.call {
            return;
        }
        if request.time_ms - self.burst_until_ms > COOLING_MS {
            self.burst_from_ms = request.time_ms;
            self.burst_until_ms = request.time_ms;
            self.burst_repeats = 0;
        }
        if request.time_ms - self.last.time_ms <= QUICK_MS {
            self.burst_until_ms = request.time_ms;
            self.burst_repeats += 1;
        }
        self.last = request;
        self.count += 1;
    }

    fn burst_ms(&self) -> i64 {
        self.burst_until_ms - self.burst_from_ms
    }

    fn is_hot(&self) -> bool {
        self.burst_repeats >= if self.burst_ms() >= HOT_MS { HOT_REPEATS } else { RUNAWAY_REPEATS }
    }

    fn describe(&self) -> String {
        let Request { api, partition, offset, error, .. } = self.last;
        let mut text = api.to_string();
        if let Some(partition) = partition {
            text += &format!(" for {TOPIC}/{partition}");
        }
        if let ("Fetch", Some(offset)) = (api, offset) {
            text += &format!(" at offset {offset}");
        }
        if let Some(error) = error {
            text += &format!(", answered {}", error_name(error));
        }
        text
    }
}

impl HotLoop {
    fn is_paced(&self, request: &Request) -> bool {
        let is_paced_fetch = request.api == "Fetch" && (request.bytes > 0 || self.uses_long_polls);
        request.succeeded() && (is_paced_fetch || PACED_BY_THE_APPLICATION.contains(&request.api))
    }
}

impl Check for HotLoop {
    fn observe(&mut self, facts: &Facts, event: &Event) -> Result<(), Failure> {
        self.uses_long_polls |= matches!(event, Event::Parked { .. });
        let Event::Request(request) = *event else { return Ok(()) };
        if facts.consumer.has_stopped || self.is_paced(&request) {
            return Ok(());
        }
        let streak = self.streaks.entry((request.api, request.partition)).or_insert_with(|| Streak::new(request));
        streak.extend(request);
        if !streak.is_hot() {
            return Ok(());
        }
        let (fastest, times, ms) = (streak.describe(), streak.burst_repeats, streak.burst_ms());
        // Of the requests that make up the loop, the one that fails says most.
        let failing = self.streaks.values().find(|other| other.last.error.is_some() && other.burst_repeats > times / 2);
        let request = failing.map_or(fastest, Streak::describe);
        Err(Flaw::HotLoop.because(format!("spinning on {request}, {times} times in {ms} ms")))
    }

    fn progressed(&mut self) {
        self.streaks.clear();
    }

    fn explain_stall(&self, _: &Facts) -> Option<String> {
        let failing =
            self.streaks.values().filter(|streak| streak.count >= NOTABLE_TRIES && streak.last.error.is_some());
        let longest = failing.max_by_key(|streak| streak.count)?;
        Some(format!("kept retrying {}, {} times", longest.describe(), longest.count))
    }

    fn is_undecided(&self, facts: &Facts, now_ms: i64) -> bool {
        let is_warm =
            |streak: &Streak| streak.burst_repeats >= WARM_REPEATS && now_ms - streak.burst_until_ms <= COOLING_MS;
        !facts.consumer.has_stopped && self.streaks.values().any(is_warm)
    }
}
