//! A Confluent-compatible schema registry that keeps its state in a log and survives that log's truncation.
//!
//! - `log` reaches the log, over gRPC or the Kafka protocol; `record` is the format of what it holds.
//! - `state` is what the records add up to, `replica` adds whether any were missed, and `reader` feeds it.
//! - `session` shares one replay, and each later read of the log, among the requests that wait for it.
//! - `plan` holds the API's rules, which turn a request into records; `writer` lands them in sequence.
//! - `floor` keeps ids from being issued twice, and `checkpoint` makes truncation lossless.
//! - `routes` is the REST API.

mod checkpoint;
mod config;
mod error;
mod floor;
mod fuzz;
mod ids;
mod log;
mod lookup;
mod metrics;
mod model;
mod parser;
mod plan;
mod reader;
mod record;
mod registry;
mod replica;
mod routes;
mod session;
#[cfg(test)]
mod simulation;
mod state;
mod status;
mod writer;

pub use config::{LogEndpoint, RegistryConfig, SETTINGS, SettingError, Transport, TruncationPolicy};
pub use error::RegistryError;
#[doc(hidden)]
pub use fuzz::fuzz_records;
pub use log::{ID_FLOOR_TOPIC, SCHEMAS_TOPIC};
pub use lookup::{RegisteredSchema, SchemaKey, SubjectVersion};
pub use plan::register::{Registration, SchemaRequest};
pub use registry::{Registry, SubjectSummary};
