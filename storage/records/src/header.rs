//! The fixed 61-byte batch header, and a borrowed view of a whole batch.

use bytes::{Buf, BufMut};

use crate::{BatchError, Codec, KafkaOffset};

pub const HEADER_BYTES: usize = 61;
/// The base offset and the length field itself are not counted in the length.
const LENGTH_OVERHEAD: usize = 12;
const LENGTH_AT: usize = 8;
/// Of an entry in any record format, so anything shorter is damage rather than an older format.
const SHORTEST_LENGTH: i32 = 14;
const MAGIC_AT: usize = 16;
const MAGIC: i8 = 2;
/// Base offset and leader epoch lie before this byte, so the broker stamps them without a new CRC.
const CHECKSUM_FROM: usize = 21;

const CODEC_BITS: i16 = 0x07;
const APPEND_TIME_BIT: i16 = 0x08;
pub(crate) const TRANSACTIONAL_BIT: i16 = 0x10;
pub(crate) const CONTROL_BIT: i16 = 0x20;
pub(crate) const DELETE_HORIZON_BIT: i16 = 0x40;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimestampType {
    #[default]
    CreateTime,
    LogAppendTime,
}

/// An idempotent or transactional producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Producer {
    pub id: i64,
    pub epoch: i16,
}

/// A batch's header, field for field as on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    pub base_offset: KafkaOffset,
    /// Of the whole batch, header included.
    pub size_bytes: usize,
    pub leader_epoch: i32,
    pub crc: u32,
    pub attributes: i16,
    pub last_offset_delta: i32,
    pub base_timestamp_ms: i64,
    pub max_timestamp_ms: i64,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub record_count: i32,
}

impl BatchHeader {
    /// Reads the header at the front of `bytes`; the records need not be present.
    pub fn parse(bytes: &[u8]) -> Result<Self, BatchError> {
        if let Some(length @ ..SHORTEST_LENGTH) = bytes.get(LENGTH_AT..LENGTH_OVERHEAD).map(|mut field| field.get_i32())
        {
            return Err(BatchError::BadLength(length));
        }
        if let Some(&magic) = bytes.get(MAGIC_AT).filter(|&&magic| magic as i8 != MAGIC) {
            return Err(BatchError::UnsupportedMagic(magic as i8));
        }
        let Some(mut rest) = bytes.get(..HEADER_BYTES) else {
            return Err(BatchError::Truncated { needed: HEADER_BYTES, present: bytes.len() });
        };
        let base_offset = KafkaOffset(rest.get_i64());
        let length = rest.get_i32();
        if length < (HEADER_BYTES - LENGTH_OVERHEAD) as i32 {
            return Err(BatchError::BadLength(length));
        }
        let leader_epoch = rest.get_i32();
        rest.advance(1);
        Ok(Self {
            base_offset,
            size_bytes: length as usize + LENGTH_OVERHEAD,
            leader_epoch,
            crc: rest.get_u32(),
            attributes: rest.get_i16(),
            last_offset_delta: rest.get_i32(),
            base_timestamp_ms: rest.get_i64(),
            max_timestamp_ms: rest.get_i64(),
            producer_id: rest.get_i64(),
            producer_epoch: rest.get_i16(),
            base_sequence: rest.get_i32(),
            record_count: rest.get_i32(),
        })
    }

    pub fn encode(&self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        let mut out = &mut bytes[..];
        out.put_i64(self.base_offset.0);
        out.put_i32((self.size_bytes - LENGTH_OVERHEAD) as i32);
        out.put_i32(self.leader_epoch);
        out.put_i8(MAGIC);
        out.put_u32(self.crc);
        out.put_i16(self.attributes);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp_ms);
        out.put_i64(self.max_timestamp_ms);
        out.put_i64(self.producer_id);
        out.put_i16(self.producer_epoch);
        out.put_i32(self.base_sequence);
        out.put_i32(self.record_count);
        bytes
    }

    /// Sets the size and CRC for these header fields followed by `body`.
    pub(crate) fn seal(&mut self, body: &[u8]) {
        self.size_bytes = HEADER_BYTES + body.len();
        let mut digest = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi);
        digest.update(&self.encode()[CHECKSUM_FROM..]);
        digest.update(body);
        self.crc = digest.finalize() as u32;
    }

    /// The last offset that the batch spans, which compaction may have emptied.
    pub fn last_offset(&self) -> KafkaOffset {
        self.base_offset + i64::from(self.last_offset_delta)
    }

    pub fn next_offset(&self) -> KafkaOffset {
        self.last_offset() + 1
    }

    /// Sequences wrap from `i32::MAX` to 0.
    pub fn last_sequence(&self) -> i32 {
        if self.base_sequence < 0 { -1 } else { self.base_sequence.wrapping_add(self.last_offset_delta) & i32::MAX }
    }

    pub fn producer(&self) -> Option<Producer> {
        (self.producer_id >= 0).then_some(Producer { id: self.producer_id, epoch: self.producer_epoch })
    }

    pub fn codec(&self) -> Result<Codec, BatchError> {
        Codec::from_id(self.attributes & CODEC_BITS)
    }

    pub fn is_compressed(&self) -> bool {
        self.attributes & CODEC_BITS != 0
    }

    pub fn timestamp_type(&self) -> TimestampType {
        if self.attributes & APPEND_TIME_BIT == 0 { TimestampType::CreateTime } else { TimestampType::LogAppendTime }
    }

    pub(crate) fn set_timestamp_type(&mut self, kind: TimestampType) {
        self.attributes &= !APPEND_TIME_BIT;
        if kind == TimestampType::LogAppendTime {
            self.attributes |= APPEND_TIME_BIT;
        }
    }

    pub(crate) fn clear_codec(&mut self) {
        self.attributes &= !CODEC_BITS;
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL_BIT != 0
    }

    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL_BIT != 0
    }

    /// When the cleaner may drop this batch's tombstones or marker, once a cleaning has set it (KIP-534).
    pub fn delete_horizon_ms(&self) -> Option<i64> {
        (self.attributes & DELETE_HORIZON_BIT != 0).then_some(self.base_timestamp_ms)
    }
}

/// One whole batch, borrowed.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    pub header: BatchHeader,
    /// Header and records.
    pub bytes: &'a [u8],
}

impl<'a> Batch<'a> {
    /// Takes the batch at the front of `bytes`, without checking its CRC.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, BatchError> {
        let header = BatchHeader::parse(bytes)?;
        match bytes.get(..header.size_bytes) {
            Some(bytes) => Ok(Self { header, bytes }),
            None => Err(BatchError::Truncated { needed: header.size_bytes, present: bytes.len() }),
        }
    }

    pub fn verify_checksum(&self) -> Result<(), BatchError> {
        let (stated, computed) = (self.header.crc, crc_fast::crc32_iscsi(&self.bytes[CHECKSUM_FROM..]));
        if stated == computed { Ok(()) } else { Err(BatchError::BadChecksum { stated, computed }) }
    }

    /// The records as stored, compressed or not.
    pub fn body(&self) -> &'a [u8] {
        &self.bytes[HEADER_BYTES..]
    }
}

/// The whole batches in `bytes`. A cut-off last batch, which a fetch reply may hold, ends the run without an error.
pub fn batches(mut bytes: &[u8]) -> impl Iterator<Item = Result<Batch<'_>, BatchError>> {
    std::iter::from_fn(move || match Batch::parse(bytes) {
        Ok(batch) => {
            bytes = &bytes[batch.bytes.len()..];
            Some(Ok(batch))
        }
        Err(BatchError::Truncated { .. }) => None,
        Err(error) => {
            bytes = &[];
            Some(Err(error))
        }
    })
}
