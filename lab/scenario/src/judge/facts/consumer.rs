//! What a group of consumers has fetched, delivered and committed, over all partitions.

use std::collections::BTreeMap;

use super::Partition;
use crate::judge::{Event, Failure, Flaw, Line, Request, Snapshot};
use crate::scenario::Reset;

#[derive(Default)]
pub(in crate::judge) struct Consumer {
    pub reset: Reset,
    pub partitions: BTreeMap<i32, Partition>,
    pub has_committed: bool,
    /// It gave up where an application may, and owes nothing more.
    pub has_stopped: bool,
    has_started: bool,
    has_asked_for_commits: bool,
    was_sent_corrupt_records: bool,
}

impl Consumer {
    pub fn new(reset: Reset) -> Self {
        Self { reset, ..Self::default() }
    }

    /// Returns whether the event delivers a record for the first time.
    pub fn apply(&mut self, event: &Event) -> bool {
        if let Some((_, partition, offset)) = event.delivery() {
            return self.partitions.get_mut(&partition).is_some_and(|partition| partition.delivered(offset));
        }
        match *event {
            Event::Log { partition, ref log } => self.log_changed(partition, log.clone()),
            Event::Lost { partition, from } => self.change(partition, |partition| partition.suffix_lost(from)),
            Event::Recreated => self.partitions.values_mut().for_each(Partition::recreated),
            Event::Committed { partition, offset } => {
                self.change(partition, |partition| partition.staged_commit(offset))
            }
            Event::Parked { partition, offset } => self.change(partition, |partition| partition.parked(offset)),
            Event::Started { client: 0 } => {
                self.has_started = true;
                self.partitions.values_mut().for_each(Partition::start);
            }
            // The new member may take any partition over.
            Event::Started { .. } => self.partitions.values_mut().for_each(Partition::rejoined),
            Event::Request(ref request) => self.request(request),
            Event::Printed { line: Line::OutOfRange, .. } => {
                let is_true =
                    self.has_asked_for_commits && self.partitions.values().any(Partition::may_be_out_of_range);
                self.has_stopped |= self.reset == Reset::None && is_true;
            }
            _ => {}
        }
        false
    }

    fn change(&mut self, partition: i32, change: impl FnOnce(&mut Partition)) {
        if let Some(partition) = self.partitions.get_mut(&partition) {
            change(partition);
        }
    }

    fn log_changed(&mut self, index: i32, log: Snapshot) {
        let is_new = !self.partitions.contains_key(&index);
        let partition = self.partitions.entry(index).or_insert_with(|| Partition::new(index, self.reset));
        partition.log_changed(log);
        if is_new && self.has_started {
            partition.start();
        }
    }

    fn request(&mut self, request: &Request) {
        self.has_asked_for_commits |= request.api == "OffsetFetch";
        self.was_sent_corrupt_records |= request.is_corrupted;
        if let Some((partition, offset)) = request.answered("Fetch") {
            self.change(partition, |partition| partition.fetched(offset, request.next_offset.unwrap_or(offset)));
        } else if let Some((partition, offset)) = request.out_of_range() {
            self.change(partition, |partition| partition.out_of_range(offset));
        } else if let Some((partition, end)) = request.answered("OffsetForLeaderEpoch") {
            self.change(partition, |partition| partition.epoch_ends_at(end));
        } else if let Some((partition, offset)) = request.answered("OffsetCommit") {
            self.has_committed = true;
            self.change(partition, |partition| partition.committed = Some(offset));
        } else if request.is_rejoin() {
            self.partitions.values_mut().for_each(Partition::rejoined);
        }
    }

    /// A library that checks checksums reports a corrupt batch, and its application may give up.
    pub fn exited(&mut self) {
        self.has_stopped |= self.was_sent_corrupt_records;
    }

    pub fn shortfall(&self) -> Option<Failure> {
        if self.has_stopped {
            return None;
        }
        let behind = self.partitions.values().filter(|partition| !partition.is_at_end());
        behind.min_by_key(|partition| partition.unreported_out_of_range.is_none()).map(Partition::shortfall)
    }

    pub fn lagging_commit(&self) -> Option<Failure> {
        if self.has_stopped {
            return None;
        }
        self.partitions.values().find_map(Partition::lagging_commit)
    }

    /// A consumer that ignores its group's offsets never meets what was done to them.
    pub fn ignored_commit(&self) -> Option<Failure> {
        let is_staged = self.partitions.values().any(|partition| partition.staged_commit.is_some());
        if is_staged && !self.has_asked_for_commits {
            return Some(Flaw::NeverFired.because("it never asked for the group's committed offsets"));
        }
        None
    }
}
