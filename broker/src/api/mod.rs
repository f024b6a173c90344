//! The APIs, one file each, and the one table that both advertises and dispatches them.
//!
//! To add one: implement [`Api`] for its request type in a new file, and add a line to the table below.

// Most handlers return their response itself, where the trait allows anything that converts to `Handled`.
#![allow(refining_impl_trait_internal)]

mod adapted;
mod api_error;
mod config_resource;
mod context;
mod declaration;
mod fetch_session;
mod group_context;
mod parts;
mod read_replica;
mod repeats;
mod serve;
mod share_context;
mod transaction_context;
mod versions;

mod acls;
mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod alter_client_quotas;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_share_group_offsets;
mod api_versions;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod create_partitions;
mod create_topics;
mod delete_groups;
mod delete_records;
mod delete_share_group_offsets;
mod delete_topics;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_share_group_offsets;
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
mod list_config_resources;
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
mod scram_credentials;
mod share_acknowledge;
mod share_fetch;
mod share_group_describe;
mod share_group_heartbeat;
mod sync_group;
mod txn_offset_commit;
mod update_features;
mod write_txn_markers;

use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{self, ApiKey, FetchRequest, ProduceRequest, RequestHeader};
use kafka_protocol::protocol::Request;
use lowmark_cluster::{ApiSpec, Named, Outcome};
use lowmark_proto::adapter::adapted_versions;
use lowmark_proto::guard::{WireError, decode_request};

pub(crate) use context::Context;
use context::Exchange;
use declaration::Declaration;
pub(crate) use fetch_session::FetchSessions;
use parts::{Key, Parts, Report, answered_by_partition, answered_by_resource};
pub(crate) use scram_credentials::ScramCredentials;
use serve::{Handled, serve};
pub(crate) use versions::Versions;
pub use versions::{ApiRange, CapError};

use crate::connection::{Closed, Reply, Session};
use crate::server::Server;

/// One Kafka API. It holds no logic for faults or ACLs: [`serve`] does that from what the API declares.
pub(crate) trait Api: Request<Response: Send + Sync> + Clone + Send + Sync + 'static {
    /// The versions that the handler serves. Adapters may add more, and the Kafka version's profile may offer fewer.
    const VERSIONS: RangeInclusive<i16>;
    /// What [`Self::declare`] can name.
    const NAMES: &'static [Named] = &[];

    /// What the request has that Kafka cannot read, and so never answers.
    fn unreadable_part(&self) -> Option<&'static str> {
        None
    }

    /// Drops the mentions of a partition that Kafka would not see. See [`repeats`].
    fn drop_repeats(&mut self) {}

    /// Adds what the request leaves out because the broker remembers it. An error refuses the request.
    fn widen(&mut self, _cx: &mut Context<'_>) -> Result<(), ResponseError> {
        Ok(())
    }

    /// Names the request's resources, each with the operation that the principal must be allowed.
    fn declare(&self, call: &mut Declaration<'_>);

    /// Serves what is left of the request once the refused resources are taken out, which may be none.
    ///
    /// It is dropped midway if the broker stops, so work that must finish belongs in `cluster.spawn`.
    fn handle(self, cx: &mut Context<'_>) -> impl Future<Output = impl Into<Handled<Self::Response>> + Send> + Send;

    /// The reply that fails all of the request with `error`.
    fn refuse(self, version: i16, error: ResponseError) -> Self::Response;

    /// Tells the journal what the reply says.
    fn report(response: &Self::Response, report: &mut Report<'_>);

    /// Keeps only the resources that `keep` accepts. An API that returns false fails as a whole if any resource does.
    ///
    /// [`answered_by_partition`] and [`answered_by_resource`] write this, [`Self::merge`] and [`Self::report`].
    fn split(&mut self, _keep: impl FnMut(Key<'_>) -> bool) -> bool {
        false
    }

    /// The answers that fail each resource of a part that was split off.
    fn refuse_part(self, version: i16, error: ResponseError) -> Self::Response {
        self.refuse(version, error)
    }

    /// Puts the answers of a refused part into the reply.
    fn merge(response: &mut Self::Response, refused: Self::Response, _parts: &mut Parts<'_>) {
        *response = refused;
    }

    /// Completes the reply after the last rule has run. A read puts its records in here.
    fn finish(_response: &mut Self::Response, _exchange: &mut Exchange) {}

    /// This and [`Self::write_reply`] are overridden where an adapter cannot say how a message differs.
    fn read_request(mut body: Bytes, version: i16) -> Result<Self, WireError> {
        decode_request(&mut body, version)
    }

    fn write_reply(exchange: &Exchange, response: &Self::Response) -> Result<Reply, Closed> {
        exchange.reply(response)
    }
}

/// What the table below says of an API.
trait Listed: Api {
    const SPEC: ApiSpec;

    fn set_throttle(response: &mut Self::Response, ms: i32);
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
                $(ApiRange { key: ApiKey::$key, name: stringify!($key), versions: adapted_versions(ApiKey::$key, <messages::$request as Api>::VERSIONS) },)*
            ];
            apis.sort_by_key(|api| api.key as i16);
            apis
        }

        /// Calls the macro `$then` with the name of every request type that we serve.
        #[macro_export]
        macro_rules! with_request_types {
            ($then:ident) => { $then! { $($request)* } };
        }

        /// What each API that we serve can name.
        pub const API_SPECS: &[ApiSpec] = &[$(messages::$request::SPEC,)*];

        $(impl Listed for messages::$request {
            const SPEC: ApiSpec = ApiSpec { name: stringify!($key), names: Self::NAMES };

            fn set_throttle(_response: &mut Self::Response, _ms: i32) {
                $(_response.$throttle = _ms;)?
            }
        })*

        /// The future is boxed, so that a connection's own does not grow with every API.
        fn serve_boxed<'a>(
            key: ApiKey,
            begin: impl FnOnce(ApiSpec) -> Context<'a>,
            body: Bytes,
        ) -> BoxFuture<'a, Result<Answer, Closed>> {
            match key {
                $(ApiKey::$key => Box::pin(serve::<messages::$request>(begin(messages::$request::SPEC), body)),)*
                _ => unreachable!("the version table admits only these APIs"),
            }
        }
    };
}

// The API's key, its request type, and the reply's field for a throttle time if it has one.
apis! {
    AddOffsetsToTxn: AddOffsetsToTxnRequest, throttle_time_ms;
    AddPartitionsToTxn: AddPartitionsToTxnRequest, throttle_time_ms;
    AlterClientQuotas: AlterClientQuotasRequest, throttle_time_ms;
    AlterConfigs: AlterConfigsRequest, throttle_time_ms;
    AlterPartitionReassignments: AlterPartitionReassignmentsRequest, throttle_time_ms;
    AlterUserScramCredentials: AlterUserScramCredentialsRequest, throttle_time_ms;
    AlterShareGroupOffsets: AlterShareGroupOffsetsRequest, throttle_time_ms;
    ApiVersions: ApiVersionsRequest, throttle_time_ms;
    ConsumerGroupDescribe: ConsumerGroupDescribeRequest, throttle_time_ms;
    ConsumerGroupHeartbeat: ConsumerGroupHeartbeatRequest, throttle_time_ms;
    CreateAcls: CreateAclsRequest, throttle_time_ms;
    CreatePartitions: CreatePartitionsRequest, throttle_time_ms;
    CreateTopics: CreateTopicsRequest, throttle_time_ms;
    DeleteAcls: DeleteAclsRequest, throttle_time_ms;
    DeleteGroups: DeleteGroupsRequest, throttle_time_ms;
    DeleteRecords: DeleteRecordsRequest, throttle_time_ms;
    DeleteShareGroupOffsets: DeleteShareGroupOffsetsRequest, throttle_time_ms;
    DeleteTopics: DeleteTopicsRequest, throttle_time_ms;
    DescribeAcls: DescribeAclsRequest, throttle_time_ms;
    DescribeClientQuotas: DescribeClientQuotasRequest, throttle_time_ms;
    DescribeCluster: DescribeClusterRequest, throttle_time_ms;
    DescribeConfigs: DescribeConfigsRequest, throttle_time_ms;
    DescribeGroups: DescribeGroupsRequest, throttle_time_ms;
    DescribeLogDirs: DescribeLogDirsRequest, throttle_time_ms;
    DescribeProducers: DescribeProducersRequest, throttle_time_ms;
    DescribeShareGroupOffsets: DescribeShareGroupOffsetsRequest, throttle_time_ms;
    DescribeTopicPartitions: DescribeTopicPartitionsRequest, throttle_time_ms;
    DescribeTransactions: DescribeTransactionsRequest, throttle_time_ms;
    DescribeUserScramCredentials: DescribeUserScramCredentialsRequest, throttle_time_ms;
    ElectLeaders: ElectLeadersRequest, throttle_time_ms;
    EndTxn: EndTxnRequest, throttle_time_ms;
    Fetch: FetchRequest, throttle_time_ms;
    FindCoordinator: FindCoordinatorRequest, throttle_time_ms;
    Heartbeat: HeartbeatRequest, throttle_time_ms;
    IncrementalAlterConfigs: IncrementalAlterConfigsRequest, throttle_time_ms;
    InitProducerId: InitProducerIdRequest, throttle_time_ms;
    JoinGroup: JoinGroupRequest, throttle_time_ms;
    LeaveGroup: LeaveGroupRequest, throttle_time_ms;
    ListConfigResources: ListConfigResourcesRequest, throttle_time_ms;
    ListGroups: ListGroupsRequest, throttle_time_ms;
    ListOffsets: ListOffsetsRequest, throttle_time_ms;
    ListPartitionReassignments: ListPartitionReassignmentsRequest, throttle_time_ms;
    ListTransactions: ListTransactionsRequest, throttle_time_ms;
    Metadata: MetadataRequest, throttle_time_ms;
    OffsetCommit: OffsetCommitRequest, throttle_time_ms;
    OffsetDelete: OffsetDeleteRequest, throttle_time_ms;
    OffsetFetch: OffsetFetchRequest, throttle_time_ms;
    OffsetForLeaderEpoch: OffsetForLeaderEpochRequest, throttle_time_ms;
    Produce: ProduceRequest, throttle_time_ms;
    SaslAuthenticate: SaslAuthenticateRequest;
    SaslHandshake: SaslHandshakeRequest;
    ShareAcknowledge: ShareAcknowledgeRequest, throttle_time_ms;
    ShareFetch: ShareFetchRequest, throttle_time_ms;
    ShareGroupDescribe: ShareGroupDescribeRequest, throttle_time_ms;
    ShareGroupHeartbeat: ShareGroupHeartbeatRequest, throttle_time_ms;
    SyncGroup: SyncGroupRequest, throttle_time_ms;
    TxnOffsetCommit: TxnOffsetCommitRequest, throttle_time_ms;
    UpdateFeatures: UpdateFeaturesRequest, throttle_time_ms;
    WriteTxnMarkers: WriteTxnMarkersRequest;
}

/// Applies one request. An error closes the connection, which is Kafka's answer to what it cannot parse.
pub(crate) async fn dispatch(
    server: &Arc<Server>,
    session: &mut Session,
    key: ApiKey,
    header: RequestHeader,
    body: Bytes,
) -> Result<Answer, Closed> {
    match server.versions.check_offered(key, header.request_api_version) {
        Ok(_) => {}
        Err(_) if key == ApiKey::ApiVersions => return api_versions::unsupported(server, &header).map(Answer::Now),
        Err(cause) => {
            let mut cx = Context::new(server, session, ApiSpec { name: api_name(key), names: &[] }, header);
            cx.call.error = Some(ResponseError::UnsupportedVersion);
            cx.call.outcome = Outcome::Disconnected;
            return Err(Closed::Refused(cause));
        }
    }
    let begin = move |api| Context::new(server, session, api, header);
    match key {
        // Most requests are these two, so they are spared an allocation and a copy.
        ApiKey::Produce => serve::<ProduceRequest>(begin(ProduceRequest::SPEC), body).await,
        ApiKey::Fetch => serve::<FetchRequest>(begin(FetchRequest::SPEC), body).await,
        // A name or assignment that a coordinator keeps would pin the whole read buffer, so the request is copied.
        _ => serve_boxed(key, begin, Bytes::copy_from_slice(&body)).await,
    }
}

/// Kafka's name for any API, served or not.
fn api_name(key: ApiKey) -> &'static str {
    static NAMES: LazyLock<Vec<(ApiKey, String)>> =
        LazyLock::new(|| ApiKey::iter().map(|key| (key, format!("{key:?}"))).collect());
    NAMES.iter().find(|(known, _)| *known == key).map_or("", |(_, name)| name)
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
