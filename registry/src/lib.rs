//! A Confluent-compatible schema registry that keeps its state in a log and survives that log's truncation.
//!
//! - `log` reaches the log, over gRPC or the Kafka protocol; `record` is the format of what it holds.
//! - `state` is what the records add up to, and `query` reads it. `replica` adds whether any were missed, `sequence`
//!   says which of them count, and `reader` feeds them in.
//! - `context` is the naming of subjects, and `contract` a schema's metadata and rules.
//! - `session` shares one replay, and each later read of the log, among the requests that wait for it.
//! - `plan` holds the API's rules, which turn a request into records; `writer` lands them in sequence.
//! - `floor` keeps ids from being issued twice, and `checkpoint` makes truncation lossless.
//! - `routes` is the REST API.

mod checkpoint;
mod config;
mod context;
mod contract;
mod error;
mod floor;
mod fuzz;
mod ids;
mod limits;
mod log;
mod lookup;
mod metrics;
mod model;
mod parser;
mod plan;
mod query;
mod reader;
mod record;
mod registry;
mod replica;
mod routes;
mod sequence;
mod session;
#[cfg(test)]
mod simulation;
mod state;
mod status;
mod topic_check;
mod writer;

pub use config::{LogEndpoint, RegistryConfig, SETTINGS, SettingError, Transport, TruncationPolicy};
pub use error::RegistryError;
#[doc(hidden)]
pub use fuzz::fuzz_records;
pub use log::{ID_FLOOR_TOPIC, SCHEMAS_TOPIC};
pub use lookup::{RegisteredSchema, SchemaKey, SubjectVersion};
pub use plan::candidate::SchemaRequest;
pub use plan::register::Registration;
pub use registry::{Registry, SubjectSummary};
