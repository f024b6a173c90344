//! The APIs, one file each, and the one table that both advertises and dispatches them.
//!
//! To add one: implement [`Api`] for its request type in a new file, and add a line to the table below.

mod config_resource;
mod context;
mod group_context;
mod refusal;
mod topic_ref;
mod versions;

mod acls;
mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod alter_configs;
mod api_versions;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod create_partitions;
mod create_topics;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_configs_v0;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_topic_partitions;
mod describe_transactions;
mod elect_leaders;
mod end_txn;
mod fetch;
mod find_coordinator;
mod heartbeat;
mod incremental_alter_configs;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod metadata;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod produce;
mod sasl_authenticate;
mod sasl_handshake;
mod sync_group;
mod txn_offset_commit;

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{self, ApiKey, RequestHeader};
use kafka_protocol::protocol::Request;
use lowmark_cluster::Target;
use lowmark_proto::guard::{WireError, decode_request};

pub(crate) use context::Context;
use context::Exchange;
pub(crate) use versions::Versions;
pub use versions::{ApiRange, CapError};

use crate::connection::{Closed, Reply, Session};
use crate::door::Door;

/// An ordinary API. Produce and Fetch, whose replies overlap or carry file ranges, have a `serve` of their own.
pub(crate) trait Api: Request<Response: Send> + Send {
    /// Advertised and enforced.
    const VERSIONS: RangeInclusive<i16>;
    /// True if `handle` asks `cx.call.targets[i].admit()` for each target. Otherwise an error injected for any target
    /// refuses the whole request.
    const TARGETS_FAIL_ALONE: bool = false;

    /// The topics or partitions named, for fault rules and the journal.
    fn targets(&self) -> Vec<Target> {
        Vec::new()
    }

    /// It is dropped midway if the broker stops, so work that must finish belongs in `cluster.spawn`.
    fn handle(self, cx: &mut Context<'_>) -> impl Future<Output = Self::Response> + Send;

    /// The reply that fails all of the request with `error`.
    fn refuse(self, version: i16, error: ResponseError) -> Self::Response;

    /// For the journal: one error code per target, in their order. The last one stands for any that are missing.
    fn error_codes(response: &Self::Response) -> Vec<i16>;

    /// This and [`Self::write_reply`] are overridden to serve a version that `kafka-protocol` has dropped.
    fn read_request(mut body: Bytes, version: i16) -> Result<Self, WireError> {
        decode_request(&mut body, version)
    }

    fn write_reply(exchange: &Exchange, response: &Self::Response) -> Result<Reply, Closed> {
        exchange.reply(response)
    }
}

pub(crate) enum Answer {
    Now(Reply),
    /// The request is applied; its reply waits.
    Later(BoxFuture<'static, Result<Reply, Closed>>),
}

macro_rules! apis {
    ($($key:ident: $request:ident $(, $throttle:ident)?;)*) => {
        /// Every API that we serve, with the versions that work.
        pub fn supported_apis() -> Vec<ApiRange> {
            let mut apis = vec![
                ApiRange { key: ApiKey::Produce, name: "Produce", versions: produce::VERSIONS },
                ApiRange { key: ApiKey::Fetch, name: "Fetch", versions: fetch::VERSIONS },
                $(ApiRange { key: ApiKey::$key, name: stringify!($key), versions: <messages::$request as Api>::VERSIONS },)*
            ];
            apis.sort_by_key(|api| api.key as i16);
            apis
        }

        /// Boxed, so that a connection's own future does not grow with every API.
        fn serve_ordinary(key: ApiKey, cx: Context<'_>, body: Bytes) -> BoxFuture<'_, Result<Reply, Closed>> {
            match key {
                $(ApiKey::$key => Box::pin(serve::<messages::$request>(cx, body, |_response, _ms| {
                    $(_response.$throttle = _ms;)?
                })),)*
                _ => unreachable!("the version table admits only these APIs"),
            }
        }
    };
}

// The API's key, its request type, and the reply's field for a throttle time if it has one.
apis! {
    AddOffsetsToTxn: AddOffsetsToTxnRequest, throttle_time_ms;
    AddPartitionsToTxn: AddPartitionsToTxnRequest, throttle_time_ms;
    AlterConfigs: AlterConfigsRequest, throttle_time_ms;
    ApiVersions: ApiVersionsRequest, throttle_time_ms;
    ConsumerGroupDescribe: ConsumerGroupDescribeRequest, throttle_time_ms;
    ConsumerGroupHeartbeat: ConsumerGroupHeartbeatRequest, throttle_time_ms;
    CreateAcls: CreateAclsRequest, throttle_time_ms;
    CreatePartitions: CreatePartitionsRequest, throttle_time_ms;
    CreateTopics: CreateTopicsRequest, throttle_time_ms;
    DeleteAcls: DeleteAclsRequest, throttle_time_ms;
    DeleteGroups: DeleteGroupsRequest, throttle_time_ms;
    DeleteRecords: DeleteRecordsRequest, throttle_time_ms;
    DeleteTopics: DeleteTopicsRequest, throttle_time_ms;
    DescribeAcls: DescribeAclsRequest, throttle_time_ms;
    DescribeClientQuotas: DescribeClientQuotasRequest, throttle_time_ms;
    DescribeCluster: DescribeClusterRequest, throttle_time_ms;
    DescribeConfigs: DescribeConfigsRequest, throttle_time_ms;
    DescribeGroups: DescribeGroupsRequest, throttle_time_ms;
    DescribeLogDirs: DescribeLogDirsRequest, throttle_time_ms;
    DescribeProducers: DescribeProducersRequest, throttle_time_ms;
    DescribeTopicPartitions: DescribeTopicPartitionsRequest, throttle_time_ms;
    DescribeTransactions: DescribeTransactionsRequest, throttle_time_ms;
    ElectLeaders: ElectLeadersRequest, throttle_time_ms;
    EndTxn: EndTxnRequest, throttle_time_ms;
    FindCoordinator: FindCoordinatorRequest, throttle_time_ms;
    Heartbeat: HeartbeatRequest, throttle_time_ms;
    IncrementalAlterConfigs: IncrementalAlterConfigsRequest, throttle_time_ms;
    InitProducerId: InitProducerIdRequest, throttle_time_ms;
    JoinGroup: JoinGroupRequest, throttle_time_ms;
    LeaveGroup: LeaveGroupRequest, throttle_time_ms;
    ListGroups: ListGroupsRequest, throttle_time_ms;
    ListOffsets: ListOffsetsRequest, throttle_time_ms;
    ListPartitionReassignments: ListPartitionReassignmentsRequest, throttle_time_ms;
    ListTransactions: ListTransactionsRequest, throttle_time_ms;
    Metadata: MetadataRequest, throttle_time_ms;
    OffsetCommit: OffsetCommitRequest, throttle_time_ms;
    OffsetDelete: OffsetDeleteRequest, throttle_time_ms;
    OffsetFetch: OffsetFetchRequest, throttle_time_ms;
    OffsetForLeaderEpoch: OffsetForLeaderEpochRequest, throttle_time_ms;
    SaslAuthenticate: SaslAuthenticateRequest;
    SaslHandshake: SaslHandshakeRequest;
    SyncGroup: SyncGroupRequest, throttle_time_ms;
    TxnOffsetCommit: TxnOffsetCommitRequest, throttle_time_ms;
}

/// Applies one request. An error closes the connection, which is Kafka's answer to what it cannot parse.
pub(crate) async fn dispatch(
    door: &Arc<Door>,
    session: &mut Session,
    key: ApiKey,
    header: RequestHeader,
    body: Bytes,
) -> Result<Answer, Closed> {
    let name = match door.versions.admit(key, header.request_api_version) {
        Ok(name) => name,
        Err(_) if key == ApiKey::ApiVersions => return api_versions::unsupported(door, &header).map(Answer::Now),
        Err(cause) => return Err(Closed::Refused(cause)),
    };
    let cx = Context::new(door, session, name, header);
    match key {
        ApiKey::Produce => produce::serve(cx, body).await,
        ApiKey::Fetch => fetch::serve(cx, body).await.map(Answer::Now),
        // Copied, since a name or assignment that a coordinator keeps would pin the whole read buffer.
        _ => serve_ordinary(key, cx, Bytes::copy_from_slice(&body)).await.map(Answer::Now),
    }
}

fn decode<R: Request>(cx: &Context<'_>, mut body: Bytes) -> Result<R, Closed> {
    decode_request(&mut body, cx.version).map_err(|error| malformed(cx, &error))
}

fn malformed(cx: &Context<'_>, error: &WireError) -> Closed {
    let (api, version, client) = (cx.call.api, cx.version, &cx.call.client_id);
    Closed::Refused(format!("malformed {api} v{version} request from client {client:?}: {error}"))
}

async fn serve<R: Api>(mut cx: Context<'_>, body: Bytes, throttle: fn(&mut R::Response, i32)) -> Result<Reply, Closed> {
    let request = R::read_request(body, cx.version).map_err(|error| malformed(&cx, &error))?;
    cx.before(request.targets()).await?;
    let injected = if R::TARGETS_FAIL_ALONE { cx.call.effects.error } else { cx.call.injected() };
    let mut response = match injected {
        Some(error) => request.refuse(cx.version, error),
        None => request.handle(&mut cx).await,
    };
    let mut exchange = cx.into_exchange();
    exchange.note_errors(R::error_codes(&response));
    exchange.after().await?;
    throttle(&mut response, exchange.throttle_ms());
    R::write_reply(&exchange, &response)
}

/// The wire's code for a result.
pub(crate) fn error_code<T>(result: &Result<T, ResponseError>) -> i16 {
    result.as_ref().err().map_or(0, ResponseError::code)
}

/// A client too old to know KAFKA_STORAGE_ERROR is told to look for another leader.
fn storage_error_for(error: ResponseError, known_to_client: bool) -> ResponseError {
    if error == ResponseError::KafkaStorageError && !known_to_client {
        ResponseError::NotLeaderOrFollower
    } else {
        error
    }
}

/// The targets of a request that lists partitions by topic. `describe` gives a partition's index and offset.
pub(crate) fn partition_targets<'a, P: 'a>(
    topics: impl Iterator<Item = (&'a messages::TopicName, &'a Vec<P>)>,
    describe: impl Fn(&P) -> (i32, Option<i64>),
) -> Vec<Target> {
    let mut targets = Vec::new();
    for (name, partitions) in topics {
        let name: Arc<str> = name.as_str().into();
        targets.extend(
            partitions.iter().map(&describe).map(|(index, offset)| Target::partition(name.clone(), index, offset)),
        );
    }
    targets
}
