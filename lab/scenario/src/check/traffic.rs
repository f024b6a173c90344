//! What the service has done on the wire, as the journal tells it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use kafka_protocol::ResponseError;
use lowmark_cluster::{BrokerId, Isolation};
use lowmark_lab::{Entry, Event};
use lowmark_net::REGISTRY_CLIENT_ID;

use super::inputs::{Input, TopicPartition};

/// How one partition was read, by all instances together.
#[derive(Default)]
struct Reading {
    /// No two of these touch or overlap.
    served: Vec<Range<i64>>,
    /// The furthest offset that was asked for, or that a reply ended at.
    furthest: i64,
}

impl Reading {
    /// Returns whether some of `range` had been served before.
    fn serve(&mut self, range: Range<i64>) -> bool {
        let is_repeat = self.served.iter().any(|old| old.start < range.end && range.start < old.end);
        let mut merged = range.clone();
        for old in self.served.extract_if(.., |old| old.start <= range.end && range.start <= old.end) {
            merged = merged.start.min(old.start)..merged.end.max(old.end);
        }
        self.furthest = self.furthest.max(range.end);
        self.served.push(merged);
        is_repeat
    }
}

#[derive(Default)]
pub(super) struct Traffic {
    /// The highest connection id so far.
    pub last_connection: Option<u64>,
    /// Connections up to this one belong to processes that have ended.
    last_dead_connection: Option<u64>,
    closed_at: BTreeMap<u64, Instant>,
    last_call: Option<u64>,
    /// The requests of each API.
    pub calls: BTreeMap<&'static str, usize>,
    readings: BTreeMap<TopicPartition, Reading>,
    /// The partitions that a running instance has fetched.
    pub fetching: BTreeSet<TopicPartition>,
    pub named_topics: BTreeSet<Arc<str>>,
    pub written_topics: BTreeSet<Arc<str>>,
    /// Each member id's group, and the connection that it used last.
    pub members: BTreeMap<Arc<str>, (Arc<str>, u64)>,
    /// The connection that each transactional id used last.
    pub transactional_ids: BTreeMap<Arc<str>, u64>,
    /// What each rule has held, by the rule's id.
    pub held: BTreeMap<u64, Vec<Entry>>,
    /// The broker that served the last request of a group member.
    pub coordinator: Option<BrokerId>,
    pub errors: Vec<ResponseError>,
    pub has_redelivered: bool,
    pub reads_uncommitted: bool,
}

impl Traffic {
    /// Returns the entry if it is a failed request of the service's.
    pub fn take_in(&mut self, event: Event) -> Option<Entry> {
        let (entry, is_held) = match event {
            Event::Closed { connection, .. } => {
                self.closed_at.insert(connection, Instant::now());
                return None;
            }
            Event::Held(entry) => (entry, true),
            Event::Finished(entry) | Event::Parked(entry) => (entry, false),
        };
        let connection = entry.connection?;
        if &*entry.client_id == REGISTRY_CLIENT_ID || entry.broker.is_none() {
            return None;
        }
        self.identify(&entry, connection);
        if is_held {
            self.held.entry(entry.fault?).or_default().push(entry);
            return None;
        }
        if let Some(error) = entry.error {
            if !self.errors.contains(&error) {
                self.errors.push(error);
            }
            return Some(entry);
        }
        match (entry.api, entry.topic.clone().zip(entry.partition)) {
            ("Fetch", Some(place)) => self.read(place, &entry, connection),
            ("Produce", Some((topic, _))) => {
                self.written_topics.insert(topic);
            }
            _ => {}
        }
        None
    }

    fn identify(&mut self, entry: &Entry, connection: u64) {
        self.last_connection = self.last_connection.max(Some(connection));
        if self.last_call.replace(entry.call) != Some(entry.call) {
            *self.calls.entry(entry.api).or_default() += 1;
        }
        self.named_topics.extend(entry.topic.clone());
        if let (Some(group), Some(member)) = (&entry.group, &entry.member)
            && entry.transactional_id.is_none()
        {
            self.members.insert(member.clone(), (group.clone(), connection));
            self.coordinator = entry.broker;
        }
        if let Some(id) = &entry.transactional_id {
            self.transactional_ids.insert(id.clone(), connection);
        }
    }

    fn read(&mut self, place: TopicPartition, entry: &Entry, connection: u64) {
        if !self.is_dead(connection) {
            self.fetching.insert(place.clone());
        }
        self.reads_uncommitted |= entry.isolation_level != Some(Isolation::Committed);
        let reading = self.readings.entry(place).or_default();
        let asked = entry.offset.unwrap_or(0);
        reading.furthest = reading.furthest.max(asked);
        if let Some(served) = entry.offsets.as_ref().filter(|served| served.end > asked) {
            self.has_redelivered |= reading.serve(asked..served.end);
        }
    }

    /// Every instance has ended, so all connections so far are theirs.
    pub fn bury(&mut self) {
        self.last_dead_connection = self.last_connection;
        self.fetching.clear();
    }

    /// After an outage, clients need their time to connect again.
    pub fn forgive_closed_connections(&mut self) {
        let dead = self.last_dead_connection;
        for (_, closed_at) in self.closed_at.iter_mut().filter(|(connection, _)| Some(**connection) > dead) {
            *closed_at = Instant::now();
        }
    }

    pub fn is_dead(&self, connection: u64) -> bool {
        Some(connection) <= self.last_dead_connection
    }

    pub fn closed_at(&self, connection: u64) -> Option<Instant> {
        self.closed_at.get(&connection).copied()
    }

    pub fn count(&self, api: &str) -> usize {
        self.calls.get(api).copied().unwrap_or(0)
    }

    pub fn was_served(&self, input: &Input) -> bool {
        let reading = self.readings.get(&input.place);
        reading.is_some_and(|reading| reading.served.iter().any(|range| range.contains(&input.offset)))
    }

    /// Whether fetching has come beyond the input, with it or without it.
    pub fn has_passed(&self, input: &Input) -> bool {
        self.readings.get(&input.place).is_some_and(|reading| reading.furthest > input.offset)
    }

    pub fn fetched_topics(&self) -> BTreeSet<&str> {
        self.readings.keys().map(|(topic, _)| &**topic).collect()
    }
}
