//! What has happened in a run, and what the client owes as a result. Nothing here finds fault with an event.

mod consumer;
mod partition;
mod producer;

use std::collections::{BTreeMap, BTreeSet};

use consumer::Consumer;
pub(super) use partition::Partition;
use producer::Producer;

use super::{Event, Failure, Request};
use crate::scenario::{Role, Scenario};

pub(super) struct Facts {
    pub role: Role,
    /// Of these two, the one whose role it is not stays empty.
    pub consumer: Consumer,
    pub producer: Producer,
    /// The broker last hung up on this API and version, and nothing has been delivered since.
    pub refused_version: Option<(&'static str, i16)>,
    apis_seen: BTreeSet<&'static str>,
    furthest_fetches: BTreeMap<i32, i64>,
}

impl Facts {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            role: scenario.role,
            consumer: Consumer::new(scenario.reset),
            producer: Producer::new(scenario.count, scenario.role == Role::Transact),
            refused_version: None,
            apis_seen: BTreeSet::new(),
            furthest_fetches: BTreeMap::new(),
        }
    }

    /// Returns whether the event is progress.
    pub fn apply(&mut self, event: &Event) -> bool {
        let has_delivered = match self.role {
            Role::Consume => self.consumer.apply(event),
            Role::Produce | Role::Transact => self.producer.apply(event),
        };
        if has_delivered {
            self.refused_version = None;
        }
        match event {
            Event::Stepped => true,
            Event::Request(request) => self.note_request(request),
            Event::RefusedVersion { api, version } => {
                self.refused_version = Some((*api, *version));
                false
            }
            _ => has_delivered,
        }
    }

    /// Returns whether the request shows a client on its way: an API that it had not used, or its furthest fetch.
    fn note_request(&mut self, request: &Request) -> bool {
        let mut is_progress = self.apis_seen.insert(request.api);
        if let Some((partition, offset)) = request.answered("Fetch") {
            let furthest = self.furthest_fetches.entry(partition).or_insert(-1);
            is_progress |= offset > *furthest;
            *furthest = offset.max(*furthest);
        }
        is_progress
    }

    pub fn has_seen_requests(&self) -> bool {
        !self.apis_seen.is_empty() || self.refused_version.is_some()
    }

    /// Describes what the client still owes, as the failure that it is if nothing more comes.
    pub fn shortfall(&self) -> Option<Failure> {
        match self.role {
            Role::Consume => self.consumer.shortfall(),
            Role::Produce | Role::Transact => self.producer.shortfall(),
        }
    }
}
