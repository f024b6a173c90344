//! The routes that only look.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use lowmark_cluster::config::Overrides;
use lowmark_cluster::{BrokerId, Partition, Topic};
use lowmark_registry::SubjectSummary;
use serde::Serialize;
use serde_json::{Value, json};

use super::extract::{Name, Params, Place};
use super::wait_limit;
use crate::{Lab, LabError, Why};

#[derive(Serialize)]
pub(super) struct TopicView {
    name: String,
    id: String,
    internal: bool,
    /// Those that were set on the topic.
    configs: Overrides,
    partitions: Vec<PartitionView>,
}

#[derive(Serialize)]
pub(super) struct PartitionView {
    partition: i32,
    leader: Option<BrokerId>,
    leader_epoch: i32,
    replicas: Vec<BrokerId>,
    start_offset: i64,
    last_stable_offset: i64,
    high_watermark: i64,
    end_offset: i64,
    size_bytes: u64,
    segments: Vec<SegmentView>,
}

#[derive(Serialize)]
struct SegmentView {
    base_offset: i64,
    next_offset: i64,
    size_bytes: u64,
}

impl TopicView {
    pub fn of(topic: &Topic) -> Self {
        Self {
            name: topic.name.to_string(),
            id: topic.id.to_string(),
            internal: topic.is_internal(),
            configs: topic.config.overrides.clone(),
            partitions: topic.partitions.iter().map(|partition| PartitionView::of(partition)).collect(),
        }
    }
}

impl PartitionView {
    pub fn of(partition: &Partition) -> Self {
        let (leader, bounds) = (partition.leader(), partition.bounds());
        let segments = partition.segments().into_iter().map(|segment| SegmentView {
            base_offset: segment.base.0,
            next_offset: segment.next.0,
            size_bytes: segment.size_bytes,
        });
        Self {
            partition: partition.index(),
            leader: leader.broker,
            leader_epoch: leader.epoch,
            replicas: partition.replicas().to_vec(),
            start_offset: bounds.start.0,
            last_stable_offset: bounds.last_stable.0,
            high_watermark: bounds.high_watermark.0,
            end_offset: bounds.end.0,
            size_bytes: partition.size_bytes(),
            segments: segments.collect(),
        }
    }
}

pub(super) async fn metrics(State(lab): State<Lab>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], lab.metrics())
}

pub(super) async fn cluster(State(lab): State<Lab>) -> Json<Value> {
    let (cluster, membership, now) = (lab.cluster(), lab.cluster().membership(), lab.cluster().clock().now());
    let brokers = cluster.broker_ids().zip(lab.kafka().addresses());
    let brokers = brokers.map(|(id, address)| json!({ "id": id, "address": address, "up": membership.is_up(id) }));
    Json(json!({
        "cluster_id": cluster.id(),
        "version": env!("CARGO_PKG_VERSION"),
        "brokers": brokers.collect::<Value>(),
        "coordinator": membership.coordinator,
        "follower": cluster.is_follower(),
        "registry_replayed": lab.registry().has_replayed(),
        "now_ms": now.ms(),
        "advance_ms": now.advance_ms,
    }))
}

pub(super) async fn topics(State(lab): State<Lab>) -> Json<Vec<TopicView>> {
    Json(lab.cluster().topics().iter().map(|topic| TopicView::of(topic)).collect())
}

pub(super) async fn topic(State(lab): State<Lab>, Name(name): Name) -> Result<Json<TopicView>, LabError> {
    let topic = lab.cluster().topic(&name).ok_or_else(|| LabError::NotFound(format!("there is no topic {name:?}")))?;
    Ok(Json(TopicView::of(&topic)))
}

pub(super) async fn partition(
    State(lab): State<Lab>,
    Place(topic, index): Place,
    query: Params,
) -> Result<Json<Value>, LabError> {
    query.allow_only(&["wait_parked", "timeout_ms"])?;
    let (partition, journal) = (lab.partition(&topic, index)?, lab.faults().journal());
    let parked = if query.flag("wait_parked")? {
        tokio::time::timeout(wait_limit(&query)?, journal.wait_parked(&topic, index)).await.unwrap_or_default()
    } else {
        journal.parked(&topic, index)
    };
    let mut view = json!(PartitionView::of(&partition));
    view["parked"] = parked.iter().map(|poll| json!({ "client_id": poll.client_id, "offset": poll.offset })).collect();
    Ok(Json(view))
}

pub(super) async fn why(State(lab): State<Lab>) -> Result<Json<Why>, LabError> {
    lab.why().await.map(Json)
}

pub(super) async fn subjects(State(lab): State<Lab>) -> Result<Json<Vec<SubjectSummary>>, LabError> {
    lab.subjects().await.map(Json)
}
