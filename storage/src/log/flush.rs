//! Making writes durable, and the chores that must wait for that.
//!
//! The order is fixed: segments, then their names, and only then anything that relies on them (the sync mark, index
//! files, and the removal of segments that a new start or a rewrite has made needless).

use std::cmp::Ordering;
use std::mem::take;
use std::sync::Arc;

use lowmark_records::KafkaOffset;

use super::Log;
use crate::folder::{Folder, SyncMark};
use crate::segment::index::Index;
use crate::segment::summary::Summary;
use crate::segment::{Files, Segment};
use crate::{Fsync, StorageError};

/// What the next flush has to do.
#[derive(Debug, Default)]
pub(crate) struct Pending {
    /// Includes what a running flush is syncing.
    pub unsynced_bytes: u64,
    pub new_folder: bool,
    pub new_names: bool,
    /// The base of the first segment that may have no index file yet.
    to_seal: Option<KafkaOffset>,
    pub garbage: Vec<Arc<Files>>,
    running: bool,
}

impl Pending {
    pub fn seal_from(&mut self, base: KafkaOffset) {
        self.to_seal = Some(self.to_seal.map_or(base, |from| from.min(base)));
    }
}

/// What a flush covers.
#[derive(Debug)]
struct Reach {
    generation: u64,
    unsynced_bytes: u64,
    end: KafkaOffset,
    mark: SyncMark,
}

/// A flush, to be run without the log's lock and handed back to [`Log::end_flush`].
#[derive(Debug)]
#[must_use]
pub struct Flush {
    folder: Arc<Folder>,
    fsync: Fsync,
    reach: Reach,
    unsynced: Vec<Arc<Files>>,
    new_folder: bool,
    new_names: bool,
    to_seal: Vec<Segment>,
    garbage: Vec<Arc<Files>>,
}

#[derive(Debug)]
#[must_use]
pub struct Flushed {
    reach: Reach,
    result: Result<(), StorageError>,
}

impl Flush {
    /// Blocks.
    pub fn run(self) -> Flushed {
        Flushed { result: self.work().map_err(|error| self.folder.fail(error)), reach: self.reach }
    }

    fn work(&self) -> Result<(), StorageError> {
        let folder = &self.folder;
        if self.fsync != Fsync::Never {
            self.unsynced.iter().try_for_each(|files| folder.sync_file(&files.data))?;
            if self.new_names || !self.garbage.is_empty() {
                folder.sync_names()?;
            }
            if self.new_folder {
                folder.sync_parent()?;
            }
            // It only helps recovery to tell damage from a torn tail.
            let _ = folder.write_mark(self.reach.mark);
        }
        self.garbage.iter().try_for_each(|files| files.remove(folder))?;
        self.to_seal.iter().for_each(|segment| segment.seal(folder));
        Ok(())
    }
}

impl Segment {
    /// Moves the index of a synced segment that takes no more appends to its file. On a full disk it stays in memory.
    pub(crate) fn seal(&self, folder: &Folder) {
        match Summary::write(folder, self, None) {
            Ok(stored) => *self.files.index.write() = Index::in_file(stored),
            Err(error) => tracing::debug!(%error, "an index stays in memory"),
        }
    }
}

impl Log {
    pub fn unsynced_bytes(&self) -> u64 {
        self.pending.unsynced_bytes
    }

    /// Whether a reader or writer waits for the next flush, whatever the fsync mode, because the disk was slow.
    pub fn is_delayed(&self) -> bool {
        self.delayed_from.is_some()
    }

    /// Whether there are writes to sync or, in any mode, segments to seal or remove.
    pub fn needs_flush(&self) -> bool {
        let pending = &self.pending;
        let has_writes = pending.unsynced_bytes > 0 || self.delayed_from.is_some();
        (has_writes || pending.to_seal.is_some() || !pending.garbage.is_empty()) && self.offline().is_none()
    }

    /// The files with unsynced bytes, oldest first.
    pub(crate) fn unsynced_files(&self) -> Vec<Arc<Files>> {
        let last_synced = self.sealed().iter().rposition(|one| one.synced_bytes == one.contents.size_bytes);
        let recent = &self.segments[last_synced.map_or(0, |place| place + 1)..];
        let unsynced = recent.iter().filter(|one| one.synced_bytes < one.contents.size_bytes);
        unsynced.map(|segment| segment.files.clone()).collect()
    }

    /// `None` if there is nothing to do, or while another flush runs.
    pub fn begin_flush(&mut self) -> Option<Flush> {
        if self.pending.running || !self.needs_flush() {
            return None;
        }
        let (active, written) = (self.segments.last()?, self.written());
        let mark = SyncMark { segment_id: active.id(), size_bytes: active.contents.size_bytes, start: written.start };
        let (generation, unsynced_bytes) = (self.generation, self.pending.unsynced_bytes);
        let to_seal = self.pending.to_seal.unwrap_or(KafkaOffset(i64::MAX));
        let sealed = &self.sealed()[self.sealed().partition_point(|segment| segment.base() < to_seal)..];
        let flush = Flush {
            folder: self.folder.clone(),
            fsync: self.config.fsync,
            reach: Reach { generation, unsynced_bytes, end: written.next, mark },
            unsynced: self.unsynced_files(),
            to_seal: sealed.iter().filter(|one| one.files.index.read().stored.is_none()).cloned().collect(),
            new_folder: self.pending.new_folder,
            new_names: take(&mut self.pending.new_names),
            garbage: take(&mut self.pending.garbage),
        };
        (self.pending.to_seal, self.pending.running) = (None, true);
        Some(flush)
    }

    /// Publishes what the flush made durable. A failed flush has taken the log offline.
    pub fn end_flush(&mut self, flushed: Flushed) -> Result<(), StorageError> {
        let Flushed { reach, result } = flushed;
        self.pending.running = false;
        result?;
        if reach.generation != self.generation {
            return Ok(());
        }
        self.pending.new_folder = false;
        self.pending.unsynced_bytes -= reach.unsynced_bytes;
        self.synced_end = reach.end;
        self.delayed_from = match self.delayed_from {
            Some(from) if reach.end < self.written().next => Some(from.max(reach.end)),
            _ => None,
        };
        for segment in self.segments.iter_mut().rev() {
            if segment.header.compacted.is_some() {
                break;
            }
            match segment.id().cmp(&reach.mark.segment_id) {
                Ordering::Greater => {}
                Ordering::Equal => segment.synced_bytes = reach.mark.size_bytes,
                Ordering::Less if segment.synced_bytes == segment.contents.size_bytes => break,
                Ordering::Less => segment.synced_bytes = segment.contents.size_bytes,
            }
        }
        self.publish_start(reach.mark.start.max(self.start));
        Ok(())
    }

    /// Syncs all that is written, even while a flush runs. It blocks.
    pub(super) fn sync_now(&mut self) -> Result<(), StorageError> {
        if self.config.fsync != Fsync::Never {
            self.unsynced_files().iter().try_for_each(|files| self.folder.sync_file(&files.data))?;
            self.folder.sync_names()?;
            if self.pending.new_folder {
                self.folder.sync_parent()?;
            }
        }
        self.segments.iter_mut().for_each(|segment| segment.synced_bytes = segment.contents.size_bytes);
        self.generation += 1;
        (self.pending.unsynced_bytes, self.pending.new_folder) = (0, false);
        self.synced_end = self.written().next;
        self.delayed_from = None;
        self.publish_start(self.written().start);
        Ok(())
    }

    /// Flushes, and writes what spares the next [`Log::open`] a replay. It blocks. The log stays usable.
    pub fn close(&mut self) -> Result<(), StorageError> {
        if let Err(error) = self.folder.ensure_online() {
            return if matches!(error, StorageError::Retired(_)) { Ok(()) } else { Err(error) };
        }
        if self.pending.running {
            self.sync_now()?;
        }
        while let Some(flush) = self.begin_flush() {
            self.end_flush(flush.run())?;
        }
        if let Some(active) = self.segments.last_mut().filter(|one| one.summarised_bytes != one.contents.size_bytes) {
            match Summary::write(&self.folder, active, Some(&self.producers)) {
                Ok(_) => active.summarised_bytes = active.contents.size_bytes,
                Err(error) => tracing::warn!(%error, "the next start will replay the last segment"),
            }
        }
        Ok(())
    }
}
