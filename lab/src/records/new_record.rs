//! A record to write, and its JSON form.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use lowmark_records::Header;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::LabError;

/// A record for [`crate::Lab::produce`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "RecordJson")]
pub struct NewRecord {
    pub key: Content,
    pub value: Content,
    pub headers: Vec<Header>,
    /// By default the key's hash chooses it, and a record without a key goes to partition 0.
    pub partition: Option<i32>,
    /// By default it is now.
    pub timestamp_ms: Option<i64>,
    /// The Protobuf message type that encodes the key. By default it is the schema's first.
    pub key_message: Option<String>,
    /// The Protobuf message type that encodes the value.
    pub value_message: Option<String>,
    /// The line of its file, which an error names.
    pub line: Option<usize>,
}

/// A key or a value, before any encoding.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Content {
    #[default]
    Null,
    /// These bytes are stored as they are, even where a schema encodes the other records.
    Bytes(Bytes),
    /// A JSON string. A schema encodes it as a string, or else as the JSON that it holds.
    Text(String),
    /// The text of any other JSON.
    Json(String),
}

impl Content {
    /// The bytes to store, or `None` for null.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Null => None,
            Self::Bytes(bytes) => Some(bytes),
            Self::Text(text) | Self::Json(text) => Some(text.as_bytes()),
        }
    }

    pub fn into_bytes(self) -> Option<Bytes> {
        match self {
            Self::Null => None,
            Self::Bytes(bytes) => Some(bytes),
            Self::Text(text) | Self::Json(text) => Some(text.into()),
        }
    }

    /// Reads valid JSON text. Numbers keep their spelling, which a parsed value would round.
    pub(crate) fn from_json_text(json: &str) -> serde_json::Result<Self> {
        Ok(match json {
            "null" => Self::Null,
            _ if json.starts_with('"') => Self::Text(serde_json::from_str(json)?),
            _ => Self::Json(compact(json)?),
        })
    }
}

/// Drops the spacing from valid JSON text, and every escape that a string does not need.
fn compact(mut json: &str) -> serde_json::Result<String> {
    let mut compact = String::with_capacity(json.len());
    loop {
        let (plain, rest) = json.split_at(json.find('"').unwrap_or(json.len()));
        compact.extend(plain.split_ascii_whitespace());
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
        let Some(string) = strings.next() else { return Ok(compact) };
        compact.push_str(&serde_json::to_string(&string?)?);
        json = &rest[strings.byte_offset()..];
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json_text(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(de::Error::custom)
    }
}

/// Bytes that JSON gives in base64.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Base64(pub Bytes);

impl TryFrom<String> for Base64 {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        STANDARD.decode(text).map(|bytes| Self(bytes.into())).map_err(|error| format!("it is not base64: {error}"))
    }
}

/// Chooses between the fields `name` and `name_base64`.
pub(crate) fn either_form(name: &str, plain: Content, encoded: Option<Base64>) -> Result<Content, LabError> {
    match (plain, encoded) {
        (plain, None) => Ok(plain),
        (Content::Null, Some(Base64(bytes))) => Ok(Content::Bytes(bytes)),
        _ => Err(LabError::field(&format!("{name}_base64"), format!("give it or `{name}`, not both"))),
    }
}

/// Headers that JSON gives as an object, or as a list of `{key, value}`.
#[derive(Default)]
pub(crate) struct Headers(pub Vec<Header>);

#[derive(Deserialize)]
#[serde(try_from = "HeaderJson")]
struct ListedHeader(Header);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
struct HeaderJson {
    key: Option<String>,
    key_base64: Option<Base64>,
    value: Content,
    value_base64: Option<Base64>,
}

impl TryFrom<HeaderJson> for ListedHeader {
    type Error = LabError;

    fn try_from(json: HeaderJson) -> Result<Self, LabError> {
        let key = either_form("key", json.key.map(Content::Text).unwrap_or_default(), json.key_base64)?;
        let key = key.into_bytes().ok_or_else(|| LabError::Invalid("`key` is required".into()))?;
        Ok(Self(Header { key, value: either_form("value", json.value, json.value_base64)?.into_bytes() }))
    }
}

impl<'de> Visitor<'de> for Headers {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        let listed = Vec::<ListedHeader>::deserialize(SeqAccessDeserializer::new(items))?;
        Ok(Self(listed.into_iter().map(|header| header.0).collect()))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = entries.next_entry::<String, Content>()? {
            self.0.push(Header { key: key.into(), value: value.into_bytes() });
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object such as {\"key\": \"a\", \"value\": 1}")]
struct RecordJson {
    key: Content,
    value: Content,
    headers: Headers,
    partition: Option<i32>,
    #[serde(alias = "timestamp")]
    timestamp_ms: Option<i64>,
    key_base64: Option<Base64>,
    value_base64: Option<Base64>,
    key_message: Option<String>,
    value_message: Option<String>,
    // A printed record says where it was and how it was decoded. That does not bear on writing it again.
    #[serde(rename = "topic")]
    _topic: IgnoredAny,
    #[serde(rename = "offset")]
    _offset: IgnoredAny,
    #[serde(rename = "key_schema_id")]
    _key_schema_id: IgnoredAny,
    #[serde(rename = "value_schema_id")]
    _value_schema_id: IgnoredAny,
    #[serde(rename = "key_error")]
    _key_error: IgnoredAny,
    #[serde(rename = "value_error")]
    _value_error: IgnoredAny,
}

impl TryFrom<RecordJson> for NewRecord {
    type Error = LabError;

    fn try_from(json: RecordJson) -> Result<Self, LabError> {
        Ok(Self {
            key: either_form("key", json.key, json.key_base64)?,
            value: either_form("value", json.value, json.value_base64)?,
            headers: json.headers.0,
            partition: json.partition,
            timestamp_ms: json.timestamp_ms,
            key_message: json.key_message,
            value_message: json.value_message,
            line: None,
        })
    }
}

impl NewRecord {
    /// Names the record in an error: by its line, or else by its `index` in the list.
    pub(super) fn blame(&self, index: usize, cause: impl fmt::Display) -> LabError {
        LabError::Invalid(match self.line {
            Some(line) => format!("line {line}: {cause}"),
            None => format!("`records[{index}]`: {cause}"),
        })
    }
}
