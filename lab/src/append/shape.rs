//! The shape of a batch to append.

use bytes::Bytes;
use lowmark_records::{Codec, Header};
use serde::Deserialize;

use super::json::BatchJson;

/// One batch. With no records and a `transaction` of commit or abort, it is only the marker that ends an open one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "BatchJson")]
pub struct Batch {
    pub records: Vec<BatchRecord>,
    /// After `records`, this many more that are all defaults.
    pub count: u32,
    pub codec: Codec,
    /// The timestamp of the records that have none of their own. By default it is now, by the wall clock.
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BatchProducer {
    pub id: Option<i64>,
    pub epoch: Option<i16>,
    pub sequence: Option<i32>,
}

/// The batch is transactional, and this is what follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transaction {
    Commit,
    Abort,
    Open,
}

impl Batch {
    pub(super) fn record_count(&self) -> usize {
        self.records.len() + self.count as usize
    }
}
