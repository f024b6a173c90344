//! The rules for a consumer, over all partitions.

use kafka_protocol::ResponseError;

use super::event::{Event, Failure, Flaw, Line, Request};
use super::reading::Reading;
use crate::scenario::{Reset, TOPIC};

pub(super) struct Consumer {
    reset: Reset,
    partitions: Vec<Reading>,
    asked_for_commits: bool,
    /// It reported an out-of-range position under reset `none`, and owes nothing more.
    has_stopped: bool,
}

impl Consumer {
    pub fn new(partitions: i32, reset: Reset) -> Self {
        let partitions = (0..partitions).map(|partition| Reading::new(partition, reset)).collect();
        Self { reset, partitions, asked_for_commits: false, has_stopped: false }
    }

    pub fn has_stopped(&self) -> bool {
        self.has_stopped
    }

    /// Returns whether the event is progress.
    pub fn observe(&mut self, event: Event) -> Result<bool, Failure> {
        match event {
            Event::Log { partition, log } => self.partitions[partition as usize].log_changed(log),
            Event::Lost { partition, from } => self.partitions[partition as usize].suffix_lost(from),
            Event::Committed { partition, offset } => self.partitions[partition as usize].commit(offset),
            Event::Parked { partition, offset } => self.partitions[partition as usize].parked(offset),
            Event::Started => self.partitions.iter_mut().for_each(Reading::start),
            Event::Request(request) => self.request(request),
            Event::Printed(Line::Record { partition, offset }) => {
                let reading = usize::try_from(partition).ok().and_then(|index| self.partitions.get_mut(index));
                let unknown =
                    || Flaw::Invented.because(format!("delivered from {TOPIC}/{partition}, which does not exist"));
                return reading.ok_or_else(unknown)?.printed(offset, self.has_stopped);
            }
            Event::Printed(Line::OutOfRange) => {
                let is_true = self.asked_for_commits && self.partitions.iter().any(Reading::may_be_out_of_range);
                self.has_stopped |= self.reset == Reset::None && is_true;
            }
            Event::Printed(Line::Acknowledged(_)) | Event::BrokerStopped | Event::Stepped => {}
        }
        Ok(false)
    }

    fn request(&mut self, request: Request) {
        let reading = request.partition.and_then(|index| self.partitions.get_mut(usize::try_from(index).ok()?));
        match (request.api, reading.zip(request.offset)) {
            ("Fetch", Some((reading, offset))) if request.succeeded() => reading.fetched(offset, request.bytes),
            ("Fetch", Some((reading, offset))) if request.error == Some(ResponseError::OffsetOutOfRange) => {
                reading.out_of_range(offset);
            }
            ("OffsetForLeaderEpoch", Some((reading, end))) if request.succeeded() => reading.epoch_ends_at(end),
            ("OffsetFetch", _) => self.asked_for_commits = true,
            ("JoinGroup", _) => self.partitions.iter_mut().for_each(Reading::rejoined),
            ("ConsumerGroupHeartbeat", _) if !request.succeeded() => {
                self.partitions.iter_mut().for_each(Reading::rejoined)
            }
            _ => {}
        }
    }

    pub fn is_at_end(&self) -> bool {
        self.has_stopped || self.partitions.iter().all(Reading::is_at_end)
    }

    pub fn skip(&self) -> Option<Failure> {
        self.partitions.iter().find_map(Reading::skip)
    }

    pub fn shortfall(&self) -> Option<Failure> {
        let behind = self.partitions.iter().filter(|reading| !self.has_stopped && !reading.is_at_end());
        behind.min_by_key(|reading| !reading.is_stranded()).map(Reading::shortfall)
    }

    /// A consumer that ignores its group's offsets never meets what was done to them.
    pub fn untested(&self) -> Option<Failure> {
        let ignored = !self.asked_for_commits && self.partitions.iter().any(Reading::has_commit);
        ignored.then(|| Flaw::NeverFired.because("it never asked for the group's committed offsets"))
    }

    /// The end of a sentence about a client that is stuck at `offset`.
    pub fn what_follows(&self, partition: i32, offset: i64) -> String {
        let reading = self.partitions.get(partition as usize);
        let next = reading.and_then(|reading| reading.next_record_from(offset));
        next.map_or_else(|| "no record follows".into(), |next| format!("the next record is {next}"))
    }
}
