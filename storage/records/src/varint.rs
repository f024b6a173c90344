//! The zigzag varints inside records, and the unsigned ones of Kafka's flexible versions and of protobuf.

use bytes::BufMut;

pub(crate) const MAX_BYTES: usize = 10;

/// Nearly all that a record holds take one byte or two, so those are read without a loop.
#[inline(always)]
pub(crate) fn take(input: &mut &[u8]) -> Option<i64> {
    let (raw, rest) = match **input {
        [only @ ..0x80, ref rest @ ..] => (u64::from(only), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, rest),
        _ => split_long(input)?,
    };
    *input = rest;
    Some((raw >> 1) as i64 ^ -((raw & 1) as i64))
}

#[inline]
fn split_long(input: &[u8]) -> Option<(u64, &[u8])> {
    let mut raw = 0u64;
    for (index, &byte) in input.iter().take(MAX_BYTES).enumerate() {
        raw |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some((raw, &input[index + 1..]));
        }
    }
    None
}

pub(crate) fn put(out: &mut impl BufMut, value: i64) {
    let mut rest = ((value << 1) ^ (value >> 63)) as u64;
    while rest > 0x7f {
        out.put_u8(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.put_u8(rest as u8);
}

/// Appends an unsigned varint. It takes a `Vec`, since pushing is much quicker than writing through `BufMut`.
#[inline]
pub fn put_unsigned_varint(out: &mut Vec<u8>, mut number: u64) {
    while number > 0x7f {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// How many bytes [`put`] writes.
pub(crate) fn size(value: i64) -> usize {
    let zigzag = ((value << 1) ^ (value >> 63)) as u64;
    (zigzag | 1).ilog2() as usize / 7 + 1
}
