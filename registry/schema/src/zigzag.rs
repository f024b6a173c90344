//! The signed variable-length integers of Avro, and of the message indexes before a Protobuf payload.

use prost::encoding::{decode_varint, encode_varint};

pub(crate) fn put(out: &mut Vec<u8>, number: i64) {
    encode_varint(((number << 1) ^ (number >> 63)).cast_unsigned(), out);
}

pub(crate) fn take(input: &mut &[u8]) -> Result<i64, String> {
    let folded = decode_varint(input).map_err(|_| "a number is cut short or too long")?;
    Ok((folded >> 1).cast_signed() ^ -(folded & 1).cast_signed())
}
