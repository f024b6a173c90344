//! What a consumer must, may and must not deliver from one partition.
//!
//! It *must* deliver each retained, readable record from its position on. It *may* deliver a record that has since left
//! the log if a fetch returned it first. It may go back only where Kafka lets a consumer lose its place: after a
//! rebalance, an unclean election, or an out-of-range error above the start.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::event::{Failure, Flaw, Holds, Snapshot};
use crate::scenario::{Reset, TOPIC};

#[derive(Default)]
pub(super) struct Reading {
    pub name: String,
    reset: Reset,
    log: Snapshot,
    /// What each offset held when it was last seen.
    history: BTreeMap<i64, Holds>,
    /// By last offset: the least size that each batch has had, so a reply's size bounds what it held.
    batch_bytes: BTreeMap<i64, usize>,
    /// Readable at some time since the client started.
    servable: BTreeSet<i64>,
    served: BTreeSet<i64>,
    delivered: BTreeSet<i64>,
    /// Dropped by an unclean election, but perhaps still on their way to the output.
    lost: BTreeSet<i64>,
    /// Rewritten after an unclean election. A client that does not check leader epochs never learns of them.
    excused: Range<i64>,
    /// Records that were owed when a later one was printed, with that later one.
    gaps: BTreeMap<i64, i64>,
    /// No new gap can lie below this.
    checked_below: i64,

    started: bool,
    committed: Option<i64>,
    /// Nothing below this is owed.
    owed_from: i64,
    /// Nothing below this may be delivered.
    allowed_from: i64,
    /// Under `latest`: the next fetch says where the client has landed.
    is_adrift: bool,
    /// Under `none`: the position that was out of range.
    stranded_at: Option<i64>,
    /// Of the latest fetch, unless it was out of range.
    position: Option<i64>,
    lowest_fetch: Option<i64>,
    last_printed: Option<i64>,
    rewinds_allowed: u32,
    /// The lowest offset fetched since going back was allowed.
    refetched_from: Option<i64>,
}

fn lower(known: &mut Option<i64>, offset: i64) {
    *known = Some(known.map_or(offset, |known| known.min(offset)));
}

impl Reading {
    pub fn new(partition: i32, reset: Reset) -> Self {
        Self { name: format!("{TOPIC}/{partition}"), reset, ..Self::default() }
    }

    fn readable_from(&self, from: i64) -> impl Iterator<Item = i64> {
        self.log.offsets.range(from..).filter(|&(_, &holds)| holds == Holds::Readable).map(|(&offset, _)| offset)
    }

    fn is_in_range(&self, offset: i64) -> bool {
        (self.log.start..=self.log.end).contains(&offset)
    }

    pub fn log_changed(&mut self, log: Snapshot) {
        let sizes: BTreeMap<_, _> = log.batches.iter().map(|batch| (batch.last, batch.bytes)).collect();
        for (last, bytes) in self.batch_bytes.range_mut(log.start..) {
            *bytes = (*bytes).min(sizes.get(last).copied().unwrap_or(0));
        }
        for (last, bytes) in sizes {
            self.batch_bytes.entry(last).or_insert(bytes);
        }
        self.history.extend(&log.offsets);
        self.log = log;
        if self.started {
            self.servable.extend(self.readable_from(0).collect::<Vec<_>>());
        }
    }

    pub fn suffix_lost(&mut self, from: i64) {
        self.history.split_off(&from);
        self.batch_bytes.split_off(&from);
        self.served.split_off(&from);
        self.checked_below = self.checked_below.min(from);
        let delivered = self.delivered.split_off(&from);
        // Not only those served so far: a reply that a rule is holding may have them too.
        self.lost.extend(self.servable.split_off(&from).difference(&delivered));
        if self.started && from < self.log.end {
            let first = if self.excused.is_empty() { from } else { from.min(self.excused.start) };
            self.excused = first..self.log.end.max(self.excused.end);
            self.allowed_from = self.allowed_from.min(from);
            self.position = self.position.filter(|&position| position <= from);
            self.allow_rewind();
        }
    }

    pub fn commit(&mut self, offset: i64) {
        self.committed = Some(offset);
    }

    pub fn has_commit(&self) -> bool {
        self.committed.is_some()
    }

    pub fn start(&mut self) {
        self.started = true;
        self.servable = self.readable_from(0).collect();
        match (self.committed.filter(|&offset| self.is_in_range(offset)), self.reset) {
            (Some(offset), _) => (self.owed_from, self.allowed_from) = (offset, offset),
            (None, Reset::Earliest) => {}
            (None, Reset::Latest) => (self.is_adrift, self.allowed_from) = (true, self.log.last_stable),
            (None, Reset::None) => self.stranded_at = self.committed,
        }
    }

    fn allow_rewind(&mut self) {
        self.rewinds_allowed += 1;
    }

    /// Having left its group, a client resumes from the committed offset, or by its reset policy.
    pub fn rejoined(&mut self) {
        if self.lowest_fetch.is_some() {
            self.allow_rewind();
            self.is_adrift |= self.reset == Reset::Latest && self.committed.is_none();
        }
    }

    pub fn out_of_range(&mut self, offset: i64) {
        self.position = None;
        match self.reset {
            Reset::Earliest if offset >= self.log.start => {
                self.allowed_from = 0;
                self.allow_rewind();
            }
            Reset::Earliest => {}
            Reset::Latest => self.is_adrift = true,
            Reset::None => self.stranded_at = self.stranded_at.or(Some(offset)),
        }
    }

    /// The client was told where its leader epoch ends, so it knows what an unclean election cut.
    pub fn epoch_ends_at(&mut self, offset: i64) {
        if self.reset == Reset::Earliest && offset <= self.excused.start {
            self.excused = 0..0;
        }
    }

    pub fn parked(&mut self, offset: i64) {
        if self.is_in_range(offset) {
            self.fetched(offset, 0);
        }
    }

    pub fn fetched(&mut self, offset: i64, bytes: usize) {
        if self.position.is_none() && self.lowest_fetch.is_none() && self.committed == Some(offset) {
            // A commit past the end has come into range, as the log grew.
            (self.owed_from, self.stranded_at) = (offset, None);
        }
        if std::mem::take(&mut self.is_adrift) {
            self.owed_from = offset;
        }
        self.position = Some(offset);
        lower(&mut self.lowest_fetch, offset);
        if self.rewinds_allowed > 0 {
            lower(&mut self.refetched_from, offset);
        }
        if bytes == 0 {
            self.excused.end = self.excused.end.min(offset);
            return;
        }
        let mut total = 0;
        let beyond = self.batch_bytes.range(offset..).take_while(|&(_, size)| {
            total += size;
            total <= bytes
        });
        let last = beyond.last().map_or(offset, |(&last, _)| last);
        self.served.extend(self.servable.range(offset..=last));
    }

    pub fn is_stranded(&self) -> bool {
        self.stranded_at.is_some()
    }

    /// Whether a client could rightly say that its position is out of range.
    pub fn may_be_out_of_range(&self) -> bool {
        self.is_stranded() || !self.excused.is_empty() || !self.lost.is_empty()
    }

    fn owed(&self, from: i64) -> impl Iterator<Item = i64> {
        let from = if self.is_adrift || self.is_stranded() { i64::MAX } else { from.max(self.owed_from) };
        self.readable_from(from).filter(|offset| !self.delivered.contains(offset) && !self.excused.contains(offset))
    }

    /// The first record owed that has not been passed over already.
    pub fn next_owed(&self) -> Option<i64> {
        self.owed(0).find(|offset| !self.gaps.contains_key(offset))
    }

    pub fn next_record_from(&self, offset: i64) -> Option<i64> {
        self.readable_from(offset).next()
    }

    pub fn is_at_end(&self) -> bool {
        let end = self.log.last_stable..=self.log.end;
        let is_polling = self.position.is_some_and(|position| end.contains(&position));
        is_polling && !self.is_stranded() && self.next_owed().is_none()
    }

    /// Returns whether the record is one that had not been delivered before.
    pub fn printed(&mut self, offset: i64, reported_out_of_range: bool) -> Result<bool, Failure> {
        let was_lost = self.lost.remove(&offset);
        if !was_lost {
            self.check_exists(offset)?;
            self.check_policy(offset, reported_out_of_range)?;
        }
        self.check_order(offset)?;
        if !was_lost {
            let missed = self.owed(self.checked_below).take_while(|&owed| owed < offset);
            self.gaps.extend(missed.map(|owed| (owed, offset)).collect::<Vec<_>>());
            self.checked_below = offset;
        }
        self.last_printed = Some(offset);
        Ok(self.delivered.insert(offset))
    }

    fn check_exists(&self, offset: i64) -> Result<(), Failure> {
        let (flaw, cause) = match self.history.get(&offset) {
            None => (Flaw::Invented, format!("but the log has no record there; it ends at {}", self.log.end)),
            Some(Holds::Marker) => (Flaw::Invented, "which is a transaction marker".into()),
            Some(Holds::Aborted) => (Flaw::Aborted, "whose transaction was aborted".into()),
            Some(Holds::Unstable) => {
                (Flaw::Aborted, "past the last stable offset, while a transaction was still uncommitted".into())
            }
            Some(Holds::Readable) if self.served.contains(&offset) => return Ok(()),
            Some(Holds::Readable) if offset < self.log.start => {
                (Flaw::Deleted, format!("which was deleted: the log starts at {}", self.log.start))
            }
            Some(Holds::Readable) if !self.log.offsets.contains_key(&offset) => {
                (Flaw::Deleted, "which compaction had removed".into())
            }
            Some(Holds::Readable) if self.lowest_fetch.is_some_and(|lowest| lowest <= offset) => return Ok(()),
            Some(Holds::Readable) if offset < self.allowed_from => return Ok(()),
            Some(Holds::Readable) => (Flaw::Invented, "which it had not fetched".into()),
        };
        Err(flaw.because(format!("delivered {} offset {offset}, {cause}", self.name)))
    }

    fn check_policy(&self, offset: i64, reported_out_of_range: bool) -> Result<(), Failure> {
        let (name, first) = (&self.name, self.allowed_from);
        let is_past = |stranded: i64| offset >= stranded || self.committed == Some(stranded);
        match self.stranded_at {
            Some(stranded) if is_past(stranded) && !reported_out_of_range => Err(Flaw::WrongReset.because(format!(
                "delivered {name} offset {offset}; offset {stranded} was out of range, which reset \"none\" must report"
            ))),
            _ if offset >= first => Ok(()),
            _ if self.committed == Some(first) => {
                Err(Flaw::Repeated
                    .because(format!("delivered {name} offset {offset}, below the committed offset {first}")))
            }
            _ => Err(Flaw::WrongReset
                .because(format!("delivered {name} offset {offset}; reset \"latest\" resumes at the end, {first}"))),
        }
    }

    fn check_order(&mut self, offset: i64) -> Result<(), Failure> {
        let Some(last) = self.last_printed.filter(|&last| offset <= last) else { return Ok(()) };
        let is_rewind = self.refetched_from.is_some_and(|from| from <= offset);
        if is_rewind && !self.gaps.contains_key(&offset) {
            self.rewinds_allowed -= 1;
            self.refetched_from = self.refetched_from.filter(|_| self.rewinds_allowed > 0);
            return Ok(());
        }
        Err(if self.delivered.contains(&offset) {
            Flaw::Repeated.because(format!("delivered {} offset {offset} twice", self.name))
        } else {
            Flaw::OutOfOrder.because(format!("delivered {} offset {offset} after offset {last}", self.name))
        })
    }

    /// A gap is a skip only once nothing more will come; until then the record may yet arrive, out of order.
    pub fn skip(&self) -> Option<Failure> {
        let (missed, later) = self.gaps.first_key_value()?;
        let others = match self.gaps.len() - 1 {
            0 => String::new(),
            more => format!(" (and {more} more)"),
        };
        Some(
            Flaw::Skipped
                .because(format!("never delivered {} offset {missed}{others}, but went on to {later}", self.name)),
        )
    }

    /// Why a client that has fallen silent is not at the end.
    pub fn shortfall(&self) -> Failure {
        let (name, end) = (&self.name, self.log.last_stable);
        Flaw::Stalled.because(match (self.stranded_at, self.position, self.next_owed()) {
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
}
