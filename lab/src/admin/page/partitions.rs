//! The partitions that are on screen, with their bounds and the groups' commits in them.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use lowmark_cluster::{Partition, Topic};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Listing, Reply, filter_text, required};
use crate::admin::extract::Params;
use crate::{Lab, LabError};

const PAGE_SIZE: usize = 50;
/// More segments than this would not be told apart on one bar, nor more commits read beneath it.
const MAX_SEGMENTS: usize = 60;
const MAX_COMMITS: usize = 12;

#[derive(Serialize)]
pub(super) struct Commit {
    group: String,
    offset: i64,
}

/// Returns the groups' commits in each of `partitions`. It finds none while the coordinator is away.
pub(super) async fn commits_in(lab: &Lab, partitions: &[&Partition]) -> Vec<Vec<Commit>> {
    let places: Vec<_> = partitions.iter().map(|partition| (&**partition.topic(), partition.index())).collect();
    let mut commits: Vec<Vec<Commit>> = partitions.iter().map(|_| Vec::new()).collect();
    for (group, index, offset) in lab.kafka().groups().committed_in(&places).await.unwrap_or_default() {
        commits[index].push(Commit { group, offset });
    }
    commits
}

fn log_view(topic: &Topic, partition: &Partition, mut commits: Vec<Commit>) -> Value {
    let leader = partition.leader();
    let bounds = partition.bounds();
    let segments = partition.segments();
    let drawn = segments.iter().step_by(segments.len().div_ceil(MAX_SEGMENTS).max(1));
    let segment_starts = drawn.map(|segment| segment.base.0).filter(|&base| base > bounds.start.0);
    let commit_count = commits.len();
    // Those outside the log matter most.
    commits.sort_by_key(|commit| ((bounds.start.0..=bounds.end.0).contains(&commit.offset), commit.offset));
    commits.truncate(MAX_COMMITS);
    json!({
        "topic": &*topic.name,
        "topic_id": topic.id,
        "partition": partition.index(),
        "leader": leader.broker,
        "leader_epoch": leader.epoch,
        "start_offset": bounds.start.0,
        "last_stable_offset": bounds.last_stable.0,
        "high_watermark": bounds.high_watermark.0,
        "end_offset": bounds.end.0,
        "size_bytes": partition.size_bytes(),
        "segment_starts": segment_starts.collect::<Value>(),
        "commits": commits,
        "commit_count": commit_count,
    })
}

/// The filter is part of a topic's name, which `/PARTITION` may follow.
pub(super) async fn list(State(lab): State<Lab>, query: Params) -> Reply<Listing<Value>> {
    let filter = filter_text(&query);
    let (name, index) = filter.split_once('/').unwrap_or((&filter, ""));
    let topics = if query.flag("internal")? { lab.cluster().topics() } else { lab.user_topics() };
    let mut matching: Vec<(&Topic, &Partition)> = Vec::new();
    for topic in topics.iter().filter(|topic| name.is_empty() || topic.name.to_lowercase().contains(name)) {
        let wanted = topic.partitions.iter().filter(|one| index.is_empty() || index.parse() == Ok(one.index()));
        matching.extend(wanted.map(|partition| (&**topic, &**partition)));
    }
    let listing = Listing::new(matching, &query, PAGE_SIZE)?;
    let partitions: Vec<_> = listing.rows.iter().map(|&(_, partition)| partition).collect();
    let rows = listing.rows.iter().zip(commits_in(&lab, &partitions).await);
    Ok(Json(listing.with_rows(rows.map(|((topic, partition), commits)| log_view(topic, partition, commits)).collect())))
}

/// Finds the partition that the query's `topic` and `partition` name.
pub(super) fn named(lab: &Lab, query: &Params) -> Result<(Arc<Topic>, Arc<Partition>), LabError> {
    let topic = lab.existing_topic(required("topic", query.text("topic"))?)?;
    let partition = lab.partition(&topic.name, query.number("partition")?.unwrap_or(0))?;
    Ok((topic, partition))
}

pub(super) async fn show(State(lab): State<Lab>, query: Params) -> Reply {
    let (topic, partition) = named(&lab, &query)?;
    let commits = commits_in(&lab, &[&partition]).await.remove(0);
    Ok(Json(log_view(&topic, &partition, commits)))
}
