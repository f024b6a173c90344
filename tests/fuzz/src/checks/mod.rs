//! One module per fuzz target: `check` panics when an input breaks an invariant, and `seeds` are sound inputs.
//!
//! `tests/rust/fuzz_checks.rs` compiles this folder too, so it may use only the root package's dependencies.

pub mod adapter;
pub mod batch;
pub mod coordinator_records;
pub mod jaas;
pub mod keys;
pub mod login;
pub mod payload;
pub mod properties;
pub mod records;
pub mod recovery;
pub mod request;
pub mod rules;
pub mod samples;
pub mod scenario;
pub mod schema;
pub mod schemas_records;
