//! The registry's wire format: a zero byte and a schema id, then the payload.
//!
//! Newer serializers can name the schema in a header instead. That form is read, and never written.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use lowmark_registry::{RegisteredSchema, Registry, RegistryError, SCHEMAS_TOPIC, SchemaKey};
use lowmark_schema::{Codec, on_large_stack};
use serde_json::Value;
use uuid::Uuid;

use super::{Content, Decoded, NewRecord, TopicRecord};
use crate::{Lab, LabError};

/// The first byte before a schema's id, and before its guid.
const ID_MAGIC: u8 = 0;
const GUID_MAGIC: u8 = 1;
/// How much is decoded at a time. A few bytes can stand for much JSON.
const DECODED_BYTES: usize = 16 << 20;
/// How long a lookup waits for a registry whose log is held or slow.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

/// The key or the value of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RecordPart {
    Key,
    Value,
}

impl RecordPart {
    pub const BOTH: [Self; 2] = [Self::Key, Self::Value];

    pub fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Value => "value",
        }
    }

    /// The subject that holds this part's schemas, as serializers name it by default.
    pub fn subject(self, topic: &str) -> String {
        format!("{topic}-{}", self.name())
    }

    fn schema_header(self) -> &'static [u8] {
        match self {
            Self::Key => b"__key_schema_id",
            Self::Value => b"__value_schema_id",
        }
    }
}

/// A parsed schema, with its id.
struct SchemaCodec {
    id: i32,
    codec: Codec,
}

/// A schema's name, and the topic and part that have it. An id means what it does in their subject's context.
type SchemaUse = (SchemaKey, Arc<str>, RecordPart);

/// Encodes and decodes records by the schemas of one registry, and keeps those that it has parsed.
pub struct SchemaCodecs {
    /// `None` while the registry has no log. Asking it would create one.
    registry: Option<Registry>,
    /// Whether a lookup may wait for the registry to read its log.
    may_read_log: bool,
    known: HashMap<SchemaUse, Result<Arc<SchemaCodec>, String>>,
}

/// Runs CPU-bound, recursive work off the async workers.
async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, LabError> {
    let outcome = tokio::task::spawn_blocking(|| on_large_stack(work)).await;
    outcome.map_err(|error| LabError::Failed(error.to_string()))?.map_err(|error| LabError::Failed(error.to_string()))
}

async fn in_time<T>(lookup: impl Future<Output = Result<T, RegistryError>>) -> Result<T, LabError> {
    match tokio::time::timeout(LOOKUP_TIMEOUT, lookup).await {
        Ok(outcome) => Ok(outcome?),
        Err(_) => Err(LabError::Failed(format!("the registry could not read {SCHEMAS_TOPIC} in {LOOKUP_TIMEOUT:?}"))),
    }
}

/// Splits the name of a schema from what follows it.
fn split_schema_key(bytes: &[u8]) -> Option<(SchemaKey, &[u8])> {
    match bytes.split_first()? {
        (&ID_MAGIC, rest) => {
            let (id, rest) = rest.split_first_chunk()?;
            // No schema has the id 0, with which a small number of eight bytes would begin.
            let id = i32::from_be_bytes(*id);
            (id > 0).then_some((SchemaKey::Id(id), rest))
        }
        (&GUID_MAGIC, rest) => {
            let (guid, rest) = rest.split_first_chunk()?;
            Some((SchemaKey::Guid(Uuid::from_bytes(*guid)), rest))
        }
        _ => None,
    }
}

/// Finds the schema that a part names, and its payload: what follows the name in a header, then the part's own bytes.
fn locate(record: &TopicRecord, part: RecordPart) -> Option<(SchemaKey, [&[u8]; 2])> {
    let bytes = record.bytes(part)?;
    match record.headers.iter().rfind(|header| header.key == part.schema_header()) {
        Some(header) => split_schema_key(header.value.as_deref()?).map(|(key, indexes)| (key, [indexes, bytes])),
        None if bytes.first() == Some(&ID_MAGIC) => split_schema_key(bytes).map(|(key, rest)| (key, [&[][..], rest])),
        None => None,
    }
}

impl SchemaCodec {
    async fn parse(schema: RegisteredSchema) -> Result<Self, LabError> {
        let id = schema.id;
        let codec = compute(move || schema.codec()).await?;
        Ok(Self {
            id,
            codec: codec.map_err(|error| LabError::Invalid(format!("schema {id} cannot be read: {error}")))?,
        })
    }

    fn encode(&self, content: &Content, message: Option<&str>) -> Result<Content, String> {
        let payload = match content {
            Content::Null | Content::Bytes(_) => return Ok(content.clone()),
            Content::Json(json) => self.codec.encode(json, message)?,
            Content::Text(text) => self.encode_text(text, message)?,
        };
        Ok(Content::Bytes([&[ID_MAGIC][..], &self.id.to_be_bytes(), &payload].concat().into()))
    }

    /// Text may be a string or hold JSON. Only an object or an array is taken for JSON first.
    fn encode_text(&self, text: &str, message: Option<&str>) -> Result<Vec<u8>, String> {
        let as_string = || self.codec.encode(&Value::from(text).to_string(), message);
        let as_json = || self.codec.encode(text, message);
        match serde_json::from_str(text) {
            Ok(Value::Object(_) | Value::Array(_)) => as_json().or_else(|cause| as_string().map_err(|_| cause)),
            Ok(_) => as_string().or_else(|_| as_json()),
            Err(error) if text.starts_with(['{', '[']) => as_string().map_err(|_| format!("it is not JSON: {error}")),
            Err(_) => as_string(),
        }
    }

    fn decode(&self, payload: &[u8]) -> Result<Decoded, String> {
        let payload =
            self.codec.decode(payload).map_err(|cause| format!("schema {} cannot read it: {cause}", self.id))?;
        Ok(Decoded { schema_id: self.id, json: payload.json, message: payload.message })
    }
}

impl NewRecord {
    fn content(&self, part: RecordPart) -> &Content {
        match part {
            RecordPart::Key => &self.key,
            RecordPart::Value => &self.value,
        }
    }

    fn encode(&mut self, part: RecordPart, schema: &SchemaCodec) -> Result<(), String> {
        match part {
            RecordPart::Key => self.key = schema.encode(&self.key, self.key_message.as_deref())?,
            RecordPart::Value => self.value = schema.encode(&self.value, self.value_message.as_deref())?,
        }
        // A record that was read with its schema named in a header now has the id in front.
        self.headers.retain(|header| header.key != part.schema_header());
        Ok(())
    }

    /// Says whether the part is text or JSON that no serializer has written.
    fn is_plain(&self, part: RecordPart) -> bool {
        let has_header = self.headers.iter().any(|header| header.key == part.schema_header());
        match self.content(part) {
            Content::Null | Content::Bytes(_) => false,
            Content::Text(text) | Content::Json(text) => !has_header && !text.starts_with(char::from(ID_MAGIC)),
        }
    }
}

impl SchemaCodecs {
    /// Pass no registry if its topic does not exist.
    pub fn new(registry: Option<Registry>) -> Self {
        Self { registry, may_read_log: true, known: HashMap::new() }
    }

    /// Decodes by the schemas that `registry` has read so far, and never has it read more.
    pub(crate) fn from_memory(registry: Registry) -> Self {
        Self { may_read_log: false, ..Self::new(Some(registry)) }
    }

    pub fn has_registry(&self) -> bool {
        self.registry.is_some()
    }

    async fn latest(&self, subject: &str) -> Result<Option<RegisteredSchema>, LabError> {
        match &self.registry {
            Some(registry) => in_time(registry.latest_schema(subject)).await,
            None => Ok(None),
        }
    }

    /// Encodes each key and value that has a subject by its latest schema. Nulls and given bytes stay as they are.
    pub async fn encode(&self, topic: &str, mut records: Vec<NewRecord>) -> Result<Vec<NewRecord>, LabError> {
        let mut schemas = Vec::new();
        for part in RecordPart::BOTH {
            let subject = part.subject(topic);
            if let Some(schema) = self.latest(&subject).await? {
                schemas.push((part, subject, SchemaCodec::parse(schema).await?));
            }
        }
        if schemas.is_empty() {
            let cause = format!("there is no schema to encode by: register one under the subject {topic}-value");
            return Err(LabError::Conflict(cause));
        }
        compute(move || {
            for (index, record) in records.iter_mut().enumerate() {
                for (part, subject, schema) in &schemas {
                    if let Err(cause) = record.encode(*part, schema) {
                        let (part, id) = (part.name(), schema.id);
                        let cause = format!("the {part} does not fit schema {id} of {subject}: {cause}");
                        return Err(record.blame(index, cause));
                    }
                }
            }
            Ok(records)
        })
        .await?
    }

    /// Warns of plain keys or values that are bound for a topic with a schema for them.
    pub async fn warnings(&self, topic: &str, records: &[NewRecord]) -> Vec<String> {
        let mut warnings = Vec::new();
        for part in RecordPart::BOTH {
            if !records.iter().any(|record| record.is_plain(part)) {
                continue;
            }
            let subject = part.subject(topic);
            match self.latest(&subject).await {
                Ok(None) => {}
                Ok(Some(RegisteredSchema { id, format, .. })) => warnings.push(format!(
                    "{subject} has a schema ({format}, id {id}), but these {}s are not encoded, so a deserializer will \
                     refuse them",
                    part.name()
                )),
                // A registry that fails must not keep a plain record from being written.
                Err(_) => break,
            }
        }
        warnings
    }

    async fn fetch(&self, key: SchemaKey, subject: &str, may_read_log: bool) -> Result<Option<SchemaCodec>, LabError> {
        let Some(registry) = &self.registry else { return Ok(None) };
        let found = if may_read_log {
            in_time(registry.schema(key, subject)).await?
        } else {
            registry.known_schema(key, subject).await
        };
        match found {
            Some(schema) => Ok(Some(SchemaCodec::parse(schema).await?)),
            None => Ok(None),
        }
    }

    /// Looks up the schemas that `records` name, once each.
    async fn learn(&mut self, records: &[TopicRecord]) {
        let mut failure = None;
        let mut may_read_log = self.may_read_log;
        for record in records {
            for part in RecordPart::BOTH {
                let Some((key, _)) = locate(record, part) else { continue };
                let schema_use = (key, Arc::clone(&record.topic), part);
                if self.known.contains_key(&schema_use) {
                    continue;
                }
                // After one failure of the registry, the other lookups would only wait as long again.
                let fetched = match failure.clone() {
                    Some(error) => Err(error),
                    None => self.fetch(key, &part.subject(&record.topic), may_read_log).await,
                };
                // A miss has had the registry read its whole log. Binary data can look like thousands of ids.
                may_read_log &= !matches!(fetched, Ok(None));
                if let Err(error @ LabError::Failed(_)) = &fetched {
                    failure = Some(error.clone());
                }
                let found = match (fetched, key) {
                    (Ok(Some(schema)), _) => Ok(Arc::new(schema)),
                    (Ok(None), SchemaKey::Id(id)) => Err(format!("the registry has no schema {id}")),
                    (Ok(None), SchemaKey::Guid(guid)) => Err(format!("the registry has no schema {guid}")),
                    (Err(error), _) => Err(error.to_string()),
                };
                self.known.insert(schema_use, found);
            }
        }
    }

    /// Takes records from the front of `pending`, at least one, and decodes each key and value that names a schema. One
    /// that cannot be decoded gets the cause instead.
    pub async fn decode_some(&mut self, pending: &mut Vec<TopicRecord>) -> Result<Vec<TopicRecord>, LabError> {
        let mut records = std::mem::take(pending);
        // A schema that was missing a moment ago may be there now.
        self.known.retain(|_, found| found.is_ok());
        self.learn(&records).await;
        if self.known.is_empty() {
            return Ok(records);
        }
        let known = std::mem::take(&mut self.known);
        (records, *pending, self.known) = compute(move || {
            let decode = |record: &TopicRecord, part| {
                let (key, payload) = locate(record, part)?;
                let schema = &known[&(key, Arc::clone(&record.topic), part)];
                Some(schema.clone().and_then(|schema| schema.decode(&payload.concat())))
            };
            let (mut count, mut size_bytes) = (0, 0);
            while size_bytes < DECODED_BYTES
                && let Some(record) = records.get_mut(count)
            {
                record.decoded_key = decode(record, RecordPart::Key);
                record.decoded_value = decode(record, RecordPart::Value);
                size_bytes += record.size_bytes();
                count += 1;
            }
            let rest = records.split_off(count);
            (records, rest, known)
        })
        .await?;
        Ok(records)
    }
}

impl Lab {
    pub(crate) fn schema_codecs(&self) -> SchemaCodecs {
        SchemaCodecs::new(self.cluster().topic(SCHEMAS_TOPIC).map(|_| self.registry().clone()))
    }
}
