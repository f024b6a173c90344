//! The shape of a batch to append, and the JSON forms that describe one.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use lowmark_records::{Codec, Header};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::LabError;
use crate::fields::Fields;

const OUTCOMES: [(&str, Transaction); 3] =
    [("commit", Transaction::Commit), ("abort", Transaction::Abort), ("open", Transaction::Open)];

/// One batch. With no records and a `transaction` of commit or abort, it is only the marker that ends an open one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    pub records: Vec<BatchRecord>,
    /// After `records`, this many more that are all defaults.
    pub count: u32,
    pub codec: Codec,
    /// Of the records that have none of their own. `None`: now, by the wall clock.
    pub timestamp_ms: Option<i64>,
    pub producer: Option<BatchProducer>,
    pub transaction: Option<Transaction>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BatchRecord {
    pub key: Option<Bytes>,
    pub value: RecordValue,
    pub headers: Vec<Header>,
    pub timestamp_ms: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum RecordValue {
    /// The offset that the record is about to take, in decimal.
    #[default]
    Offset,
    Null,
    Bytes(Bytes),
}

/// What is `None` carries on from the producer's last batch in the partition; no `id` means a new producer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BatchProducer {
    pub id: Option<i64>,
    pub epoch: Option<i16>,
    pub sequence: Option<i32>,
}

/// The batch is transactional, and this is what follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transaction {
    Commit,
    Abort,
    Open,
}

/// Text stands for itself, and other JSON for its own text.
fn content(value: Value) -> Option<Bytes> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.into()),
        other => Some(other.to_string().into()),
    }
}

/// A field given as text or in base64. The outer `None` is for neither, the inner for null.
fn either_form(
    fields: &mut Fields,
    text: &'static str,
    base64: &'static str,
) -> Result<Option<Option<Bytes>>, LabError> {
    match (fields.raw(text), fields.optional::<String>(base64)?) {
        (plain, None) => Ok(plain.map(content)),
        (None | Some(Value::Null), Some(encoded)) => {
            Ok(Some(Some(STANDARD.decode(encoded).map_err(|error| LabError::field(base64, error))?.into())))
        }
        _ => Err(LabError::field(base64, format!("give it or `{text}`, not both"))),
    }
}

fn each<T>(name: &str, items: Vec<Value>, read: impl Fn(Value) -> Result<T, LabError>) -> Result<Vec<T>, LabError> {
    let read = |(index, item)| read(item).map_err(|error| error.within(format!("`{name}[{index}]`")));
    items.into_iter().enumerate().map(read).collect()
}

fn header(value: Value) -> Result<Header, LabError> {
    let mut fields = Fields::of(value)?;
    let key = fields.required::<String>("key")?.into();
    let value = either_form(&mut fields, "value", "value_base64")?.flatten();
    fields.finish().map(|()| Header { key, value })
}

fn timestamp(fields: &mut Fields) -> Result<Option<i64>, LabError> {
    Ok(fields.optional("timestamp_ms")?.or(fields.optional("timestamp")?))
}

impl From<Option<Bytes>> for RecordValue {
    fn from(bytes: Option<Bytes>) -> Self {
        bytes.map_or(Self::Null, Self::Bytes)
    }
}

impl BatchRecord {
    fn from_json(value: Value) -> Result<Self, LabError> {
        if !value.is_object() {
            return Ok(Self { value: content(value).into(), ..Self::default() });
        }
        let mut fields = Fields::of(value)?;
        let record = Self {
            key: either_form(&mut fields, "key", "key_base64")?.flatten(),
            value: either_form(&mut fields, "value", "value_base64")?.map(RecordValue::from).unwrap_or_default(),
            headers: match fields.optional("headers")? {
                None => Vec::new(),
                Some(Value::Array(items)) => each("headers", items, header)?,
                Some(Value::Object(pairs)) => {
                    pairs.into_iter().map(|(key, value)| Header { key: key.into(), value: content(value) }).collect()
                }
                Some(_) => return Err(LabError::field("headers", "expected an object or an array")),
            },
            timestamp_ms: timestamp(&mut fields)?,
        };
        fields.finish().map(|()| record)
    }

    /// Records from the lists `keys`, `values` and `timestamps`, which run side by side.
    fn from_columns(fields: &mut Fields) -> Result<Vec<Self>, LabError> {
        let keys: Vec<Value> = fields.optional("keys")?.unwrap_or_default();
        let values: Vec<Value> = fields.optional("values")?.unwrap_or_default();
        let timestamps: Vec<i64> = fields.optional("timestamps")?.unwrap_or_default();
        let lengths = [keys.len(), values.len(), timestamps.len()];
        let count = lengths.into_iter().max().unwrap_or(0);
        if lengths.iter().any(|&length| length != 0 && length != count) {
            return Err(LabError::Invalid("`keys`, `values` and `timestamps` must be equally long".into()));
        }
        let mut records = vec![Self::default(); count];
        records.iter_mut().zip(keys).for_each(|(record, key)| record.key = content(key));
        records.iter_mut().zip(values).for_each(|(record, value)| record.value = content(value).into());
        records.iter_mut().zip(timestamps).for_each(|(record, ms)| record.timestamp_ms = Some(ms));
        Ok(records)
    }
}

impl BatchProducer {
    fn from_fields(fields: &mut Fields) -> Result<Option<Self>, LabError> {
        let flat = Self {
            id: fields.optional("producer_id")?,
            epoch: fields.optional("producer_epoch")?,
            sequence: fields.optional("sequence")?,
        };
        let nested = |value| {
            let mut fields = Fields::of(value)?;
            let id = fields.optional("id")?.or(flat.id);
            let epoch = fields.optional("epoch")?.or(flat.epoch);
            let sequence = fields.optional("sequence")?.or(flat.sequence);
            fields.finish().map(|()| Self { id, epoch, sequence })
        };
        let producer = match fields.optional("producer")? {
            None | Some(Value::Bool(false)) => return Ok(Some(flat).filter(|flat| *flat != Self::default())),
            Some(Value::Bool(true)) => Ok(flat),
            Some(Value::Number(id)) if id.is_i64() => Ok(Self { id: id.as_i64(), ..flat }),
            Some(other) => nested(other),
        };
        producer.map(Some).map_err(|error| error.within("`producer`"))
    }
}

impl Batch {
    pub fn from_json(value: Value) -> Result<Self, LabError> {
        let mut fields = Fields::of(value)?;
        let (listed, columns) = (fields.optional::<Value>("records")?, BatchRecord::from_columns(&mut fields)?);
        let count: Option<u32> = fields.optional("count")?;
        let (records, count) = match (listed, columns.is_empty(), count) {
            (None, true, count) => (Vec::new(), count.unwrap_or(0)),
            (None, false, None) => (columns, 0),
            (Some(Value::Array(items)), true, None) => (each("records", items, BatchRecord::from_json)?, 0),
            (Some(count), true, None) => {
                let count = count.as_u64().and_then(|count| count.try_into().ok());
                (Vec::new(), count.ok_or_else(|| LabError::field("records", "expected an array or a count"))?)
            }
            _ => return Err(LabError::Invalid("give only one of `records`, `count`, and `keys` with `values`".into())),
        };
        let codecs = Codec::ALL.map(|codec| (codec.name(), codec));
        let batch = Self {
            records,
            count,
            codec: fields.choice("codec", &codecs)?.or(fields.choice("compression", &codecs)?).unwrap_or_default(),
            timestamp_ms: timestamp(&mut fields)?,
            producer: BatchProducer::from_fields(&mut fields)?,
            transaction: fields.choice("transaction", &OUTCOMES)?,
        };
        fields.finish().map(|()| batch)
    }

    /// One batch, an array of them, or `{"batches": [...]}`.
    pub(crate) fn list_from_json(value: Value) -> Result<Vec<Self>, LabError> {
        let items = match value {
            Value::Array(items) => items,
            value if value.get("batches").is_none() => return Ok(vec![Self::from_json(value)?]),
            value => {
                let mut fields = Fields::of(value)?;
                let items = fields.required("batches")?;
                fields.finish().map(|()| items)?
            }
        };
        each("batches", items, Self::from_json)
    }

    pub(super) fn record_count(&self) -> usize {
        self.records.len() + self.count as usize
    }
}

impl<'de> Deserialize<'de> for Batch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
