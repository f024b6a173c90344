//! Black-box tests of an embedded broker, in one binary so that it links once.

mod group_apis;
mod support;

mod connections;
mod embedding;
mod log_apis;
mod transactions;
mod grpc;
mod sasl;
mod with_rskafka;
