//! The types of `lowmark.v1.Log`, and its one range error.

use std::collections::HashMap;

use lowmark_records::KafkaOffset;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

mod generated {
    include!(concat!(env!("OUT_DIR"), "/lowmark.v1.rs"));
}

pub use generated::*;

/// The encoded descriptors of `log.proto`, for server reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/log_descriptor.bin"));

const REASON: &str = "OFFSET_OUT_OF_RANGE";
const DOMAIN: &str = "lowmark";

/// An offset that lies outside `start..=end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("offset_out_of_range: offset {requested} is outside the valid range {start}..={end}")]
pub struct OutOfRange {
    pub requested: KafkaOffset,
    pub start: KafkaOffset,
    pub end: KafkaOffset,
}

impl OutOfRange {
    pub fn to_status(self) -> Status {
        let facts = [("requested", self.requested), ("start_offset", self.start), ("end_offset", self.end)];
        let metadata = HashMap::from(facts.map(|(name, offset)| (name.to_owned(), offset.to_string())));
        let details = ErrorDetails::with_error_info(REASON, DOMAIN, metadata);
        Status::with_error_details(Code::OutOfRange, self.to_string(), details)
    }

    /// `None` for any other failure, including the `OUT_OF_RANGE` with which tonic refuses a message that is too large.
    pub fn from_status(status: &Status) -> Option<Self> {
        let info = status.get_details_error_info().filter(|info| info.reason == REASON)?;
        let offset = |name| info.metadata.get(name)?.parse().ok().map(KafkaOffset);
        Some(Self { requested: offset("requested")?, start: offset("start_offset")?, end: offset("end_offset")? })
    }
}

impl From<Record> for lowmark_records::Record {
    fn from(record: Record) -> Self {
        let header = |header: Header| lowmark_records::Header { key: header.key.into(), value: header.value };
        Self {
            offset: KafkaOffset(record.offset),
            timestamp_ms: record.timestamp_ms,
            key: record.key,
            value: record.value,
            headers: record.headers.into_iter().map(header).collect(),
        }
    }
}
