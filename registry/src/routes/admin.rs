//! The routes that Confluent's registry lacks.

use axum::extract::State as Shared;
use axum::http::header;
use axum::response::IntoResponse;

use super::http::{Params, Reply, reply};
use crate::Registry;
use crate::status::Status;
use crate::writer::IfCut;

/// It answers whatever the truncation policy, since it explains a refusal.
pub(super) async fn status(Shared(registry): Shared<Registry>) -> Reply {
    let session = registry.session();
    let replica = session.sync().await?.read_owned().await;
    session.compute(replica, |replica, _| reply(Status::of(replica))).await
}

pub(super) async fn checkpoint(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    let if_cut = if params.flag("force") { IfCut::Proceed } else { IfCut::ObeyPolicy };
    reply(registry.session().checkpoint(if_cut).await?)
}

pub(super) async fn metrics(Shared(registry): Shared<Registry>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], registry.metrics())
}
