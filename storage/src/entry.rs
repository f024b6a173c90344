//! Internal entries: they lie between batches, take a log offset, and are never served.

use std::fmt;

use bytes::{Buf, BufMut};
use lowmark_records::KafkaOffset;

pub(crate) const INTERNAL_BYTES: usize = 37;
/// Where a batch has its magic, which is 2.
pub(crate) const MAGIC_AT: usize = 16;
pub(crate) const INTERNAL_MAGIC: u8 = 0x81;
/// As in a batch, the length leaves out the first offset and itself.
const LENGTH: u32 = INTERNAL_BYTES as u32 - 12;

/// Numbers every entry: a Kafka offset plus the count of internal entries before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogOffset(pub i64);

impl LogOffset {
    pub(crate) fn of(offset: KafkaOffset, delta: i64) -> Self {
        Self(offset.0.saturating_add(delta))
    }
}

impl fmt::Display for LogOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The batches that follow bear this epoch; -1 is none.
    LeaderEpoch(i32),
    PrefixTruncation {
        start: KafkaOffset,
    },
    /// The log was cut here. It repeats the start, whose own entry may have gone with the suffix.
    SuffixTruncation {
        start: KafkaOffset,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Internal {
    /// The log's end when the entry was written.
    pub before: KafkaOffset,
    pub log_offset: LogOffset,
    pub event: Event,
}

impl Internal {
    pub fn encode(&self) -> [u8; INTERNAL_BYTES] {
        let (kind, value) = match self.event {
            Event::LeaderEpoch(epoch) => (1, epoch.into()),
            Event::PrefixTruncation { start } => (2, start.0),
            Event::SuffixTruncation { start } => (3, start.0),
        };
        let mut bytes = [0; INTERNAL_BYTES];
        let (covered, crc) = bytes.split_at_mut(INTERNAL_BYTES - 4);
        let mut out = &mut covered[..];
        out.put_i64(self.before.0);
        out.put_u32(LENGTH);
        out.put_u32(kind);
        out.put_u8(INTERNAL_MAGIC);
        out.put_i64(self.log_offset.0);
        out.put_i64(value);
        crc.copy_from_slice(&crc32fast::hash(covered).to_be_bytes());
        bytes
    }

    /// The entry at the front of `bytes`, if it is whole and sound.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let stored = bytes.get(..INTERNAL_BYTES)?;
        let mut input = stored;
        let (before, _length, kind, _magic) = (input.get_i64(), input.get_u32(), input.get_u32(), input.get_u8());
        let (log_offset, value) = (LogOffset(input.get_i64()), input.get_i64());
        let event = match kind {
            1 => Event::LeaderEpoch(value.try_into().ok()?),
            2 => Event::PrefixTruncation { start: KafkaOffset(value) },
            3 => Event::SuffixTruncation { start: KafkaOffset(value) },
            _ => return None,
        };
        Some(Self { before: KafkaOffset(before), log_offset, event }).filter(|entry| entry.encode() == stored)
    }
}
