use crate::Codec;

/// Why a batch cannot be read, or may not be appended.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the batch is cut short: it needs {needed} bytes, and {present} are present")]
    Truncated { needed: usize, present: usize },
    #[error("the batch states a length of {0} bytes, which cannot hold its header")]
    BadLength(i32),
    #[error("record format {0} is not supported; only format 2 (Kafka 0.11 and later) is")]
    UnsupportedMagic(i8),
    #[error("the batch's CRC-32C is {computed:#010x}, but it states {stated:#010x}")]
    BadChecksum { stated: u32, computed: u32 },
    #[error("unknown compression codec {0}")]
    UnknownCodec(i16),
    #[error("the {codec} data cannot be decompressed: {cause}")]
    BadCompression { codec: Codec, cause: String },
    #[error("the batch decompresses to more than {limit} bytes")]
    DecompressesTooLarge { limit: usize },
    #[error("the batch is {size} bytes, above the limit of {limit} (max.message.bytes)")]
    TooLarge { size: usize, limit: usize },
    #[error("{0}")]
    InvalidBatch(String),
    #[error("record {index} of the batch is invalid: {cause}")]
    InvalidRecord { index: i32, cause: &'static str },
    #[error("a producer may not mark its batch LogAppendTime")]
    ProducerSetAppendTime,
    /// Never empty. Producers fail these records for their own fault, and the batch's others for being beside them.
    #[error("the topic refuses {} of the batch's records, the first being record {}: {}", .0.len(), .0[0].index, .0[0].rule)]
    RefusedRecords(Vec<RefusedRecord>),
}

/// A well-formed record that its topic does not take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RefusedRecord {
    pub index: i32,
    pub rule: BrokenRule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BrokenRule {
    #[error("a compacted topic takes no record without a key")]
    KeyRequired,
    #[error("timestamp {timestamp_ms} is outside the allowed range {earliest_ms}..={latest_ms}")]
    TimestampRange { timestamp_ms: i64, earliest_ms: i64, latest_ms: i64 },
}
