//! The one server behind every listener but Kafka's, and clients for it.

mod budget;
mod call_budget;
mod channel;
mod client;
mod gate;
mod sending;
mod server;

pub use call_budget::CallBudget;
pub use channel::{GrpcChannel, grpc_channel};
pub use client::{HttpClient, HttpError, Reply};
pub use gate::ALLOWED_HOSTS_SETTING;
pub use hyper::{Method, StatusCode};
#[doc(hidden)]
pub use sending::watch_sending;
pub use server::{DEFAULT_MAX_CONNECTIONS, Peer, Protocol, ServeOptions, serve};

/// How much of an HTTP/2 stream may be in flight: several default-sized replies, so neither side waits for credit.
const STREAM_WINDOW_BYTES: u32 = 4 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 8 << 20;
const FRAME_BYTES: u32 = 1 << 20;
