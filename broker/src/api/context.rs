//! One request on its way through the pipeline, and what its handler may ask about it.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion, StrBytes};
use lowmark_cluster::{Access, ApiSpec, BrokerId, Client, Partition, PartitionError, Records, Topic};
use lowmark_proto::adapter::Adapted;
use uuid::Uuid;

use super::adapted::adapted_frame;
use super::fetch_session::{FetchSessions, SessionRef};
use crate::connection::{Charge, Closed, Reply, Session};
use crate::driver::Route;
use crate::server::Server;

/// A longer client id is cut, since the journal and the coordinators keep it.
const MAX_CLIENT_ID_BYTES: usize = 255;
/// About what each resource takes in the decoded request, the call, the read, the journal's list and the reply.
const BYTES_PER_RESOURCE: usize = 1536;
/// A request that takes less is not counted, since the number of connections bounds those.
const UNCOUNTED_BYTES: usize = 64 << 10;

/// The part of a Kafka request that outlives its turn on the connection.
pub(crate) struct Exchange {
    shared: lowmark_cluster::Exchange,
    pub version: i16,
    /// The records that the reply carries, in its order.
    pub(super) records: Vec<Records>,
    pub(super) adapted: Option<Box<Adapted>>,
    pub(super) fetch_session: Option<(Arc<FetchSessions>, SessionRef)>,
    /// Keeps a large request counted against the memory budget.
    charge: Option<Charge>,
    /// The same for a large reply, until it is encoded.
    pub(super) reply_charge: OnceLock<Charge>,
    /// The budget has no room for the request, so it must not wait.
    pub(super) is_over_budget: bool,
    correlation_id: i32,
}

impl Deref for Exchange {
    type Target = lowmark_cluster::Exchange;

    fn deref(&self) -> &Self::Target {
        &self.shared
    }
}

impl DerefMut for Exchange {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.shared
    }
}

pub(crate) struct Context<'a> {
    pub server: &'a Arc<Server>,
    pub session: &'a mut Session,
    exchange: Exchange,
}

impl Deref for Context<'_> {
    type Target = Exchange;

    fn deref(&self) -> &Exchange {
        &self.exchange
    }
}

impl DerefMut for Context<'_> {
    fn deref_mut(&mut self) -> &mut Exchange {
        &mut self.exchange
    }
}

impl<'a> Context<'a> {
    pub(super) fn parses_as_kafka(&self) -> bool {
        self.server.versions.profile.parses_as_kafka
    }

    pub(super) fn new(server: &'a Arc<Server>, session: &'a mut Session, api: ApiSpec, header: RequestHeader) -> Self {
        let client_id = header.client_id.as_deref().unwrap_or_default();
        let client_id = &client_id[..client_id.floor_char_boundary(MAX_CLIENT_ID_BYTES)];
        if *session.client.id != *client_id {
            session.client = Arc::new(Client { id: client_id.into(), ..Client::clone(&session.client) });
        }
        let version = header.request_api_version;
        let mut shared = server.cluster.begin(api, session.client.clone());
        shared.call.version = Some(version);
        let exchange = Exchange {
            shared,
            version,
            records: Vec::new(),
            adapted: None,
            fetch_session: None,
            charge: None,
            reply_charge: OnceLock::new(),
            is_over_budget: false,
            correlation_id: header.correlation_id,
        };
        Self { server, session, exchange }
    }

    /// Counts what the decoded request takes against the memory budget, until the request ends.
    ///
    /// A read for which there is no room is answered without waiting. Anything else that might be kept is refused.
    pub(super) fn charge_memory(&mut self) -> Result<(), Closed> {
        let call = &self.call;
        // A produce request's records are in its frame, which the budget counts already.
        let body_bytes = if call.details.acks.is_some() { 0 } else { call.bytes };
        let bytes = body_bytes + (call.resources.len() + call.scope.len()) * BYTES_PER_RESOURCE;
        if bytes > UNCOUNTED_BYTES {
            match self.server.buffers.hold(bytes) {
                Ok(charge) => self.charge = Some(charge),
                Err(_) if call.api.name == "Fetch" && !self.cluster.hooks_armed() => self.is_over_budget = true,
                Err(refusal) => return Err(refusal),
            }
        }
        Ok(())
    }

    pub(super) fn into_exchange(self) -> Exchange {
        self.exchange
    }

    /// Leadership as the request sees it; the wire's -1 skips the epoch check.
    pub fn access(&self, current_leader_epoch: i32) -> Access {
        Access {
            broker: Some(self.session.broker),
            leader_epoch: (current_leader_epoch != -1).then_some(current_leader_epoch),
            any_replica: false,
        }
    }

    /// The topic with this id, or with this name if the id is `None`.
    pub fn topic(&self, name: &str, id: Option<Uuid>) -> Result<Arc<Topic>, PartitionError> {
        match id {
            Some(id) => self.cluster.topic_by_id(id).ok_or(PartitionError::UnknownTopicId),
            None => self.cluster.topic(name).ok_or(PartitionError::Unknown),
        }
    }

    /// The host and port at which this client should look for `broker`.
    pub fn endpoint(&self, broker: BrokerId) -> (StrBytes, i32) {
        self.server.endpoint(broker, self.session.local)
    }

    /// This request, as one for the coordinator of a group or transactional id.
    pub fn route<'k>(&self, key: &'k str) -> Route<'k> {
        Route { broker: self.session.broker, key }
    }

    /// Whether this broker coordinates a group or transactional id, and so lists it.
    pub fn coordinates(&self, key: &str) -> bool {
        self.cluster.coordinator_for(key) == Some(self.session.broker)
    }
}

impl Exchange {
    pub(super) fn reply<R: Encodable + HeaderVersion>(&self, response: &R) -> Result<Reply, Closed> {
        let reply = match &self.adapted {
            Some(adapted) => adapted_frame(&self.cluster, adapted, self.correlation_id, response)?,
            None => frame(self.correlation_id, self.version, response)?,
        };
        Ok(Reply { throttle: Duration::from_millis(self.call.effects.throttle_ms.into()), ..reply })
    }
}

/// A partition of a topic that was looked up already.
pub(super) fn partition_of(
    topic: &Result<Arc<Topic>, PartitionError>,
    index: i32,
) -> Result<Arc<Partition>, PartitionError> {
    topic.as_ref().map_err(Clone::clone)?.partition(index).cloned().ok_or(PartitionError::Unknown)
}

pub(super) fn frame<R: Encodable + HeaderVersion>(
    correlation_id: i32,
    version: i16,
    response: &R,
) -> Result<Reply, Closed> {
    let mut bytes = Vec::with_capacity(128);
    bytes.extend([0; 4]);
    let header = ResponseHeader::default().with_correlation_id(correlation_id);
    header.encode(&mut bytes, R::header_version(version)).and_then(|()| response.encode(&mut bytes, version)).map_err(
        |error| Closed::Refused(format!("cannot encode {} v{version}: {error}", std::any::type_name::<R>())),
    )?;
    let mut reply = Reply { bytes, ..Reply::default() };
    set_frame_size(&mut reply, 0)?;
    Ok(reply)
}

pub(super) fn set_frame_size(reply: &mut Reply, record_bytes: usize) -> Result<(), Closed> {
    let size = i32::try_from(reply.bytes.len() - 4 + record_bytes);
    let size = size.map_err(|_| Closed::Refused("the reply would be larger than a frame can be".into()))?;
    reply.bytes[..4].copy_from_slice(&size.to_be_bytes());
    Ok(())
}
