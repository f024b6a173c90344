//! One share-partition: which of a partition's records a share group has delivered, and how often.
//!
//! Records below `start` are done with. From there to the end of the last run they are in flight: each is available,
//! locked for one member, or done. Those beyond have never been delivered. As in Kafka, a lock is not stored, nor is
//! the delivery that it counts until it ends.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::{AcknowledgeType, Acknowledgement, ShareProgress};
use crate::{Refusal, ShareConfig};

mod acquire;

/// The start of a share-partition that has been assigned, and never read.
pub(super) const NO_START: i64 = -1;

#[derive(Debug, Default)]
pub(super) struct SharePartition {
    start: i64,
    /// By first offset, without holes, the first at `start`.
    runs: BTreeMap<i64, Run>,
    /// The end of each span of records that went in flight together, by its first offset. They come again together.
    in_flight_batches: BTreeMap<i64, i64>,
    /// The start as Kafka has it. It moves when a delivery ends, and when a fetch falls below the log's start.
    reported_start: i64,
    /// The leader epoch under which the locks were given.
    leader_epoch: i32,
    /// What DescribeShareGroupOffsets shows.
    pub reported: Option<ShareProgress>,
}

/// Consecutive records in the same state. `end` is exclusive.
#[derive(Clone, Debug)]
struct Run {
    end: i64,
    state: State,
    deliveries: i16,
}

#[derive(Clone, Debug, PartialEq)]
enum State {
    Available,
    Locked {
        member_id: Arc<str>,
        until_ms: i64,
    },
    /// Accepted, rejected, delivered too often, or never to be delivered.
    Done,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredPartition {
    pub start: i64,
    pub runs: Vec<StoredRun>,
}

/// It begins where the run before it ends.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredRun {
    pub end: i64,
    pub is_done: bool,
    pub deliveries: i16,
}

impl Run {
    fn is_locked_by(&self, member: &str) -> bool {
        matches!(&self.state, State::Locked { member_id, .. } if **member_id == *member)
    }

    fn release(&mut self, config: &ShareConfig) {
        self.state = if self.deliveries >= config.delivery_count_limit { State::Done } else { State::Available };
    }
}

impl SharePartition {
    pub fn load(stored: &StoredPartition) -> Self {
        let mut partition = Self { start: stored.start, reported_start: stored.start, ..Self::default() };
        for run in &stored.runs {
            let state = if run.is_done { State::Done } else { State::Available };
            partition.in_flight_batches.insert(partition.end(), run.end);
            partition.runs.insert(partition.end(), Run { end: run.end, state, deliveries: run.deliveries });
        }
        if partition.has_start() {
            partition.report();
        }
        partition
    }

    /// Kafka stores its figures, and only then moves the start.
    fn report(&mut self) {
        let start = self.reported_start;
        let done = self.runs.iter().filter(|(_, run)| run.state == State::Done);
        let done: i64 = done.map(|(&first, run)| run.end.max(start) - first.max(start)).sum();
        self.reported = Some(ShareProgress { start, done: done + (self.start - start).max(0) });
        self.tidy();
        let mut undone = self.runs.iter().filter(|(_, run)| run.end > start && run.state != State::Done);
        self.reported_start = undone.next().map_or(self.end(), |(&first, _)| first).max(start);
    }

    pub fn stored(&self) -> StoredPartition {
        let runs = self.runs.values().map(|run| StoredRun {
            end: run.end,
            is_done: run.state == State::Done,
            deliveries: run.deliveries - i16::from(matches!(run.state, State::Locked { .. })),
        });
        StoredPartition { start: self.start, runs: runs.collect() }
    }

    pub fn start(&self) -> i64 {
        self.start
    }

    pub fn has_start(&self) -> bool {
        self.start != NO_START
    }

    pub fn has_unstored_start(&self) -> bool {
        self.has_start() && self.reported.is_none() && self.runs.is_empty()
    }

    fn end(&self) -> i64 {
        self.runs.last_key_value().map_or(self.start, |(_, run)| run.end)
    }

    pub fn run_count(&self) -> usize {
        self.runs.len() + self.in_flight_batches.len()
    }

    /// Where to read next, unless every record that may be in flight is locked.
    pub fn next_offset(&self, config: &ShareConfig) -> Option<i64> {
        match self.runs.iter().find(|(_, run)| run.state == State::Available) {
            Some((first, _)) => Some(*first),
            None => (self.end() - self.start < config.max_record_locks).then_some(self.end()),
        }
    }

    /// A new leader knows only what is stored, so it holds no locks.
    pub fn follow_leader(&mut self, leader_epoch: i32) {
        if leader_epoch > self.leader_epoch {
            self.leader_epoch = leader_epoch;
            self.reload();
        }
    }

    /// Forgets all that is not stored.
    pub fn reload(&mut self) {
        *self = Self { leader_epoch: self.leader_epoch, reported: self.reported, ..Self::load(&self.stored()) };
    }

    /// Gives up on what lies below the log's start. Says whether there was any.
    pub fn follow_log_start(&mut self, log_start: i64, config: &ShareConfig) -> bool {
        // AlterShareGroupOffsets takes any number.
        self.start = self.start.max(NO_START);
        if self.next_offset(config).is_some_and(|next| next < log_start) {
            self.reported_start = self.reported_start.max(log_start);
        }
        self.skip(self.start..log_start)
    }

    /// Gives up on the records of `offsets` that nobody holds, since the log has none to deliver there. Says whether
    /// there were any.
    fn skip(&mut self, offsets: Range<i64>) -> bool {
        if offsets.start > self.end() || offsets.is_empty() {
            return false;
        }
        self.extend_to(offsets.end);
        let mut skipped = false;
        for run in self.runs_in(offsets).filter(|run| run.state == State::Available) {
            run.state = State::Done;
            skipped = true;
        }
        self.tidy();
        skipped
    }

    /// Applies all of the acknowledgements or none. Those below the start are ignored. A renewed lock lasts until
    /// `renewed_until_ms`.
    pub fn acknowledge(
        &mut self,
        member_id: &str,
        acknowledgements: &[Acknowledgement],
        renewed_until_ms: i64,
        config: &ShareConfig,
    ) -> Result<(), Refusal> {
        for acknowledgement in acknowledgements {
            self.check(member_id, acknowledgement, config)?;
        }
        let ends_twice = |pair: &[Acknowledgement]| {
            pair[0].kind != AcknowledgeType::Renew
                && pair[0].offsets.end > pair[1].offsets.start.max(self.reported_start)
        };
        if acknowledgements.windows(2).any(ends_twice) {
            return Err(Refusal::new(ResponseError::InvalidRecordState, "A record is acknowledged twice."));
        }
        let reported_start = self.reported_start;
        let mut ended = false;
        for Acknowledgement { offsets, kind } in acknowledgements {
            for run in self.runs_in(offsets.clone()) {
                ended |= *kind != AcknowledgeType::Renew && run.end > reported_start;
                match (kind, &mut run.state) {
                    (AcknowledgeType::Renew, State::Locked { until_ms, .. }) => *until_ms = renewed_until_ms,
                    (AcknowledgeType::Release, State::Locked { .. }) => run.release(config),
                    (_, State::Locked { .. }) => run.state = State::Done,
                    _ => {}
                }
            }
        }
        if ended {
            self.report();
        }
        self.tidy();
        Ok(())
    }

    fn check(&self, member_id: &str, acknowledgement: &Acknowledgement, config: &ShareConfig) -> Result<(), Refusal> {
        let invalid = |message| Err(Refusal::new(ResponseError::InvalidRecordState, message));
        let Range { start, end } = acknowledgement.offsets;
        if end <= self.reported_start {
            return Ok(());
        }
        if self.runs.is_empty() || start.max(self.reported_start) < self.start {
            return invalid("The records have not been acquired.");
        }
        if end > self.end() {
            return Err(Refusal::new(ResponseError::InvalidRequest, "The offsets lie past the acquired records."));
        }
        let mut runs = self.runs.range(..end).rev().take_while(|(_, run)| run.end > start);
        if !runs.all(|(_, run)| run.is_locked_by(member_id)) {
            return invalid("The member does not hold the records. Their lock may have run out.");
        }
        if acknowledgement.kind == AcknowledgeType::Renew && !config.renews_locks {
            return invalid("share.renew.acknowledge.enable is off for this group.");
        }
        Ok(())
    }

    /// Ends the locks chosen by member id and deadline, and says whether there were any.
    pub fn release_where(&mut self, chosen: impl Fn(&str, i64) -> bool, config: &ShareConfig) -> bool {
        let mut released = false;
        for run in self.runs.values_mut() {
            if matches!(&run.state, State::Locked { member_id, until_ms } if chosen(member_id, *until_ms)) {
                run.release(config);
                released = true;
            }
        }
        if released {
            self.report();
        }
        self.tidy();
        released
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        let deadlines = self.runs.values().filter_map(|run| match run.state {
            State::Locked { until_ms, .. } => Some(until_ms),
            _ => None,
        });
        deadlines.min()
    }

    fn extend_to(&mut self, end: i64) {
        if end > self.end() {
            self.runs.insert(self.end(), Run { end, state: State::Available, deliveries: 0 });
        }
    }

    /// Makes a run begin at `offset`, if that is in flight.
    fn split_at(&mut self, offset: i64) {
        if let Some((_, run)) = self.runs.range_mut(..offset).next_back()
            && run.end > offset
        {
            let upper = run.clone();
            run.end = offset;
            self.runs.insert(offset, upper);
        }
    }

    /// The runs that make up the part of `offsets` that is in flight.
    fn runs_in(&mut self, offsets: Range<i64>) -> impl Iterator<Item = &mut Run> {
        self.split_at(offsets.start);
        self.split_at(offsets.end);
        self.runs.range_mut(offsets).map(|(_, run)| run)
    }

    /// Moves the start past what is done, and joins neighbours that are alike.
    fn tidy(&mut self) {
        for (first, run) in std::mem::take(&mut self.runs) {
            match self.runs.last_entry() {
                None if run.state == State::Done => self.start = run.end,
                Some(mut last)
                    if last.get().state == run.state
                        && (run.state == State::Done || last.get().deliveries == run.deliveries) =>
                {
                    last.get_mut().end = run.end;
                }
                _ => _ = self.runs.insert(first, run),
            }
        }
        while let Some(batch) = self.in_flight_batches.first_entry()
            && *batch.get() <= self.start
        {
            batch.remove();
        }
    }
}
