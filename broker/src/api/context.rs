//! One request on its way through the hooks, and what its handler may ask about it.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion, StrBytes};
use lowmark_cluster::{Access, BrokerId, Call, Cluster, Partition, PartitionError, Target};

use crate::connection::{Closed, Reply, Session};
use crate::door::Door;

/// A longer client id is cut, since the journal and the coordinators keep it.
const MAX_CLIENT_ID_BYTES: usize = 255;

/// The part of a request that outlives its turn on the connection. Dropping it writes the journal entry, so a request
/// that ends without a reply is recorded too.
pub(crate) struct Exchange {
    pub cluster: Cluster,
    pub version: i16,
    pub call: Call,
    correlation_id: i32,
}

pub(crate) struct Context<'a> {
    pub door: &'a Arc<Door>,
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
    pub(super) fn new(door: &'a Arc<Door>, session: &'a mut Session, api: &'static str, header: RequestHeader) -> Self {
        let client_id = header.client_id.as_deref().unwrap_or_default();
        let client_id = &client_id[..client_id.floor_char_boundary(MAX_CLIENT_ID_BYTES)];
        if *session.client_id != *client_id {
            session.client_id = client_id.into();
        }
        let (version, client_id, broker) =
            (header.request_api_version, session.client_id.clone(), Some(session.broker));
        let call = Call { api, version: Some(version), client_id, broker, ..Call::default() };
        let exchange = Exchange { cluster: door.cluster.clone(), version, call, correlation_id: header.correlation_id };
        Self { door, session, exchange }
    }

    pub(super) fn into_exchange(self) -> Exchange {
        self.exchange
    }

    /// Leadership as the request sees it; the wire's -1 skips the epoch check.
    pub fn access(&self, current_leader_epoch: i32) -> Access {
        Access {
            broker: Some(self.session.broker),
            leader_epoch: (current_leader_epoch >= 0).then_some(current_leader_epoch),
        }
    }

    /// The partition that target `index` names, unless a rule fails it.
    pub fn target_partition(&self, index: usize) -> Result<Arc<Partition>, PartitionError> {
        let target = &self.call.targets[index];
        target.admit()?;
        self.cluster.partition(&target.topic, target.partition.unwrap_or(-1))
    }

    /// The host and port at which this client should look for `broker`.
    pub fn endpoint(&self, broker: BrokerId) -> (StrBytes, i32) {
        self.door.endpoint(broker, self.session.local)
    }

    pub fn check_coordinator(&self) -> Result<(), ResponseError> {
        if self.cluster.coordinator() == Some(self.session.broker) {
            Ok(())
        } else {
            Err(ResponseError::NotCoordinator)
        }
    }
}

impl Exchange {
    fn obey_disconnect(&self) -> Result<(), Closed> {
        if self.call.effects.disconnect { Err(Closed::ByRule) } else { Ok(()) }
    }

    pub(super) async fn before(&mut self, targets: Vec<Target>) -> Result<(), Closed> {
        self.call.targets = targets;
        self.cluster.before(&mut self.call).await;
        self.obey_disconnect()
    }

    pub(super) async fn after(&mut self) -> Result<(), Closed> {
        self.cluster.after(&mut self.call).await;
        self.obey_disconnect()
    }

    pub(super) fn note_errors(&mut self, codes: impl IntoIterator<Item = i16>) {
        let mut errors = codes.into_iter().map(ResponseError::try_from_code);
        let mut error = None;
        for target in &mut self.call.targets {
            error = errors.next().unwrap_or(error);
            target.error = error;
        }
        self.call.error = errors.flatten().next();
    }

    pub(super) fn throttle_ms(&self) -> i32 {
        self.call.effects.throttle_ms.try_into().unwrap_or(i32::MAX)
    }

    pub(super) fn reply<R: Encodable + HeaderVersion>(&self, response: &R) -> Result<Reply, Closed> {
        self.reply_at(self.version, response)
    }

    /// A reply in the layout of `version`, for a request whose own version has the same.
    pub(super) fn reply_at<R: Encodable + HeaderVersion>(&self, version: i16, response: &R) -> Result<Reply, Closed> {
        let throttle = Duration::from_millis(self.call.effects.throttle_ms.into());
        Ok(Reply { throttle, ..frame(self.correlation_id, version, response)? })
    }

    /// A reply whose body `write` appends, at a version without tagged fields.
    pub(super) fn reply_with(&self, write: impl FnOnce(&mut Vec<u8>)) -> Result<Reply, Closed> {
        let throttle = Duration::from_millis(self.call.effects.throttle_ms.into());
        let mut reply =
            Reply { bytes: [[0; 4], self.correlation_id.to_be_bytes()].concat(), throttle, ..Reply::default() };
        write(&mut reply.bytes);
        set_frame_size(&mut reply, 0)?;
        Ok(reply)
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.cluster.record(&self.call);
    }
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
