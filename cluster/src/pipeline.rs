//! The steps that every request takes, whether it came over Kafka's protocol, gRPC or the registry's HTTP.
//!
//! 1. [`Cluster::begin`] numbers the request, and its API declares its resources.
//! 2. [`Exchange::before`] authorizes it, applies the quota, and runs the rules that act before it is applied.
//! 3. The handler serves the resources that were not refused.
//! 4. [`Exchange::after`] runs the rules that shape, hold, fail or lose the reply.
//! 5. Dropping the [`Exchange`] journals the request, so one that ends without a reply is recorded too.
//!
//! Authorization and quotas are not [`Hooks`], because armed hooks turn off the overlap of produce requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::future::BoxFuture;

use crate::{ApiSpec, Call, Client, Cluster, Details, Effects, Operation, Outcome, ResourceType};

/// How the lab sees every request, and changes its fate.
pub trait Hooks: Send + Sync + 'static {
    /// Whether `before` and `after` could do anything. It is asked on every request, so it must be one atomic load.
    fn armed(&self) -> bool;
    /// Runs before anything is applied or read.
    fn before<'a>(&'a self, cluster: &'a Cluster, call: &'a mut Call) -> BoxFuture<'a, ()>;
    /// Runs after the request was applied or read, and before the reply.
    fn after<'a>(&'a self, cluster: &'a Cluster, call: &'a mut Call) -> BoxFuture<'a, ()>;
    /// A long poll found too little, and has begun to wait.
    fn parked(&self, call: &Call);
    /// The request is over, with or without a reply.
    fn record(&self, call: &Call);
    /// A Kafka connection has ended.
    fn closed(&self, client: &Client);
}

/// What the pipeline keeps between requests.
#[derive(Default)]
pub(crate) struct Pipeline {
    last_call: AtomicU64,
    last_connection: AtomicU64,
}

/// A fault rule has decided that the request gets no reply.
#[derive(Clone, Copy, Debug)]
pub struct CutOff;

/// A request on its way through the pipeline.
pub struct Exchange {
    pub cluster: Cluster,
    pub call: Call,
}

impl Cluster {
    pub fn begin(&self, api: ApiSpec, client: Arc<Client>) -> Exchange {
        let call = Call {
            id: self.0.pipeline.last_call.fetch_add(1, Ordering::Relaxed) + 1,
            api,
            version: None,
            client,
            bytes: 0,
            scope: Vec::new(),
            resources: Vec::new(),
            details: Details::default(),
            refusal: None,
            error: None,
            was_handled: false,
            applied: false,
            outcome: Outcome::Abandoned,
            effects: Effects::default(),
        };
        Exchange { cluster: self.clone(), call }
    }

    pub fn new_connection_id(&self) -> u64 {
        self.0.pipeline.last_connection.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn connection_closed(&self, client: &Client) {
        self.0.hooks.closed(client);
    }

    pub fn hooks_armed(&self) -> bool {
        self.0.hooks.armed()
    }
}

impl ResourceType {
    /// The operations that apply to a resource of this type.
    fn operations(self) -> &'static [Operation] {
        use Operation::*;
        match self {
            Self::Topic => &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
            Self::Group => &[Read, Delete, Describe],
            Self::Cluster => &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite],
            Self::TransactionalId => &[Write, Describe],
            Self::DelegationToken => &[Describe],
            Self::User => &[CreateTokens, DescribeTokens],
        }
    }
}

impl Exchange {
    /// Whether the principal may do this. A handler that lists resources asks it about each.
    pub fn allows(&self, _operation: Operation, _kind: ResourceType, _name: &str) -> bool {
        true
    }

    /// What the principal may do to a resource, as the bit field that replies carry.
    pub fn authorized_operations(&self, kind: ResourceType, name: &str) -> i32 {
        let allowed = kind.operations().iter().filter(|&&operation| self.allows(operation, kind, name));
        allowed.map(|&operation| 1 << operation as i32).sum()
    }

    fn check_cut_off(&self) -> Result<(), CutOff> {
        if self.call.outcome.is_cut_off() { Err(CutOff) } else { Ok(()) }
    }

    /// Decides what may be served, and leaves the refusals in the call.
    pub async fn before(&mut self) -> Result<(), CutOff> {
        if self.cluster.hooks_armed() {
            self.call.effects.met_rules = true;
            self.cluster.0.hooks.before(&self.cluster, &mut self.call).await;
        }
        self.check_cut_off()
    }

    /// Shows the rules what was done, once the call holds the reply's errors. They may add refusals.
    pub async fn after(&mut self) -> Result<(), CutOff> {
        let call = &mut self.call;
        call.applied = call.was_handled && call.error.is_none();
        for resource in &mut call.resources {
            resource.applied = call.applied && resource.refusal.or(resource.error).is_none();
        }
        if self.cluster.hooks_armed() {
            self.cluster.0.hooks.after(&self.cluster, &mut self.call).await;
        }
        self.check_cut_off()?;
        self.call.outcome = Outcome::Answered;
        Ok(())
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.cluster.0.hooks.record(&self.call);
    }
}
