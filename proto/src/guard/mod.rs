//! Decodes Kafka messages from a peer that may lie.
//!
//! `kafka-protocol` reserves memory for whatever count an array claims, so a 14-byte request could abort the process.
//! Here it never sees a large number until that number is known not to be a count; the `probe` module says how. Record bytes
//! are shared with the frame, never copied.

mod probe;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, RequestHeader};
use kafka_protocol::protocol::Decodable;

use probe::Probe;

/// The most elements in any one array of a message.
pub const MAX_ARRAY_ELEMENTS: usize = 250_000;
/// The most fields in one message, which keeps its decoded form within some tens of MiB. A number counts as one, a
/// string as five, and an unknown tagged field as about thirty. A fetched partition takes seven.
pub const MAX_FIELDS: usize = 2_000_000;

/// Why bytes are not the Kafka message that they should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    #[error("a frame of {0} bytes is too short for a request header")]
    ShortFrame(usize),
    #[error("unknown API key {0}")]
    UnknownApiKey(i16),
    #[error(
        "an array or field claims a length of {0}, which is more than the message holds or above the limit of \
         {MAX_ARRAY_ELEMENTS} elements"
    )]
    LengthTooLarge(u64),
    #[error("the message has more than {MAX_FIELDS} fields")]
    TooManyFields,
    #[error("the message is malformed: {0}")]
    Malformed(String),
}

/// Takes the header off the front of a request frame (the bytes after the size prefix). The version is not checked.
pub fn decode_header(frame: &mut Bytes) -> Result<(ApiKey, RequestHeader), WireError> {
    let Some(&[key_high, key_low, version_high, version_low, ..]) = frame.first_chunk::<8>() else {
        return Err(WireError::ShortFrame(frame.len()));
    };
    let key = i16::from_be_bytes([key_high, key_low]);
    let api = ApiKey::try_from(key).map_err(|_| WireError::UnknownApiKey(key))?;
    let header_version = api.request_header_version(i16::from_be_bytes([version_high, version_low]));
    Ok((api, decode_request(frame, header_version)?))
}

/// Takes one message off the front of `body`. It suits replies and embedded messages as well as requests.
pub fn decode_request<M: Decodable>(body: &mut Bytes, version: i16) -> Result<M, WireError> {
    let mut first = Probe::new(body);
    let message = first.decode(version)?;
    if first.is_exact() {
        let used = first.position();
        bytes::Buf::advance(body, used);
        return Ok(message);
    }
    drop(message);
    if let Some(mut second) = first.follow_up() {
        second.decode::<M>(version)?;
    }
    M::decode(body, version).map_err(|error| WireError::Malformed(error.to_string()))
}
