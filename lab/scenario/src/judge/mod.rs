//! The judge: a pure function of the events of one run. It has no clock and does no I/O.

mod consumer;
mod event;
mod producer;
mod reading;
#[cfg(test)]
mod tests;
mod traffic;

use consumer::Consumer;
pub(crate) use event::{Event, Holds, Line, Request, Snapshot, StoredBatch};
pub use event::{Failure, Flaw};
use producer::Producer;
use traffic::Traffic;

use crate::scenario::{Role, Scenario};

pub(crate) struct Judge {
    client: Client,
    traffic: Traffic,
}

enum Client {
    Consumer(Consumer),
    Producer(Producer),
}

impl Client {
    fn what_follows(&self, partition: i32, offset: i64) -> String {
        match self {
            Self::Consumer(consumer) => consumer.what_follows(partition, offset),
            Self::Producer(_) => "it was asked to produce".into(),
        }
    }

    fn shortfall(&self) -> Option<Failure> {
        match self {
            Self::Consumer(consumer) => consumer.shortfall(),
            Self::Producer(producer) => producer.shortfall(),
        }
    }
}

impl Judge {
    pub fn new(scenario: &Scenario) -> Self {
        let client = match scenario.role {
            Role::Consume => Client::Consumer(Consumer::new(scenario.partitions, scenario.reset)),
            Role::Produce => Client::Producer(Producer::new(scenario.count)),
        };
        Self { client, traffic: Traffic::default() }
    }

    /// Returns whether the event is progress, of which a run can make only so much.
    pub fn observe(&mut self, event: Event) -> Result<bool, Failure> {
        self.traffic.long_polls |= matches!(event, Event::Parked { .. });
        let has_stepped = matches!(event, Event::Stepped);
        let request = if let Event::Request(request) = event { Some(request) } else { None };
        let delivered = match &mut self.client {
            Client::Consumer(consumer) => consumer.observe(event)?,
            Client::Producer(producer) => producer.observe(event)?,
        };
        let is_progress = delivered || has_stepped || request.is_some_and(|request| self.traffic.is_news(&request));
        if is_progress {
            self.traffic.progressed();
        }
        if let Some(request) = request.filter(|_| !self.has_stopped()) {
            let counted = self.traffic.count(request, |partition, offset| self.client.what_follows(partition, offset));
            counted.map_err(|failure| self.pending().unwrap_or(failure))?;
        }
        Ok(is_progress)
    }

    pub fn has_seen_requests(&self) -> bool {
        self.traffic.has_any()
    }

    /// What an application does after reporting an error under reset `none` is its own affair.
    fn has_stopped(&self) -> bool {
        matches!(&self.client, Client::Consumer(consumer) if consumer.has_stopped())
    }

    /// Whether the client has done all that the log so far asks of it.
    pub fn is_at_end(&self) -> bool {
        match &self.client {
            Client::Consumer(consumer) => consumer.is_at_end(),
            Client::Producer(producer) => producer.is_at_end(),
        }
    }

    /// Whether it is in a burst of retries that may yet prove to be a hot loop.
    pub fn is_warm(&self, now_ms: i64) -> bool {
        !self.has_stopped() && self.traffic.is_warm(now_ms)
    }

    /// A flaw that later events could have explained otherwise. It stands once the run is over.
    fn pending(&self) -> Option<Failure> {
        match &self.client {
            Client::Consumer(consumer) => consumer.skip(),
            Client::Producer(producer) => producer.unexcused_disorder(),
        }
    }

    /// The verdict once every step has been played.
    pub fn finished(&self) -> Result<(), Failure> {
        let untested = if let Client::Consumer(consumer) = &self.client { consumer.untested() } else { None };
        self.pending().or(untested).map_or(Ok(()), Err)
    }

    /// The verdict on a client that has made no progress for too long. `None` if it owes nothing.
    pub fn fell_silent(&self) -> Option<Failure> {
        if !self.has_seen_requests() {
            return Some(Flaw::Stalled.because("it sent the broker no request"));
        }
        let rut = self.traffic.rut(|partition, offset| self.client.what_follows(partition, offset));
        self.pending().or_else(|| self.client.shortfall().map(|shortfall| rut.unwrap_or(shortfall)))
    }

    /// The verdict on a client that has ended by itself; `how` is "with status 1" or the like.
    pub fn exited(&self, cleanly: bool, how: &str) -> Result<(), Failure> {
        let is_producer = matches!(self.client, Client::Producer(_));
        let failure = match self.client.shortfall() {
            _ if self.has_stopped() => return Ok(()),
            None if is_producer && cleanly => return Ok(()),
            _ if !self.has_seen_requests() => Flaw::Exited.because(format!("{how}, before any request")),
            Some(skip) if skip.flaw == Flaw::Skipped => skip,
            Some(shortfall) => Flaw::Exited.because(format!("{how}; {}", shortfall.detail)),
            None if is_producer => Flaw::Exited.because(format!("{how}, after its last value")),
            None => Flaw::Exited.because(format!("{how}; a consumer runs until it is terminated")),
        };
        Err(self.pending().unwrap_or(failure))
    }
}
