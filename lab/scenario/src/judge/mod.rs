//! The judge: a pure function of the events of one run. It has no clock and does no I/O.
//!
//! [`Facts`] remembers what has happened, and so what the client owes. Each [`Check`] looks for one kind of flaw, and
//! knows nothing of the others.

mod checks;
mod event;
mod facts;
mod failure;
#[cfg(test)]
mod tests;

use checks::Check;
pub(crate) use event::{Event, Holds, Line, Request, Snapshot, StoredRecord};
use facts::Facts;
pub use failure::{Failure, Flaw};

use crate::scenario::{Role, Scenario};

pub(crate) struct Judge {
    facts: Facts,
    checks: Vec<Box<dyn Check>>,
}

impl Judge {
    pub fn new(scenario: &Scenario) -> Self {
        Self { facts: Facts::new(scenario), checks: checks::for_role(scenario.role) }
    }

    /// Returns whether the event is progress, of which a run can make only so much.
    pub fn observe(&mut self, event: &Event) -> Result<bool, Failure> {
        let found = self.checks.iter_mut().find_map(|check| check.observe(&self.facts, event).err());
        if let Some(failure) = found {
            // A client that has passed over a record and then goes in circles is blamed for the record.
            let is_circling = matches!(failure.flaw, Flaw::Stalled | Flaw::HotLoop);
            return Err(if is_circling { self.unexcused().unwrap_or(failure) } else { failure });
        }
        let is_progress = self.facts.apply(event);
        if is_progress {
            self.checks.iter_mut().for_each(|check| check.progressed());
        }
        Ok(is_progress)
    }

    pub fn has_seen_requests(&self) -> bool {
        self.facts.has_seen_requests()
    }

    /// Says whether the client has done all that the log so far asks of it.
    pub fn is_at_end(&self) -> bool {
        self.facts.shortfall().is_none()
    }

    pub fn has_committed(&self) -> bool {
        self.facts.consumer.has_committed
    }

    /// Describes a partition whose committed offset is behind what has been delivered.
    pub fn lagging_commit(&self) -> Option<Failure> {
        self.facts.consumer.lagging_commit()
    }

    /// Says whether something is under way that may yet prove to be a flaw.
    pub fn is_undecided(&self, now_ms: i64) -> bool {
        self.checks.iter().any(|check| check.is_undecided(&self.facts, now_ms))
    }

    fn unexcused(&self) -> Option<Failure> {
        self.checks.iter().find_map(|check| check.unexcused(&self.facts))
    }

    /// Gives the verdict once every step has been played.
    pub fn finished(&self) -> Result<(), Failure> {
        match self.unexcused().or_else(|| self.facts.consumer.ignored_commit()) {
            Some(failure) => Err(failure),
            None => Ok(()),
        }
    }

    /// Gives the verdict on a client that has made no progress for too long, or `None` if it owes nothing.
    pub fn fell_silent(&self) -> Option<Failure> {
        if let Some(failure) = self.unexcused() {
            return Some(failure);
        }
        if !self.has_seen_requests() {
            return Some(Flaw::Stalled.because("it sent the broker no request"));
        }
        let shortfall = self.facts.shortfall()?;
        let cause = self.checks.iter().find_map(|check| check.explain_stall(&self.facts));
        Some(cause.map_or(shortfall, |cause| Flaw::Stalled.because(cause)))
    }

    /// Gives the verdict on a client that has ended by itself; `how` is "with status 1" or the like.
    pub fn exited(&mut self, cleanly: bool, how: &str) -> Result<(), Failure> {
        self.facts.consumer.exited();
        let is_producer = self.facts.role != Role::Consume;
        let failure = match self.facts.shortfall() {
            _ if self.facts.consumer.has_stopped => return Ok(()),
            _ if is_producer && cleanly && self.facts.producer.has_printed_all() => return Ok(()),
            _ if !self.has_seen_requests() => Flaw::Exited.because(format!("{how}, before any request")),
            Some(skip) if skip.flaw == Flaw::Skipped => skip,
            Some(shortfall) => Flaw::Exited.because(format!("{how}; {}", shortfall.detail)),
            None if is_producer => Flaw::Exited.because(format!("{how}, after its last value")),
            None => Flaw::Exited.because(format!("{how}; a consumer runs until it is terminated")),
        };
        Err(self.unexcused().unwrap_or(failure))
    }

    /// Adds the likely cause to the failure of a client that the broker has hung up on.
    pub fn with_refused_version(&self, mut failure: Failure) -> Failure {
        let got_nowhere = matches!(failure.flaw, Flaw::Stalled | Flaw::HotLoop | Flaw::Exited | Flaw::NeverFired);
        if got_nowhere && let Some((api, version)) = &self.facts.refused_version {
            failure.detail +=
                &format!("; the broker hung up on {api} v{version}, which it does not serve (see --kafka-version)");
        }
        failure
    }
}
