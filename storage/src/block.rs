//! The frame around everything of ours that has a format version: kind, version, length, payload, CRC-32.

use bytes::{Buf, BufMut, TryGetError};
use lowmark_records::KafkaOffset;

use crate::StorageError;
use crate::disk::Wait;
use crate::folder::Handle;

/// Version 2 lets a segment header inherit producers. It reads version 1 as it is, in which no header does.
const FORMAT_VERSION: u32 = 2;
const PREFIX_BYTES: usize = 16;
const CRC_BYTES: usize = 4;
/// One read of this size takes in nearly every block.
const FIRST_READ_BYTES: u64 = 1024;

pub(crate) type Kind = [u8; 8];

#[derive(Debug)]
pub(crate) enum BlockError {
    CutShort,
    Invalid,
    UnknownVersion(u32),
}

impl From<TryGetError> for BlockError {
    fn from(_: TryGetError) -> Self {
        Self::Invalid
    }
}

pub(crate) fn encode(kind: &Kind, payload: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = kind.to_vec();
    out.put_u32(FORMAT_VERSION);
    out.put_u32(0);
    payload(&mut out);
    let length = (out.len() - PREFIX_BYTES) as u32;
    out[PREFIX_BYTES - 4..PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
    out.put_u32(crc32fast::hash(&out));
    out
}

/// Decodes the block at the front of a file of `file_bytes`, and gives the block's size with it.
pub(crate) fn read<T>(
    file: &Handle,
    file_bytes: u64,
    kind: &Kind,
    decode: impl FnOnce(&mut &[u8]) -> Result<T, BlockError>,
) -> Result<Result<(T, u64), BlockError>, StorageError> {
    let mut bytes = vec![0; file_bytes.min(FIRST_READ_BYTES) as usize];
    file.read_at(0, &mut bytes, Wait::Block)?;
    let Some(mut prefix) = bytes.get(kind.len()..PREFIX_BYTES) else { return Ok(Err(BlockError::CutShort)) };
    if !bytes.starts_with(kind) {
        return Ok(Err(BlockError::Invalid));
    }
    let (version, size) = (prefix.get_u32(), PREFIX_BYTES + prefix.get_u32() as usize + CRC_BYTES);
    if size as u64 > file_bytes {
        return Ok(Err(BlockError::CutShort));
    }
    if size > bytes.len() {
        bytes.resize(size, 0);
        file.read_at(0, &mut bytes, Wait::Block)?;
    }
    let (covered, mut crc) = bytes[..size].split_at(size - CRC_BYTES);
    Ok(match version {
        _ if crc32fast::hash(covered) != crc.get_u32() => Err(BlockError::Invalid),
        1..=FORMAT_VERSION => decode(&mut &covered[PREFIX_BYTES..]).map(|value| (value, size as u64)),
        _ => Err(BlockError::UnknownVersion(version)),
    })
}

pub(crate) fn take_offset(input: &mut &[u8]) -> Result<KafkaOffset, BlockError> {
    Ok(KafkaOffset(input.try_get_i64()?))
}

pub(crate) fn put_option<T>(out: &mut Vec<u8>, value: Option<T>, put: impl FnOnce(&mut Vec<u8>, T)) {
    out.put_u8(value.is_some().into());
    if let Some(value) = value {
        put(out, value);
    }
}

pub(crate) fn take_option<T>(
    input: &mut &[u8],
    take: impl FnOnce(&mut &[u8]) -> Result<T, BlockError>,
) -> Result<Option<T>, BlockError> {
    (input.try_get_u8()? != 0).then(|| take(input)).transpose()
}

pub(crate) fn put_list<T>(
    out: &mut Vec<u8>,
    items: impl ExactSizeIterator<Item = T>,
    mut put: impl FnMut(&mut Vec<u8>, T),
) {
    out.put_u32(items.len() as u32);
    items.for_each(|item| put(out, item));
}

/// The count sizes no allocation: a false one runs out of input.
pub(crate) fn take_list<T, C: FromIterator<T>>(
    input: &mut &[u8],
    mut take: impl FnMut(&mut &[u8]) -> Result<T, BlockError>,
) -> Result<C, BlockError> {
    (0..input.try_get_u32()?).map(|_| take(input)).collect()
}
