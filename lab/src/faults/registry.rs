//! Fault rules on the schema registry's HTTP listener.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use lowmark_cluster::{Client, Cluster, CutOff};
use serde_json::json;

use super::names::REGISTRY;
use crate::Lab;

impl Lab {
    /// The registry's routes, behind the rules whose `api` is `registry`.
    pub fn registry_router(&self) -> Router {
        self.registry().router().layer(middleware::from_fn_with_state(self.cluster().clone(), intercept))
    }
}

async fn intercept(State(cluster): State<Cluster>, request: Request, next: Next) -> Response {
    // A body that fails at once makes the server close the connection.
    let hang_up =
        |_| Body::from_stream(futures_util::stream::iter([Err::<Bytes, _>(io::Error::other("injected fault"))]));
    serve(&cluster, request, next).await.map_err(hang_up).into_response()
}

async fn serve(cluster: &Cluster, request: Request, next: Next) -> Result<Response, CutOff> {
    let mut exchange = cluster.begin(REGISTRY, Arc::new(Client::anonymous("")));
    exchange.before().await?;
    let mut response = Response::default();
    if exchange.call.refusal.is_none() {
        exchange.call.was_handled = true;
        response = next.run(request).await;
    }
    exchange.after().await?;
    exchange.call.error = exchange.call.refusal;
    Ok(exchange.call.effects.http_status.map_or(response, injected))
}

fn injected(status: u16) -> Response {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let body = json!({ "error_code": status.as_u16(), "message": format!("injected fault: {status}") });
    (status, [(CONTENT_TYPE, "application/vnd.schemaregistry.v1+json")], body.to_string()).into_response()
}
