//! Telling a torn tail from damage.
//!
//! A crash can only spoil what was not yet synced, and only in two ways: a file ends early, or sectors that never
//! reached the device read as zeros. Any other flaw with sound data after it is damage.

use lowmark_records::{BatchHeader, HEADER_BYTES, KafkaOffset};

use super::scan::Found;
use crate::StorageError;
use crate::entry::{INTERNAL_MAGIC, MAGIC_AT};
use crate::error::Damage;
use crate::folder::{Folder, SEGMENT};
use crate::segment::reader::{CUT_SHORT, Entry, Reader};

const SECTOR_BYTES: u64 = 512;
const BATCH_MAGIC: u8 = 2;
/// The search for a sound entry checksums at most this many times the file's size, whatever the records hold.
const SEARCH_EFFORT: u64 = 4;

/// Whether a crash explains `flaw` in `file`, given the files that come after it.
pub(super) fn is_torn(folder: &Folder, file: &Found, flaw: &Damage, later: &[Found]) -> Result<bool, StorageError> {
    let handle = folder.open(folder.path(file.name, SEGMENT));
    let size_bytes = file.stat.size_bytes;
    let mut reader = Reader::scanning(&handle, size_bytes);
    let reached = file.segment.as_ref().map_or(file.name.base, |segment| segment.contents.end.next);
    let sound_from = next_sound_entry(&mut reader, flaw.position, size_bytes, reached)?;
    if sound_from.is_none() && later.is_empty() && (file.segment.is_some() || file.proven_bytes == 0) {
        return Ok(true);
    }
    if file.proven_bytes > flaw.position || later.iter().any(|found| found.proven_bytes > 0) {
        return Ok(false);
    }
    if sound_from.is_none() && flaw.cause == CUT_SHORT {
        return Ok(true);
    }
    has_blank_sector(&mut reader, flaw.position, sound_from.unwrap_or(size_bytes))
}

fn next_sound_entry(
    reader: &mut Reader<'_>,
    flaw_at: u64,
    size_bytes: u64,
    reached: KafkaOffset,
) -> Result<Option<u64>, StorageError> {
    // Records may themselves hold batches. Inside a batch that is merely cut short, only its true successor counts.
    let head = reader.bytes(flaw_at, HEADER_BYTES)?;
    let cut_short = BatchHeader::parse(head)
        .ok()
        .filter(|batch| batch.base_offset == reached && flaw_at + batch.size_bytes as u64 > size_bytes);
    let follows = |offset| cut_short.map_or(offset >= reached, |batch| offset == batch.next_offset());

    let mut effort = size_bytes.saturating_mul(SEARCH_EFFORT);
    for position in flaw_at + 1..size_bytes {
        if !matches!(reader.bytes(position, MAGIC_AT + 1)?.get(MAGIC_AT), Some(&(BATCH_MAGIC | INTERNAL_MAGIC))) {
            continue;
        }
        let sound = reader.entry(position).and_then(|entry| match entry {
            Entry::Internal(entry) => Ok(follows(entry.before)),
            Entry::Batch(batch) if follows(batch.base_offset) && is_likely(&batch) && effort >= entry.size_bytes() => {
                effort -= entry.size_bytes();
                reader.batch(position, batch).map(|_| true)
            }
            Entry::Batch(_) => Ok(false),
        });
        match sound {
            Ok(true) => return Ok(Some(position)),
            Ok(false) | Err(StorageError::Damaged(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

/// Rules out nearly all random bytes before a checksum is spent on them.
fn is_likely(batch: &BatchHeader) -> bool {
    (0..0x80).contains(&batch.attributes)
        && (0..=i64::from(batch.last_offset_delta) + 1).contains(&batch.record_count.into())
}

fn has_blank_sector(reader: &mut Reader<'_>, mut position: u64, end: u64) -> Result<bool, StorageError> {
    while position < end {
        let count = SECTOR_BYTES - position % SECTOR_BYTES;
        if reader.bytes(position, count as usize)?.iter().all(|&byte| byte == 0) {
            return Ok(true);
        }
        position += count;
    }
    Ok(false)
}
