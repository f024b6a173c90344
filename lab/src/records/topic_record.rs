//! A record that was read, and its JSON form.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use lowmark_records::{BatchHeader, Header, Outcome, Record};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;

use super::RecordPart;

/// A record of a topic. Its JSON is a line of a record file.
#[derive(Clone, Debug, Default)]
pub struct TopicRecord {
    pub topic: Arc<str>,
    pub partition: i32,
    pub offset: i64,
    pub timestamp_ms: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<Header>,
    /// Set if decoding was asked for and the key names a schema. The error says why it could not be decoded.
    pub decoded_key: Option<Result<Decoded, String>>,
    pub decoded_value: Option<Result<Decoded, String>>,
    /// Set by a read of the log as it is stored.
    pub stored: Option<Stored>,
}

/// A key or value, as its schema reads it.
#[derive(Clone, Debug, PartialEq)]
pub struct Decoded {
    pub schema_id: i32,
    pub json: Value,
    /// The full name of its Protobuf message type.
    pub message: Option<String>,
}

/// What the log knows of a record, and a consumer does not see.
#[derive(Clone, Copy, Debug)]
pub struct Stored {
    pub batch: BatchHeader,
    /// Set if the record is the marker that ends a transaction.
    pub marker: Option<Outcome>,
    /// This is known only below the last stable offset.
    pub is_aborted: bool,
}

impl TopicRecord {
    pub fn new(topic: Arc<str>, partition: i32, record: Record) -> Self {
        let Record { offset, timestamp_ms, key, value, headers } = record;
        Self { topic, partition, offset: offset.0, timestamp_ms, key, value, headers, ..Self::default() }
    }

    pub fn bytes(&self, part: RecordPart) -> Option<&[u8]> {
        match part {
            RecordPart::Key => self.key.as_deref(),
            RecordPart::Value => self.value.as_deref(),
        }
    }

    pub fn decoded(&self, part: RecordPart) -> Option<&Result<Decoded, String>> {
        match part {
            RecordPart::Key => self.decoded_key.as_ref(),
            RecordPart::Value => self.decoded_value.as_ref(),
        }
    }

    /// The part as a person reads it: its JSON if it was decoded, and else its bytes.
    pub fn shown(&self, part: RecordPart) -> Option<Bytes> {
        match (self.decoded(part), part) {
            (Some(Ok(Decoded { json: Value::String(text), .. })), _) => Some(text.clone().into()),
            (Some(Ok(decoded)), _) => Some(decoded.json.to_string().into()),
            (_, RecordPart::Key) => self.key.clone(),
            (_, RecordPart::Value) => self.value.clone(),
        }
    }

    /// About how much memory the record takes, with what has been decoded of it.
    pub fn size_bytes(&self) -> usize {
        let size = |bytes: &Option<Bytes>| bytes.as_ref().map_or(0, Bytes::len);
        let headers = self.headers.iter().map(|header| size_of::<Header>() + header.key.len() + size(&header.value));
        let decoded = self.decoded_key.iter().chain(&self.decoded_value).flatten().map(|part| json_bytes(&part.json));
        size_of::<Self>() + size(&self.key) + size(&self.value) + headers.chain(decoded).sum::<usize>()
    }
}

fn json_bytes(json: &Value) -> usize {
    let inner = match json {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(json_bytes).sum(),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| size_of::<String>() + name.len() + json_bytes(value)).sum()
        }
        _ => 0,
    };
    size_of::<Value>() + inner
}

/// Writes the bytes as text if they are UTF-8, and else in base64 under another name.
fn put_bytes<M: SerializeMap>(map: &mut M, name: &str, bytes: Option<&[u8]>) -> Result<(), M::Error> {
    match bytes.map(str::from_utf8).transpose() {
        Ok(text) => map.serialize_entry(name, &text),
        Err(_) => put_base64(map, name, bytes),
    }
}

fn put_base64<M: SerializeMap>(map: &mut M, name: &str, bytes: Option<&[u8]>) -> Result<(), M::Error> {
    map.serialize_entry(&format!("{name}_base64"), &STANDARD.encode(bytes.unwrap_or_default()))
}

struct HeaderJson<'a>(&'a Header);

impl Serialize for HeaderJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        put_bytes(&mut map, "key", Some(&self.0.key))?;
        put_bytes(&mut map, "value", self.0.value.as_deref())?;
        map.end()
    }
}

impl Serialize for TopicRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("topic", &*self.topic)?;
        map.serialize_entry("partition", &self.partition)?;
        map.serialize_entry("offset", &self.offset)?;
        map.serialize_entry("timestamp_ms", &self.timestamp_ms)?;
        for part in RecordPart::BOTH {
            let name = part.name();
            match self.decoded(part) {
                None => put_bytes(&mut map, name, self.bytes(part))?,
                Some(Ok(decoded)) => {
                    map.serialize_entry(name, &decoded.json)?;
                    map.serialize_entry(&format!("{name}_schema_id"), &decoded.schema_id)?;
                    if let Some(message) = &decoded.message {
                        map.serialize_entry(&format!("{name}_message"), message)?;
                    }
                }
                // In base64, so that loading the line again with encoding keeps these very bytes.
                Some(Err(cause)) => {
                    put_base64(&mut map, name, self.bytes(part))?;
                    map.serialize_entry(&format!("{name}_error"), cause)?;
                }
            }
        }
        map.serialize_entry("headers", &self.headers.iter().map(HeaderJson).collect::<Vec<_>>())?;
        map.end()
    }
}
