//! What a request must pass before any route sees it.
//!
//! A page on another site can make the user's browser send requests to a local port. It cannot forge `Origin`, which
//! gives it away, unless it points its own name at this machine; and then `Host` gives it away.

use std::net::IpAddr;

use axum::Json;
use axum::response::{IntoResponse, Response};
use hyper::header::{AUTHORIZATION, HOST, HeaderValue, ORIGIN, WWW_AUTHENTICATE};
use hyper::{Request, StatusCode};
use tonic::Status;

use super::{Protocol, ServeOptions};

/// The setting that lists further names under which the HTTP listeners may be reached; `*` allows any.
pub const ALLOWED_HOSTS_SETTING: &str = "http.allowed.hosts";

const NEEDS_LOGIN: &str = "this broker has SASL users: send one's name and password as Basic authorization";

/// The reply that turns `request` away, if it may not pass.
pub(super) fn refusal<B>(request: &Request<B>, options: &ServeOptions) -> Option<Response> {
    let header = |name| request.headers().get(name).map(HeaderValue::as_bytes);
    let is_authenticated = || options.security.identify_basic(header(AUTHORIZATION)).is_some();
    if options.protocol == Protocol::Grpc {
        let status = match header(ORIGIN) {
            Some(_) => Status::permission_denied("web pages may not call this port"),
            None if is_authenticated() => return None,
            None => Status::unauthenticated(NEEDS_LOGIN),
        };
        return Some(status.into_http());
    }
    let host = String::from_utf8_lossy(header(HOST).unwrap_or_default());
    // Browsers always send Host, so a request without one is no web page's.
    if !host.is_empty() && !is_allowed(without_port(&host), &options.allowed_hosts) {
        let name = without_port(&host);
        let message = format!("the host {name:?} is not allowed; add it to the setting {ALLOWED_HOSTS_SETTING}");
        return Some(error_reply(StatusCode::FORBIDDEN, &message));
    }
    if let Some(origin) = header(ORIGIN).map(String::from_utf8_lossy)
        && !origin.split_once("://").is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(&host))
    {
        return Some(error_reply(StatusCode::FORBIDDEN, &format!("requests from the origin {origin:?} are refused")));
    }
    (!is_authenticated()).then(|| {
        let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="lowmark", charset="UTF-8""#)];
        (challenge, error_reply(StatusCode::UNAUTHORIZED, NEEDS_LOGIN)).into_response()
    })
}

fn without_port(host: &str) -> &str {
    match host.strip_prefix('[') {
        Some(address) => address.split_once(']').map_or(host, |(address, _)| address),
        None => host.split_once(':').map_or(host, |(name, _)| name),
    }
}

fn is_allowed(name: &str, allowed: &[String]) -> bool {
    name.eq_ignore_ascii_case("localhost")
        || name.parse::<IpAddr>().is_ok()
        || allowed
            .iter()
            .map(|entry| without_port(entry.trim()))
            .any(|entry| entry == "*" || entry.eq_ignore_ascii_case(name))
}

/// Readable by the admin API's clients (`error`) and by the registry's (`error_code` and `message`).
pub(super) fn error_reply(status: StatusCode, message: &str) -> Response {
    let body = serde_json::json!({ "error": message, "error_code": status.as_u16(), "message": message });
    (status, Json(body)).into_response()
}
