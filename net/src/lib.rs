//! What every listener and client of lowmark shares below the protocol.
//!
//! - [`client`] is the Kafka client of the command line, the registry and the follower.
//! - [`http`] serves every listener but Kafka's.
//! - [`prometheus`] writes the text of `/metrics`.
//! - [`security`] holds TLS and SASL for all of them, on both sides.

mod accept;
pub mod client;
pub mod http;
pub mod prometheus;
pub mod security;

pub use accept::accept_connections;

/// The client id of the schema registry, by which fault rules tell its traffic from an application's.
pub const REGISTRY_CLIENT_ID: &str = "lowmark-registry";
