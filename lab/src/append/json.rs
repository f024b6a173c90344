//! The JSON forms that describe a batch. Several things have two spellings, and both stay accepted.

use lowmark_records::Codec;
use serde::de;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Batch, BatchProducer, BatchRecord, RecordValue, Transaction};
use crate::fields::excerpt;
use crate::from_json::from_json;
use crate::records::{Base64, Headers, either_form};
use crate::{Content, LabError};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
pub(super) struct BatchJson {
    records: Option<Records>,
    keys: Option<Vec<Content>>,
    values: Option<Vec<Content>>,
    timestamps: Option<Vec<i64>>,
    count: Option<u32>,
    codec: Option<CodecName>,
    compression: Option<CodecName>,
    timestamp_ms: Option<i64>,
    timestamp: Option<i64>,
    producer: Option<ProducerJson>,
    producer_id: Option<i64>,
    producer_epoch: Option<i16>,
    sequence: Option<i32>,
    transaction: Option<Transaction>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an array or a count")]
enum Records {
    Count(u32),
    /// Each is read on its own, so that an error can name it.
    Listed(Vec<Value>),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RecordJson {
    key: Content,
    key_base64: Option<Base64>,
    /// A value that is left out differs from a null one.
    #[serde(deserialize_with = "present")]
    value: Option<Content>,
    value_base64: Option<Base64>,
    headers: Headers,
    timestamp_ms: Option<i64>,
    timestamp: Option<i64>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum ProducerJson {
    IsIdempotent(bool),
    Id(i64),
    Fields(Value),
}

struct CodecName(Codec);

impl<'de> Deserialize<'de> for CodecName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        let found = Codec::ALL.into_iter().find(|codec| codec.name() == name);
        let known = Codec::ALL.map(Codec::name).join(", ");
        found.map(Self).ok_or_else(|| de::Error::custom(format!("{:?} is not one of {known}", excerpt(&name))))
    }
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Content>, D::Error> {
    Content::deserialize(deserializer).map(Some)
}

/// Reads an object. A derived struct alone would also take an array, as its fields in order.
fn from_object<T: de::DeserializeOwned>(value: Value) -> Result<T, LabError> {
    match value {
        Value::Object(_) => from_json(value),
        other => Err(LabError::Invalid(format!("expected an object, not {}", excerpt(&other.to_string())))),
    }
}

/// Reads each item of the list `name`.
fn each<T>(name: &str, items: Vec<Value>, read: fn(Value) -> Result<T, LabError>) -> Result<Vec<T>, LabError> {
    let read = |(index, item)| read(item).map_err(|error| error.within(format!("`{name}[{index}]`")));
    items.into_iter().enumerate().map(read).collect()
}

impl From<Content> for RecordValue {
    fn from(content: Content) -> Self {
        content.into_bytes().map_or(Self::Null, Self::Bytes)
    }
}

impl BatchRecord {
    /// Reads an object of fields, or any other JSON as the value alone.
    fn from_json(item: Value) -> Result<Self, LabError> {
        if !item.is_object() {
            return Ok(Self { value: from_json::<Content>(item)?.into(), ..Self::default() });
        }
        let json: RecordJson = from_json(item)?;
        Ok(Self {
            key: either_form("key", json.key, json.key_base64)?.into_bytes(),
            value: match (json.value, json.value_base64) {
                (None, None) => RecordValue::Offset,
                (plain, encoded) => either_form("value", plain.unwrap_or_default(), encoded)?.into(),
            },
            headers: json.headers.0,
            timestamp_ms: json.timestamp_ms.or(json.timestamp),
        })
    }
}

impl BatchJson {
    /// Makes records of the lists `keys`, `values` and `timestamps`, which run side by side.
    fn take_columns(&mut self) -> Result<Vec<BatchRecord>, LabError> {
        let keys = self.keys.take().unwrap_or_default();
        let values = self.values.take().unwrap_or_default();
        let timestamps = self.timestamps.take().unwrap_or_default();
        let count = keys.len().max(values.len()).max(timestamps.len());
        if [keys.len(), values.len(), timestamps.len()].iter().any(|&length| length != 0 && length != count) {
            return Err(LabError::Invalid("`keys`, `values` and `timestamps` must be equally long".into()));
        }
        let (mut keys, mut values, mut timestamps) = (keys.into_iter(), values.into_iter(), timestamps.into_iter());
        let next_record = || BatchRecord {
            key: keys.next().and_then(Content::into_bytes),
            value: values.next().map(RecordValue::from).unwrap_or_default(),
            headers: Vec::new(),
            timestamp_ms: timestamps.next(),
        };
        Ok(std::iter::repeat_with(next_record).take(count).collect())
    }

    /// What `producer` gives wins over `producer_id`, `producer_epoch` and `sequence`.
    fn take_producer(&mut self) -> Result<Option<BatchProducer>, LabError> {
        let flat = BatchProducer { id: self.producer_id, epoch: self.producer_epoch, sequence: self.sequence };
        let nested = match self.producer.take() {
            None | Some(ProducerJson::IsIdempotent(false)) if flat == BatchProducer::default() => return Ok(None),
            None | Some(ProducerJson::IsIdempotent(_)) => BatchProducer::default(),
            Some(ProducerJson::Id(id)) => BatchProducer { id: Some(id), ..BatchProducer::default() },
            Some(ProducerJson::Fields(fields)) => from_object(fields).map_err(|error| error.within("`producer`"))?,
        };
        Ok(Some(BatchProducer {
            id: nested.id.or(flat.id),
            epoch: nested.epoch.or(flat.epoch),
            sequence: nested.sequence.or(flat.sequence),
        }))
    }
}

impl TryFrom<BatchJson> for Batch {
    type Error = LabError;

    fn try_from(mut json: BatchJson) -> Result<Self, LabError> {
        let columns = json.take_columns()?;
        let producer = json.take_producer()?;
        let (records, count) = match (json.records, columns.is_empty(), json.count) {
            (None, true, count) => (Vec::new(), count.unwrap_or(0)),
            (None, false, None) => (columns, 0),
            (Some(Records::Listed(items)), true, None) => (each("records", items, BatchRecord::from_json)?, 0),
            (Some(Records::Count(count)), true, None) => (Vec::new(), count),
            _ => return Err(LabError::Invalid("give only one of `records`, `count`, and `keys` with `values`".into())),
        };
        Ok(Self {
            records,
            count,
            codec: json.codec.or(json.compression).map(|name| name.0).unwrap_or_default(),
            timestamp_ms: json.timestamp_ms.or(json.timestamp),
            producer,
            transaction: json.transaction,
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Batches {
    batches: Vec<Value>,
}

impl Batch {
    pub fn from_json(value: Value) -> Result<Self, LabError> {
        from_object::<BatchJson>(value)?.try_into()
    }

    /// Reads one batch, an array of them, or `{"batches": [...]}`.
    pub(crate) fn list_from_json(value: Value) -> Result<Vec<Self>, LabError> {
        let items = match value {
            Value::Array(items) => items,
            value if value.get("batches").is_some() => from_json::<Batches>(value)?.batches,
            value => return Ok(vec![Self::from_json(value)?]),
        };
        each("batches", items, Self::from_json)
    }
}
