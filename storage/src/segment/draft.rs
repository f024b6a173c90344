//! Writing a segment that will take the place of others.
//!
//! It is synced under a temporary name and then renamed. Its header names the ids that it replaces, so that one rename
//! is the whole change: recovery finds either the old segments or this one in force.

use std::path::PathBuf;
use std::sync::Arc;

use lowmark_records::{Batch, Marker};

use super::header::{SegmentHeader, StoredHeader};
use super::{Files, Segment};
use crate::entry::Internal;
use crate::folder::{DRAFT, Folder, Name, SEGMENT};
use crate::producers::Producers;
use crate::{Fsync, StorageError};

const WRITE_BYTES: usize = 256 << 10;

/// Removes a draft that never became a segment.
#[derive(Debug)]
struct Scrap {
    folder: Arc<Folder>,
    path: Option<PathBuf>,
}

impl Drop for Scrap {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            // Failing that, the next start removes it.
            let _ = self.folder.remove(path);
        }
    }
}

#[derive(Debug)]
pub(crate) struct Draft {
    pub segment: Segment,
    producers: Producers,
    unwritten: Vec<u8>,
    scrap: Scrap,
}

impl Segment {
    /// Reads the producers that the segment's header lists.
    pub fn read_producers(&self) -> Result<Producers, StorageError> {
        let file = &self.files.data;
        let stored = StoredHeader::read(file, self.contents.header_bytes)?;
        Ok(stored.map_err(|_| file.damage(0, "the segment header fails its CRC-32"))?.producers)
    }
}

impl Draft {
    pub fn create(
        folder: &Arc<Folder>,
        name: Name,
        header: SegmentHeader,
        producers: Producers,
    ) -> Result<Self, StorageError> {
        let data = folder.create(folder.path(name, DRAFT))?;
        let scrap = Scrap { folder: folder.clone(), path: Some(data.path.clone()) };
        let unwritten = header.encode(&producers);
        Ok(Self { segment: Segment::empty(name, data, header, unwritten.len() as u64), producers, unwritten, scrap })
    }

    pub fn push_batch(
        &mut self,
        batch: &Batch<'_>,
        marker: Option<Marker>,
        written_ms: i64,
    ) -> Result<(), StorageError> {
        self.unwritten.extend_from_slice(batch.bytes);
        self.segment.record_batch(&batch.header, marker, written_ms, &mut self.producers);
        if self.unwritten.len() >= WRITE_BYTES { self.write() } else { Ok(()) }
    }

    pub fn push_internal(&mut self, entry: Internal) {
        self.unwritten.extend_from_slice(&entry.encode());
        self.segment.record_internal(entry);
    }

    fn write(&mut self) -> Result<(), StorageError> {
        let position = self.segment.contents.size_bytes - self.unwritten.len() as u64;
        self.segment.files.data.write_at(position, &self.unwritten, &[])?;
        self.unwritten.clear();
        Ok(())
    }

    /// Writes and syncs the rest. Returns the producers at the draft's end.
    pub fn finish(&mut self, fsync: Fsync) -> Result<Producers, StorageError> {
        self.write()?;
        self.unwritten = Vec::new();
        if fsync != Fsync::Never {
            self.segment.files.data.sync()?;
        }
        self.segment.synced_bytes = self.segment.contents.size_bytes;
        Ok(std::mem::take(&mut self.producers))
    }

    /// Gives a finished draft its real name, which is durable once the folder is synced.
    pub fn install(self) -> Result<Segment, StorageError> {
        let Self { segment, mut scrap, .. } = self;
        let (folder, name) = (&scrap.folder, segment.files.name);
        let path = folder.path(name, SEGMENT);
        folder.rename(&segment.files.data.path, &path).map_err(|error| folder.fail(error))?;
        scrap.path = None;
        let index = std::mem::take(&mut *segment.files.index.write());
        Ok(Segment { files: Files::new(name, folder.open(path), index, 0), ..segment })
    }
}
