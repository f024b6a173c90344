//! The groups that are on screen, with their lag.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use lowmark_cluster::Partition;
use lowmark_records::KafkaOffset;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Listing, Reply, filter_text, required};
use crate::admin::extract::Params;
use crate::{GroupView, Lab, LabError};

const GROUPS_PER_PAGE: usize = 20;
const PARTITIONS_PER_PAGE: usize = 50;
const MAX_MEMBERS: usize = 50;
/// Counting a partition's lag reads its log. One answer does that for this many, and subtracts offsets for the rest.
const MAX_COUNTED_PARTITIONS: usize = 100;

#[derive(Clone, Copy, Default, Serialize)]
struct Lag {
    records: u64,
    is_estimate: bool,
}

/// A partition that a group has been assigned, or has committed in.
struct Reading<'a> {
    partition: Arc<Partition>,
    committed: Option<i64>,
    client_id: Option<&'a str>,
}

fn readings<'a>(lab: &Lab, group: &'a GroupView) -> Vec<Reading<'a>> {
    let mut places = BTreeMap::<_, (Option<i64>, Option<&str>)>::new();
    for offset in &group.offsets {
        places.entry((&offset.topic, offset.partition)).or_default().0 = Some(offset.offset);
    }
    for member in &group.members {
        for assigned in &member.partitions {
            places.entry((&assigned.topic, assigned.partition)).or_default().1 = Some(&member.client_id);
        }
    }
    let readings = places.into_iter().filter_map(|((topic, index), (committed, client_id))| {
        // An assignment can outlive its topic.
        Some(Reading { partition: lab.cluster().partition(topic, index).ok()?, committed, client_id })
    });
    readings.collect()
}

struct LagCounter<'a> {
    lab: &'a Lab,
    counted: usize,
}

impl LagCounter<'_> {
    async fn lag(&mut self, reading: &Reading<'_>) -> Result<Lag, LabError> {
        let bounds = reading.partition.bounds();
        let from = bounds.start.max(KafkaOffset(reading.committed.unwrap_or(0)));
        if from >= bounds.high_watermark {
            return Ok(Lag::default());
        }
        if self.counted == MAX_COUNTED_PARTITIONS {
            return Ok(Lag { records: bounds.high_watermark.0.abs_diff(from.0), is_estimate: true });
        }
        self.counted += 1;
        Ok(Lag { records: self.lab.records_from(&reading.partition, from).await?, is_estimate: false })
    }
}

pub(super) async fn list(State(lab): State<Lab>, query: Params) -> Reply<Listing<Value>> {
    let filter = filter_text(&query);
    let _turn = lab.build_turn().await;
    let mut ids = lab.group_ids().await?;
    ids.retain(|id| id.to_lowercase().contains(&filter));
    let listing = Listing::new(ids, &query, GROUPS_PER_PAGE)?;
    let mut counter = LagCounter { lab: &lab, counted: 0 };
    let mut rows = Vec::new();
    for id in &listing.rows {
        let Some(group) = lab.find_group(id).await? else { continue };
        let mut total: Option<Lag> = None;
        for reading in readings(&lab, &group) {
            let lag = counter.lag(&reading).await?;
            let total = total.get_or_insert_default();
            total.records += lag.records;
            total.is_estimate |= lag.is_estimate;
        }
        rows.push(json!({
            "id": id,
            "state": group.state,
            "member_count": group.members.len(),
            "has_commits": !group.offsets.is_empty(),
            "lag": total,
        }));
    }
    Ok(Json(listing.with_rows(rows)))
}

pub(super) async fn show(State(lab): State<Lab>, query: Params) -> Reply {
    let _turn = lab.build_turn().await;
    let group = lab.find_group(required("id", query.text("id"))?).await?;
    let group = group.ok_or_else(|| LabError::NotFound("The group that was open no longer exists.".into()))?;
    let listing = Listing::new(readings(&lab, &group), &query, PARTITIONS_PER_PAGE)?;
    let mut counter = LagCounter { lab: &lab, counted: 0 };
    let mut rows = Vec::new();
    for reading in &listing.rows {
        let lag = counter.lag(reading).await?;
        let bounds = reading.partition.bounds();
        rows.push(json!({
            "topic": &**reading.partition.topic(),
            "partition": reading.partition.index(),
            "client_id": reading.client_id,
            "committed": reading.committed,
            "start_offset": bounds.start.0,
            "high_watermark": bounds.high_watermark.0,
            "lag": lag,
        }));
    }
    let members = group.members.iter().take(MAX_MEMBERS).map(
        |member| json!({ "id": member.id, "client_id": member.client_id, "partition_count": member.partitions.len() }),
    );
    Ok(Json(json!({
        "type": group.kind,
        "generation": group.generation,
        "members": members.collect::<Value>(),
        "member_count": group.members.len(),
        "partitions": listing.with_rows(rows),
    })))
}
