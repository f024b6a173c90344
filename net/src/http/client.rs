//! JSON over HTTP or HTTPS, one connection for each request.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use hyper::{HeaderMap, Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::Value;

use crate::security::ClientSecurity;

/// The largest reply that is read.
const MAX_REPLY_BYTES: usize = 256 << 20;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error("no answer from {address}: {cause}")]
    Transport { address: String, cause: String },
    /// `message` is the reply's `error` or `message` field, else its text.
    #[error("{message} (HTTP {status})")]
    Refused { status: u16, message: String },
    #[error("the reply is not JSON: {0}")]
    NotJson(#[from] serde_json::Error),
}

#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    /// The body, whatever the status; an empty one is `null`.
    pub fn json(&self) -> Result<Value, HttpError> {
        Ok(if self.body.is_empty() { Value::Null } else { serde_json::from_slice(&self.body)? })
    }

    fn success(&self) -> Result<Value, HttpError> {
        if self.status.is_success() {
            return self.json();
        }
        let body = self.json().unwrap_or_default();
        let stated = body["error"].as_str().or(body["message"].as_str());
        let message = stated.map_or_else(|| String::from_utf8_lossy(&self.body).into_owned(), str::to_owned);
        Err(HttpError::Refused { status: self.status.as_u16(), message })
    }
}

#[derive(Clone, Debug)]
pub struct HttpClient {
    address: String,
    wants_tls: bool,
    security: ClientSecurity,
    timeout: Duration,
}

/// The `HOST:PORT` of an address that may be written as a URL.
pub(super) fn authority(address: &str) -> &str {
    address.split_once("://").map_or(address, |(_, rest)| rest).trim_end_matches('/')
}

impl HttpClient {
    /// `address` is `HOST:PORT`, with or without a scheme in front; `security` decides whether TLS is used.
    pub fn new(address: &str, security: ClientSecurity) -> Self {
        let wants_tls = address.starts_with("https://");
        Self { address: authority(address).to_owned(), wants_tls, security, timeout: DEFAULT_TIMEOUT }
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub async fn get(&self, path: &str) -> Result<Value, HttpError> {
        self.request(Method::GET, path, None).await?.success()
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value, HttpError> {
        self.request(Method::POST, path, Some(body)).await?.success()
    }

    pub async fn put(&self, path: &str, body: &Value) -> Result<Value, HttpError> {
        self.request(Method::PUT, path, Some(body)).await?.success()
    }

    pub async fn delete(&self, path: &str) -> Result<Value, HttpError> {
        self.request(Method::DELETE, path, None).await?.success()
    }

    /// Unlike the methods above, this returns a reply of any status. `path` must be percent-encoded already.
    pub async fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Reply, HttpError> {
        let cause = match tokio::time::timeout(self.timeout, self.exchange(method, path, body)).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("timed out after {:?}", self.timeout),
        };
        Err(HttpError::Transport { address: self.address.clone(), cause })
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Reply, Box<dyn Error + Send + Sync>> {
        if self.wants_tls && !self.security.uses_tls() {
            return Err("an https address needs ssl.ca.location, or security.protocol=SSL".into());
        }
        let mut request = Request::builder().method(method).uri(path).header(HOST, &self.address);
        if let Some(login) = self.security.basic_header() {
            request = request.header(AUTHORIZATION, login);
        }
        let request = match body {
            Some(body) => {
                request.header(CONTENT_TYPE, "application/json").body(Full::<Bytes>::from(body.to_string()))?
            }
            None => request.body(Full::default())?,
        };
        let stream = self.security.connect(&self.address, None).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let reply = async move {
            let (head, body) = sender.send_request(request).await?.into_parts();
            let body = Limited::new(body, MAX_REPLY_BYTES).collect().await?.to_bytes();
            Ok(Reply { status: head.status, headers: head.headers, body })
        };
        tokio::pin!(reply);
        tokio::select! {
            reply = &mut reply => reply,
            // Whatever ended the connection also ends the reply, and shows there.
            _ = connection => reply.await,
        }
    }
}
