//! One HTTP or gRPC listener: TLS, limits and shutdown.

use std::convert::Infallible;
use std::error::Error;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::response::Response;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Method, Request};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::budget::Budget;
use super::{CONNECTION_WINDOW_BYTES, CallBudget, STREAM_WINDOW_BYTES, gate};
use crate::accept_connections;
use crate::security::{Identity, Security, Stream};

/// How many connections one listener holds at once, unless told otherwise. Further ones are closed on arrival.
pub const DEFAULT_MAX_CONNECTIONS: usize = 1024;
/// How long a client may take over the TLS handshake, and then over a request's headers.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// The most that a request line and its headers may take.
const MAX_HEADER_BYTES: u32 = 64 << 10;
/// How many gRPC calls one connection may have open; the client queues further ones.
const MAX_CALLS_PER_CONNECTION: u32 = 1024;
/// About what an open gRPC call takes, without its headers, request and replies.
const CALL_BYTES: usize = 24 << 10;
/// Each connection sets memory aside for a whole frame as soon as it has read the frame's length.
const MAX_ARRIVING_FRAME_BYTES: u32 = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    /// HTTP/1.1.
    #[default]
    Http,
    /// HTTP/2, with refusals as gRPC statuses and no check of the host's name.
    Grpc,
}

#[derive(Clone, Debug)]
pub struct ServeOptions {
    pub protocol: Protocol,
    pub security: Security,
    /// Names that the `Host` header may hold, besides `localhost` and IP addresses.
    pub allowed_hosts: Vec<String>,
    pub max_connections: usize,
}

impl Default for ServeOptions {
    fn default() -> Self {
        Self {
            protocol: Protocol::Http,
            security: Security::default(),
            allowed_hosts: Vec::new(),
            max_connections: DEFAULT_MAX_CONNECTIONS,
        }
    }
}

/// Who made a gRPC call. It is among the request's extensions.
#[derive(Clone, Debug)]
pub struct Peer {
    pub address: SocketAddr,
    pub identity: Identity,
}

struct Server {
    router: LazyLock<Router, Box<dyn FnOnce() -> Router + Send>>,
    options: ServeOptions,
    tls: Option<TlsAcceptor>,
    budget: Budget,
    call_budget: CallBudget,
}

/// Serves until `shutdown`. When this returns, the listener and all of its connections are closed. `router` is called at
/// the first request, so a listener that nobody uses costs neither start-up time nor memory.
pub async fn serve(
    listener: TcpListener,
    router: impl FnOnce() -> Router + Send + 'static,
    options: ServeOptions,
    shutdown: CancellationToken,
) {
    let tls = options.security.tls_acceptor().map(|acceptor| {
        let mut config = rustls::ServerConfig::clone(acceptor.config());
        config.alpn_protocols = vec![if options.protocol == Protocol::Grpc { "h2" } else { "http/1.1" }.into()];
        TlsAcceptor::from(Arc::new(config))
    });
    let server = Arc::new(Server {
        router: LazyLock::new(Box::new(router)),
        options,
        tls,
        budget: Budget::new(),
        call_budget: CallBudget::new(),
    });
    let mut connections = JoinSet::new();
    let limit = server.options.max_connections;
    let accepting = accept_connections(listener, |socket, peer| {
        while connections.try_join_next().is_some() {}
        if connections.len() >= limit {
            return Err(format!("too many connections, the limit being {limit}"));
        }
        let server = server.clone();
        connections.spawn(async move {
            if let Err(error) = server.serve_connection(socket).await {
                tracing::debug!("the connection from {peer} ended: {error}");
            }
        });
        Ok(())
    });
    shutdown.run_until_cancelled(accepting).await;
    connections.shutdown().await;
}

impl Server {
    async fn serve_connection(self: Arc<Self>, socket: TcpStream) -> Result<(), Box<dyn Error + Send + Sync>> {
        socket.set_nodelay(true)?;
        let peer = socket.peer_addr()?;
        let mut identity = Identity::Anonymous;
        let stream = match &self.tls {
            None => Stream::Plain(socket),
            Some(tls) => {
                let stream = timeout(HEADER_TIMEOUT, tls.accept(socket)).await?;
                let stream = stream.inspect_err(|error| tracing::warn!("TLS with {peer} failed: {error}"))?;
                if let Some([certificate, ..]) = stream.get_ref().1.peer_certificates() {
                    // A subject that no rule fits stays anonymous, as the registry's own may.
                    identity = self.options.security.identify_certificate(certificate).unwrap_or(identity);
                }
                Stream::Tls(Box::new(stream.into()))
            }
        };
        match self.options.protocol {
            Protocol::Http => self.serve_http(stream).await?,
            Protocol::Grpc => self.serve_grpc(stream, Peer { address: peer, identity }).await?,
        }
        Ok(())
    }

    /// Charges the call itself. Its method charges the request and the replies.
    async fn answer_grpc(
        self: Arc<Self>,
        mut request: Request<Incoming>,
        mut peer: Peer,
        budget: CallBudget,
    ) -> Result<Response, Infallible> {
        if let Some(refusal) = gate::refusal(&request, &self.options) {
            return Ok(refusal);
        }
        let login =
            self.options.security.identify_basic(request.headers().get(AUTHORIZATION).map(HeaderValue::as_bytes));
        peer.identity = login.filter(|login| *login != Identity::Anonymous).unwrap_or(peer.identity);
        let header_bytes = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len());
        let permit = match budget.take(CALL_BYTES + header_bytes.sum::<usize>()) {
            Ok(permit) => permit,
            Err(status) => return Ok(status.into_http()),
        };
        request.extensions_mut().insert(peer);
        request.extensions_mut().insert(budget);
        let response = self.router.clone().oneshot(request).await?;
        let keep_permit = move |error| {
            let _permit = &permit;
            error
        };
        Ok(response.map(|body| Body::new(body.map_err(keep_permit))))
    }

    async fn answer_http(
        self: Arc<Self>,
        request: Request<Incoming>,
        hang_up: CancellationToken,
    ) -> Result<Response, Infallible> {
        if let Some(refusal) = gate::refusal(&request, &self.options) {
            return Ok(refusal);
        }
        let (head, body) = request.into_parts();
        let (body, charge) = match self.budget.receive(body).await {
            Ok(received) => received,
            Err(refused) => return Ok(refused.into_reply()),
        };
        let is_read = head.method == Method::GET;
        let reply = self.router.clone().oneshot(Request::from_parts(head, body)).await?;
        if is_read {
            Ok(self.budget.send(reply, &hang_up).await)
        } else {
            Ok(self.budget.send_outcome(reply, charge, &hang_up).await)
        }
    }

    async fn serve_http(self: Arc<Self>, stream: Stream) -> hyper::Result<()> {
        let hang_up = CancellationToken::new();
        let service = service_fn(|request| self.clone().answer_http(request, hang_up.clone()));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .max_buf_size(MAX_HEADER_BYTES as usize)
            // Otherwise hyper may copy a reply, which would then be held without being charged.
            .writev(true)
            .serve_connection(TokioIo::new(stream), service);
        hang_up.run_until_cancelled(connection).await.unwrap_or(Ok(()))
    }

    async fn serve_grpc(self: Arc<Self>, stream: Stream, peer: Peer) -> hyper::Result<()> {
        let has_called = AtomicBool::new(false);
        let budget = self.call_budget.for_connection();
        let service = service_fn(|request| {
            has_called.store(true, Ordering::Relaxed);
            self.clone().answer_grpc(request, peer.clone(), budget.clone())
        });
        let connection = http2::Builder::new(TokioExecutor::new())
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(MAX_ARRIVING_FRAME_BYTES)
            .max_header_list_size(MAX_HEADER_BYTES)
            .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
            .serve_connection(TokioIo::new(stream), service);
        tokio::pin!(connection);
        // HTTP/2 has no header timeout of its own. A channel that was merely idle reconnects when it is used.
        match timeout(HEADER_TIMEOUT, &mut connection).await {
            Ok(ended) => ended,
            Err(_) if has_called.load(Ordering::Relaxed) => connection.await,
            Err(_) => Ok(()),
        }
    }
}
