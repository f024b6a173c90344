//! The wire formats of both doors.
//!
//! - [`guard`] decodes Kafka messages without trusting their counts.
//! - [`grpc`] holds the types of `lowmark.v1.Log`.

pub mod grpc;
pub mod guard;
