//! gRPC channels that honour [`ClientSecurity`].

use std::task::{Context, Poll};
use std::time::Duration;

use hyper::Request;
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper_util::rt::TokioIo;
use tonic::body::Body;
use tonic::transport::{Channel, Endpoint};
use tower::Service;

use super::client::authority;
use super::{CONNECTION_WINDOW_BYTES, FRAME_BYTES, HttpError, STREAM_WINDOW_BYTES};
use crate::security::ClientSecurity;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A tonic channel that sends its credentials with every call. Cheap to clone.
#[derive(Clone, Debug)]
pub struct GrpcChannel {
    channel: Channel,
    login: Option<HeaderValue>,
}

/// A channel to `HOST:PORT` that connects when it is first used, and again after a failure. Needs a tokio runtime.
pub fn grpc_channel(address: &str, security: &ClientSecurity) -> Result<GrpcChannel, HttpError> {
    let address = authority(address).to_owned();
    // The connector does the TLS, so tonic is told of none.
    let endpoint = Endpoint::from_shared(format!("http://{address}"))
        .map_err(|_| HttpError::Transport { address: address.clone(), cause: "it is not HOST:PORT".into() })?
        .connect_timeout(CONNECT_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES);
    let (login, security) = (security.basic_header(), security.clone());
    let connector = tower::service_fn(move |_| {
        let (address, security) = (address.clone(), security.clone());
        async move { security.connect(&address, Some(b"h2")).await.map(TokioIo::new) }
    });
    Ok(GrpcChannel { channel: endpoint.connect_with_connector_lazy(connector), login })
}

impl Service<Request<Body>> for GrpcChannel {
    type Response = <Channel as Service<Request<Body>>>::Response;
    type Error = <Channel as Service<Request<Body>>>::Error;
    type Future = <Channel as Service<Request<Body>>>::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.channel.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        if let Some(login) = &self.login {
            request.headers_mut().insert(AUTHORIZATION, login.clone());
        }
        self.channel.call(request)
    }
}
