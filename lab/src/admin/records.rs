//! A page of a partition's log as it is stored: markers, aborted records and those above the high watermark included.

use axum::Json;
use axum::extract::State;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lowmark_cluster::{Isolation, PartitionError};
use lowmark_records::{BatchError, BatchHeader, KafkaOffset, Outcome, RecordView, batches};
use serde_json::{Value, json};

use super::extract::{Params, Place};
use crate::{Lab, LabError};

const DEFAULT_RECORDS: usize = 100;
/// The most that `limit` can ask for.
const MAX_RECORDS: usize = 1000;
/// A longer key, value or header is cut; its `_size` field gives the whole length.
const MAX_SHOWN_BYTES: usize = 4096;
/// A record's further headers are left out.
const MAX_SHOWN_HEADERS: usize = 32;
/// A page ends early once it shows this much.
const MAX_PAGE_BYTES: usize = 4 << 20;
const READ_BYTES: usize = 1 << 20;

struct Page {
    records: Vec<Value>,
    next: KafkaOffset,
    limit: usize,
    shown_bytes: usize,
}

impl Page {
    fn is_full(&self) -> bool {
        self.records.len() >= self.limit || self.shown_bytes >= MAX_PAGE_BYTES
    }

    /// Sets `name` to the text, or `name_base64` if it is not UTF-8.
    fn show(&mut self, object: &mut Value, name: &str, bytes: Option<&[u8]>) {
        let Some(bytes) = bytes else { return object[name] = Value::Null };
        match str::from_utf8(bytes) {
            Ok(text) => object[name] = text[..text.floor_char_boundary(MAX_SHOWN_BYTES)].into(),
            Err(_) => {
                object[format!("{name}_base64")] = STANDARD.encode(&bytes[..bytes.len().min(MAX_SHOWN_BYTES)]).into()
            }
        }
        if bytes.len() > MAX_SHOWN_BYTES {
            object[format!("{name}_size")] = bytes.len().into();
        }
        self.shown_bytes += bytes.len().min(MAX_SHOWN_BYTES);
    }

    fn push(&mut self, batch: &BatchHeader, marker: Option<Outcome>, record: &RecordView<'_>) {
        let mut view = json!({
            "offset": record.offset.0,
            "timestamp_ms": record.timestamp_ms,
            "batch": batch.base_offset.0,
            "leader_epoch": batch.leader_epoch,
            "codec": batch.codec().map(|codec| codec.name()).ok(),
            "producer_id": batch.producer().map(|producer| producer.id),
            "transactional": batch.is_transactional(),
            "marker": marker.map(|outcome| if outcome == Outcome::Commit { "commit" } else { "abort" }),
        });
        self.show(&mut view, "key", record.key.filter(|_| marker.is_none()));
        self.show(&mut view, "value", record.value.filter(|_| marker.is_none()));
        let headers = record.headers().take(MAX_SHOWN_HEADERS).map(|(key, value)| {
            let mut header = json!({});
            self.show(&mut header, "key", Some(key));
            self.show(&mut header, "value", value);
            header
        });
        view["headers"] = headers.collect();
        self.records.push(view);
        self.next = record.offset + 1;
    }

    fn take_in(mut self, bytes: &[u8]) -> Result<Self, BatchError> {
        for batch in batches(bytes) {
            let batch = batch?;
            let marker = batch.marker()?.map(|marker| marker.outcome);
            batch.for_each_record(|record| {
                if record.offset >= self.next && !self.is_full() {
                    self.push(&batch.header, marker, &record);
                }
            })?;
            if self.is_full() {
                break;
            }
            self.next = self.next.max(batch.header.next_offset());
        }
        Ok(self)
    }
}

pub(super) async fn list(
    State(lab): State<Lab>,
    Place(topic, partition): Place,
    query: Params,
) -> Result<Json<Value>, LabError> {
    query.allow_only(&["offset", "limit"])?;
    let (cluster, partition) = (lab.cluster(), lab.partition(&topic, partition)?);
    let limit = query.number("limit")?.unwrap_or(DEFAULT_RECORDS);
    if !(1..=MAX_RECORDS).contains(&limit) {
        return Err(LabError::field("limit", format!("expected 1 to {MAX_RECORDS}")));
    }
    let next = query.number("offset")?.map_or_else(|| partition.bounds().start, KafkaOffset);
    let mut page = Page { records: Vec::new(), next, limit, shown_bytes: 0 };
    while !page.is_full() {
        let (from, served) = (page.next, cluster.read(&partition, page.next, READ_BYTES, Isolation::Replica).await?);
        let bytes = served.records.load().map_err(PartitionError::from)?;
        let taken = cluster.computing(move || page.take_in(&bytes)).await;
        page =
            taken.map_err(|error| LabError::Failed(format!("the log cannot be read from offset {from}: {error}")))?;
        if page.next == from || page.next >= served.bounds.end {
            break;
        }
    }
    Ok(Json(json!({ "records": page.records, "next_offset": page.next.0 })))
}
