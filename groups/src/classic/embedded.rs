//! The consumer protocol, which classic consumers embed in their metadata and assignments.
//! Every version begins with the fields that are read here.

use crate::record::{Decoded, Reader};

pub(super) fn subscribed_topics(metadata: &[u8]) -> Decoded<Vec<String>> {
    let mut reader = Reader::plain(metadata);
    reader.i16()?;
    reader.array(Reader::string)
}

pub(super) fn assigned_partitions(assignment: &[u8]) -> Decoded<Vec<(String, Vec<i32>)>> {
    let mut reader = Reader::plain(assignment);
    reader.i16()?;
    reader.array(|reader| Ok((reader.string()?, reader.array(Reader::i32)?)))
}
