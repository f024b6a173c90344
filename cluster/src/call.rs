//! One request, in the terms that authorization, quotas, fault rules and the journal share.

use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use lowmark_records::Producer;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::quota::MeterCache;
use crate::{BrokerId, Isolation, Served};

/// Kafka's name for the one resource of type [`ResourceType::Cluster`].
pub const CLUSTER_NAME: &str = "kafka-cluster";
/// The principal of a client that has not logged in.
pub const ANONYMOUS: &str = "User:ANONYMOUS";

/// What the requests of an API can name. A fault rule that asks for anything else could never fire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Named {
    Topic,
    /// Partitions, and with them their topics.
    Partition,
    Group,
    TransactionalId,
    /// The reply carries records.
    Records,
}

/// A Kafka API, a gRPC method, or the schema registry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ApiSpec {
    /// `Fetch`, `rpc.Consume`, `registry`.
    pub name: &'static str,
    pub names: &'static [Named],
}

/// The methods of `lowmark.v1.Log`.
pub mod rpc_methods {
    use super::{ApiSpec, Named};

    pub const GET_OFFSETS: ApiSpec = ApiSpec { name: "rpc.GetOffsets", names: &[Named::Partition] };
    pub const CONSUME: ApiSpec = ApiSpec { name: "rpc.Consume", names: &[Named::Partition, Named::Records] };
    pub const SUBSCRIBE: ApiSpec = ApiSpec { name: "rpc.Subscribe", names: &[Named::Partition, Named::Records] };
    pub const PRODUCE: ApiSpec = ApiSpec { name: "rpc.Produce", names: &[Named::Partition] };
    pub const DELETE_RECORDS: ApiSpec = ApiSpec { name: "rpc.DeleteRecords", names: &[Named::Partition] };
    pub const CREATE_TOPIC: ApiSpec = ApiSpec { name: "rpc.CreateTopic", names: &[Named::Topic] };
    pub const ALL: [ApiSpec; 6] = [GET_OFFSETS, CONSUME, SUBSCRIBE, PRODUCE, DELETE_RECORDS, CREATE_TOPIC];
}

/// Kafka's types of resource, with their codes on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ResourceType {
    Topic = 2,
    Group = 3,
    Cluster = 4,
    TransactionalId = 5,
    DelegationToken = 6,
    User = 7,
}

/// Kafka's ACL operations, with their codes on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Operation {
    All = 2,
    Read = 3,
    Write = 4,
    Create = 5,
    Delete = 6,
    Alter = 7,
    Describe = 8,
    ClusterAction = 9,
    DescribeConfigs = 10,
    AlterConfigs = 11,
    IdempotentWrite = 12,
    CreateTokens = 13,
    DescribeTokens = 14,
    TwoPhaseCommit = 15,
}

/// Who sent a request. A connection keeps one for as long as nothing in it changes.
#[derive(Clone, Debug)]
pub struct Client {
    /// Empty if the client gave none.
    pub id: Arc<str>,
    /// As ACLs spell it: `User:alice`.
    pub principal: Arc<str>,
    /// Whether it is this process's own registry, to which no ACL or quota applies.
    pub is_internal: bool,
    pub host: Option<IpAddr>,
    /// Numbers the Kafka connections from 1. gRPC and HTTP have none.
    pub connection: Option<u64>,
    /// The broker that the client connected to. gRPC and HTTP reach no one broker.
    pub broker: Option<BrokerId>,
    pub meters: MeterCache,
}

/// One request.
#[derive(Clone, Debug)]
pub struct Call {
    /// Counts from 1, in order of arrival.
    pub id: u64,
    pub api: ApiSpec,
    /// Only Kafka requests have one.
    pub version: Option<i16>,
    pub client: Arc<Client>,
    /// The size of the request on the wire.
    pub bytes: usize,
    /// The group, transactional id or cluster on which the request as a whole acts.
    pub scope: Vec<Resource>,
    /// The resources that get an answer each.
    pub resources: Vec<Resource>,
    pub details: Details,
    /// Answer the whole request with this error. Authorization and fault rules set it.
    pub refusal: Option<ResponseError>,
    /// The reply's error, when it has one for the request as a whole.
    pub error: Option<ResponseError>,
    /// Whether the handler has run.
    pub was_handled: bool,
    /// Whether the handler ran and gave the request as a whole no error, whatever the reply says in the end.
    pub applied: bool,
    pub outcome: Outcome,
    pub effects: Effects,
}

/// What a request says besides its resources.
#[derive(Clone, Debug, Default)]
pub struct Details {
    pub member: Option<Arc<str>>,
    /// The classic generation, or the member epoch.
    pub generation: Option<i32>,
    pub producer: Option<Producer>,
    pub acks: Option<i16>,
    pub isolation: Option<Isolation>,
    /// Whether an EndTxn commits.
    pub committed: Option<bool>,
    /// Whether the request's version knows THROTTLING_QUOTA_EXCEEDED.
    pub knows_quota_refusal: bool,
}

/// What became of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It ran to its reply.
    Answered,
    /// The connection was closed before anything was applied: by a rule, or for a version that is not served.
    Disconnected,
    /// A rule closed the connection in place of the reply.
    ReplyLost,
    /// The rule that held it was removed with `drop`.
    Dropped,
    /// The client left, or the broker stopped, before the reply.
    Abandoned,
    /// A rule holds or delays it now.
    Held,
    /// It is a long poll that waits for records now.
    Parked,
}

/// What quotas and fault rules want done to the request as a whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effects {
    /// Report this throttle time, and read nothing more from the connection for as long.
    pub throttle_ms: u32,
    /// Whether a quota, and not only a rule, asks for the throttle time.
    pub is_over_quota: bool,
    /// The last rule that fired on any part of the request.
    pub fault: Option<u64>,
    /// The status with which the registry answers in place of serving the request.
    pub http_status: Option<u16>,
    /// Rules were set when the request arrived, so it keeps what it needs to be refused after it was applied.
    pub met_rules: bool,
}

/// A topic, partition, group, transactional id or the cluster, with what a request does to it.
#[derive(Clone, Debug)]
pub struct Resource {
    pub kind: ResourceType,
    /// Empty for a topic id that no topic has.
    pub name: Arc<str>,
    /// Nil unless the request names the topic by id.
    pub topic_id: Uuid,
    pub partition: Option<i32>,
    /// The group whose offset this is, in a request that names several groups.
    pub group: Option<Arc<str>>,
    /// What the principal must be allowed; `None` if the request's scope decides alone.
    pub operation: Option<Operation>,
    /// The offset that was asked for or committed, or, for an append or a lookup, the one answered.
    pub offset: Option<i64>,
    /// How many of the topic's partitions the request creates or deletes.
    pub mutations: u32,
    /// The producer of the batch that is appended.
    pub producer: Option<Producer>,
    /// The offsets that an append or a share fetch covered.
    pub offsets: Option<Range<i64>>,
    /// What a read found. Rules may change it, and the reply carries what is left.
    pub served: Option<Served>,
    /// Answer this resource with the error. Authorization and fault rules set it.
    pub refusal: Option<ResponseError>,
    /// The reply's error for this resource.
    pub error: Option<ResponseError>,
    /// Whether the handler served it without an error, whatever the reply says in the end.
    pub applied: bool,
    /// The last rule that fired on it.
    pub fault: Option<u64>,
}

impl ApiSpec {
    pub fn can_name(&self, wanted: Named) -> bool {
        self.names.contains(&wanted) || (wanted == Named::Topic && self.names.contains(&Named::Partition))
    }
}

impl ResourceType {
    pub const ALL: [Self; 6] =
        [Self::Topic, Self::Group, Self::Cluster, Self::TransactionalId, Self::DelegationToken, Self::User];
}

impl Operation {
    pub const EACH: [Self; 14] = {
        use Operation::*;
        [
            All,
            Read,
            Write,
            Create,
            Delete,
            Alter,
            Describe,
            ClusterAction,
            DescribeConfigs,
            AlterConfigs,
            IdempotentWrite,
            CreateTokens,
            DescribeTokens,
            TwoPhaseCommit,
        ]
    };
}

impl Client {
    /// A client outside any Kafka connection that has not logged in.
    pub fn anonymous(id: &str) -> Self {
        Self {
            id: id.into(),
            principal: ANONYMOUS.into(),
            is_internal: false,
            host: None,
            connection: None,
            broker: None,
            meters: MeterCache::default(),
        }
    }
}

impl Outcome {
    /// Whether a rule has decided that the request gets no reply.
    pub fn is_cut_off(self) -> bool {
        matches!(self, Self::Disconnected | Self::ReplyLost | Self::Dropped)
    }
}

impl Resource {
    pub fn new(kind: ResourceType, name: impl Into<Arc<str>>, operation: impl Into<Option<Operation>>) -> Self {
        Self {
            kind,
            name: name.into(),
            topic_id: Uuid::nil(),
            partition: None,
            group: None,
            operation: operation.into(),
            offset: None,
            mutations: 0,
            producer: None,
            offsets: None,
            served: None,
            refusal: None,
            error: None,
            applied: false,
            fault: None,
        }
    }

    pub fn topic(name: impl Into<Arc<str>>, operation: impl Into<Option<Operation>>) -> Self {
        Self::new(ResourceType::Topic, name, operation)
    }

    /// One partition of this topic.
    pub fn partition(&self, index: i32, offset: Option<i64>) -> Self {
        let fresh = Self::new(self.kind, self.name.clone(), self.operation);
        Self { topic_id: self.topic_id, group: self.group.clone(), partition: Some(index), offset, ..fresh }
    }

    /// Its name, if it is of this type.
    pub fn name_as(&self, kind: ResourceType) -> Option<&Arc<str>> {
        (self.kind == kind).then_some(&self.name)
    }

    pub fn served_bytes(&self) -> usize {
        self.served.as_ref().map_or(0, |served| served.records.size_bytes())
    }
}

impl Call {
    fn name_of<'a>(&'a self, kind: ResourceType, resource: Option<&'a Resource>) -> Option<&'a Arc<str>> {
        resource.into_iter().chain(&self.scope).find_map(|resource| resource.name_as(kind))
    }

    /// The group that one of the resources concerns, or the request as a whole.
    pub fn group<'a>(&'a self, resource: Option<&'a Resource>) -> Option<&'a Arc<str>> {
        resource.and_then(|resource| resource.group.as_ref()).or_else(|| self.name_of(ResourceType::Group, resource))
    }

    /// The transactional id that one of the resources concerns, or the request as a whole.
    pub fn transactional_id<'a>(&'a self, resource: Option<&'a Resource>) -> Option<&'a Arc<str>> {
        self.name_of(ResourceType::TransactionalId, resource)
    }

    /// The first refusal anywhere in the request, for APIs that fail as a whole.
    pub fn any_refusal(&self) -> Option<ResponseError> {
        self.refusal.or_else(|| self.resources.iter().find_map(|resource| resource.refusal))
    }

    /// The resources that the handler sees, in the order of the request.
    pub fn allowed(&mut self) -> impl Iterator<Item = &mut Resource> {
        self.resources.iter_mut().filter(|resource| resource.refusal.is_none())
    }
}
