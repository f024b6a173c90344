//! A page of a partition's log as it is stored: markers, aborted records and those above the high watermark included.

use axum::Json;
use axum::extract::State;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lowmark_cluster::{OffsetOutOfRange, PartitionError};
use lowmark_records::{KafkaOffset, Outcome};
use serde_json::{Value, json};

use super::extract::{Params, Place};
use crate::records::Reader;
use crate::{Lab, LabError, ReadOptions, Stored, TopicRecord, Visibility};

const DEFAULT_RECORDS: usize = 100;
/// The most that `limit` can ask for.
const MAX_RECORDS: usize = 1000;
/// Unless `whole` is asked for, a longer key, value or header is cut; its `_size` field gives the whole length.
const MAX_SHOWN_BYTES: usize = 4096;
/// A record's further headers are left out.
const MAX_SHOWN_HEADERS: usize = 32;
/// A page ends early once it shows this much.
const MAX_PAGE_BYTES: usize = 4 << 20;

struct Page {
    max_shown_bytes: usize,
    max_shown_headers: usize,
    records: Vec<Value>,
    shown_bytes: usize,
}

pub(super) fn outcome_name(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Commit => "commit",
        Outcome::Abort => "abort",
    }
}

impl Page {
    /// Sets `name` to the text, or `name_base64` if it is not UTF-8.
    fn show(&mut self, object: &mut Value, name: &str, bytes: Option<&[u8]>) {
        let Some(bytes) = bytes else {
            object[name] = Value::Null;
            return;
        };
        match str::from_utf8(bytes) {
            Ok(text) => object[name] = text[..text.floor_char_boundary(self.max_shown_bytes)].into(),
            Err(_) => {
                object[format!("{name}_base64")] =
                    STANDARD.encode(&bytes[..bytes.len().min(self.max_shown_bytes)]).into()
            }
        }
        if bytes.len() > self.max_shown_bytes {
            object[format!("{name}_size")] = bytes.len().into();
        }
        self.shown_bytes += bytes.len().min(self.max_shown_bytes);
    }

    fn push(&mut self, record: &TopicRecord) {
        let Stored { batch, marker, is_aborted } = record.stored.expect("the log is read as it is stored");
        let mut view = json!({
            "offset": record.offset,
            "timestamp_ms": record.timestamp_ms,
            "batch": batch.base_offset.0,
            "leader_epoch": batch.leader_epoch,
            "codec": batch.codec().map(|codec| codec.name()).ok(),
            "producer_id": batch.producer().map(|producer| producer.id),
            "transactional": batch.is_transactional(),
            "marker": marker.map(outcome_name),
        });
        if is_aborted {
            view["aborted"] = true.into();
        }
        let (key, value) =
            if marker.is_some() { (None, None) } else { (record.key.as_deref(), record.value.as_deref()) };
        self.show(&mut view, "key", key);
        self.show(&mut view, "value", value);
        let mut headers = Vec::new();
        for header in record.headers.iter().take(self.max_shown_headers) {
            let mut shown = json!({});
            self.show(&mut shown, "key", Some(&header.key));
            self.show(&mut shown, "value", header.value.as_deref());
            headers.push(shown);
        }
        view["headers"] = headers.into();
        self.records.push(view);
    }
}

pub(super) async fn list(
    State(lab): State<Lab>,
    Place(topic, partition): Place,
    query: Params,
) -> Result<Json<Value>, LabError> {
    query.allow_only(&["offset", "limit", "whole"])?;
    let partition = lab.partition(&topic, partition)?;
    let limit = query.number("limit")?.unwrap_or(DEFAULT_RECORDS);
    if !(1..=MAX_RECORDS).contains(&limit) {
        return Err(LabError::field("limit", format!("expected 1 to {MAX_RECORDS}")));
    }
    let bounds = partition.bounds();
    let mut next = query.number("offset")?.map_or(bounds.start, KafkaOffset);
    if !(bounds.start..=bounds.end).contains(&next) {
        let range = OffsetOutOfRange { requested: next, start: bounds.start, end: bounds.end };
        return Err(PartitionError::OutOfRange(range).into());
    }
    let options = ReadOptions { visibility: Visibility::Stored, ..ReadOptions::default() };
    let _turn = lab.build_turn().await;
    let mut reader = Reader::new(&lab, &options);
    let (max_shown_bytes, max_shown_headers) =
        if query.flag("whole")? { (usize::MAX, usize::MAX) } else { (MAX_SHOWN_BYTES, MAX_SHOWN_HEADERS) };
    let mut page = Page { max_shown_bytes, max_shown_headers, records: Vec::new(), shown_bytes: 0 };
    'reading: while page.records.len() < limit
        && let Some(records) = reader.step(&partition, &mut next, bounds.end, limit - page.records.len()).await?
    {
        for record in records {
            if page.shown_bytes >= MAX_PAGE_BYTES {
                next = KafkaOffset(record.offset);
                break 'reading;
            }
            page.push(&record);
        }
    }
    Ok(Json(json!({ "records": page.records, "next_offset": next.0 })))
}
