//! The steps that every request takes, whether it came over Kafka's protocol, gRPC or the registry's HTTP.
//!
//! 1. [`Cluster::begin`] numbers the request, and its API declares its resources.
//! 2. [`Exchange::before`] authorizes it, applies the quota, and runs the rules that act before it is applied.
//! 3. The handler serves the resources that were not refused.
//! 4. [`Exchange::after`] meters what was read, and runs the rules that shape, hold, fail or lose the reply.
//! 5. Dropping the [`Exchange`] journals the request, so one that ends without a reply is recorded too.
//!
//! Authorization and quotas are not [`Hooks`], because armed hooks turn off the overlap of produce requests.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::acl::Authorizer;
use crate::config::{BrokerConfig, Profile};
use crate::quota::{CONSUMER_BYTE_RATE, ClientMeters, Meters, PRODUCER_BYTE_RATE, Quotas, REQUEST_PERCENTAGE};
use crate::{ApiSpec, BrokerId, Call, Client, Cluster, Details, Effects, Operation, Outcome, Resource, ResourceType};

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
pub(crate) struct Pipeline {
    authorizer: Option<Authorizer>,
    meters: Meters,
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
    /// `None` if none is set. They are for Kafka's clients alone, which can be told their throttle time.
    quotas: Option<Arc<ClientMeters>>,
}

impl Pipeline {
    pub fn new(config: &BrokerConfig) -> Self {
        Self {
            authorizer: Authorizer::configured(config),
            meters: Meters::new(config),
            last_call: AtomicU64::new(0),
            last_connection: AtomicU64::new(0),
        }
    }
}

impl Cluster {
    pub fn enforces_acls(&self) -> bool {
        self.0.pipeline.authorizer.is_some()
    }

    /// Whether the ACLs, if any are enforced, let the client do this.
    pub fn allows(&self, client: &Client, operation: Operation, kind: ResourceType, name: &str) -> bool {
        let Some(authorizer) = &self.0.pipeline.authorizer else { return true };
        authorizer.allows(&self.section(), client, operation, kind, name)
    }

    pub fn begin(&self, api: ApiSpec, client: Arc<Client>) -> Exchange {
        let quotas =
            self.stored_section::<Quotas>().filter(|quotas| !quotas.0.is_empty() && client.connection.is_some());
        let quotas = quotas.map(|quotas| self.0.pipeline.meters.of_client(quotas, &client));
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
        Exchange { cluster: self.clone(), call, quotas }
    }

    /// Counts a new connection. If that is over its address's quota, it is to be closed after the time returned.
    pub fn throttle_connection(&self, broker: BrokerId, address: IpAddr) -> Option<Duration> {
        let throttle_ms = self.0.pipeline.meters.record_connection(self.stored_section()?, broker, address);
        (throttle_ms > 0).then(|| Duration::from_millis(throttle_ms.into()))
    }

    pub fn new_connection_id(&self) -> u64 {
        self.0.pipeline.last_connection.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn connection_closed(&self, client: &Client) {
        self.0.hooks.closed(client);
    }

    /// Tells the journal that a read has begun to wait.
    pub fn note_parked(&self, call: &Call) {
        self.0.hooks.parked(call);
    }

    pub fn hooks_armed(&self) -> bool {
        self.0.hooks.armed()
    }
}

impl ResourceType {
    /// The operations that apply to a resource of this type.
    fn operations(self, profile: &Profile) -> &'static [Operation] {
        use Operation::*;
        match self {
            Self::Topic => &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
            Self::Group => profile.group_operations,
            Self::Cluster => &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite],
            Self::TransactionalId => &[Write, Describe],
            Self::DelegationToken => &[Describe],
            Self::User => &[CreateTokens, DescribeTokens],
        }
    }
}

impl Exchange {
    /// Whether the principal may do this. A handler that lists resources asks it about each.
    pub fn allows(&self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        self.cluster.allows(&self.call.client, operation, kind, name)
    }

    /// What the principal may do to a resource, as the bit field that replies carry.
    pub fn authorized_operations(&self, kind: ResourceType, name: &str) -> i32 {
        let mut operations = kind.operations(self.cluster.config().profile()).to_vec();
        if let Some(authorizer) = &self.cluster.0.pipeline.authorizer {
            let acls = self.cluster.section();
            operations.retain(|&operation| authorizer.grants(&acls, &self.call.client, operation, kind, name));
        }
        operations.into_iter().map(|operation| 1 << operation as i32).sum()
    }

    /// The most that the client's quota lets one fetch return.
    pub fn max_fetch_bytes(&self) -> usize {
        let meters = &self.cluster.0.pipeline.meters;
        self.quotas.as_ref().map_or(usize::MAX, |quotas| meters.max_fetch_bytes(quotas))
    }

    /// Whether it is worth measuring the handler for [`Self::count_time`].
    pub fn has_quotas(&self) -> bool {
        self.quotas.as_ref().is_some_and(|quotas| quotas.meters_time())
    }

    /// Counts the time for which the request kept a worker busy.
    pub fn count_time(&mut self, busy: Duration) {
        self.count(REQUEST_PERCENTAGE, busy.as_secs_f64() * 100.0);
    }

    fn count(&mut self, key: &'static str, amount: f64) {
        self.throttle(|meters, quotas, _| meters.record(quotas, key, amount));
    }

    /// Runs `meter` if there are quotas, and applies the throttle time that it gives.
    fn throttle(&mut self, meter: impl FnOnce(&Meters, &ClientMeters, &mut Call) -> u32) {
        let Some(quotas) = &self.quotas else { return };
        let throttle_ms = meter(&self.cluster.0.pipeline.meters, quotas, &mut self.call);
        let effects = &mut self.call.effects;
        effects.is_over_quota |= throttle_ms > 0;
        effects.throttle_ms = effects.throttle_ms.max(throttle_ms);
    }

    fn check_cut_off(&self) -> Result<(), CutOff> {
        if self.call.outcome.is_cut_off() { Err(CutOff) } else { Ok(()) }
    }

    /// Decides what may be served, and leaves the refusals in the call.
    pub async fn before(&mut self) -> Result<(), CutOff> {
        if let Some(authorizer) = &self.cluster.0.pipeline.authorizer
            && !authorizer.is_super_user(&self.call.client)
        {
            authorizer.authorize(&self.cluster.section(), &mut self.call);
        }
        let is_produce = self.call.details.acks.is_some();
        if is_produce {
            self.count(PRODUCER_BYTE_RATE, self.call.bytes as f64);
        } else if self.call.resources.iter().any(|resource| resource.mutations > 0) {
            self.throttle(Meters::record_mutations);
        }
        if self.cluster.hooks_armed() {
            self.call.effects.met_rules = true;
            self.cluster.0.hooks.before(&self.cluster, &mut self.call).await;
        }
        self.check_cut_off()
    }

    /// Shows the rules what was done, once the call holds the reply's errors. They may add refusals.
    pub async fn after(&mut self) -> Result<(), CutOff> {
        let served_bytes: usize = self.call.resources.iter().map(Resource::served_bytes).sum();
        if served_bytes > 0 && !self.call.effects.is_over_quota {
            self.count(CONSUMER_BYTE_RATE, served_bytes as f64);
        }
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
