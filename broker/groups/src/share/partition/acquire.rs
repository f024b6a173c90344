//! Which of a share-partition's records one fetch locks: first those that come again, then new ones.

use std::ops::Range;

use super::{SharePartition, State};
use crate::{Acquired, FetchedBatch, Quota, ShareConfig};

/// A batch is delivered whole even past `share.partition.max.record.locks`, but by no more than this many records.
const MAX_EXCESS_LOCKS: i64 = 10_000;

/// One fetch's share so far.
struct Acquisition {
    lock: State,
    quota: Quota,
    /// How many more records it wants.
    wanted: i64,
    acquired: Vec<Acquired>,
}

impl Acquisition {
    /// How many records of the next batch it takes.
    fn most(&self) -> i64 {
        if self.quota.is_strict { self.wanted } else { i64::MAX }
    }
}

impl SharePartition {
    /// Locks the available records of `batches`, which were read from `fetch_offset`. Also says whether any were
    /// skipped: those that compaction removed, and those that are not for consumers.
    pub fn acquire(
        &mut self,
        (member_id, until_ms): (&str, i64),
        fetch_offset: i64,
        batches: &[FetchedBatch],
        quota: Quota,
        config: &ShareConfig,
    ) -> (Vec<Acquired>, bool) {
        let Some(last) = batches.last().filter(|_| fetch_offset <= self.end()) else { return (Vec::new(), false) };
        let room = self.room(config);
        let mut acquisition = Acquisition {
            lock: State::Locked { member_id: member_id.into(), until_ms },
            quota,
            wanted: if room > 0 { quota.max_records.min(room) } else { quota.max_records },
            acquired: Vec::new(),
        };
        let mut skipped = self.skip_in_flight(fetch_offset, batches);
        self.redeliver(fetch_offset..last.offsets.end, &mut acquisition, config);
        skipped |= self.deliver_new(batches, &mut acquisition, config);
        self.tidy();
        (acquisition.acquired, skipped)
    }

    fn room(&self, config: &ShareConfig) -> i64 {
        config.max_record_locks - (self.end() - self.start)
    }

    /// A record may have been compacted away since its last delivery.
    fn skip_in_flight(&mut self, mut position: i64, batches: &[FetchedBatch]) -> bool {
        let end = self.end();
        let mut skipped = false;
        for batch in batches {
            skipped |= self.skip(position..batch.gone_until().min(end));
            position = position.max(batch.offsets.end);
        }
        skipped
    }

    fn redeliver(&mut self, fetched: Range<i64>, acquisition: &mut Acquisition, config: &ShareConfig) {
        let batches = self.in_flight_batches.range(..fetched.end).filter(|(_, end)| **end > fetched.start);
        for batch in batches.map(|(first, end)| *first..*end).collect::<Vec<_>>() {
            if acquisition.wanted <= 0 {
                return;
            }
            let offsets = batch.start.max(fetched.start)..batch.end.min(fetched.end);
            let available = self.available_in(offsets.clone());
            if available.iter().all(|(_, deliveries)| *deliveries < suspect_from(config)) {
                self.lock(offsets, acquisition.most(), acquisition);
                continue;
            }
            if acquisition.acquired.is_empty() {
                let most = most_with_suspects(&available, batch.end - batch.start, config);
                self.lock(offsets, most.min(acquisition.most()), acquisition);
            }
            acquisition.wanted = 0;
        }
    }

    /// Puts new batches in flight. Says whether it skipped any records.
    fn deliver_new(&mut self, batches: &[FetchedBatch], acquisition: &mut Acquisition, config: &ShareConfig) -> bool {
        let Quota { batch_size, is_strict, .. } = acquisition.quota;
        let mut skipped = false;
        let mut together_from = None;
        for batch @ FetchedBatch { offsets, is_deliverable } in batches {
            if offsets.end <= self.end() {
                continue;
            }
            if acquisition.wanted <= 0 {
                break;
            }
            skipped |= self.skip(self.end()..batch.gone_until());
            let (first, room) = (self.end(), self.room(config));
            if room <= 0 {
                break;
            }
            if *is_deliverable {
                let end = offsets.end.min(first.saturating_add(room + MAX_EXCESS_LOCKS));
                let from = together_from.filter(|from| is_strict || first - from < batch_size).unwrap_or(first);
                together_from = Some(from);
                self.in_flight_batches.insert(from, end);
                self.extend_to(end);
                self.lock(first..end, acquisition.most(), acquisition);
            }
        }
        skipped
    }

    /// The available runs in `offsets`, and how often each was delivered.
    fn available_in(&mut self, offsets: Range<i64>) -> Vec<(Range<i64>, i16)> {
        self.split_at(offsets.start);
        self.split_at(offsets.end);
        let runs = self.runs.range(offsets.start..offsets.end.max(offsets.start));
        let available = runs.filter(|(_, run)| run.state == State::Available);
        available.map(|(first, run)| (*first..run.end, run.deliveries)).collect()
    }

    /// Locks at most `most` of the available records in `offsets`.
    fn lock(&mut self, offsets: Range<i64>, mut most: i64, acquisition: &mut Acquisition) {
        for (whole, _) in self.available_in(offsets) {
            let taken = whole.start..whole.end.min(whole.start.saturating_add(most));
            let Some(run) = self.runs_in(taken.clone()).next() else { break };
            run.state = acquisition.lock.clone();
            run.deliveries = run.deliveries.saturating_add(1);
            most -= taken.end - taken.start;
            acquisition.wanted -= taken.end - taken.start;
            match acquisition.acquired.last_mut() {
                Some(last) if last.offsets.end == taken.start && last.deliveries == run.deliveries => {
                    last.offsets.end = taken.end;
                }
                _ => acquisition.acquired.push(Acquired { offsets: taken, deliveries: run.deliveries }),
            }
        }
    }
}

/// A record that has used up half of its deliveries may be what crashes its consumers.
fn suspect_from(config: &ShareConfig) -> i16 {
    let limit = config.delivery_count_limit;
    (limit - limit / 2).max(2)
}

/// How many of a batch's `available` records go out together, when there are suspects among them. It is half as many
/// each time, and a last delivery goes alone. So a poison record takes no other with it.
fn most_with_suspects(available: &[(Range<i64>, i16)], batch_len: i64, config: &ShareConfig) -> i64 {
    let mut count = 0;
    let mut most = None;
    for (offsets, deliveries) in available {
        if *deliveries >= config.delivery_count_limit - 1 {
            return count.max(1);
        }
        if *deliveries >= suspect_from(config) && most.is_none() {
            let halvings = (deliveries - suspect_from(config) + 1).min(62);
            most = Some((batch_len >> halvings).max(1));
        }
        let before = count;
        count += offsets.end - offsets.start;
        if let Some(most) = most.filter(|most| (before + 1..=count).contains(most)) {
            return most;
        }
    }
    count
}
