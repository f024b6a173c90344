//! The seam through which the lab sees every request of both doors, and changes its fate.
//!
//! A door builds a [`Call`], awaits [`Cluster::before`], does its work unless told otherwise, awaits
//! [`Cluster::after`] with whatever it read still attached, and ends with [`Cluster::record`]. No fault logic lives in
//! a door: it only obeys the fields that the hooks set.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use kafka_protocol::ResponseError;

use crate::{BrokerId, Cluster, PartitionError, Served};

/// One request, as the hooks see it.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// A Kafka API name (`Fetch`) or a gRPC method (`rpc.Consume`).
    pub api: &'static str,
    /// `None` on the gRPC door.
    pub version: Option<i16>,
    pub client_id: Arc<str>,
    /// `None` on the gRPC door.
    pub broker: Option<BrokerId>,
    pub targets: Vec<Target>,
    /// The reply's error, when it has one for the request as a whole.
    pub error: Option<ResponseError>,
    /// Set by the hooks.
    pub effects: Effects,
}

/// A topic or partition that a request names.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub topic: Arc<str>,
    pub partition: Option<i32>,
    /// The offset that was asked for, or, for an append or an offset lookup, the one answered.
    pub offset: Option<i64>,
    /// The reply's error for this target.
    pub error: Option<ResponseError>,
    /// What a read found. [`Hooks::after`] may change it, and the door replies with what is left.
    pub served: Option<Served>,
    /// Set by the hooks: answer this target with the error, and apply nothing to it.
    pub injected: Option<ResponseError>,
    /// Set by the hooks: the rule that fired on this target.
    pub fault: Option<u64>,
}

/// What the hooks want done to the request as a whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effects {
    /// Answer with this error, and apply nothing.
    pub error: Option<ResponseError>,
    /// Close the connection. After `before` nothing is applied; after `after` the reply is lost.
    pub disconnect: bool,
    /// Report this throttle time, and read nothing more from the connection for as long.
    pub throttle_ms: u32,
    /// The rule that fired.
    pub fault: Option<u64>,
}

pub trait Hooks: Send + Sync + 'static {
    /// Whether `before` and `after` could do anything. Asked on every request, so it must be one atomic load.
    fn armed(&self) -> bool;
    /// Before anything is applied or read.
    fn before<'a>(&'a self, cluster: &'a Cluster, call: &'a mut Call) -> BoxFuture<'a, ()>;
    /// After the request was applied or read, and before the reply.
    fn after<'a>(&'a self, cluster: &'a Cluster, call: &'a mut Call) -> BoxFuture<'a, ()>;
    /// A long poll found too little, and has begun to wait.
    fn parked(&self, call: &Call);
    /// The request is over, with or without a reply.
    fn record(&self, call: &Call);
}

impl Target {
    pub fn topic(topic: impl Into<Arc<str>>) -> Self {
        Self {
            topic: topic.into(),
            partition: None,
            offset: None,
            error: None,
            served: None,
            injected: None,
            fault: None,
        }
    }

    pub fn partition(topic: impl Into<Arc<str>>, partition: i32, offset: Option<i64>) -> Self {
        Self { partition: Some(partition), offset, ..Self::topic(topic) }
    }

    /// Fails with the injected error, if there is one.
    pub fn admit(&self) -> Result<(), PartitionError> {
        self.injected.map_or(Ok(()), |error| Err(PartitionError::Injected(error)))
    }
}

impl Call {
    /// The error injected anywhere in the request, for APIs that fail as a whole.
    pub fn injected(&self) -> Option<ResponseError> {
        self.effects.error.or_else(|| self.targets.iter().find_map(|target| target.injected))
    }
}

impl Cluster {
    pub fn hooks_armed(&self) -> bool {
        self.0.hooks.armed()
    }

    pub async fn before(&self, call: &mut Call) {
        if self.hooks_armed() {
            self.0.hooks.before(self, call).await;
        }
    }

    pub async fn after(&self, call: &mut Call) {
        if self.hooks_armed() {
            self.0.hooks.after(self, call).await;
        }
    }

    pub fn record(&self, call: &Call) {
        self.0.hooks.record(call);
    }
}
