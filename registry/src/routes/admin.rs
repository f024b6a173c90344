//! The routes about the registry itself.

use axum::extract::State as Shared;
use axum::http::header;
use axum::response::IntoResponse;
use serde_json::json;

use super::http::{Params, Reply, reply};
use crate::Registry;
use crate::status::Status;
use crate::writer::IfCut;

/// It answers whatever the truncation policy, since it explains a refusal.
pub(super) async fn status(Shared(registry): Shared<Registry>) -> Reply {
    let session = registry.session();
    let topic_problem = session.check_topic().await?;
    let replica = session.sync().await?.read_owned().await;
    session.compute(replica, move |replica, _| reply(Status::of(replica, topic_problem))).await
}

pub(super) async fn checkpoint(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    let if_cut = if params.flag("force") { IfCut::Proceed } else { IfCut::ObeyPolicy };
    reply(registry.session().checkpoint(if_cut, params.flag("drop_skipped")).await?)
}

pub(super) async fn cluster_ids(Shared(registry): Shared<Registry>) -> Reply {
    let session = registry.session();
    // The cluster's id comes with the topic's description, so the topic must exist.
    session.sync().await?;
    let kafka = session.describe_topic().await?.cluster_id;
    let clusters = json!({"kafka-cluster": kafka, "schema-registry-cluster": "schema-registry"});
    reply(json!({"scope": {"path": [], "clusters": clusters}}))
}

pub(super) async fn version() -> Reply {
    reply(json!({"version": env!("CARGO_PKG_VERSION"), "commitId": "unknown"}))
}

pub(super) async fn metrics(Shared(registry): Shared<Registry>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], registry.metrics())
}
