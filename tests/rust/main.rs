//! Black-box tests of an embedded broker, in one binary so that it links once.

mod group_apis;
mod support;

mod connections;
mod crash;
mod docs;
mod embedding;
mod follower;
mod fuzz_checks;
mod grpc;
mod kafka_corners;
mod kill;
mod lab_faults;
mod lab_verbs;
mod log_apis;
mod own_client;
mod pipeline;
mod sasl;
mod service_tests;
mod transactions;
mod with_rskafka;
