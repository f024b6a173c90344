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
use axum::routing::{get, post};
use serde_json::json;
use tower::ServiceExt;

use crate::Registry;
use crate::error::Code;
use http::reply;

/// The routes are built on the first request, which keeps them out of the broker's start-up.
pub(crate) fn router(registry: Registry) -> Router {
    let built = Arc::new(OnceLock::new());
    Router::new().fallback_service(tower::service_fn(move |mut request: Request| {
        if let Some(uri) = without_trailing_slash(request.uri()) {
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
        .route("/schemas/ids/{id}", get(schemas::by_id))
        .route("/schemas/ids/{id}/schema", get(schemas::text))
        .route("/schemas/ids/{id}/subjects", get(schemas::subjects))
        .route("/schemas/ids/{id}/versions", get(schemas::versions))
        .route("/contexts", get(async || reply(["."])))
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
    uri.query().map_or_else(|| path.parse(), |query| format!("{path}?{query}").parse()).ok()
}
