//! The routes for rules and the journal.

use axum::Json;
use axum::extract::State;
use kafka_protocol::ResponseError;
use serde_json::{Value, json};

use super::extract::{Body, Id, Params};
use super::wait_limit;
use crate::faults::{api_named, error_named};
use crate::{Entry, FaultStatus, Lab, LabError, Rule};

pub(super) async fn add(State(lab): State<Lab>, Body(rule): Body) -> Result<Json<Value>, LabError> {
    Ok(Json(json!({ "id": lab.add_fault(Rule::from_json(rule)?)? })))
}

pub(super) async fn list(State(lab): State<Lab>) -> Json<Vec<FaultStatus>> {
    Json(lab.faults().list())
}

pub(super) async fn show(
    State(lab): State<Lab>,
    Id(id): Id<u64>,
    query: Params,
) -> Result<Json<FaultStatus>, LabError> {
    query.allow_only(&["wait_hits", "timeout_ms"])?;
    let hits = query.number("wait_hits")?.unwrap_or(0);
    lab.faults().wait_for_hits(id, hits, wait_limit(&query)?).await.map(Json)
}

pub(super) async fn remove(State(lab): State<Lab>, Id(id): Id<u64>) -> Result<Json<FaultStatus>, LabError> {
    lab.faults().remove(id).map(Json)
}

pub(super) async fn clear(State(lab): State<Lab>) -> Json<Vec<FaultStatus>> {
    Json(lab.faults().clear())
}

struct Filter<'a> {
    api: Option<&'static str>,
    client_id: Option<&'a str>,
    broker: Option<i32>,
    topic: Option<&'a str>,
    partition: Option<i32>,
    error: Option<ResponseError>,
    fault: Option<u64>,
}

impl<'a> Filter<'a> {
    fn read(query: &'a Params) -> Result<Self, LabError> {
        Ok(Self {
            api: query.text("api").map(api_named).transpose()?,
            client_id: query.text("client_id"),
            broker: query.number("broker")?,
            topic: query.text("topic"),
            partition: query.number("partition")?,
            error: query.text("error").map(|name| error_named(&name.into())).transpose()?,
            fault: query.number("fault")?,
        })
    }

    fn admits(&self, entry: &Entry) -> bool {
        fn agrees<T: PartialEq>(wanted: Option<T>, found: Option<T>) -> bool {
            wanted.is_none() || wanted == found
        }
        agrees(self.api, Some(entry.api))
            && agrees(self.client_id, Some(&entry.client_id))
            && agrees(self.broker, entry.broker)
            && agrees(self.topic, entry.topic.as_deref())
            && agrees(self.partition, entry.partition)
            && agrees(self.error, entry.error)
            && agrees(self.fault, entry.fault)
    }
}

pub(super) async fn requests(State(lab): State<Lab>, query: Params) -> Result<Json<Vec<Entry>>, LabError> {
    query.allow_only(&[
        "api",
        "client_id",
        "broker",
        "topic",
        "partition",
        "error",
        "fault",
        "since",
        "limit",
        "wait_count",
        "timeout_ms",
    ])?;
    let (journal, filter) = (lab.faults().journal(), Filter::read(&query)?);
    let (limit, wanted) =
        (query.number("limit")?.unwrap_or(usize::MAX), query.number::<u16>("wait_count")?.unwrap_or(0));
    let (mut seen, mut found) = (query.number("since")?.unwrap_or(0), Vec::new());
    let gather = async {
        loop {
            let newest = journal.last_seq();
            let entries = journal.since(seen);
            seen = entries.last().map_or(newest.max(seen), |last| last.seq);
            found.extend(entries.into_iter().filter(|entry| filter.admits(entry)));
            if found.len() >= wanted.into() {
                return;
            }
            journal.wait_past(seen).await;
        }
    };
    let _ = tokio::time::timeout(wait_limit(&query)?, gather).await;
    Ok(Json(found.split_off(found.len().saturating_sub(limit))))
}
