//! A buffer that hides large numbers from the decoder, and learns what each one is from what the decoder does next.
//!
//! Small numbers pass unchanged, whatever they are. A large one is replaced by a stand-in:
//!
//! - **A fixed-width integer** becomes -2, which a plain value tolerates and a count or length does not. If it could be
//!   the length of a byte field it becomes 0 first: the decoder then asks for bytes at once, and is given the real
//!   ones. If it does not ask, a follow-up pass settles the matter with -2.
//! - **A varint** becomes 127. It is a length if bytes are asked for at once, and a tag number if a size and exactly
//!   that many bytes are. Anything else is refused.
//!
//! Up to the first large count, a pass reads just what an unguarded decoder would, and there it fails. So once the
//! passes succeed, decoding unguarded is safe. If every stand-in was a length, as in a produce request, the first pass
//! has already given the exact message.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

use super::{MAX_ARRAY_ELEMENTS, MAX_FIELDS, WireError};

/// Numbers up to this pass even in a tiny message, so that everyday timeouts need no second pass.
const ALWAYS_SMALL: usize = 1 << 16;
const NOT_A_LENGTH: i32 = -2;
const VARINT_STAND_IN: u8 = 127;
const MAX_VARINT_BYTES: usize = 5;
/// What a string, and a map node for unknown tags, cost in memory, counted in fields.
const BYTES_WEIGHT: usize = 4;
const UNKNOWN_TAG_WEIGHT: usize = 28;

/// A hidden number, and the position just after it.
#[derive(Clone, Copy)]
struct Hidden {
    value: u64,
    end: usize,
}

pub(super) struct Probe<'a> {
    source: &'a Bytes,
    position: usize,
    fields: usize,
    refusal: Option<WireError>,
    /// The position after the last byte of a varint that passed, and that byte.
    last_byte: Option<(usize, usize)>,
    last_integer: Option<Hidden>,
    /// A hidden varint that has yet to prove itself a length or a tag number.
    open_varint: Option<Hidden>,
    /// How many stand-ins ended up in the message, and how many of those were 0.
    stand_ins: usize,
    zeros: usize,
    /// Where the large fixed-width lengths of byte fields end, in order.
    lengths: Vec<usize>,
    is_follow_up: bool,
}

/// The varint at the front of `bytes`, and its size.
fn peek_varint(bytes: &[u8]) -> Option<(u64, usize)> {
    let size = bytes.iter().take(MAX_VARINT_BYTES).position(|byte| byte & 0x80 == 0)? + 1;
    Some((bytes[..size].iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)), size))
}

impl<'a> Probe<'a> {
    pub(super) fn new(source: &'a Bytes) -> Self {
        Self {
            source,
            position: 0,
            fields: 0,
            refusal: None,
            last_byte: None,
            last_integer: None,
            open_varint: None,
            stand_ins: 0,
            zeros: 0,
            lengths: Vec::new(),
            is_follow_up: false,
        }
    }

    pub(super) fn decode<M: Decodable>(&mut self, version: i16) -> Result<M, WireError> {
        let decoded = M::decode(self, version);
        self.refuse_open_varint();
        if let Some(refusal) = self.refusal.take() {
            return Err(refusal);
        }
        decoded.map_err(|error| match self.last_integer.filter(|hidden| hidden.end == self.position) {
            Some(hidden) => WireError::LengthTooLarge(hidden.value),
            None => WireError::Malformed(error.to_string()),
        })
    }

    pub(super) fn is_exact(&self) -> bool {
        self.stand_ins == 0
    }

    pub(super) fn position(&self) -> usize {
        self.position
    }

    /// The pass that must still succeed, if a number shown as 0 might have been a count.
    pub(super) fn follow_up(self) -> Option<Self> {
        (self.zeros > 0).then(|| Self { lengths: self.lengths, is_follow_up: true, ..Self::new(self.source) })
    }

    fn is_small(&self, number: u64) -> bool {
        number <= self.remaining().clamp(ALWAYS_SMALL, MAX_ARRAY_ELEMENTS) as u64
    }

    #[inline]
    fn step(&mut self, bytes: usize, weight: usize) {
        self.position += bytes;
        self.fields += weight;
        if self.fields > MAX_FIELDS {
            self.refusal.get_or_insert(WireError::TooManyFields);
        }
    }

    /// `Buf`'s own way to read a number costs several times as much.
    #[inline]
    fn take_array<const N: usize>(&mut self) -> Result<[u8; N], TryGetError> {
        let available = self.remaining();
        let bytes = *self.chunk()[..available].first_chunk().ok_or(TryGetError { requested: N, available })?;
        self.advance(N);
        Ok(bytes)
    }

    #[inline]
    fn refuse_open_varint(&mut self) {
        if let Some(hidden) = self.open_varint.take() {
            self.refusal.get_or_insert(WireError::LengthTooLarge(hidden.value));
        }
    }

    /// The real length of the bytes that the decoder believes to be `asked` long.
    fn real_length(&mut self, asked: usize) -> Option<usize> {
        if let Some(hidden) = self.last_integer.take().filter(|hidden| hidden.end == self.position) {
            self.stand_ins -= 1;
            self.zeros -= 1;
            self.lengths.push(hidden.end);
            return usize::try_from(hidden.value).ok();
        }
        let Some(hidden) = self.open_varint else { return Some(asked) };
        let length = if hidden.end == self.position {
            // Compact lengths are stored plus one, and the sizes of tagged fields are not.
            usize::try_from(hidden.value + asked as u64 - u64::from(VARINT_STAND_IN)).ok()?
        } else if peek_varint(&self.source[hidden.end..]) == Some((asked as u64, self.position - hidden.end)) {
            self.stand_ins += 1;
            asked
        } else {
            return None;
        };
        self.open_varint = None;
        Some(length)
    }
}

impl Buf for Probe<'_> {
    /// Nothing remains after a refusal, which makes the decoder give up.
    #[inline]
    fn remaining(&self) -> usize {
        if self.refusal.is_some() { 0 } else { self.source.len() - self.position }
    }

    #[inline]
    fn chunk(&self) -> &[u8] {
        &self.source[self.position..]
    }

    #[inline]
    fn advance(&mut self, count: usize) {
        self.refuse_open_varint();
        self.step(count, 1);
    }

    fn try_get_i16(&mut self) -> Result<i16, TryGetError> {
        self.take_array().map(i16::from_be_bytes)
    }

    fn try_get_i64(&mut self) -> Result<i64, TryGetError> {
        self.take_array().map(i64::from_be_bytes)
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        let number = i32::from_be_bytes(self.take_array()?);
        if number < 0 || self.is_small(number as u64) {
            return Ok(number);
        }
        if self.is_follow_up && self.lengths.binary_search(&self.position).is_ok() {
            return Ok(number);
        }
        self.last_integer = Some(Hidden { value: number as u64, end: self.position });
        self.stand_ins += 1;
        if self.is_follow_up || number as usize > self.remaining() {
            return Ok(NOT_A_LENGTH);
        }
        self.zeros += 1;
        Ok(0)
    }

    /// Varints and booleans are read through this, a byte at a time. Any byte may begin a varint, so each is checked as
    /// if it did; the tail of a small varint is smaller still.
    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        let exhausted = TryGetError { requested: 1, available: 0 };
        let (value, size) = peek_varint(&self.chunk()[..self.remaining()])
            // A last byte with its top bit set is a boolean, or a varint that is about to run out.
            .or_else(|| (self.remaining() == 1).then_some((0, 1)))
            .ok_or(exhausted)?;
        // One more, because a compact array's count is stored plus one.
        if self.is_small(value.saturating_sub(1)) {
            let byte = self.source[self.position];
            self.step(1, 1);
            self.last_byte = Some((self.position, byte.into()));
            return Ok(byte);
        }
        self.refuse_open_varint();
        self.step(size, 1);
        self.open_varint = Some(Hidden { value, end: self.position });
        Ok(VARINT_STAND_IN)
    }
}

impl ByteBuf for Probe<'_> {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.source.slice(self.position + range.start..self.position + range.end)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        let bytes = self.peek_bytes(0..size);
        // A compact string's length byte is one above its size; a tagged field's equals it.
        let is_tagged = self.last_byte == Some((self.position, size));
        self.step(size, if is_tagged { UNKNOWN_TAG_WEIGHT } else { BYTES_WEIGHT });
        bytes
    }

    fn try_get_bytes(&mut self, size: usize) -> Result<Bytes, NotEnoughBytesError> {
        let size = self.real_length(size).filter(|&size| size <= self.remaining()).ok_or(NotEnoughBytesError)?;
        Ok(self.get_bytes(size))
    }
}
