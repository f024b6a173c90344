//! Topics, their schemas, and records as a service writes and reads them.

use std::path::Path;

use lowmark_cluster::NewTopic;
use lowmark_lab::{Content, Decoded, Lab, LabError, NewRecord, ReadOptions, RecordPart, RecordValue, SchemaFile};
use lowmark_lab::{Visibility, decode_text, parse_records};

use super::Record;
use crate::{Broker, Error};

/// Which of a topic's records to read. A topic's name converts to one that reads all that are committed.
#[derive(Clone, Debug)]
#[must_use]
pub struct Read {
    pub(super) topic: String,
    pub(super) options: ReadOptions,
}

/// A record that was read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicRecord {
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
    /// In milliseconds since 1970.
    pub timestamp_ms: i64,
    /// As it is stored.
    pub key: Option<Vec<u8>>,
    /// As it is stored.
    pub value: Option<Vec<u8>>,
    /// Names and values, in order.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    /// If the key names a schema: its JSON text, or why it could not be decoded.
    pub key_json: Option<Result<String, String>>,
    /// If the value names a schema: its JSON text, or why it could not be decoded.
    pub value_json: Option<Result<String, String>>,
}

/// Where records landed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Produced {
    /// The partition and offset of each, in the order given.
    pub positions: Vec<(i32, i64)>,
    /// Such as that plain JSON went into a topic that has a schema.
    pub warnings: Vec<String>,
}

impl Read {
    /// Every committed record of this topic.
    pub fn topic(topic: &str) -> Self {
        Self { topic: topic.into(), options: ReadOptions { decode: true, ..ReadOptions::default() } }
    }

    /// Only this partition.
    pub fn partition(mut self, partition: i32) -> Self {
        self.options.partition = Some(partition);
        self
    }

    /// Only the records with this key.
    pub fn key(mut self, key: &str) -> Self {
        self.options.filter.key = Some(key.into());
        self
    }

    /// Also the records of open and aborted transactions.
    pub fn uncommitted(mut self) -> Self {
        self.options.visibility = Visibility::Uncommitted;
        self
    }
}

impl From<&str> for Read {
    fn from(topic: &str) -> Self {
        Self::topic(topic)
    }
}

pub(super) async fn read(lab: &Lab, read: &Read) -> Result<Vec<TopicRecord>, LabError> {
    let json = |decoded: Result<Decoded, String>| decoded.map(|decoded| decoded.json.to_string());
    let records = lab.read_topic(&read.topic, &read.options).await?.records.into_iter().map(|record| {
        let headers = record.headers.into_iter();
        let headers = headers.map(|header| (String::from_utf8_lossy(&header.key).into(), header.value.map(Vec::from)));
        TopicRecord {
            partition: record.partition,
            offset: record.offset,
            timestamp_ms: record.timestamp_ms,
            key: record.key.map(Vec::from),
            value: record.value.map(Vec::from),
            headers: headers.collect(),
            key_json: record.decoded_key.map(json),
            value_json: record.decoded_value.map(json),
        }
    });
    Ok(records.collect())
}

fn new_record(Record(record): Record) -> NewRecord {
    // Only text is encoded by a schema.
    let content = |bytes: bytes::Bytes| match str::from_utf8(&bytes) {
        Ok(text) => Content::Text(text.into()),
        Err(_) => Content::Bytes(bytes),
    };
    let value = match record.value {
        RecordValue::Bytes(bytes) => content(bytes),
        _ => Content::Null,
    };
    let key = record.key.map(content).unwrap_or_default();
    NewRecord { key, value, headers: record.headers, timestamp_ms: record.timestamp_ms, ..NewRecord::default() }
}

fn read_text(file: &Path) -> Result<String, Error> {
    let bytes = std::fs::read(file).map_err(|error| Error::Invalid(format!("{}: {error}", file.display())))?;
    decode_text(&bytes).map_err(Error::from_lab)
}

impl Broker {
    /// The names of all topics but those of the broker and the registry, in order.
    pub fn topics(&self) -> Result<Vec<String>, Error> {
        Ok(self.lab()?.user_topics().iter().map(|topic| topic.name.to_string()).collect())
    }

    /// Creates a topic, with these configs.
    pub fn create_topic(&self, name: &str, partitions: i32, configs: &[(&str, &str)]) -> Result<(), Error> {
        let configs = configs.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let topic = NewTopic { configs, ..NewTopic::new(name, Some(partitions)) };
        self.call(|lab| async move {
            lab.cluster().check_changeable()?;
            lab.cluster().create_topic(topic).await?;
            Ok(())
        })
    }

    /// The names of the registry's subjects.
    pub fn subjects(&self) -> Result<Vec<String>, Error> {
        let subjects = self.call(|lab| async move { lab.subjects().await })?;
        Ok(subjects.into_iter().map(|summary| summary.subject.to_string()).collect())
    }

    /// Registers an `.avsc`, `.proto` or `.json` file for a topic's values, and returns the schema's id.
    pub fn register_value_schema(&self, topic: &str, file: impl AsRef<Path>) -> Result<i32, Error> {
        self.register_schema(topic, RecordPart::Value, file.as_ref())
    }

    /// As [`Self::register_value_schema`], for its keys.
    pub fn register_key_schema(&self, topic: &str, file: impl AsRef<Path>) -> Result<i32, Error> {
        self.register_schema(topic, RecordPart::Key, file.as_ref())
    }

    fn register_schema(&self, topic: &str, part: RecordPart, file: &Path) -> Result<i32, Error> {
        let schema = SchemaFile::new(file, &read_text(file)?).map_err(Error::from_lab)?;
        self.call_on(topic, |lab, topic| async move { Ok(lab.register_schema(&topic, part, &schema).await?.id) })
    }

    /// Writes records, each to the partition that the Java client would choose for its key. A record that was given
    /// no value is a tombstone. The topic is created if need be.
    pub fn produce(&self, topic: &str, records: impl IntoIterator<Item = Record>) -> Result<Produced, Error> {
        self.write(topic, records.into_iter().map(new_record).collect(), false)
    }

    /// As [`Self::produce`]. Keys and values are JSON text, which the latest schemas of the topic's subjects encode.
    pub fn produce_encoded(&self, topic: &str, records: impl IntoIterator<Item = Record>) -> Result<Produced, Error> {
        self.write(topic, records.into_iter().map(new_record).collect(), true)
    }

    /// Writes the records of a JSON Lines file, all or none.
    pub fn produce_file(&self, topic: &str, file: impl AsRef<Path>, encode: bool) -> Result<Produced, Error> {
        self.write(topic, parse_records(&read_text(file.as_ref())?).map_err(Error::from_lab)?, encode)
    }

    fn write(&self, topic: &str, records: Vec<NewRecord>, encode: bool) -> Result<Produced, Error> {
        let done = self.call_on(topic, |lab, topic| async move { lab.produce(&topic, records, encode).await })?;
        let positions = done.records.iter().map(|position| (position.partition, position.offset)).collect();
        Ok(Produced { positions, warnings: done.warnings })
    }

    /// A topic's records, whole and decoded, by partition and offset.
    pub fn read(&self, records: impl Into<Read>) -> Result<Vec<TopicRecord>, Error> {
        let records = records.into();
        self.call(|lab| async move { read(&lab, &records).await })
    }
}
