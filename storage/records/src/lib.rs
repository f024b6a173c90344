//! Kafka's record batch format (magic 2): headers, validation, bounded decompression and building.
//!
//! Batches are stored and served as the producer wrote them, so nothing here re-encodes on the common path. No length
//! or count from the wire sizes an allocation before the bytes behind it have been seen.

mod build;
mod codec;
mod error;
mod fetched;
mod header;
mod offset;
mod record;
mod validate;
mod varint;

pub use build::{BatchBuilder, marker_batch, retain_records};
pub use codec::{Codec, MAX_DECOMPRESSED_BYTES};
pub use error::{BatchError, BrokenRule, RefusedRecord};
pub use fetched::{AbortedTransaction, read_fetched, visit_fetched};
pub use header::{Batch, BatchHeader, HEADER_BYTES, Producer, TimestampType, batches};
pub use offset::KafkaOffset;
pub use record::{Header, Marker, Outcome, Record, RecordView};
pub use validate::{ProduceRules, ValidBatch};
#[doc(hidden)]
pub use varint::put_unsigned_varint;
