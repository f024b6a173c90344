//! A segment's header: the state at its base, so that the segment can be replayed with nothing before it.

use bytes::{Buf, BufMut};
use lowmark_records::{BatchHeader, KafkaOffset, TimestampType};

use crate::StorageError;
use crate::block::{self, BlockError, put_option, take_offset, take_option};
use crate::entry::{Event, Internal, LogOffset};
use crate::epochs::EpochStart;
use crate::folder::Handle;
use crate::producers::Producers;

const KIND: &block::Kind = b"LMRKSEGM";
pub(crate) const NO_EPOCH: i32 = -1;
const GAPS_FLAG: u8 = 1;
const INHERITS_FLAG: u8 = 2;

/// The state between two entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cursor {
    pub next: KafkaOffset,
    /// Internal entries so far: what separates log offsets from Kafka offsets.
    pub delta: i64,
    /// The start as written, which readers see only once it is durable.
    pub start: KafkaOffset,
    /// The epoch that a batch here must bear.
    pub epoch: i32,
}

impl Cursor {
    pub fn empty_at(start: KafkaOffset) -> Self {
        Self { next: start, delta: 0, start, epoch: NO_EPOCH }
    }

    pub fn entry(&self, before: KafkaOffset, event: Event) -> Internal {
        Internal { before, log_offset: LogOffset::of(before, self.delta), event }
    }

    pub fn pass(&mut self, entry: &Internal) {
        (self.next, self.delta) = (entry.before, self.delta.saturating_add(1));
        match entry.event {
            Event::LeaderEpoch(epoch) => self.epoch = epoch,
            Event::PrefixTruncation { start } => self.start = self.start.max(start),
            Event::SuffixTruncation { start } => (self.start, self.epoch) = (self.start.max(start), NO_EPOCH),
        }
    }

    /// Whether `batch` may come next where gaps are allowed. In an empty log it may straddle the start.
    pub fn accepts(&self, batch: &BatchHeader) -> bool {
        let lowest = if self.next == self.start { KafkaOffset(0) } else { self.next };
        batch.base_offset >= lowest
            && batch.last_offset_delta >= 0
            && batch.next_offset() > self.next
            && batch.next_offset().0 < i64::MAX
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_i64(self.next.0);
        out.put_i64(self.delta);
        out.put_i64(self.start.0);
        out.put_i32(self.epoch);
    }

    pub fn decode(input: &mut &[u8]) -> Result<Self, BlockError> {
        let (next, delta) = (take_offset(input)?, input.try_get_i64()?);
        Ok(Self { next, delta, start: take_offset(input)?, epoch: input.try_get_i32()? })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Compacted {
    /// Where the segment ends, though its last batches may be gone.
    pub end: KafkaOffset,
    /// No record here has a successor below this offset.
    pub clean_below: KafkaOffset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SegmentHeader {
    /// The ids whose place in the log this segment takes: its own alone, unless it is a rewrite.
    pub first_id: u64,
    pub last_id: u64,
    pub base: Cursor,
    pub latest_epoch: Option<EpochStart>,
    /// By the lab's clock; after compaction, the time of the sources' newest batch.
    pub created_ms: i64,
    /// The lab's advance while the segment took appends.
    pub advance_ms: i64,
    /// Whether offsets may be skipped, as in a replica or after compaction.
    pub gaps: bool,
    /// Whether the header lists only the producers with an open transaction, and leaves the rest to earlier segments.
    pub inherits_producers: bool,
    pub compacted: Option<Compacted>,
}

impl SegmentHeader {
    /// A batch's time by the lab's clock. The broker's own stamps include the advance already; clients' do not.
    pub fn lab_time_ms(&self, batch: &BatchHeader, written_ms: i64) -> i64 {
        match batch.max_timestamp_ms {
            ..0 => written_ms,
            stamped if batch.is_control() || batch.timestamp_type() == TimestampType::LogAppendTime => stamped,
            stamped => stamped.saturating_add(self.advance_ms),
        }
    }

    pub fn encode_fields(&self, out: &mut Vec<u8>) {
        out.put_u64(self.first_id);
        out.put_u64(self.last_id);
        self.base.encode(out);
        put_option(out, self.latest_epoch, |out, latest| {
            out.put_i32(latest.epoch);
            out.put_i64(latest.offset.0);
        });
        out.put_i64(self.created_ms);
        out.put_i64(self.advance_ms);
        out.put_u8(u8::from(self.gaps) * GAPS_FLAG + u8::from(self.inherits_producers) * INHERITS_FLAG);
        put_option(out, self.compacted, |out, compacted| {
            out.put_i64(compacted.end.0);
            out.put_i64(compacted.clean_below.0);
        });
    }

    pub fn decode_fields(input: &mut &[u8]) -> Result<Self, BlockError> {
        let first_id = input.try_get_u64()?;
        let last_id = input.try_get_u64()?;
        let base = Cursor::decode(input)?;
        let latest_epoch =
            take_option(input, |input| Ok(EpochStart { epoch: input.try_get_i32()?, offset: take_offset(input)? }))?;
        let created_ms = input.try_get_i64()?;
        let advance_ms = input.try_get_i64()?;
        let flags = input.try_get_u8()?;
        let compacted =
            take_option(input, |input| Ok(Compacted { end: take_offset(input)?, clean_below: take_offset(input)? }))?;
        let (gaps, inherits_producers) = (flags & GAPS_FLAG != 0, flags & INHERITS_FLAG != 0);
        Ok(Self { first_id, last_id, base, latest_epoch, created_ms, advance_ms, gaps, inherits_producers, compacted })
    }

    pub fn encode(&self, producers: &Producers) -> Vec<u8> {
        block::encode(KIND, |out| {
            self.encode_fields(out);
            producers.encode(out);
        })
    }
}

/// A header as read from its file.
#[derive(Debug)]
pub(crate) struct StoredHeader {
    pub header: SegmentHeader,
    pub producers: Producers,
    pub size_bytes: u64,
}

impl StoredHeader {
    pub fn read(file: &Handle, file_bytes: u64) -> Result<Result<Self, BlockError>, StorageError> {
        let read = block::read(file, file_bytes, KIND, |input| {
            Ok((SegmentHeader::decode_fields(input)?, Producers::decode(input)?))
        })?;
        Ok(read.map(|((header, producers), size_bytes)| Self { header, producers, size_bytes }))
    }
}
