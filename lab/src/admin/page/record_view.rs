//! A record as the page shows it.

use lowmark_cluster::Bounds;
use serde::Serialize;
use serde_json::{Value, json};

use crate::admin::records::outcome_name;
use crate::{RecordPart, TopicRecord};

/// A row of the list shows this much of a key, value or header, and this many headers.
const ROW_TEXT_BYTES: usize = 300;
const ROW_BINARY_BYTES: usize = 32;
const ROW_HEADERS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Row,
    Whole,
}

/// A key, a value, or half of a header.
#[derive(Default, Serialize)]
struct ContentView {
    text: String,
    size_bytes: usize,
    is_cut: bool,
    is_binary: bool,
    number: Option<String>,
    schema_id: Option<i32>,
    error: Option<String>,
}

impl ContentView {
    fn of_text(text: &str, extent: Extent) -> Self {
        let end = if extent == Extent::Row { text.floor_char_boundary(ROW_TEXT_BYTES) } else { text.len() };
        Self { text: text[..end].into(), size_bytes: text.len(), is_cut: end < text.len(), ..Self::default() }
    }

    /// Bytes count as text only if all of them would be seen.
    fn of_bytes(bytes: &[u8], extent: Extent) -> Self {
        if let Ok(text) = str::from_utf8(bytes)
            && text.chars().all(|c| !c.is_control() || matches!(c, '\t' | '\n' | '\r'))
        {
            return Self::of_text(text, extent);
        }
        let end = if extent == Extent::Row { bytes.len().min(ROW_BINARY_BYTES) } else { bytes.len() };
        let mut text = String::with_capacity(3 * end);
        for byte in &bytes[..end] {
            text.extend([byte >> 4, byte & 0xf].into_iter().filter_map(|digit| char::from_digit(digit.into(), 16)));
            text.push(' ');
        }
        text.pop();
        let long = bytes.try_into().map(i64::from_be_bytes);
        let number = long.or(bytes.try_into().map(|int| i32::from_be_bytes(int).into()));
        let number = number.ok().map(|number| number.to_string());
        Self { text, size_bytes: bytes.len(), is_cut: end < bytes.len(), is_binary: true, number, ..Self::default() }
    }

    fn of_part(record: &TopicRecord, part: RecordPart, extent: Extent) -> Option<Self> {
        let bytes = record.bytes(part)?;
        Some(match record.decoded(part) {
            None => Self::of_bytes(bytes, extent),
            Some(Err(cause)) => Self { error: Some(cause.clone()), ..Self::of_bytes(bytes, extent) },
            Some(Ok(decoded)) => {
                let json = if extent == Extent::Row { decoded.json.to_string() } else { format!("{:#}", decoded.json) };
                Self { size_bytes: bytes.len(), schema_id: Some(decoded.schema_id), ..Self::of_text(&json, extent) }
            }
        })
    }
}

pub(super) fn record_view(record: &TopicRecord, bounds: Bounds, extent: Extent) -> Value {
    let stored = record.stored.expect("the page reads the log as it is stored");
    let status = if stored.is_aborted {
        Some("aborted")
    } else if record.offset >= bounds.high_watermark.0 {
        Some("unreplicated")
    } else if record.offset >= bounds.last_stable.0 {
        Some("unstable")
    } else {
        None
    };
    let shown_headers = if extent == Extent::Row { ROW_HEADERS } else { usize::MAX };
    let headers = record.headers.iter().take(shown_headers).map(|header| {
        let value = header.value.as_ref().map(|value| ContentView::of_bytes(value, extent));
        (ContentView::of_bytes(&header.key, extent), value)
    });
    json!({
        "partition": record.partition,
        "offset": record.offset,
        "timestamp_ms": record.timestamp_ms,
        "key": ContentView::of_part(record, RecordPart::Key, extent),
        "value": ContentView::of_part(record, RecordPart::Value, extent),
        "headers": headers.collect::<Vec<_>>(),
        "header_count": record.headers.len(),
        "marker": stored.marker.map(outcome_name),
        "status": status,
        "producer_id": stored.batch.producer().map(|producer| producer.id),
        "transactional": stored.batch.is_transactional(),
    })
}
