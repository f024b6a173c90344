//! Reading a segment's entries through a window.

use lowmark_records::{Batch, BatchHeader, HEADER_BYTES, Marker};

use crate::StorageError;
use crate::disk::Wait;
use crate::entry::{INTERNAL_BYTES, INTERNAL_MAGIC, Internal, MAGIC_AT};
use crate::error::Damage;
use crate::folder::Handle;

/// For hopping from header to header.
const WALK_WINDOW_BYTES: usize = 8 << 10;
/// A header that begins this far ahead still lies in the first window.
pub(crate) const ONE_READ_WALK_BYTES: u64 = (WALK_WINDOW_BYTES - HEADER_BYTES) as u64;
/// For reading every byte.
const SCAN_WINDOW_BYTES: usize = 256 << 10;
pub(crate) const CUT_SHORT: &str = "the file ends inside what begins here";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Entry {
    Batch(BatchHeader),
    Internal(Internal),
}

impl Entry {
    pub fn size_bytes(&self) -> u64 {
        match self {
            Self::Batch(batch) => batch.size_bytes as u64,
            Self::Internal(_) => INTERNAL_BYTES as u64,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Reader<'a> {
    file: &'a Handle,
    end: u64,
    wait: Wait,
    read_ahead_bytes: usize,
    window_at: u64,
    window: Vec<u8>,
}

impl<'a> Reader<'a> {
    pub fn walking(file: &'a Handle, end: u64, wait: Wait) -> Self {
        Self { file, end, wait, read_ahead_bytes: WALK_WINDOW_BYTES, window_at: 0, window: Vec::new() }
    }

    pub fn scanning(file: &'a Handle, end: u64) -> Self {
        Self { read_ahead_bytes: SCAN_WINDOW_BYTES, ..Self::walking(file, end, Wait::Block) }
    }

    /// For a walk that needs no header that begins more than `span_bytes` after its first.
    pub fn within(self, span_bytes: u64) -> Self {
        Self { read_ahead_bytes: span_bytes.min(ONE_READ_WALK_BYTES) as usize + HEADER_BYTES, ..self }
    }

    pub fn damage(&self, position: u64, cause: impl ToString) -> Damage {
        self.file.damage(position, cause)
    }

    /// `count` bytes at `position`, or those that there are.
    pub fn bytes(&mut self, position: u64, count: usize) -> Result<&[u8], StorageError> {
        let left = usize::try_from(self.end.saturating_sub(position)).unwrap_or(usize::MAX);
        let count = count.min(left);
        if position < self.window_at || position + count as u64 > self.window_at + self.window.len() as u64 {
            self.window.resize(count.max(self.read_ahead_bytes).min(left), 0);
            self.window_at = position;
            self.file.read_at(position, &mut self.window, self.wait).inspect_err(|_| self.window.clear())?;
        }
        Ok(&self.window[(position - self.window_at) as usize..][..count])
    }

    /// The entry at `position`, which lies wholly in the file. A batch's CRC is not checked.
    pub fn entry(&mut self, position: u64) -> Result<Entry, StorageError> {
        let head = self.bytes(position, HEADER_BYTES)?;
        let entry = match head.get(MAGIC_AT) {
            Some(&INTERNAL_MAGIC) if head.len() >= INTERNAL_BYTES => {
                Internal::decode(head).map(Entry::Internal).ok_or("an internal entry fails its CRC-32".into())
            }
            _ if head.len() < HEADER_BYTES => Err(CUT_SHORT.into()),
            _ => BatchHeader::parse(head).map(Entry::Batch).map_err(|error| error.to_string()),
        };
        match entry {
            Ok(entry) if position + entry.size_bytes() <= self.end => Ok(entry),
            Ok(_) => Err(self.damage(position, CUT_SHORT).into()),
            Err(cause) => Err(self.damage(position, cause).into()),
        }
    }

    /// The batch whose header [`Self::entry`] gave for `position`, with its CRC checked, and the marker in it.
    pub fn batch(&mut self, position: u64, header: BatchHeader) -> Result<(Batch<'_>, Option<Marker>), StorageError> {
        let file = self.file;
        let batch = Batch { header, bytes: self.bytes(position, header.size_bytes)? };
        let marker = batch.verify_checksum().and_then(|()| batch.marker());
        Ok((batch, marker.map_err(|error| file.damage(position, error))?))
    }

    /// The first batch from `position` on that `wanted` accepts, given its position and header.
    pub fn find(
        &mut self,
        mut position: u64,
        mut wanted: impl FnMut(u64, &BatchHeader) -> bool,
    ) -> Result<Option<(u64, BatchHeader)>, StorageError> {
        while position < self.end {
            match self.entry(position)? {
                Entry::Batch(batch) if wanted(position, &batch) => return Ok(Some((position, batch))),
                entry => position += entry.size_bytes(),
            }
        }
        Ok(None)
    }
}
