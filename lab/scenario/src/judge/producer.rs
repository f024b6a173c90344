//! The rules for a producer.
//!
//! Each value must reach the log, and be printed once, after a reply acknowledged it. Values are stored once and in
//! order, except that a producer without idempotence may repeat or reorder them once a request has failed.

use std::collections::{BTreeMap, BTreeSet};

use super::event::{Event, Failure, Flaw, Line, Snapshot};
use crate::scenario::TOPIC;

/// Where a value is stored.
#[derive(Clone, Copy)]
struct Place {
    partition: i32,
    batch_base: i64,
    offset: i64,
}

#[derive(Default)]
struct Progress {
    next_offset: i64,
    highest_value: Option<i64>,
}

#[derive(Default)]
pub(super) struct Producer {
    count: i64,
    started: bool,
    partitions: BTreeMap<i32, Progress>,
    stored: BTreeMap<i64, Vec<Place>>,
    /// Partition and base offset of each batch that got its reply.
    acknowledged: BTreeSet<(i32, i64)>,
    printed: BTreeSet<i64>,
    had_failure: bool,
    /// The first repeat or reordering without idempotence. The failed request that excuses it may be reported later.
    disorder: Option<Failure>,
}

impl Producer {
    pub fn new(count: u32) -> Self {
        Self { count: count.into(), ..Self::default() }
    }

    /// Returns whether the event is progress.
    pub fn observe(&mut self, event: Event) -> Result<bool, Failure> {
        match event {
            Event::Log { partition, log } if self.started => return self.log_changed(partition, &log),
            Event::Log { partition, log } => self.partitions.entry(partition).or_default().next_offset = log.end,
            Event::Started => self.started = true,
            Event::BrokerStopped => self.had_failure = true,
            Event::Request(request) if request.api == "Produce" && request.succeeded() => {
                self.acknowledged.extend(request.partition.zip(request.offset));
            }
            Event::Request(request) if request.api == "Produce" => self.had_failure = true,
            Event::Printed(Line::Acknowledged(value)) => return self.claimed(value).map(|()| true),
            _ => {}
        }
        Ok(false)
    }

    fn log_changed(&mut self, partition: i32, log: &Snapshot) -> Result<bool, Failure> {
        let values_before = self.stored.len();
        for batch in &log.batches {
            for &(offset, value) in &batch.values {
                if offset >= self.partitions.entry(partition).or_default().next_offset {
                    self.store(Place { partition, batch_base: batch.base, offset }, value, batch.producer.is_some())?;
                }
            }
        }
        Ok(self.stored.len() > values_before)
    }

    fn store(&mut self, place: Place, value: Option<i64>, is_idempotent: bool) -> Result<(), Failure> {
        let at = |place: Place| format!("{TOPIC}/{} offset {}", place.partition, place.offset);
        let Some(value) = value.filter(|value| (0..self.count).contains(value)) else {
            let last = self.count - 1;
            return Err(Flaw::Invented.because(format!("the value at {} is not a number from 0 to {last}", at(place))));
        };
        let (progress, places) =
            (self.partitions.entry(place.partition).or_default(), self.stored.entry(value).or_default());
        let disorder = match (places.first(), progress.highest_value) {
            (Some(&first), _) => Some(Flaw::Repeated.because(format!(
                "value {value} is stored twice, at {} and {}",
                at(first),
                at(place)
            ))),
            (None, Some(highest)) if highest > value => Some(
                Flaw::OutOfOrder.because(format!("value {value} is stored at {}, after value {highest}", at(place))),
            ),
            _ => None,
        };
        places.push(place);
        *progress = Progress { next_offset: place.offset + 1, highest_value: progress.highest_value.max(Some(value)) };
        match disorder {
            Some(failure) if is_idempotent => return Err(failure),
            disorder => self.disorder = self.disorder.take().or(disorder),
        }
        Ok(())
    }

    fn claimed(&mut self, value: i64) -> Result<(), Failure> {
        let is_acknowledged = |place: &Place| self.acknowledged.contains(&(place.partition, place.batch_base));
        match self.stored.get(&value) {
            None => Err(Flaw::Unacknowledged.because(format!("printed value {value}, which is missing from the log"))),
            Some(places) if !places.iter().any(is_acknowledged) => {
                Err(Flaw::Unacknowledged.because(format!("printed value {value}, but no reply had acknowledged it")))
            }
            Some(_) if !self.printed.insert(value) => {
                Err(Flaw::Repeated.because(format!("printed value {value} twice")))
            }
            Some(_) => Ok(()),
        }
    }

    pub fn is_at_end(&self) -> bool {
        self.printed.len() as i64 == self.count
    }

    pub fn unexcused_disorder(&self) -> Option<Failure> {
        self.disorder.clone().filter(|_| !self.had_failure)
    }

    pub fn shortfall(&self) -> Option<Failure> {
        let value = (0..self.count).find(|value| !self.printed.contains(value))?;
        let tally = format!("{} of {} values were acknowledged", self.printed.len(), self.count);
        Some(match (self.stored.contains_key(&value), self.printed.last()) {
            (false, Some(&last)) if last > value => {
                Flaw::Skipped.because(format!("{tally}; value {value} never reached the log"))
            }
            (false, _) => Flaw::Stalled.because(format!("{tally}; value {value} is not in the log")),
            (true, _) => Flaw::Stalled.because(format!("{tally}; value {value} is in the log, but was never printed")),
        })
    }
}
