//! The REST API. Handlers translate; the rules are in [`crate::plan`].

mod admin;
mod http;
mod schemas;
mod settings;
mod subjects;

use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::Uri;
use axum::routing::{delete, get, post};
use percent_encoding::percent_decode_str;
use serde_json::json;
use tower::ServiceExt;

use crate::error::Code;
use crate::{Registry, context};
use http::{PathContext, reply};

/// The route that `/contexts/NAME` becomes once its context has been taken out.
const CONTEXT_ITSELF: &str = "/contexts/-";

/// The routes are built on the first request, which keeps them out of the broker's start-up.
pub(crate) fn router(registry: Registry) -> Router {
    let built = Arc::new(OnceLock::new());
    Router::new().fallback_service(tower::service_fn(move |mut request: Request| {
        if let Some(uri) = without_trailing_slash(request.uri()) {
            *request.uri_mut() = uri;
        }
        if let Some((context, uri)) = without_context(request.uri()) {
            request.extensions_mut().insert(context);
            *request.uri_mut() = uri;
        }
        built.get_or_init(|| routes(registry.clone())).clone().oneshot(request)
    }))
}

fn routes(registry: Registry) -> Router {
    let config = get(settings::get_config).put(settings::put_config).delete(settings::delete_config);
    let mode = get(settings::get_mode).put(settings::put_mode).delete(settings::delete_mode);
    Router::new()
        .route("/", get(async || reply(json!({}))))
        .route("/subjects", get(subjects::list))
        .route("/subjects/{subject}", post(subjects::look_up).delete(subjects::delete))
        .route("/subjects/{subject}/metadata", get(subjects::latest_with_metadata))
        .route("/subjects/{subject}/versions", get(subjects::versions).post(subjects::register))
        .route("/subjects/{subject}/versions/{version}", get(subjects::version).delete(subjects::delete_version))
        .route("/subjects/{subject}/versions/{version}/schema", get(subjects::version_text))
        .route("/subjects/{subject}/versions/{version}/referencedby", get(subjects::referenced_by))
        .route("/compatibility/subjects/{subject}/versions", post(subjects::check_subject))
        .route("/compatibility/subjects/{subject}/versions/{version}", post(subjects::check_version))
        .route("/schemas", get(schemas::list))
        .route("/schemas/types", get(async || reply(["AVRO", "JSON", "PROTOBUF"])))
        .route("/schemas/guids/{guid}", get(schemas::by_guid))
        .route("/schemas/guids/{guid}/ids", get(schemas::ids_of_guid))
        .route("/schemas/ids/{id}", get(schemas::by_id))
        .route("/schemas/ids/{id}/schema", get(schemas::text))
        .route("/schemas/ids/{id}/subjects", get(schemas::subjects))
        .route("/schemas/ids/{id}/versions", get(schemas::versions))
        .route("/contexts", get(settings::list_contexts))
        .route(CONTEXT_ITSELF, delete(settings::delete_context))
        .route("/v1/metadata/id", get(admin::cluster_ids))
        .route("/v1/metadata/version", get(admin::version))
        .route("/v1/metadata/deployment", get(async || reply(json!({"attributes": []}))))
        // Serializers ask for a topic's associations first, and name the subject after the topic if it has none.
        .route("/associations/resources/{namespace}/{name}", get(async || reply(json!([]))))
        .route("/config", config.clone())
        .route("/config/{subject}", config)
        .route("/mode", mode.clone())
        .route("/mode/{subject}", mode)
        .route("/status", get(admin::status))
        .route("/admin/checkpoint", post(admin::checkpoint))
        .route("/metrics", get(admin::metrics))
        .fallback(async || Code::NoRoute.because("HTTP 404 Not Found"))
        .method_not_allowed_fallback(async || Code::MethodNotAllowed.because("HTTP 405 Method Not Allowed"))
        .layer(DefaultBodyLimit::max(http::MAX_BODY_BYTES))
        .with_state(registry)
}

/// Confluent's server takes `/subjects/` for `/subjects`, and some clients rely on it.
fn without_trailing_slash(uri: &Uri) -> Option<Uri> {
    let path = uri.path().strip_suffix('/').filter(|path| !path.is_empty())?;
    with_path(uri, path)
}

/// Every route is also served below `/contexts/NAME`, so that a client can be confined to a context by its URL alone.
fn without_context(uri: &Uri) -> Option<(PathContext, Uri)> {
    let rest = uri.path().strip_prefix("/contexts/")?;
    let (name, path) = rest.find('/').map_or((rest, CONTEXT_ITSELF), |slash| rest.split_at(slash));
    let context = context::parse(&percent_decode_str(name).decode_utf8().ok()?)?;
    Some((PathContext(context), with_path(uri, path)?))
}

fn with_path(uri: &Uri, path: &str) -> Option<Uri> {
    uri.query().map_or_else(|| path.parse(), |query| format!("{path}?{query}").parse()).ok()
}
