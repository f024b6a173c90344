//! Writes the `records` of a `ConsumeResponse` straight from batches: one copy, and no allocation for each record.

use std::ops::ControlFlow;

use lowmark_cluster::{Cluster, PartitionError, Records, Served};
use lowmark_records::{
    AbortedTransaction, BatchError, KafkaOffset, RecordView, batches, put_unsigned_varint, visit_fetched,
};
use prost::encoding::encoded_len_varint;

use crate::backlog::Backlog;
use crate::failure::Failure;
use crate::wire::PREFIX_BYTES;

/// Each field's key in `log.proto`: its number, then 0 for a varint or 2 for a length and bytes.
const RECORDS: u8 = 1 << 3 | 2;
const OFFSET: u8 = 1 << 3;
const TIMESTAMP: u8 = 2 << 3;
const KEY: u8 = 3 << 3 | 2;
const VALUE: u8 = 4 << 3 | 2;
const HEADERS: u8 = 5 << 3 | 2;
const HEADER_KEY: u8 = 1 << 3 | 2;
const HEADER_VALUE: u8 = 2 << 3 | 2;

/// All that a reply's records are made from.
#[derive(Clone, PartialEq)]
pub(crate) struct Encoding {
    records: Records,
    aborted: Vec<AbortedTransaction>,
    from: KafkaOffset,
    max_bytes: usize,
}

impl Encoding {
    pub(crate) fn new(served: &Served, from: KafkaOffset, max_bytes: usize) -> Self {
        Self { records: served.records.clone(), aborted: served.aborted.clone(), from, max_bytes }
    }

    pub(crate) async fn run(self, cluster: &Cluster, backlog: &Backlog) -> Result<Encoded, Failure> {
        let bytes = self.records.load().map_err(PartitionError::from)?;
        let is_compressed = batches(&bytes).flatten().any(|batch| batch.header.is_compressed());
        let bytes = backlog.count(bytes).map_err(Failure::OverBudget)?;
        let backlog = backlog.clone();
        let work = move || encode_records(&bytes, self.from, &self.aborted, backlog.allowance(self.max_bytes));
        let encoded = if is_compressed { cluster.computing(work).await } else { work() };
        encoded.map_err(Failure::Unreadable)
    }
}

/// The front of a reply.
pub(crate) struct Encoded {
    /// Room for gRPC's prefix, then the records.
    pub(crate) bytes: Vec<u8>,
    pub(crate) next: KafkaOffset,
}

impl Encoded {
    pub(crate) fn has_records(&self) -> bool {
        self.bytes.len() > PREFIX_BYTES
    }
}

/// Encodes the records from `from` on that fit in `max_bytes`, and the first one whatever its size.
fn encode_records(
    batches: &[u8],
    from: KafkaOffset,
    aborted: &[AbortedTransaction],
    max_bytes: usize,
) -> Result<Encoded, BatchError> {
    // Whole offsets and timestamps take a little more room than a batch's deltas.
    let mut bytes = Vec::with_capacity(max_bytes.min(batches.len() + batches.len() / 8) + 64);
    bytes.resize(PREFIX_BYTES, 0);
    let next = visit_fetched(batches, from, aborted, |record| {
        let (size, used) = (record_size(&record), bytes.len() - PREFIX_BYTES);
        if used > 0 && used + delimited_size(size) > max_bytes {
            return ControlFlow::Break(());
        }
        put_record(&mut bytes, &record, size);
        ControlFlow::Continue(())
    })?;
    Ok(Encoded { bytes, next })
}

fn delimited_size(length: usize) -> usize {
    1 + encoded_len_varint(length as u64) + length
}

fn field_size(field: Option<&[u8]>) -> usize {
    field.map_or(0, |bytes| delimited_size(bytes.len()))
}

fn header_size(key: &str, value: Option<&[u8]>) -> usize {
    delimited_size(key.len()) + field_size(value)
}

fn record_size(record: &RecordView<'_>) -> usize {
    let numbers = 2 + encoded_len_varint(record.offset.0 as u64) + encoded_len_varint(record.timestamp_ms as u64);
    let headers =
        record.headers().map(|(key, value)| delimited_size(header_size(&String::from_utf8_lossy(key), value)));
    numbers + field_size(record.key) + field_size(record.value) + headers.sum::<usize>()
}

/// prost's `encode_varint` takes as long for a record's four numbers as the copy of a 1 KiB value does.
fn put_number(out: &mut Vec<u8>, key: u8, number: u64) {
    out.push(key);
    put_unsigned_varint(out, number);
}

fn put_field(out: &mut Vec<u8>, key: u8, field: Option<&[u8]>) {
    if let Some(bytes) = field {
        put_number(out, key, bytes.len() as u64);
        out.extend_from_slice(bytes);
    }
}

fn put_record(out: &mut Vec<u8>, record: &RecordView<'_>, size: usize) {
    put_number(out, RECORDS, size as u64);
    put_number(out, OFFSET, record.offset.0 as u64);
    put_number(out, TIMESTAMP, record.timestamp_ms as u64);
    put_field(out, KEY, record.key);
    put_field(out, VALUE, record.value);
    for (key, value) in record.headers() {
        let key = String::from_utf8_lossy(key);
        put_number(out, HEADERS, header_size(&key, value) as u64);
        put_field(out, HEADER_KEY, Some(key.as_bytes()));
        put_field(out, HEADER_VALUE, value);
    }
}
