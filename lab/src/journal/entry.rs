//! What the journal keeps of a request.

use std::ops::Range;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use lowmark_cluster::{BrokerId, Call, Isolation, Outcome, Resource, ResourceType};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::error_name;

/// A longer name is cut, which bounds the journal's memory.
const MAX_KEPT_NAME_BYTES: usize = 255;

/// One resource of a request, or the request itself if it has none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Counts from 1 without gaps, and carries on across a reset. It is 0 while the request is held or parked.
    pub seq: u64,
    /// When the request ended or began to wait, by the wall clock, to within a few milliseconds.
    pub time_ms: i64,
    /// The same in all entries of one request. Requests are numbered as they arrive.
    pub call: u64,
    /// The number of the Kafka connection.
    pub connection: Option<u64>,
    pub api: &'static str,
    pub version: Option<i16>,
    pub client_id: Arc<str>,
    pub principal: Arc<str>,
    pub broker: Option<BrokerId>,
    pub topic: Option<Arc<str>>,
    pub partition: Option<i32>,
    /// The offset that was asked for or committed, or, for an append or a lookup, the one answered.
    pub offset: Option<i64>,
    /// The offsets that were served or appended, if there were any.
    pub offsets: Option<Range<i64>>,
    pub group: Option<Arc<str>>,
    /// The member id that was answered, or else the one that was sent.
    pub member: Option<Arc<str>>,
    /// The classic generation, or the member epoch.
    pub generation: Option<i32>,
    pub producer_id: Option<i64>,
    pub producer_epoch: Option<i16>,
    pub transactional_id: Option<Arc<str>>,
    pub acks: Option<i16>,
    pub isolation_level: Option<Isolation>,
    /// Whether an EndTxn commits or aborts.
    pub committed: Option<bool>,
    /// The error in the reply.
    pub error: Option<ResponseError>,
    /// Whether the broker served it without an error, even if a rule then failed or lost the reply.
    pub applied: bool,
    pub outcome: Outcome,
    /// The id of the last rule that fired on it.
    pub fault: Option<u64>,
    /// The size of the records that a read found.
    pub bytes: usize,
}

fn kept(name: &Arc<str>) -> Arc<str> {
    if name.len() <= MAX_KEPT_NAME_BYTES {
        name.clone()
    } else {
        name[..name.floor_char_boundary(MAX_KEPT_NAME_BYTES)].into()
    }
}

fn offsets(resource: &Resource) -> Option<Range<i64>> {
    match (&resource.served, resource.offset) {
        (Some(served), Some(from)) if served.records.size_bytes() > 0 => Some(from..served.next.0),
        _ => resource.offsets.clone(),
    }
}

impl Entry {
    /// The entries of a request, not yet numbered.
    pub(super) fn all_of(call: &Call, outcome: Outcome, time_ms: i64) -> impl Iterator<Item = Self> {
        let whole = call.resources.is_empty().then_some(None);
        call.resources.iter().map(Some).chain(whole).map(move |resource| Self::new(call, resource, outcome, time_ms))
    }

    fn new(call: &Call, resource: Option<&Resource>, outcome: Outcome, time_ms: i64) -> Self {
        let (client, details) = (&call.client, &call.details);
        let producer = resource.and_then(|resource| resource.producer).or(details.producer);
        Self {
            seq: 0,
            time_ms,
            call: call.id,
            connection: client.connection,
            api: call.api.name,
            version: call.version,
            client_id: kept(&client.id),
            principal: kept(&client.principal),
            broker: client.broker,
            topic: resource.and_then(|resource| resource.name_as(ResourceType::Topic)).map(kept),
            partition: resource.and_then(|resource| resource.partition),
            offset: resource.and_then(|resource| resource.offset),
            offsets: resource.and_then(offsets),
            group: call.group(resource).map(kept),
            member: details.member.as_ref().map(kept),
            generation: details.generation,
            producer_id: producer.map(|producer| producer.id),
            producer_epoch: producer.map(|producer| producer.epoch),
            transactional_id: call.transactional_id(resource).map(kept),
            acks: details.acks,
            isolation_level: details.isolation,
            committed: details.committed,
            error: resource.and_then(|resource| resource.error).or(call.error),
            applied: resource.map_or(call.applied, |resource| resource.applied),
            outcome,
            fault: resource.map_or(call.effects.fault, |resource| resource.fault),
            bytes: resource.map_or(0, Resource::served_bytes),
        }
    }

    /// Kafka's name for the isolation level.
    pub fn isolation_name(&self) -> Option<&'static str> {
        self.isolation_level
            .map(|level| if level == Isolation::Committed { "read_committed" } else { "read_uncommitted" })
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entry = serializer.serialize_map(None)?;
        macro_rules! as_they_are {
            ($($field:ident),*) => { $(entry.serialize_entry(stringify!($field), &self.$field)?;)* };
        }
        as_they_are!(seq, time_ms, api, version, client_id, broker, topic, partition, offset);
        entry.serialize_entry("error", &self.error.map(error_name))?;
        entry.serialize_entry("error_code", &self.error.map_or(0, |error| error.code()))?;
        as_they_are!(fault, bytes, call, connection, principal, outcome, applied, group, member, generation);
        as_they_are!(producer_id, producer_epoch, transactional_id, acks, committed);
        entry.serialize_entry("isolation_level", &self.isolation_name())?;
        entry.serialize_entry("first_offset", &self.offsets.as_ref().map(|offsets| offsets.start))?;
        entry.serialize_entry("next_offset", &self.offsets.as_ref().map(|offsets| offsets.end))?;
        entry.end()
    }
}
