//! The page's list of records: a window on one partition, or what a search of the topic finds.

use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use lowmark_cluster::{Partition, Topic};
use lowmark_records::KafkaOffset;
use serde::Serialize;
use serde_json::{Value, json};

use super::partitions::{commits_in, named};
use super::record_view::{Extent, record_view};
use super::{Reply, required, version_of};
use crate::admin::extract::Params;
use crate::records::Reader;
use crate::{Lab, LabError, Position, ReadOptions, RecordFilter, RecordPart, SchemaCodecs, TopicRecord, Visibility};

const PAGE_SIZE: usize = 25;
/// A search answers after this long with what it has found, and says where to go on.
const SEARCH_TIME: Duration = Duration::from_secs(3);
/// A search of a topic up to this size is run again as records arrive.
const LIVE_SEARCH_BYTES: u64 = 4 << 20;
/// A record's dialog names this many groups.
const MAX_GROUPS: usize = 50;

/// `lab/page/replies.d.ts` says what each field means.
#[derive(Default, Serialize)]
pub(super) struct Records {
    version: String,
    records: Vec<Value>,
    has_schema: bool,
    older: Option<i64>,
    newer: Option<i64>,
    before: Option<i64>,
    marked: Option<i64>,
    resume: Option<String>,
    notice: Option<String>,
}

/// Reads one partition as it is stored, without decoding.
struct Log<'a> {
    lab: &'a Lab,
    partition: &'a Partition,
}

impl Log<'_> {
    /// Returns the first `count` records from `from` up to `before`.
    async fn first(&self, from: i64, before: i64, count: usize) -> Result<Vec<TopicRecord>, LabError> {
        let options = ReadOptions { visibility: Visibility::Stored, ..ReadOptions::default() };
        let mut reader = Reader::new(self.lab, &options);
        let mut next = KafkaOffset(from);
        let mut records = Vec::new();
        while records.len() < count
            && let Some(more) =
                reader.step(self.partition, &mut next, KafkaOffset(before), count - records.len()).await?
        {
            records.extend(more);
        }
        Ok(records)
    }

    /// Returns the last `count` records from `start` up to `before`, the newest first.
    ///
    /// A log is only read forwards, and compaction leaves gaps of any length. So this steps back by a span that doubles
    /// across a gap, and shrinks where it would take in too many records.
    async fn last(&self, start: i64, mut before: i64, count: usize) -> Result<Vec<TopicRecord>, LabError> {
        let too_many = 2 * count;
        let mut span = count as i64;
        let mut records = Vec::new();
        while records.len() < count && before > start {
            let from = start.max(before.saturating_sub(span));
            let found = self.first(from, before, too_many).await?;
            if let Some(reached) = found.get(too_many - 1) {
                span = ((before - reached.offset) / 2).max(count as i64);
            } else {
                records.extend(found.into_iter().rev());
                before = from;
                span = span.saturating_mul(2);
            }
        }
        records.truncate(count);
        Ok(records)
    }
}

/// The page never waits for the registry's log, which a rule may be holding.
fn codecs(lab: &Lab) -> SchemaCodecs {
    SchemaCodecs::from_memory(lab.registry().clone())
}

async fn window(lab: &Lab, partition: &Partition, query: &Params) -> Result<Records, LabError> {
    let log = Log { lab, partition };
    let bounds = partition.bounds();
    let (start, end) = (bounds.start.0, bounds.end.0);
    let mut page = Records::default();
    let mut before = query.number("before")?.unwrap_or(end);
    if let Some(from) = query.number("from")? {
        before = log.first(from, end, PAGE_SIZE).await?.get(PAGE_SIZE - 1).map_or(end, |last| last.offset + 1);
    }
    if let Some(sought) = query.number("at")? {
        let following = log.first(sought, end, PAGE_SIZE / 2).await?;
        before = following.get(PAGE_SIZE / 2 - 1).map_or(end, |last| last.offset + 1);
        page.marked = following.first().map(|record| record.offset);
        page.notice = match page.marked {
            Some(found) if found == sought => None,
            _ if sought < start => Some(format!("Offset {sought} has been deleted: the log starts at {start}.")),
            _ if sought >= end => Some(format!("There is no offset {sought} yet: the next record gets {end}.")),
            _ => Some(format!("Compaction has removed the record at offset {sought}.")),
        };
    }
    // While the user is at work in the list, it keeps its end.
    let before = query.number("hold")?.unwrap_or(before).clamp(start, end);
    let mut records = log.last(start, before, PAGE_SIZE + 1).await?;
    if records.len() > PAGE_SIZE {
        records.pop();
        page.older = records.last().map(|oldest| oldest.offset);
    }
    page.before = Some(before);
    page.newer = (before < end).then_some(before);
    let mut codecs = codecs(lab);
    while !records.is_empty() {
        let decoded = codecs.decode_some(&mut records).await?;
        page.records.extend(decoded.iter().map(|record| record_view(record, bounds, Extent::Row)));
    }
    Ok(page)
}

async fn search(lab: &Lab, topic: &Topic, text: &str, query: &Params) -> Result<Records, LabError> {
    let mut filter = RecordFilter::default();
    let field = match query.text("in") {
        Some("key") => &mut filter.key,
        Some("value") => &mut filter.value,
        Some("header") => &mut filter.header,
        _ => &mut filter.search,
    };
    *field = Some(text.into());
    let from = query.text("resume").map(str::parse).transpose().map_err(|cause| LabError::field("resume", cause))?;
    let options = ReadOptions { from, visibility: Visibility::Stored, decode: true, filter, ..ReadOptions::default() };
    let mut reader = Reader::with_codecs(lab, &options, codecs(lab));
    let began = Instant::now();
    let mut page = Records::default();
    for (partition, mut next) in options.starts(topic)? {
        let bounds = partition.bounds();
        while let Some(found) = reader.step(&partition, &mut next, bounds.end, PAGE_SIZE).await? {
            let mut found = found.iter().filter(|record| record.stored.is_some_and(|stored| stored.marker.is_none()));
            let room = PAGE_SIZE - page.records.len();
            page.records.extend(found.by_ref().take(room).map(|record| record_view(record, bounds, Extent::Row)));
            let unshown = found.next().map(|record| record.offset);
            if unshown.is_some() || began.elapsed() > SEARCH_TIME {
                let stop = Position { partition: partition.index(), offset: unshown.unwrap_or(next.0) };
                page.notice =
                    Some(format!("The search has reached partition {}, offset {}.", stop.partition, stop.offset));
                page.resume = Some(stop.to_string());
                return Ok(page);
            }
        }
    }
    Ok(page)
}

/// Sums up what a list of these partitions' records depends on.
fn log_state(partitions: &[&Partition], follows_writes: bool) -> Vec<[i64; 6]> {
    let state = |partition: &&Partition| {
        let bounds = partition.bounds();
        let (epoch, size) = (partition.leader().epoch.into(), partition.size_bytes() as i64);
        if follows_writes {
            [bounds.start.0, epoch, bounds.last_stable.0, bounds.high_watermark.0, bounds.end.0, size]
        } else {
            [bounds.start.0, epoch, 0, 0, 0, 0]
        }
    };
    partitions.iter().map(state).collect()
}

pub(super) async fn list(State(lab): State<Lab>, query: Params) -> Reply<Option<Records>> {
    let (topic, partition) = named(&lab, &query)?;
    let state = match query.text("search") {
        None => log_state(&[&partition], true),
        Some(_) => {
            let all: Vec<&Partition> = topic.partitions.iter().map(|partition| &**partition).collect();
            log_state(&all, all.iter().map(|partition| partition.size_bytes()).sum::<u64>() <= LIVE_SEARCH_BYTES)
        }
    };
    let schema = lab.registry().known_latest_id(&RecordPart::Value.subject(&topic.name)).await;
    let known_schemas = lab.registry().known_version_count().await;
    let version = version_of((topic.id, state, query.text("hold"), known_schemas, schema));
    if query.text("version") == Some(&version) {
        return Ok(Json(None));
    }
    let _turn = lab.build_turn().await;
    let page = match query.text("search") {
        None => window(&lab, &partition, &query).await?,
        Some(text) => search(&lab, &topic, text, &query).await?,
    };
    Ok(Json(Some(Records { version, has_schema: schema.is_some(), ..page })))
}

pub(super) async fn show(State(lab): State<Lab>, query: Params) -> Reply {
    let position = required("position", query.text("position"))?.parse();
    let Position { partition, offset } = position.map_err(|cause| LabError::field("position", cause))?;
    let partition = lab.partition(required("topic", query.text("topic"))?, partition)?;
    let _turn = lab.build_turn().await;
    let mut found = Log { lab: &lab, partition: &partition }.first(offset, offset.saturating_add(1), 1).await?;
    let record = codecs(&lab).decode_some(&mut found).await?.pop();
    let record = record.ok_or_else(|| LabError::NotFound(format!("The log holds no record at offset {offset}.")))?;
    let mut commits = commits_in(&lab, &[&partition]).await.remove(0);
    commits.truncate(MAX_GROUPS);
    Ok(Json(json!({ "record": record_view(&record, partition.bounds(), Extent::Whole), "commits": commits })))
}
