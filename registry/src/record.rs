//! The records of `_schemas`, in the format that Confluent's and Redpanda's registries share.
//!
//! A key that we write ends in `seq`, the offset at which its writer expected it to land, and `node`, which is fresh
//! for each attempt. A record that loses a race is void (see [`crate::sequence`]), and its key differs from the
//! winner's, so compaction cannot put it in the winner's place.

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use lowmark_schema::Format;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::context;
use crate::contract::{Document, Metadata, RuleSet};
use crate::ids::HighestIds;
use crate::model::{Config, Definition, Mode, Reference};
use crate::sequence::Stamp;

/// The version of our markers' layout.
const CHECKPOINT_FORMAT: u32 = 1;

/// The tenant of every registry but Confluent's hosted ones.
const TENANT: &str = "default";

/// A subject, a context such as `:.staging:`, or `None` for the default context.
pub(crate) type Scope = Option<String>;

/// What a record says. A `None` payload is a tombstone.
#[derive(Debug)]
pub(crate) enum Change<'a> {
    Schema { subject: Cow<'a, str>, version: i32, value: Option<Registered> },
    Config { scope: Scope, value: Option<Config> },
    Mode { scope: Scope, value: Option<Mode> },
    DeleteSubject { subject: Cow<'a, str>, up_to_version: i32 },
    ClearSubject { scope: Scope },
    Context { name: String, exists: bool },
    CheckpointBegin { highest_ids: HighestIds },
    CheckpointEnd { begin: i64 },
    CopyEnd,
    Nothing,
}

#[derive(Debug)]
pub(crate) struct Registered {
    pub id: i32,
    pub definition: Arc<Definition>,
    pub deleted: bool,
}

#[derive(Debug)]
pub(crate) struct Decoded<'a> {
    pub stamp: Option<Stamp>,
    /// `None` for a key type that only other registries know.
    pub change: Option<Change<'a>>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("its key is not valid: {0}")]
    Key(serde_json::Error),
    #[error("its value is not valid: {0}")]
    Value(serde_json::Error),
    #[error("{0}")]
    Content(&'static str),
    #[error("id {0} already stands for another schema")]
    IdTaken(i32),
}

/// A string that is borrowed unless it holds escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
struct Key<'a> {
    #[serde(borrow)]
    keytype: Text<'a>,
    #[serde(borrow)]
    subject: Option<Text<'a>>,
    version: Option<i32>,
    context: Option<String>,
    seq: Option<i64>,
    node: Option<i32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SchemaValue<'a> {
    id: i32,
    #[serde(borrow)]
    schema_type: Option<Text<'a>>,
    references: Option<Vec<Reference>>,
    metadata: Option<Document<Metadata>>,
    rule_set: Option<Document<RuleSet>>,
    schema: String,
    deleted: Option<bool>,
    md5: Option<String>,
    predates_contexts: Option<bool>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SchemaValueOut<'a> {
    subject: &'a str,
    version: i32,
    id: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema_type: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    references: &'a [Reference],
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<&'a Document<Metadata>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule_set: Option<&'a Document<RuleSet>>,
    schema: &'a str,
    deleted: bool,
    /// The guid in base64, if it cannot be computed from the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    md5: Option<String>,
    /// The subject's name has a context, but the version's id and references are the default context's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    predates_contexts: bool,
}

#[derive(Deserialize)]
struct ModeValue {
    mode: Mode,
}

#[derive(Deserialize)]
struct DeleteSubjectValue {
    version: Option<i32>,
}

/// The value of a `NOOP` record of ours.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Marker {
    format: u32,
    checkpoint: Option<String>,
    copy: Option<String>,
    begin: Option<i64>,
    #[serde(default)]
    highest_ids: HighestIds,
}

impl Marker {
    fn change(self) -> Change<'static> {
        match (self.format, self.checkpoint.as_deref(), self.copy.as_deref(), self.begin) {
            (CHECKPOINT_FORMAT, _, _, Some(begin)) => Change::CheckpointEnd { begin },
            (CHECKPOINT_FORMAT, Some("begin"), ..) => Change::CheckpointBegin { highest_ids: self.highest_ids },
            (CHECKPOINT_FORMAT, _, Some("end"), _) => Change::CopyEnd,
            _ => Change::Nothing,
        }
    }
}

pub(crate) fn decode<'a>(key: &'a [u8], value: Option<&'a [u8]>) -> Result<Decoded<'a>, Malformed> {
    let Key { keytype, subject, version, context, seq, node } = parse(key).map_err(Malformed::Key)?;
    let stamp = seq.map(|seq| Stamp { seq, node: node.unwrap_or(0) });
    let subject = subject.map(|text| text.0);
    let named = |subject: Option<_>| subject.ok_or(Malformed::Content("its key has no subject"));
    let change = match (&*keytype.0, value) {
        ("SCHEMA", _) => {
            let subject: Cow<str> = named(subject)?;
            Change::Schema {
                version: version.filter(|v| *v > 0).ok_or(Malformed::Content("its key has no positive version"))?,
                value: value.map(|value| decode_schema(&subject, stamp, value)).transpose()?,
                subject,
            }
        }
        ("CONTEXT", _) if context.is_some() => {
            Change::Context { name: context.unwrap_or_default(), exists: value.is_some() }
        }
        ("CONFIG", _) => {
            let mut value = value.map(parse_value::<Config>).transpose()?;
            if let Some(config) = &mut value {
                config
                    .foreign
                    .retain(|name, field| !field.is_null() && !matches!(&**name, "subject" | "offset" | "ts"));
            }
            Change::Config { scope: subject.map(Cow::into_owned), value }
        }
        ("MODE", _) => Change::Mode {
            scope: subject.map(Cow::into_owned),
            value: value.map(parse_value::<ModeValue>).transpose()?.map(|value| value.mode),
        },
        ("DELETE_SUBJECT", Some(value)) => Change::DeleteSubject {
            subject: named(subject)?,
            up_to_version: parse_value::<DeleteSubjectValue>(value)?.version.unwrap_or(i32::MAX),
        },
        ("CLEAR_SUBJECT", Some(_)) => Change::ClearSubject { scope: subject.map(Cow::into_owned) },
        ("NOOP", Some(value)) => match parse::<Marker>(value) {
            Ok(marker) if stamp.is_some() => marker.change(),
            _ => Change::Nothing,
        },
        ("DELETE_SUBJECT" | "CLEAR_SUBJECT" | "NOOP", None) => Change::Nothing,
        _ => return Ok(Decoded { stamp, change: None }),
    };
    Ok(Decoded { stamp, change: Some(change) })
}

/// The subject and the id of a schema record that is otherwise malformed.
pub(crate) fn salvage_id(key: &[u8], value: &[u8]) -> Option<(String, i32)> {
    #[derive(Deserialize)]
    struct WithId {
        id: i32,
    }
    let key = parse::<Key>(key).ok().filter(|key| key.keytype.0 == "SCHEMA")?;
    Some((key.subject?.0.into_owned(), parse::<WithId>(value).ok()?.id))
}

/// A sequenced key without its `seq` and `node`, so that it can be written again at another offset.
pub(crate) fn without_stamp(key: &[u8]) -> Vec<u8> {
    let mut fields: Map<String, Value> = parse(key).unwrap_or_default();
    fields.retain(|name, _| name != "seq" && name != "node");
    Value::Object(fields).to_string().into_bytes()
}

fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> serde_json::Result<T> {
    // One UTF-8 check of the whole is faster than one for each string.
    match std::str::from_utf8(bytes) {
        Ok(text) => serde_json::from_str(text),
        Err(_) => Err(serde::de::Error::custom("it is not UTF-8")),
    }
}

fn parse_value<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Malformed> {
    parse(bytes).map_err(Malformed::Value)
}

fn decode_schema(subject: &str, stamp: Option<Stamp>, bytes: &[u8]) -> Result<Registered, Malformed> {
    let value: SchemaValue = parse_value(bytes)?;
    if value.id < 0 {
        return Err(Malformed::Content("its id is negative"));
    }
    let format = match value.schema_type {
        None => Format::Avro,
        Some(name) => name.0.parse().map_err(|_| Malformed::Content("its schemaType is unknown"))?,
    };
    let is_first_format = stamp.is_some_and(Stamp::is_first_format);
    let context =
        if is_first_format || value.predates_contexts == Some(true) { context::DEFAULT } else { context::of(subject) };
    let mut definition = Definition::new(context, format, value.schema, value.references.unwrap_or_default());
    definition.metadata = value.metadata;
    definition.rule_set = value.rule_set;
    definition.recorded_guid = match value.md5 {
        Some(md5) => BASE64_STANDARD.decode(md5).ok().and_then(|bytes| Uuid::from_slice(&bytes).ok()),
        None if is_first_format => definition.first_format_guid(),
        None => None,
    };
    Ok(Registered { id: value.id, definition: Arc::new(definition), deleted: value.deleted.unwrap_or(false) })
}

/// A record that is yet to be given its place in the log.
#[derive(Debug)]
pub(crate) struct Draft {
    key: Bytes,
    /// Whether `seq` and `node` are still to be added to the key.
    sequenced: bool,
    pub value: Option<Bytes>,
}

impl Draft {
    pub fn schema(subject: &str, version: i32, id: i32, definition: &Definition, deleted: bool) -> Self {
        let value = SchemaValueOut {
            subject,
            version,
            id,
            schema_type: (definition.format != Format::Avro).then(|| definition.format.name()),
            references: &definition.references,
            metadata: definition.metadata.as_ref(),
            rule_set: definition.rule_set.as_ref(),
            schema: &definition.text,
            deleted,
            md5: definition.recorded_guid.map(|guid| BASE64_STANDARD.encode(guid)),
            predates_contexts: definition.context() != context::of(subject),
        };
        Self::new(&json!({"keytype": "SCHEMA", "subject": subject, "version": version, "magic": 1}), &value)
    }

    pub fn config(subject: Option<&str>, config: &Config) -> Self {
        Self::scoped("CONFIG", subject, json!(config))
    }

    pub fn mode(subject: Option<&str>, mode: Mode) -> Self {
        Self::scoped("MODE", subject, json!({"mode": mode}))
    }

    pub fn delete_subject(subject: &str, up_to_version: i32) -> Self {
        Self::scoped("DELETE_SUBJECT", Some(subject), json!({"version": up_to_version}))
    }

    pub fn clear_subject(subject: Option<&str>) -> Self {
        Self::scoped("CLEAR_SUBJECT", subject, json!({}))
    }

    pub fn context(name: &str) -> Self {
        let key = json!({"keytype": "CONTEXT", "tenant": TENANT, "context": name, "magic": 0});
        Self::new(&key, &json!({"tenant": TENANT, "context": name}))
    }

    /// Says that what follows was written here, and is not part of a restored backup.
    pub fn copy_end() -> Self {
        Self::marker(&json!({"copy": "end", "format": CHECKPOINT_FORMAT}))
    }

    /// With the highest ids, a backup of this topic alone knows of those whose schemas are gone.
    pub fn checkpoint_begin(highest_ids: &HighestIds) -> Self {
        Self::marker(&json!({"checkpoint": "begin", "format": CHECKPOINT_FORMAT, "highestIds": highest_ids}))
    }

    pub fn checkpoint_end(begin: i64) -> Self {
        Self::marker(&json!({"checkpoint": "end", "format": CHECKPOINT_FORMAT, "begin": begin}))
    }

    /// A record with exactly these bytes. Compaction compares key bytes, so a tombstone must repeat its target's.
    pub fn verbatim(key: &[u8], value: Option<&[u8]>) -> Self {
        Self { key: Bytes::copy_from_slice(key), sequenced: false, value: value.map(Bytes::copy_from_slice) }
    }

    /// Other registries skip `NOOP` records.
    fn marker(value: &Value) -> Self {
        Self::new(&json!({"keytype": "NOOP", "magic": 0}), value)
    }

    fn scoped(keytype: &str, subject: Option<&str>, mut value: Value) -> Self {
        if let (Some(subject), Some(fields)) = (subject, value.as_object_mut()) {
            fields.shift_insert(0, "subject".into(), subject.into());
        }
        Self::new(&json!({"keytype": keytype, "subject": subject, "magic": 0}), &value)
    }

    fn new(key: &Value, value: &impl Serialize) -> Self {
        let value = serde_json::to_vec(value).expect("maps with string keys serialize");
        Self { key: key.to_string().into(), sequenced: true, value: Some(value.into()) }
    }

    pub fn size_bytes(&self) -> usize {
        self.key.len() + self.value.as_ref().map_or(0, Bytes::len)
    }

    /// The key for an attempt to land at offset `seq`.
    pub fn key_at(&self, seq: i64, node: i32) -> Bytes {
        if !self.sequenced {
            return self.key.clone();
        }
        let without_closing_brace = &self.key[..self.key.len() - 1];
        [without_closing_brace, format!(r#","seq":{seq},"node":{node}}}"#).as_bytes()].concat().into()
    }
}
