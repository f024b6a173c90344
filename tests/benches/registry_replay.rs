//! How long a registry's first request takes, against just reading `_schemas` over gRPC, as the topic grows.
//!
//! `cargo bench --bench registry_replay [-- VERSIONS]`. It fails if a replay takes more than five times the read, or
//! if its cost per version doubles between a quarter of VERSIONS (100,000 by default) and all of them.

use std::error::Error;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::Request;
use lowmark::Broker;
use lowmark_net::http::{GrpcChannel, grpc_channel};
use lowmark_net::security::ClientSecurity;
use lowmark_proto::grpc::log_client::LogClient;
use lowmark_proto::grpc::{ConsumeRequest, CreateTopicRequest, ProduceRequest, Record};
use lowmark_registry::{LogEndpoint, Registry, RegistryConfig, SCHEMAS_TOPIC};
use serde_json::json;
use tower::ServiceExt;

const RUNS: usize = 9;
const RECORDS_PER_BATCH: usize = 100;
const MAX_RATIO: f64 = 5.0;

type Outcome<T> = Result<T, Box<dyn Error>>;

#[tokio::main]
async fn main() -> Outcome<()> {
    let most = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(100_000);
    println!("| versions | subjects | read (ms) | replay (ms) | ratio | replay per version (µs) |");
    println!("|--:|--:|--:|--:|--:|--:|");
    let mut misses = Vec::new();
    for per_subject in [10, 1, most] {
        let mut costs_us = Vec::new();
        for versions in [most / 4, most / 2, most] {
            let [read, replay] = measure(versions, per_subject).await?.map(|time| time.as_secs_f64() * 1e3);
            let (subjects, ratio, cost_us) =
                (versions.div_ceil(per_subject), replay / read, replay * 1e3 / versions as f64);
            println!("| {versions} | {subjects} | {read:.1} | {replay:.1} | {ratio:.2} | {cost_us:.2} |");
            costs_us.push(cost_us);
            if versions == most && (ratio > MAX_RATIO || cost_us > 2.0 * costs_us[0]) {
                misses.push(subjects);
            }
        }
    }
    if misses.is_empty() { Ok(()) } else { Err(format!("replay is too slow with {misses:?} subjects").into()) }
}

/// The median times of a bare read and of a replay, which take turns. Each opens its own connection.
async fn measure(versions: usize, per_subject: usize) -> Outcome<[Duration; 2]> {
    let broker = Broker::builder().start()?;
    let address = broker.rpc_addr().to_string();
    fill(&address, versions, per_subject).await?;
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..RUNS {
        times[0].push(time_read(&address, versions).await?);
        times[1].push(time_replay(&address, versions).await?);
    }
    Ok(times.map(|mut times| *times.select_nth_unstable(RUNS / 2).1))
}

fn connect(address: &str) -> Outcome<LogClient<GrpcChannel>> {
    Ok(LogClient::new(grpc_channel(address, &ClientSecurity::default())?))
}

async fn fill(address: &str, versions: usize, per_subject: usize) -> Outcome<()> {
    let mut log = connect(address)?;
    log.create_topic(CreateTopicRequest { topic: SCHEMAS_TOPIC.into(), partitions: 1, ..Default::default() }).await?;
    for first in (0..versions).step_by(RECORDS_PER_BATCH) {
        let records = (first..versions).take(RECORDS_PER_BATCH).map(|offset| record(offset, per_subject)).collect();
        log.produce(ProduceRequest { topic: SCHEMAS_TOPIC.into(), records, ..Default::default() }).await?;
    }
    Ok(())
}

fn record(offset: usize, per_subject: usize) -> Record {
    let (subject, version, id) = (format!("topic{}-value", offset / per_subject), offset % per_subject + 1, offset + 1);
    let fields = json!([
        {"name": "id", "type": "long"},
        {"name": "customer", "type": "string"},
        {"name": format!("note{id}"), "type": ["null", "string"], "default": null},
    ]);
    let schema = json!({"type": "record", "name": "Order", "namespace": "shop", "fields": fields}).to_string();
    let key =
        json!({"keytype": "SCHEMA", "subject": subject, "version": version, "magic": 1, "seq": offset, "node": 0});
    let value = json!({"subject": subject, "version": version, "id": id, "schema": schema, "deleted": false});
    Record { key: Some(key.to_string().into()), value: Some(value.to_string().into()), ..Record::default() }
}

async fn time_read(address: &str, versions: usize) -> Outcome<Duration> {
    let began = Instant::now();
    let (mut log, mut offset) = (connect(address)?, 0);
    while offset < versions as i64 {
        let request = ConsumeRequest { topic: SCHEMAS_TOPIC.into(), offset, ..Default::default() };
        offset = log.consume(request).await?.into_inner().next_offset;
    }
    Ok(began.elapsed())
}

/// From a new registry to its answer about the last schema in the log.
async fn time_replay(address: &str, versions: usize) -> Outcome<Duration> {
    let began = Instant::now();
    let endpoint = LogEndpoint::Rpc { address: address.into(), security: ClientSecurity::default() };
    let registry = Registry::new(RegistryConfig::default(), endpoint);
    let reply =
        registry.router().oneshot(Request::get(format!("/schemas/ids/{versions}")).body(Body::empty())?).await?;
    let elapsed = began.elapsed();
    if reply.status().is_success() {
        Ok(elapsed)
    } else {
        Err(format!("the registry answered {}", reply.status()).into())
    }
}
