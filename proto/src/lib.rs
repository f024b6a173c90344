//! Wire formats and small clients, shared by the doors, the registry, the command line and the tests.
//!
//! - [`guard`] decodes Kafka messages without trusting their counts, and [`client`] speaks them.
//! - [`grpc`] holds the types of `lowmark.v1.Log`.
//! - [`http`] serves every listener but Kafka's.
//! - [`security`] holds TLS and SASL for all of them, on both sides.

pub mod client;
pub mod grpc;
pub mod guard;
pub mod http;
pub mod security;

/// The client id of the schema registry, by which fault rules tell its traffic from an application's.
pub const REGISTRY_CLIENT_ID: &str = "lowmark-registry";
