//! What a group must, may and must not deliver from one partition.
//!
//! It *must* deliver each retained, readable record from its position on. It *may* deliver a record that has since left
//! the log if a fetch returned it first.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::judge::{Failure, Flaw, Holds, Snapshot};
use crate::scenario::{Reset, TOPIC};

#[derive(Default)]
pub(in crate::judge) struct Partition {
    pub name: String,
    reset: Reset,
    has_started: bool,
    pub log: Snapshot,
    /// This says what each offset held when it was last seen.
    pub history: BTreeMap<i64, Holds>,
    /// These have been readable at some time since the client started.
    servable: BTreeSet<i64>,
    pub served: BTreeSet<i64>,
    pub delivered: BTreeSet<i64>,
    /// An unclean election dropped these, but they may still be on their way to the output.
    pub lost: BTreeSet<i64>,
    /// These were rewritten after an unclean election. A client that does not check leader epochs never learns so.
    rewritten: Range<i64>,
    /// Each of these records was owed when a later one, its value here, was delivered.
    pub gaps: BTreeMap<i64, i64>,
    /// No new gap can lie below this.
    checked_below: i64,

    /// The scenario committed this offset, before the client started.
    pub staged_commit: Option<i64>,
    /// This is the group's offset now, whoever committed it.
    pub committed: Option<i64>,
    /// Nothing below this is owed.
    owed_from: i64,
    /// Nothing below this may be delivered.
    pub allowed_from: i64,
    /// Under `latest`, the position is being reset, and the next fetch will show where to.
    is_resetting: bool,
    /// Under `none`, this position was out of range, which the client must report.
    pub unreported_out_of_range: Option<i64>,
    /// The latest fetch asked for this offset, and was in range.
    position: Option<i64>,
    pub lowest_fetch: Option<i64>,
}

impl Partition {
    pub(super) fn new(index: i32, reset: Reset) -> Self {
        Self { name: format!("{TOPIC}/{index}"), reset, ..Self::default() }
    }

    pub fn readable_from(&self, from: i64) -> impl Iterator<Item = i64> {
        self.log.offsets.range(from..).filter(|&(_, &holds)| holds == Holds::Readable).map(|(&offset, _)| offset)
    }

    fn is_in_range(&self, offset: i64) -> bool {
        (self.log.start..=self.log.end).contains(&offset)
    }

    pub(super) fn log_changed(&mut self, log: Snapshot) {
        self.history.extend(&log.offsets);
        self.log = log;
        if self.has_started {
            self.servable.extend(self.readable_from(0).collect::<Vec<_>>());
        }
    }

    pub(super) fn suffix_lost(&mut self, from: i64) {
        self.history.split_off(&from);
        self.served.split_off(&from);
        self.checked_below = self.checked_below.min(from);
        let delivered = self.delivered.split_off(&from);
        // Not only those served so far: a reply that a rule is holding may have them too.
        self.lost.extend(self.servable.split_off(&from).difference(&delivered));
        if self.has_started && from < self.log.end {
            let first = if self.rewritten.is_empty() { from } else { from.min(self.rewritten.start) };
            self.rewritten = first..self.log.end.max(self.rewritten.end);
            self.allowed_from = self.allowed_from.min(from);
            self.position = self.position.filter(|&position| position <= from);
        }
    }

    pub(super) fn recreated(&mut self) {
        self.staged_commit = None;
        self.committed = None;
        self.owed_from = 0;
    }

    pub(super) fn staged_commit(&mut self, offset: i64) {
        self.staged_commit = Some(offset);
        self.committed = Some(offset);
    }

    pub(super) fn start(&mut self) {
        self.has_started = true;
        self.servable = self.readable_from(0).collect();
        match (self.staged_commit, self.reset) {
            (Some(offset), _) if self.is_in_range(offset) => {
                self.owed_from = offset;
                self.allowed_from = offset;
            }
            (_, Reset::Earliest) => {}
            (_, Reset::Latest) => {
                self.is_resetting = true;
                self.allowed_from = self.log.last_stable;
            }
            (staged, Reset::None) => self.unreported_out_of_range = staged,
        }
    }

    /// Having left its group, a client resumes from the committed offset, or by its reset policy.
    pub(super) fn rejoined(&mut self) {
        if self.lowest_fetch.is_some() && self.reset == Reset::Latest && self.staged_commit.is_none() {
            self.is_resetting = true;
        }
    }

    pub(super) fn out_of_range(&mut self, offset: i64) {
        self.position = None;
        match self.reset {
            Reset::Earliest if offset >= self.log.start => self.allowed_from = 0,
            Reset::Earliest => {}
            Reset::Latest => self.is_resetting = true,
            Reset::None => self.unreported_out_of_range = self.unreported_out_of_range.or(Some(offset)),
        }
    }

    /// The client was told where its leader epoch ends, so it knows what an unclean election cut.
    pub(super) fn epoch_ends_at(&mut self, offset: i64) {
        if self.reset == Reset::Earliest && offset <= self.rewritten.start {
            self.rewritten = 0..0;
        }
    }

    pub(super) fn parked(&mut self, offset: i64) {
        if self.is_in_range(offset) {
            self.fetched(offset, offset);
        }
    }

    /// A fetch at `offset` was given the records before `next_offset`.
    pub(super) fn fetched(&mut self, offset: i64, next_offset: i64) {
        if self.lowest_fetch.is_none() && self.staged_commit == Some(offset) {
            // A commit past the end may have come into range, as the log grew.
            self.owed_from = offset;
            self.unreported_out_of_range = None;
        }
        if self.is_resetting {
            self.is_resetting = false;
            self.owed_from = offset;
        }
        self.position = Some(offset);
        self.lowest_fetch = Some(self.lowest_fetch.map_or(offset, |lowest| lowest.min(offset)));
        if next_offset > offset {
            self.served.extend(self.servable.range(offset..next_offset));
        } else {
            self.rewritten.end = self.rewritten.end.min(offset);
        }
    }

    /// Returns whether the record had not been delivered before.
    pub(super) fn delivered(&mut self, offset: i64) -> bool {
        // Another member's output may have been read first.
        self.gaps.remove(&offset);
        if !self.lost.remove(&offset) {
            let passed_over: Vec<_> = self.owed(self.checked_below).take_while(|&owed| owed < offset).collect();
            self.gaps.extend(passed_over.into_iter().map(|owed| (owed, offset)));
            self.checked_below = offset;
        }
        self.delivered.insert(offset)
    }

    /// Says whether a client could rightly report that its position is out of range.
    pub(super) fn may_be_out_of_range(&self) -> bool {
        self.unreported_out_of_range.is_some() || !self.rewritten.is_empty() || !self.lost.is_empty()
    }

    fn owed(&self, from: i64) -> impl Iterator<Item = i64> {
        let has_position = !self.is_resetting && self.unreported_out_of_range.is_none();
        let from = if has_position { from.max(self.owed_from) } else { i64::MAX };
        self.readable_from(from).filter(|offset| !self.delivered.contains(offset) && !self.rewritten.contains(offset))
    }

    /// Returns the first record owed that has not been passed over already.
    fn next_owed(&self) -> Option<i64> {
        self.owed(0).find(|offset| !self.gaps.contains_key(offset))
    }

    pub(super) fn is_at_end(&self) -> bool {
        let end = self.log.last_stable..=self.log.end;
        let is_polling = self.position.is_some_and(|position| end.contains(&position));
        is_polling && self.unreported_out_of_range.is_none() && self.next_owed().is_none()
    }

    /// Says why a client that has fallen silent is not at the end.
    pub(super) fn shortfall(&self) -> Failure {
        let (name, end) = (&self.name, self.log.last_stable);
        Flaw::Stalled.because(match (self.unreported_out_of_range, self.position, self.next_owed()) {
            (Some(offset), ..) => format!("{name} offset {offset} is out of range, and it never reported that"),
            (_, Some(position), Some(next)) if position > next && !self.served.contains(&next) => {
                return Flaw::Skipped.because(format!("went to {name} offset {position}; the next record is {next}"));
            }
            (_, Some(position), Some(next)) if position > next => {
                format!("fetched {name} up to offset {position}, but never printed the next record, {next}")
            }
            (_, Some(position), Some(next)) => {
                format!("last fetched {name} at offset {position}; the next record is {next}")
            }
            (_, Some(position), None) => format!("last fetched {name} at offset {position}; the log ends at {end}"),
            (_, None, Some(next)) => format!("is not fetching {name}; the next record is {next}"),
            (_, None, None) => format!("is not fetching {name}; the log ends at {end}"),
        })
    }

    pub(super) fn lagging_commit(&self) -> Option<Failure> {
        let (name, &last) = (&self.name, self.delivered.last()?);
        let detail = match self.committed {
            Some(committed) if committed > last => return None,
            Some(committed) => {
                format!("left {name} committed at offset {committed}, though it delivered offset {last}")
            }
            None => format!("committed nothing for {name}, though it delivered offset {last}"),
        };
        Some(Flaw::WrongCommit.because(detail))
    }
}
