//! Evidence of a stall or a hot loop: requests that are repeated while nothing moves.
//!
//! Both tests count requests, so a busy machine can delay a verdict but cannot cause one.

use std::collections::{BTreeMap, BTreeSet};

use lowmark_lab::error_name;

use super::event::{Failure, Flaw, Request};
use crate::scenario::TOPIC;

/// A consumer that is given records for the same offset this often is not going to move on.
const STUCK_FETCHES: u32 = 50;
/// One answer settles a position, so a consumer that has had this many is going round in circles.
const STUCK_VALIDATIONS: u32 = 10;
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
/// An application may make these as often as it likes, as long as they succeed.
const PACED_BY_THE_APPLICATION: [&str; 4] = ["Produce", "OffsetCommit", "Heartbeat", "ConsumerGroupHeartbeat"];

/// Requests to one API for one partition since the last progress.
struct Streak {
    last: Request,
    count: u32,
    successes: u32,
    burst_from_ms: i64,
    burst_until_ms: i64,
    burst_repeats: u32,
}

#[derive(Default)]
pub(super) struct Traffic {
    streaks: BTreeMap<(&'static str, Option<i32>), Streak>,
    /// By partition and offset: fetches that returned records.
    fetches: BTreeMap<(i32, i64), u32>,
    apis_seen: BTreeSet<&'static str>,
    furthest: BTreeMap<i32, i64>,
    /// A client that lets the broker hold its empty fetches is paced by that, however short its wait.
    pub long_polls: bool,
}

impl Streak {
    fn extend(&mut self, request: Request) {
        if request.time_ms - self.burst_until_ms > COOLING_MS {
            (self.burst_from_ms, self.burst_until_ms, self.burst_repeats) = (request.time_ms, request.time_ms, 0);
        }
        if self.count > 0 && request.time_ms - self.last.time_ms <= QUICK_MS {
            self.burst_until_ms = request.time_ms;
            self.burst_repeats += 1;
        }
        self.last = request;
        self.count += 1;
        self.successes += u32::from(request.succeeded());
    }

    fn is_hot(&self) -> bool {
        let has_lasted = self.burst_until_ms - self.burst_from_ms >= HOT_MS;
        self.burst_repeats >= if has_lasted { HOT_REPEATS } else { RUNAWAY_REPEATS }
    }

    fn describe(&self) -> String {
        let Request { api, partition, offset, error, .. } = self.last;
        let place = partition.map(|partition| format!(" for {TOPIC}/{partition}"));
        let offset = offset.filter(|_| api == "Fetch").map(|offset| format!(" at offset {offset}"));
        let answer = error.map(|error| format!(", answered {}", error_name(error)));
        [Some(api.into()), place, offset, answer].into_iter().flatten().collect::<String>()
    }
}

impl Traffic {
    pub fn has_any(&self) -> bool {
        !self.apis_seen.is_empty()
    }

    pub fn progressed(&mut self) {
        self.streaks.clear();
        self.fetches.clear();
    }

    /// Whether the request shows a client on its way: an API that it had not used, or a fetch further on than any.
    pub fn is_news(&mut self, request: &Request) -> bool {
        let fetched = request.partition.zip(request.offset).filter(|_| request.api == "Fetch" && request.succeeded());
        let is_further = fetched.is_some_and(|(partition, offset)| {
            let furthest = self.furthest.entry(partition).or_insert(-1);
            std::mem::replace(furthest, offset.max(*furthest)) < offset
        });
        self.apis_seen.insert(request.api) || is_further
    }

    /// `what_follows` ends the sentence about a partition that is stuck at an offset.
    pub fn count(&mut self, request: Request, what_follows: impl Fn(i32, i64) -> String) -> Result<(), Failure> {
        let is_good_fetch = request.api == "Fetch" && request.succeeded();
        if let Some((partition, offset)) =
            request.partition.zip(request.offset).filter(|_| is_good_fetch && request.bytes > 0)
        {
            let times = self.fetches.entry((partition, offset)).or_default();
            *times += 1;
            if *times >= STUCK_FETCHES {
                let rest = what_follows(partition, offset);
                let detail = format!("fetched {TOPIC}/{partition} at offset {offset}, {times} times; {rest}");
                return Err(Flaw::Stalled.because(detail));
            }
            return Ok(());
        }
        if (is_good_fetch && self.long_polls)
            || (request.succeeded() && PACED_BY_THE_APPLICATION.contains(&request.api))
        {
            return Ok(());
        }
        let now = request.time_ms;
        let fresh =
            Streak { last: request, count: 0, successes: 0, burst_from_ms: now, burst_until_ms: now, burst_repeats: 0 };
        let streak = self.streaks.entry((request.api, request.partition)).or_insert(fresh);
        streak.extend(request);
        if request.api == "OffsetForLeaderEpoch" && streak.successes >= STUCK_VALIDATIONS {
            let (request, times) = (streak.describe(), streak.successes);
            return Err(
                Flaw::Stalled.because(format!("had its answer to {request}, {times} times, and got no further"))
            );
        }
        if streak.is_hot() {
            let (times, ms) = (streak.burst_repeats, streak.burst_until_ms - streak.burst_from_ms);
            // Of the requests that make up the loop, the one that fails says most.
            let fastest = streak.describe();
            let failing =
                self.streaks.values().find(|other| other.last.error.is_some() && other.burst_repeats > times / 2);
            let request = failing.map_or(fastest, Streak::describe);
            return Err(Flaw::HotLoop.because(format!("spinning on {request}, {times} times in {ms} ms")));
        }
        Ok(())
    }

    pub fn is_warm(&self, now_ms: i64) -> bool {
        self.streaks
            .values()
            .any(|streak| streak.burst_repeats >= WARM_REPEATS && now_ms - streak.burst_until_ms <= COOLING_MS)
    }

    /// What a client that is getting nowhere keeps asking, if anything.
    pub fn rut(&self, what_follows: impl Fn(i32, i64) -> String) -> Option<Failure> {
        let refetched = self.fetches.iter().filter(|&(_, &times)| times > 2).max_by_key(|&(_, times)| times);
        let refetched = refetched.map(|(&(partition, offset), times)| {
            format!(
                "fetched {TOPIC}/{partition} at offset {offset}, {times} times; {}",
                what_follows(partition, offset)
            )
        });
        let refused = self.streaks.values().filter(|streak| streak.count > 2 && streak.last.error.is_some());
        let refused = refused.max_by_key(|streak| streak.count);
        let refused = refused.map(|streak| format!("kept retrying {}, {} times", streak.describe(), streak.count));
        refetched.or(refused).map(|detail| Flaw::Stalled.because(detail))
    }
}
