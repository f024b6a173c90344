//! Making batches: new ones, transaction markers, and what compaction leaves of an old one.

use bytes::{BufMut, Bytes};

use crate::header::{CONTROL_BIT, DELETE_HORIZON_BIT, TRANSACTIONAL_BIT};
use crate::{Batch, BatchError, BatchHeader, Codec, Header, KafkaOffset, Marker, Producer, RecordView};
use crate::{TimestampType, ValidBatch, varint};

pub(crate) const NO_TIMESTAMP: i64 = -1;

/// Builds one batch at base offset 0, as a producer would.
#[derive(Debug)]
pub struct BatchBuilder {
    header: BatchHeader,
    codec: Codec,
    records: Vec<u8>,
    payload: Vec<u8>,
}

fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    varint::put(out, field.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(field.unwrap_or_default());
}

fn put_record(out: &mut Vec<u8>, timestamp_delta: i64, offset_delta: i64, payload: &[u8]) {
    let mut prefix = [0; 1 + 2 * varint::MAX_BYTES];
    let mut spare = &mut prefix[1..];
    varint::put(&mut spare, timestamp_delta);
    varint::put(&mut spare, offset_delta);
    let unused = spare.remaining_mut();
    let prefix = &prefix[..prefix.len() - unused];
    varint::put(out, (prefix.len() + payload.len()) as i64);
    out.extend_from_slice(prefix);
    out.extend_from_slice(payload);
}

fn assemble(mut header: BatchHeader, body: &[u8]) -> Bytes {
    header.seal(body);
    [&header.encode(), body].concat().into()
}

impl BatchBuilder {
    pub fn new(codec: Codec) -> Self {
        let header = BatchHeader {
            base_offset: KafkaOffset(0),
            size_bytes: 0,
            leader_epoch: -1,
            crc: 0,
            attributes: codec as i16,
            last_offset_delta: -1,
            base_timestamp_ms: NO_TIMESTAMP,
            max_timestamp_ms: NO_TIMESTAMP,
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            record_count: 0,
        };
        Self { header, codec, records: Vec::new(), payload: Vec::new() }
    }

    pub fn producer(mut self, producer: Producer, base_sequence: i32) -> Self {
        (self.header.producer_id, self.header.producer_epoch) = (producer.id, producer.epoch);
        self.header.base_sequence = base_sequence;
        self
    }

    pub fn transactional(mut self) -> Self {
        self.header.attributes |= TRANSACTIONAL_BIT;
        self
    }

    pub fn push(&mut self, timestamp_ms: i64, key: Option<&[u8]>, value: Option<&[u8]>, headers: &[Header]) {
        let header = &mut self.header;
        if header.record_count == 0 {
            header.base_timestamp_ms = timestamp_ms;
        }
        header.max_timestamp_ms = header.max_timestamp_ms.max(timestamp_ms);
        header.last_offset_delta += 1;
        header.record_count += 1;

        self.payload.clear();
        put_field(&mut self.payload, key);
        put_field(&mut self.payload, value);
        varint::put(&mut self.payload, headers.len() as i64);
        for Header { key, value } in headers {
            put_field(&mut self.payload, Some(key));
            put_field(&mut self.payload, value.as_deref());
        }
        let timestamp_delta = timestamp_ms.wrapping_sub(header.base_timestamp_ms);
        put_record(&mut self.records, timestamp_delta, header.last_offset_delta.into(), &self.payload);
    }

    /// The size of the records so far, before compression.
    pub fn record_bytes(&self) -> usize {
        self.records.len()
    }

    /// The batch as a producer would send it.
    pub fn finish(self) -> Bytes {
        assemble(self.header, &self.codec.compress(self.records))
    }

    /// The batch, ready to append without a produce request's checks: for the broker's own records.
    pub fn finish_trusted(mut self) -> ValidBatch {
        let body = Bytes::from(self.codec.compress(self.records));
        self.header.seal(&body);
        ValidBatch { header: self.header, body }
    }
}

/// The control batch that ends `producer`'s transaction.
pub fn marker_batch(producer: Producer, marker: Marker, timestamp_ms: i64) -> ValidBatch {
    let mut builder = BatchBuilder::new(Codec::None).producer(producer, -1).transactional();
    builder.header.attributes |= CONTROL_BIT;
    let value = [&[0, 0], &marker.coordinator_epoch.to_be_bytes()[..]].concat();
    builder.push(timestamp_ms, Some(&[0, 0, 0, marker.outcome as u8]), Some(&value), &[]);
    builder.finish_trusted()
}

/// `batch` with only the records that `keep` accepts, as Kafka's cleaner writes it: the offset span, producer, sequence
/// and epoch stay, so the result may be short or empty. `delete_horizon_ms` is stamped unless the batch has one already.
pub fn retain_records(
    batch: &Batch<'_>,
    delete_horizon_ms: Option<i64>,
    mut keep: impl FnMut(&RecordView<'_>) -> bool,
) -> Result<Bytes, BatchError> {
    let old = batch.header;
    let horizon = old.delete_horizon_ms().or(delete_horizon_ms);
    let (mut header, mut records) = (BatchHeader { record_count: 0, ..old }, Vec::new());
    let (mut base_timestamp_ms, mut max_timestamp_ms) = (horizon, NO_TIMESTAMP);
    batch.for_each_record(|record| {
        if keep(&record) {
            let written_ms = old.base_timestamp_ms.wrapping_add(record.timestamp_delta);
            let base_ms = *base_timestamp_ms.get_or_insert(written_ms);
            put_record(&mut records, written_ms.wrapping_sub(base_ms), record.offset_delta, record.payload);
            max_timestamp_ms = max_timestamp_ms.max(written_ms);
            header.record_count += 1;
        }
    })?;
    if header.record_count == 0 {
        header.clear_codec();
        header.attributes &= !DELETE_HORIZON_BIT;
        header.base_timestamp_ms = NO_TIMESTAMP;
        return Ok(assemble(header, &[]));
    }
    if horizon.is_some() {
        header.attributes |= DELETE_HORIZON_BIT;
    }
    header.base_timestamp_ms = base_timestamp_ms.unwrap_or(NO_TIMESTAMP);
    if old.timestamp_type() == TimestampType::CreateTime {
        header.max_timestamp_ms = max_timestamp_ms;
    }
    Ok(assemble(header, &old.codec()?.compress(records)))
}
