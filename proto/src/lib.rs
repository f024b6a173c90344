//! The wire formats of Kafka and gRPC.
//!
//! - [`guard`] decodes Kafka messages without trusting their counts.
//! - [`adapter`] rewrites the API versions that the codec lacks.
//! - [`grpc`] holds the types of `lowmark.v1.Log`.

pub mod adapter;
pub mod grpc;
pub mod guard;
