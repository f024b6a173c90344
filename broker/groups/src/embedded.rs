//! The consumer protocol, which classic consumers embed in their metadata and assignments.
//! A later version only adds fields, so unknown ones are read as the newest known.

use bytes::Bytes;

use crate::record::{Decoded, Reader, Writer};

/// The protocol type whose metadata and assignments the coordinator can read.
pub(crate) const CONSUMER_PROTOCOL_TYPE: &str = "consumer";
const NEWEST_VERSION: i16 = 3;

/// Topic names, each with partition indexes.
pub(crate) type NamedPartitions = Vec<(String, Vec<i32>)>;

#[derive(Debug)]
pub(crate) struct Metadata {
    pub topics: Vec<String>,
    pub owned: NamedPartitions,
    pub rack_id: Option<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Assignment {
    pub partitions: NamedPartitions,
    /// The assignor passes state of its own to the members.
    pub has_user_data: bool,
}

/// Asks less of the metadata than [`metadata`] does.
pub(crate) fn subscribed_topics(bytes: &[u8]) -> Decoded<Vec<String>> {
    let mut reader = Reader::plain(bytes);
    reader.i16()?;
    reader.array(Reader::string)
}

pub(crate) fn metadata(bytes: &[u8]) -> Decoded<Metadata> {
    let mut reader = Reader::plain(bytes);
    let (version, topics, _user_data) = (reader.i16()?, reader.array(Reader::string)?, reader.nullable_bytes()?);
    let owned = if version >= 1 { named_partitions(&mut reader)? } else { Vec::new() };
    let rack_id = if version >= 3 { reader.i32().and_then(|_generation| reader.nullable_string())? } else { None };
    Ok(Metadata { topics, owned, rack_id })
}

/// No bytes at all mean no partitions.
pub(crate) fn assignment(bytes: &[u8]) -> Decoded<Assignment> {
    if bytes.is_empty() {
        return Ok(Assignment::default());
    }
    let mut reader = Reader::plain(bytes);
    let (_version, partitions, user_data) = (reader.i16()?, named_partitions(&mut reader)?, reader.nullable_bytes()?);
    Ok(Assignment { partitions, has_user_data: user_data.is_some_and(|data| !data.is_empty()) })
}

/// In the version of the member's own `metadata`.
pub(crate) fn encode_assignment(metadata: &[u8], partitions: &NamedPartitions) -> Bytes {
    let version = Reader::plain(metadata).i16().unwrap_or(0).clamp(0, NEWEST_VERSION);
    let mut writer = Writer::plain(version);
    writer
        .array(partitions, |writer, (topic, indexes)| writer.string(topic).array(indexes.iter().copied(), Writer::i32));
    writer.i32(-1).finish()
}

fn named_partitions(reader: &mut Reader) -> Decoded<NamedPartitions> {
    reader.array(|reader| Ok((reader.string()?, reader.array(Reader::i32)?)))
}
