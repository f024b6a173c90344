//! The gRPC service: `lowmark.v1.Log`, with reflection and health.
//!
//! Reading, appending and every range check belong to the cluster, so gRPC and Kafka's protocol give one answer,
//! and each call passes through the cluster's pipeline under the name `rpc.METHOD`.
//!
//! The methods are dispatched here, not by tonic's generated server, so that records can be encoded straight from
//! their batches into the bytes that are sent.

mod backlog;
mod caller;
mod consume;
mod encode;
mod failure;
mod methods;
mod read_ahead;
mod standard;
mod wire;

use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::{Request, State};
use axum::http::HeaderValue;
use axum::response::Response;
use lowmark_cluster::Cluster;
use lowmark_net::http::CallBudget;
use tonic::Status;
use tower::ServiceExt;

use backlog::SharedBacklog;
use caller::Caller;
use read_ahead::ReadAhead;
use wire::{RequestReader, frame};

struct Service {
    cluster: Cluster,
    backlog: SharedBacklog,
    read_ahead: ReadAhead,
    /// Reflection and health, built on first use: decoding descriptors would slow the start.
    standard: OnceLock<Router>,
}

/// Every service of the gRPC listener. Serve it with `lowmark_net::http::serve`, which gives each call its budget.
pub fn router(cluster: Cluster) -> Router {
    let service = Service {
        cluster,
        backlog: SharedBacklog::default(),
        read_ahead: ReadAhead::default(),
        standard: OnceLock::new(),
    };
    Router::new().fallback(dispatch).with_state(Arc::new(service))
}

async fn dispatch(State(service): State<Arc<Service>>, request: Request) -> Response {
    let uri = request.uri().clone();
    let mut response = match uri.path().strip_prefix("/lowmark.v1.Log/") {
        Some(method) => call(&service, method, request).await.unwrap_or_else(Status::into_http),
        None => {
            let Ok(response) = service.standard.get_or_init(standard::router).clone().oneshot(request).await;
            response
        }
    };
    response.headers_mut().insert("grpc-accept-encoding", HeaderValue::from_static("identity"));
    response
}

async fn call(service: &Service, method: &str, request: Request) -> Result<Response, Status> {
    let caller = Caller::new(service.cluster.clone(), &request);
    let budget: CallBudget = request.extensions().get().cloned().ok_or_else(|| Status::internal("no budget"))?;
    let mut requests = RequestReader::new(budget.clone());
    let backlog = service.backlog.of_call(budget);
    let body = request.into_body();
    let reply = match method {
        "Consume" => consume::consume(&caller, &backlog, &service.read_ahead, requests.read(body).await?).await?,
        "Subscribe" => {
            let replies = consume::subscribe(caller, &backlog, &service.read_ahead, requests.read(body).await?)?;
            return Ok(wire::stream(replies));
        }
        "GetOffsets" => frame(&methods::get_offsets(&caller, requests.read(body).await?).await?),
        "Produce" => frame(&methods::produce(&caller, requests.read(body).await?).await?),
        "DeleteRecords" => frame(&methods::delete_records(&caller, requests.read(body).await?).await?),
        "CreateTopic" => frame(&methods::create_topic(&caller, requests.read(body).await?).await?),
        _ => return Err(Status::unimplemented(format!("lowmark.v1.Log has no method {method:?}"))),
    };
    Ok(wire::stream(futures_util::stream::iter([Ok(reply)])))
}
