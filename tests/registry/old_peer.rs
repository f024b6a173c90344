//! A gRPC peer that never says where its log starts.

use futures_util::stream::Empty;
use lowmark_net::http::{GrpcChannel, Protocol, ServeOptions, grpc_channel, serve};
use lowmark_net::security::ClientSecurity;
use lowmark_proto::grpc::log_client::LogClient;
use lowmark_proto::grpc::log_server::{Log, LogServer};
use lowmark_proto::grpc::{
    ConsumeRequest, ConsumeResponse, CreateTopicRequest, CreateTopicResponse, DeleteRecordsRequest,
    DeleteRecordsResponse, GetOffsetsRequest, GetOffsetsResponse, ProduceRequest, ProduceResponse,
};
use lowmark_registry::{LogEndpoint, RegistryConfig, Transport};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use crate::rig::{Api, Rig, avro, numbered};

type Reply<T> = Result<Response<T>, Status>;

struct OldPeer {
    broker: LogClient<GrpcChannel>,
    /// Whether a range error keeps the details that name the start.
    details: bool,
}

#[tonic::async_trait]
impl Log for OldPeer {
    type SubscribeStream = Empty<Result<ConsumeResponse, Status>>;

    async fn get_offsets(&self, request: Request<GetOffsetsRequest>) -> Reply<GetOffsetsResponse> {
        let reply = self.broker.clone().get_offsets(request.into_inner()).await?.into_inner();
        Ok(Response::new(GetOffsetsResponse { start_offset: None, ..reply }))
    }

    async fn consume(&self, request: Request<ConsumeRequest>) -> Reply<ConsumeResponse> {
        match self.broker.clone().consume(request.into_inner()).await {
            Ok(reply) => Ok(Response::new(ConsumeResponse { start_offset: None, ..reply.into_inner() })),
            Err(status) if self.details => Err(status),
            Err(status) => Err(Status::new(status.code(), "")),
        }
    }

    async fn subscribe(&self, _: Request<ConsumeRequest>) -> Reply<Self::SubscribeStream> {
        Err(Status::unimplemented("the registry does not subscribe"))
    }

    async fn produce(&self, request: Request<ProduceRequest>) -> Reply<ProduceResponse> {
        self.broker.clone().produce(request.into_inner()).await
    }

    async fn delete_records(&self, request: Request<DeleteRecordsRequest>) -> Reply<DeleteRecordsResponse> {
        self.broker.clone().delete_records(request.into_inner()).await?;
        Ok(Response::new(DeleteRecordsResponse::default()))
    }

    async fn create_topic(&self, request: Request<CreateTopicRequest>) -> Reply<CreateTopicResponse> {
        self.broker.clone().create_topic(request.into_inner()).await
    }
}

#[tokio::test]
async fn a_peer_that_omits_the_start_offset_still_works() {
    for details in [true, false] {
        let rig = Rig::start(Transport::Rpc);
        let security = ClientSecurity::default();
        let broker = LogClient::new(grpc_channel(&rig.broker.rpc_addr().to_string(), &security).unwrap());
        let router = tonic::service::Routes::new(LogServer::new(OldPeer { broker, details })).into_axum_router();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = LogEndpoint::Rpc { address: listener.local_addr().unwrap().to_string(), security };
        let options = ServeOptions { protocol: Protocol::Grpc, ..ServeOptions::default() };
        tokio::spawn(serve(listener, || router, options, CancellationToken::new()));
        let registry = || Api::new(RegistryConfig::default(), endpoint.clone());

        assert_eq!(registry().register("s1", avro(1)).await, 1);
        rig.write(numbered(2..=7)).await;
        rig.truncate(5).await;
        let api = registry();
        assert_eq!(api.get("/subjects").await, json!(["s6", "s7"]));
        assert_eq!(api.get("/status").await["start_offset"], 5);

        rig.write(numbered(8..=9)).await;
        rig.truncate(8).await;
        api.ok("POST /admin/checkpoint", Value::Null).await;
        assert_eq!(registry().get("/subjects").await, json!(["s6", "s7", "s9"]));
        assert_eq!(api.metric("replays_total").await, 1);
    }
}
