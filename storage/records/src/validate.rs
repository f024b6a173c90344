//! What a producer's batch must satisfy before it is appended, in the order in which Kafka checks it.

use std::io::Read;

use bytes::Bytes;

use crate::build::NO_TIMESTAMP;
use crate::{
    Batch, BatchError, BatchHeader, BrokenRule, Codec, HEADER_BYTES, MAX_DECOMPRESSED_BYTES, RecordView, RefusedRecord,
    TimestampType, batches, varint,
};

/// How many of a refused batch's records are named: librdkafka's default for the records in one batch.
const MAX_REFUSED_RECORDS: usize = 10_000;

/// The topic's settings that bear on a produced batch.
#[derive(Clone, Copy, Debug)]
pub struct ProduceRules {
    pub max_batch_bytes: usize,
    /// At most [`MAX_DECOMPRESSED_BYTES`].
    pub max_decompressed_bytes: usize,
    /// The largest record in a compressed batch, once it is decompressed.
    pub max_decompressed_record_bytes: usize,
    /// A compacted topic takes no record without a key.
    pub require_keys: bool,
    pub timestamp_type: TimestampType,
    /// The time stamped under `LogAppendTime`.
    pub now_ms: i64,
    /// The timestamps allowed under `CreateTime`, both ends included.
    pub earliest_timestamp_ms: i64,
    pub latest_timestamp_ms: i64,
}

/// A batch that may be appended. The log writes `header.encode()`, with base offset and leader epoch stamped, then `body`.
#[derive(Clone, Debug)]
pub struct ValidBatch {
    pub(crate) header: BatchHeader,
    pub(crate) body: Bytes,
}

impl Default for ProduceRules {
    fn default() -> Self {
        Self {
            max_batch_bytes: usize::MAX,
            max_decompressed_bytes: MAX_DECOMPRESSED_BYTES,
            max_decompressed_record_bytes: usize::MAX,
            require_keys: false,
            timestamp_type: TimestampType::CreateTime,
            now_ms: 0,
            earliest_timestamp_ms: i64::MIN,
            latest_timestamp_ms: i64::MAX,
        }
    }
}

fn ensure(holds: bool, cause: impl FnOnce() -> String) -> Result<(), BatchError> {
    if holds { Ok(()) } else { Err(BatchError::InvalidBatch(cause())) }
}

fn check_header(header: &BatchHeader) -> Result<(), BatchError> {
    let (count, spanned) = (header.record_count, i64::from(header.last_offset_delta) + 1);
    ensure(count > 0, || format!("the batch states {count} records; it needs at least one"))?;
    ensure(spanned == count.into(), || format!("the batch states {count} records, but spans {spanned} offsets"))?;
    ensure(!header.is_control(), || "clients may not write control records".into())?;
    let has_producer = header.producer().is_some();
    ensure(!has_producer || header.base_sequence >= 0, || "a batch with a producer id needs a sequence".into())?;
    ensure(has_producer || !header.is_transactional(), || "a transactional batch needs a producer id".into())
}

fn broken_rule(record: &RecordView<'_>, rules: &ProduceRules) -> Option<BrokenRule> {
    if rules.require_keys && record.key.is_none() {
        return Some(BrokenRule::KeyRequired);
    }
    let (timestamp_ms, earliest_ms, latest_ms) =
        (record.timestamp_ms, rules.earliest_timestamp_ms, rules.latest_timestamp_ms);
    let outside = is_create_time(timestamp_ms, rules) && !(earliest_ms..=latest_ms).contains(&timestamp_ms);
    outside.then_some(BrokenRule::TimestampRange { timestamp_ms, earliest_ms, latest_ms })
}

/// Whether the topic takes this as the producer's own time.
fn is_create_time(timestamp_ms: i64, rules: &ProduceRules) -> bool {
    rules.timestamp_type == TimestampType::CreateTime && timestamp_ms != NO_TIMESTAMP
}

/// The length that the record states: its attributes, its two deltas, and its key, value and headers.
fn size_bytes(record: &RecordView<'_>) -> usize {
    1 + varint::size(record.timestamp_delta) + varint::size(record.offset_delta) + record.payload.len()
}

/// Returns the greatest timestamp among the records.
fn check_records(batch: &Batch<'_>, rules: &ProduceRules) -> Result<i64, BatchError> {
    let (mut index, mut max_timestamp_ms, mut refused) = (0, NO_TIMESTAMP, Vec::new());
    batch.try_for_each_record(rules.max_decompressed_bytes, |record| {
        if record.offset_delta != index.into() {
            return Err(BatchError::InvalidRecord { index, cause: "its offset delta is not its place in the batch" });
        }
        if batch.header.is_compressed() && size_bytes(&record) > rules.max_decompressed_record_bytes {
            return Err(BatchError::InvalidBatch(format!(
                "record {index} is larger than max.decompressed.message.bytes"
            )));
        }
        if refused.len() < MAX_REFUSED_RECORDS
            && let Some(rule) = broken_rule(&record, rules)
        {
            refused.push(RefusedRecord { index, rule });
        }
        max_timestamp_ms = max_timestamp_ms.max(record.timestamp_ms);
        index += 1;
        Ok(())
    })?;
    if refused.is_empty() { Ok(max_timestamp_ms) } else { Err(BatchError::RefusedRecords(refused)) }
}

impl ValidBatch {
    /// Checks one partition's `records` of a produce request. The header's timestamp and CRC are rewritten only under
    /// `LogAppendTime`, or when the producer stated a wrong maximum timestamp.
    pub fn from_producer(records: &Bytes, rules: &ProduceRules) -> Result<Self, BatchError> {
        let batch = Batch::parse(records)?;
        let mut header = batch.header;
        // As in Kafka, a cut-off piece after the batch is ignored.
        let has_second = batches(&records[header.size_bytes..]).next().transpose()?.is_some();
        ensure(!has_second, || "a produce request holds one batch per partition".into())?;
        ensure(header.base_offset.0 == 0, || format!("the base offset is {}, and must be 0", header.base_offset))?;
        if header.size_bytes > rules.max_batch_bytes {
            return Err(BatchError::TooLarge { size: header.size_bytes, limit: rules.max_batch_bytes });
        }
        batch.verify_checksum()?;
        check_header(&header)?;
        // On a CreateTime topic Kafka only clears a producer's claim to LogAppendTime, and trusts the time that it stated.
        if header.timestamp_type() == TimestampType::LogAppendTime && !is_create_time(header.max_timestamp_ms, rules) {
            return Err(BatchError::ProducerSetAppendTime);
        }
        let newest_ms = check_records(&batch, rules)?;

        header.set_timestamp_type(rules.timestamp_type);
        header.max_timestamp_ms = match rules.timestamp_type {
            TimestampType::CreateTime => newest_ms,
            TimestampType::LogAppendTime => rules.now_ms,
        };
        if header != batch.header {
            header.seal(batch.body());
        }
        Ok(Self { header, body: records.slice(HEADER_BYTES..header.size_bytes) })
    }

    /// The same records under `codec`, unless that makes the batch larger than `max_batch_bytes`.
    pub fn recompressed(mut self, codec: Codec, max_batch_bytes: usize) -> Result<Self, BatchError> {
        let source = self.header.codec()?;
        let mut plain = Vec::new();
        // Validation has read the whole stream, so its size is within the limit.
        let decoded = source.decoder(&self.body).and_then(|mut decoder| decoder.read_to_end(&mut plain));
        decoded.map_err(|error| source.failure(&error))?;
        self.body = codec.compress(plain).into();
        self.header.clear_codec();
        self.header.attributes |= codec as i16;
        self.header.seal(&self.body);
        if self.header.size_bytes > max_batch_bytes {
            return Err(BatchError::TooLarge { size: self.header.size_bytes, limit: max_batch_bytes });
        }
        Ok(self)
    }

    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    pub fn body(&self) -> &Bytes {
        &self.body
    }
}
