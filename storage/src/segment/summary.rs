//! The index file: a segment's [`Contents`], then its points. It spares the next start a replay.
//!
//! It is written after the segment is synced and is never synced itself. It counts only while the segment's size and
//! modification time are those that it records; a stale one still proves how much of the segment was synced.

use std::sync::Arc;

use bytes::{Buf, BufMut};
use lowmark_records::AbortedTransaction;

use super::header::{Cursor, SegmentHeader};
use super::index::{POINT_BYTES, StoredPoints};
use super::{Aborted, Contents, Segment};
use crate::StorageError;
use crate::block::{self, BlockError, put_list, put_option, take_list, take_offset, take_option};
use crate::disk::FileStat;
use crate::entry::{INTERNAL_BYTES, Internal};
use crate::folder::{Folder, INDEX, Name};
use crate::producers::Producers;

const KIND: &block::Kind = b"LMRKINDX";

#[derive(Debug)]
pub(crate) struct Summary {
    pub header: SegmentHeader,
    pub contents: Contents,
    modified_ns: i64,
    /// At the segment's end; only a clean stop writes them.
    pub producers: Option<Producers>,
    pub points: StoredPoints,
}

fn encode_contents(contents: &Contents, out: &mut Vec<u8>) {
    out.put_u64(contents.header_bytes);
    out.put_u64(contents.size_bytes);
    contents.end.encode(out);
    for time_ms in [contents.max_timestamp_ms, contents.first_ms, contents.newest_ms, contents.delete_horizon_ms] {
        out.put_i64(time_ms);
    }
    put_list(out, contents.internal.iter(), |out, (position, entry)| {
        out.put_u64(*position);
        out.put_slice(&entry.encode());
    });
    put_list(out, contents.aborted.iter(), |out, Aborted { transaction, marker_offset, stable_after }| {
        out.put_i64(transaction.producer_id);
        out.put_i64(transaction.first_offset.0);
        out.put_i64(marker_offset.0);
        out.put_i64(stable_after.0);
    });
}

fn decode_contents(input: &mut &[u8]) -> Result<Contents, BlockError> {
    Ok(Contents {
        header_bytes: input.try_get_u64()?,
        size_bytes: input.try_get_u64()?,
        end: Cursor::decode(input)?,
        max_timestamp_ms: input.try_get_i64()?,
        first_ms: input.try_get_i64()?,
        newest_ms: input.try_get_i64()?,
        delete_horizon_ms: input.try_get_i64()?,
        internal: Arc::new(take_list(input, |input| {
            let position = input.try_get_u64()?;
            Ok((position, input.split_off(..INTERNAL_BYTES).and_then(Internal::decode).ok_or(BlockError::Invalid)?))
        })?),
        aborted: Arc::new(take_list(input, |input| {
            let transaction =
                AbortedTransaction { producer_id: input.try_get_i64()?, first_offset: take_offset(input)? };
            Ok(Aborted { transaction, marker_offset: take_offset(input)?, stable_after: take_offset(input)? })
        })?),
    })
}

fn point_seed(size_bytes: u64, modified_ns: i64) -> u32 {
    crc32fast::hash([size_bytes.to_be_bytes(), modified_ns.to_be_bytes()].as_flattened())
}

impl Summary {
    /// `None` if the file is missing or unsound in any way: the segment is then replayed.
    pub fn read(folder: &Folder, name: Name) -> Option<Self> {
        let file = folder.open(folder.path(name, INDEX));
        let file_bytes = folder.stat(&file.path).ok()?.size_bytes;
        let read = block::read(&file, file_bytes, KIND, |input| {
            let segment = (SegmentHeader::decode_fields(input)?, decode_contents(input)?, input.try_get_i64()?);
            Ok((segment, take_option(input, Producers::decode)?, input.try_get_u64()?))
        });
        let (((header, contents, modified_ns), producers, count), position) = read.ok()?.ok()?;
        let points = StoredPoints { file, position, count, seed: point_seed(contents.size_bytes, modified_ns) };
        let whole = count.checked_mul(POINT_BYTES as u64)? == file_bytes - position;
        whole.then_some(Self { header, contents, modified_ns, producers, points })
    }

    pub fn describes(&self, stat: FileStat) -> bool {
        stat == FileStat { size_bytes: self.contents.size_bytes, modified_ns: self.modified_ns }
    }

    /// The segment's index must be in memory, and the segment must take no append meanwhile.
    pub fn write(
        folder: &Folder,
        segment: &Segment,
        producers: Option<&Producers>,
    ) -> Result<StoredPoints, StorageError> {
        let modified_ns = folder.stat(&segment.files.data.path)?.modified_ns;
        let seed = point_seed(segment.contents.size_bytes, modified_ns);
        let points: Vec<_> = segment.files.index.read().points.iter().map(|point| point.encode(seed)).collect();
        let summary = block::encode(KIND, |out| {
            segment.header.encode_fields(out);
            encode_contents(&segment.contents, out);
            out.put_i64(modified_ns);
            put_option(out, producers, |out, producers| producers.encode(out));
            out.put_u64(points.len() as u64);
        });
        let file = folder.create(folder.path(segment.files.name, INDEX))?;
        file.write_at(0, &summary, points.as_flattened())?;
        Ok(StoredPoints { file, position: summary.len() as u64, count: points.len() as u64, seed })
    }
}
