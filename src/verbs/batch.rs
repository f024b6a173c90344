//! Batches of an exact shape.

use bytes::Bytes;
use lowmark_lab::{BatchProducer, BatchRecord, RecordValue};
use lowmark_records::Header;

use crate::{Broker, Error};

/// One record batch for [`Broker::append`].
///
/// ```
/// use lowmark::{Batch, Broker, Codec, Record, Transaction};
///
/// let broker = Broker::builder().topic("orders", 1).start()?;
/// broker.append("orders", 0, Batch::count(10).codec(Codec::Zstd))?;
///
/// let order = Record::new().key("a").value("paid").header("source", "web");
/// let open = broker.append("orders", 0, Batch::of([order]).transaction(Transaction::Open))?;
/// assert_eq!((open.base_offset, broker.offsets("orders", 0)?.last_stable), (10, 10));
///
/// broker.append("orders", 0, Batch::marker(Transaction::Abort))?;
/// assert_eq!(broker.offsets("orders", 0)?.last_stable, 12);
/// # Ok::<(), lowmark::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a batch does nothing until it is appended"]
pub struct Batch(lowmark_lab::Batch);

/// One record of a [`Batch`]. By default it has no key, and its value is its offset in decimal.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Record(pub(super) BatchRecord);

/// How a batch is compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Codec {
    /// Not at all.
    #[default]
    None,
    /// gzip.
    Gzip,
    /// Snappy.
    Snappy,
    /// LZ4.
    Lz4,
    /// Zstandard.
    Zstd,
}

/// What follows a transactional batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transaction {
    /// A commit marker.
    Commit,
    /// An abort marker.
    Abort,
    /// Nothing: the transaction holds the last stable offset back until a later batch of its producer ends it.
    Open,
}

/// Where a batch landed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Appended {
    /// The offset of its first record, or of its marker if it has no records.
    pub base_offset: i64,
    /// The offset of its last record, or of its marker if it has no records.
    pub last_offset: i64,
    /// The offset of its commit or abort marker.
    pub marker_offset: Option<i64>,
    /// The offset after its records and its marker.
    pub next_offset: i64,
    /// Its producer, if it is idempotent or transactional.
    pub producer_id: Option<i64>,
}

fn owned(bytes: impl AsRef<[u8]>) -> Bytes {
    Bytes::copy_from_slice(bytes.as_ref())
}

impl Record {
    /// A record with every default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the key.
    pub fn key(self, key: impl AsRef<[u8]>) -> Self {
        Self(BatchRecord { key: Some(owned(key)), ..self.0 })
    }

    /// Sets the value.
    pub fn value(self, value: impl AsRef<[u8]>) -> Self {
        Self(BatchRecord { value: RecordValue::Bytes(owned(value)), ..self.0 })
    }

    /// Makes the value null.
    pub fn tombstone(self) -> Self {
        Self(BatchRecord { value: RecordValue::Null, ..self.0 })
    }

    /// Adds a header.
    pub fn header(mut self, key: &str, value: impl AsRef<[u8]>) -> Self {
        self.0.headers.push(Header { key: owned(key), value: Some(owned(value)) });
        self
    }

    /// Sets the timestamp, in milliseconds since 1970. By default it is now.
    pub fn timestamp_ms(self, timestamp_ms: i64) -> Self {
        Self(BatchRecord { timestamp_ms: Some(timestamp_ms), ..self.0 })
    }
}

impl Batch {
    /// Makes a batch of these records.
    pub fn of(records: impl IntoIterator<Item = Record>) -> Self {
        Self(lowmark_lab::Batch { records: records.into_iter().map(|record| record.0).collect(), ..Default::default() })
    }

    /// Makes a batch of this many records, whose values are their offsets.
    pub fn count(count: u32) -> Self {
        Self(lowmark_lab::Batch { count, ..Default::default() })
    }

    /// Makes a batch with a record for each key, whose value is its offset.
    pub fn keys(keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self::of(keys.into_iter().map(|key| Record::new().key(key)))
    }

    /// Makes a batch with a record for each value.
    pub fn values(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self::of(values.into_iter().map(|value| Record::new().value(value)))
    }

    /// Makes only the marker that ends an open transaction. If several are open, add [`Self::producer_id`].
    pub fn marker(outcome: Transaction) -> Self {
        Self::count(0).transaction(outcome)
    }

    /// Compresses the batch.
    pub fn codec(mut self, codec: Codec) -> Self {
        self.0.codec = match codec {
            Codec::None => lowmark_records::Codec::None,
            Codec::Gzip => lowmark_records::Codec::Gzip,
            Codec::Snappy => lowmark_records::Codec::Snappy,
            Codec::Lz4 => lowmark_records::Codec::Lz4,
            Codec::Zstd => lowmark_records::Codec::Zstd,
        };
        self
    }

    /// Sets the timestamp of the records that have none of their own.
    pub fn timestamp_ms(mut self, timestamp_ms: i64) -> Self {
        self.0.timestamp_ms = Some(timestamp_ms);
        self
    }

    /// Makes the batch transactional. Its producer is a new one, unless [`Self::producer_id`] names one.
    pub fn transaction(mut self, outcome: Transaction) -> Self {
        self.0.transaction = Some(match outcome {
            Transaction::Commit => lowmark_lab::Transaction::Commit,
            Transaction::Abort => lowmark_lab::Transaction::Abort,
            Transaction::Open => lowmark_lab::Transaction::Open,
        });
        self
    }

    fn with_producer(mut self, change: impl FnOnce(&mut BatchProducer)) -> Self {
        change(self.0.producer.get_or_insert_default());
        self
    }

    /// Writes the batch as a new idempotent producer.
    pub fn idempotent(self) -> Self {
        self.with_producer(|_| {})
    }

    /// Writes the batch as this producer, carrying on its epoch and sequence.
    pub fn producer_id(self, id: i64) -> Self {
        self.with_producer(|producer| producer.id = Some(id))
    }

    /// Sets the producer's epoch.
    pub fn producer_epoch(self, epoch: i16) -> Self {
        self.with_producer(|producer| producer.epoch = Some(epoch))
    }

    /// Sets the first record's sequence number.
    pub fn sequence(self, sequence: i32) -> Self {
        self.with_producer(|producer| producer.sequence = Some(sequence))
    }
}

impl Broker {
    /// Appends one batch. It passes the checks that a producer's would, but no fault rule sees it.
    pub fn append(&self, topic: &str, partition: i32, batch: Batch) -> Result<Appended, Error> {
        let append =
            move |lab: lowmark_lab::Lab, topic: String| async move { lab.append(&topic, partition, &[batch.0]).await };
        let lowmark_lab::Appended { base_offset, last_offset, marker_offset, next_offset, producer_id, .. } =
            self.call_on(topic, append)?[0];
        Ok(Appended { base_offset, last_offset, marker_offset, next_offset, producer_id })
    }
}
