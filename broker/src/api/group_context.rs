//! What the group APIs share.

use kafka_protocol::ResponseError;
use lowmark_groups::{Caller, Coordinator, Reply, Waiter};

use super::Context;
use crate::driver::Route;
use crate::group::serves_consumer_protocol;

/// The largest reply about groups or offsets. A small request can ask for one large thing many times over.
const MAX_REPLY_BYTES: usize = 100 << 20;
/// A reply up to this size is not charged to the memory budget.
const FREE_REPLY_BYTES: usize = 1 << 20;

impl Context<'_> {
    /// Kafka's replies about offsets leave out a topic that exists and was named with no partitions.
    pub(super) fn echoes_topic(&self, name: &str, partitions: usize) -> bool {
        partitions > 0 || self.cluster.topic(name).is_none()
    }

    /// Collects the parts of a reply, and gives up as soon as they are too large together.
    pub(super) fn collect_reply<T>(
        &self,
        parts: impl Iterator<Item = T>,
        size: impl Fn(&T) -> usize,
    ) -> Result<Vec<T>, ResponseError> {
        let mut collected = Vec::new();
        let mut total = 0;
        for part in parts {
            total += size(&part);
            if total > MAX_REPLY_BYTES {
                return Err(ResponseError::InvalidRequest);
            }
            collected.push(part);
        }
        if total > FREE_REPLY_BYTES {
            // The reply is in memory twice while it is encoded, into a buffer that grows. Clients retry this error.
            let charge =
                self.server.buffers.hold(total / 2 * 5).map_err(|_| ResponseError::CoordinatorLoadInProgress)?;
            self.reply_charge.get_or_init(|| charge);
        }
        Ok(collected)
    }

    /// Runs one step of the group coordinator, which gets the time, if this broker coordinates the request's group. A
    /// request about several groups calls [`Self::check_group`] for each.
    pub(super) async fn coordinate<T>(
        &self,
        step: impl FnOnce(&mut Coordinator, i64) -> T,
    ) -> Result<T, ResponseError> {
        self.server.groups.step(self.group_route(), step).await
    }

    /// As [`Self::coordinate`], for a request whose reply may depend on other members.
    pub(super) async fn park(&self, step: impl FnOnce(&mut Coordinator, Waiter, i64)) -> Result<Reply, ResponseError> {
        self.server.groups.park(self.group_route(), step).await
    }

    fn group_route(&self) -> Option<Route<'_>> {
        self.call.group(None).map(|group_id| self.route(group_id))
    }

    /// Checks that this broker coordinates the group, and is ready to.
    pub(super) fn check_group(&self, group_id: &str) -> Result<(), ResponseError> {
        self.server.groups.check_route(self.route(group_id))
    }

    pub(super) fn as_caller<T>(&self, action: impl FnOnce(&Caller) -> T) -> T {
        let client_host = format!("/{}", self.session.peer.ip().to_canonical());
        action(&Caller { client_id: &self.session.client.id, client_host: &client_host, version: self.version })
    }

    pub(super) fn check_consumer_protocol(&self) -> Result<(), ResponseError> {
        if serves_consumer_protocol(&self.cluster.config()) { Ok(()) } else { Err(ResponseError::UnsupportedVersion) }
    }
}
