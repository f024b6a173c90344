//! One log's folder: its file names, and I/O that names the file when it fails.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::{Buf, BufMut};
use lowmark_records::KafkaOffset;
use parking_lot::Mutex;
use rustix::buffer::spare_capacity;

use crate::block;
use crate::disk::{Disk, DiskFile, FileStat, Wait, parent_dir};
use crate::error::{Damage, During, StorageError};

pub(crate) const SEGMENT: &str = "log";
pub(crate) const INDEX: &str = "index";
/// A rewritten segment that is not yet part of the log.
pub(crate) const DRAFT: &str = "tmp";
const MARK_FILE: &str = "synced";
const MARK: &block::Kind = b"LMRKSYNC";

/// What a segment's files are named after. Ids are never reused while a file bears them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Name {
    pub base: KafkaOffset,
    pub id: u64,
}

impl Name {
    fn file_name(self, extension: &str) -> String {
        format!("{:020}-{:06}.{extension}", self.base.0, self.id)
    }

    /// The name and extension, if the file is one of ours.
    pub fn parse(file_name: &str) -> Option<(Self, &'static str)> {
        let (stem, extension) = file_name.split_once('.')?;
        let (base, id) = stem.split_once('-')?;
        let extension = [SEGMENT, INDEX, DRAFT].into_iter().find(|known| *known == extension)?;
        let name = Self { base: KafkaOffset(base.parse().ok()?), id: id.parse().ok().filter(|&id| id < 1 << 62)? };
        (name.file_name(extension) == file_name).then_some((name, extension))
    }
}

/// How far the last flush got. It is written after the sync and never synced itself, so it may lag but never leads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SyncMark {
    pub segment_id: u64,
    pub size_bytes: u64,
    pub start: KafkaOffset,
}

/// An open file and its path.
#[derive(Debug)]
pub(crate) struct Handle {
    pub path: PathBuf,
    file: Arc<dyn DiskFile>,
}

impl Handle {
    pub fn read_at(&self, position: u64, buffer: &mut [u8], wait: Wait) -> Result<(), StorageError> {
        self.file.read_at(position, buffer, wait).during("read", &self.path)
    }

    /// Appends `count` bytes to `out`. After a failure, it may have gained others.
    pub fn read_into(&self, position: u64, count: usize, out: &mut Vec<u8>) -> Result<(), StorageError> {
        let kept = out.len();
        // Clearing the memory first would take half as long as the read. The kernel fills all the room that it is given.
        if out.capacity() - kept == count
            && let Some(file) = self.os_file()?
        {
            let read = rustix::io::retry_on_intr(|| rustix::io::pread(&*file, spare_capacity(out), position));
            read.map_err(io::Error::from).during("read", &self.path)?;
        }
        let filled = out.len();
        out.resize(kept + count, 0);
        self.read_at(position + (filled - kept) as u64, &mut out[filled..], Wait::Block)
    }

    pub fn write_at(&self, position: u64, head: &[u8], body: &[u8]) -> Result<(), StorageError> {
        self.file.write_at(position, head, body).during("write", &self.path)
    }

    pub fn set_len(&self, size_bytes: u64) -> Result<(), StorageError> {
        self.file.set_len(size_bytes).during("truncate", &self.path)
    }

    pub fn sync(&self) -> Result<(), StorageError> {
        self.file.sync().during("sync", &self.path)
    }

    pub fn pin(&self) -> Result<(), StorageError> {
        self.file.pin().during("open", &self.path)
    }

    pub fn os_file(&self) -> Result<Option<Arc<File>>, StorageError> {
        self.file.os_file().during("open", &self.path)
    }

    pub fn damage(&self, position: u64, cause: impl ToString) -> Damage {
        Damage { path: self.path.clone(), position, cause: cause.to_string() }
    }
}

/// Shared by a log and the jobs that run outside its lock.
#[derive(Debug)]
pub(crate) struct Folder {
    pub disk: Arc<dyn Disk>,
    pub dir: PathBuf,
    exists: AtomicBool,
    next_id: AtomicU64,
    retired: AtomicBool,
    failure: OnceLock<StorageError>,
    /// The kernel reports a failed write-back once, so syncs take turns, and none succeeds after one has failed.
    syncing: Mutex<()>,
    mark: Mutex<Option<Handle>>,
}

impl Folder {
    pub fn new(disk: Arc<dyn Disk>, dir: PathBuf) -> Self {
        Self {
            disk,
            dir,
            exists: AtomicBool::new(false),
            next_id: AtomicU64::new(0),
            retired: AtomicBool::new(false),
            failure: OnceLock::new(),
            syncing: Mutex::new(()),
            mark: Mutex::new(None),
        }
    }

    pub fn new_name(&self, base: KafkaOffset) -> Name {
        Name { base, id: self.next_id.fetch_add(1, Ordering::Relaxed) }
    }

    /// Whether no name has been given out since `name`.
    pub fn is_newest(&self, name: Name) -> bool {
        self.next_id.load(Ordering::Relaxed) == name.id + 1
    }

    pub fn reserve(&self, name: Name) {
        self.next_id.fetch_max(name.id + 1, Ordering::Relaxed);
    }

    pub fn retire(&self) {
        self.retired.store(true, Ordering::SeqCst);
    }

    /// Takes the log offline, and hands `error` back.
    pub fn fail(&self, error: StorageError) -> StorageError {
        if self.ensure_online().is_ok() && self.failure.set(error.clone()).is_ok() {
            tracing::error!(dir = ?self.dir, %error, "the log is offline");
        }
        error
    }

    pub fn ensure_online(&self) -> Result<(), StorageError> {
        if self.retired.load(Ordering::SeqCst) {
            return Err(StorageError::Retired(self.dir.clone()));
        }
        self.failure.get().map_or(Ok(()), |cause| Err(StorageError::Offline(Box::new(cause.clone()))))
    }

    pub fn path(&self, name: Name, extension: &str) -> PathBuf {
        self.dir.join(name.file_name(extension))
    }

    /// Our files; none if the folder is missing.
    pub fn list(&self) -> Result<Vec<(Name, &'static str)>, StorageError> {
        match self.disk.list(&self.dir).during("list", &self.dir) {
            Err(error) if error.is(ErrorKind::NotFound) => Ok(Vec::new()),
            result => Ok(result?.iter().filter_map(|file_name| Name::parse(file_name)).collect()),
        }
    }

    pub fn create_dir(&self) -> Result<(), StorageError> {
        if !self.is_known_to_exist() {
            self.ensure_online()?;
            self.disk.create_dir(&self.dir).during("create", &self.dir)?;
            self.exists.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    pub fn is_known_to_exist(&self) -> bool {
        self.exists.load(Ordering::Relaxed)
    }

    pub fn ensure_readable(&self) -> Result<(), StorageError> {
        self.ensure_online()?;
        self.disk.check_device().during("read", &self.dir)
    }

    pub fn open(&self, path: PathBuf) -> Handle {
        Handle { file: self.disk.open(&path), path }
    }

    pub fn create(&self, path: PathBuf) -> Result<Handle, StorageError> {
        self.ensure_online()?;
        Ok(Handle { file: self.disk.create(&path).during("create", &path)?, path })
    }

    pub fn stat(&self, path: &Path) -> Result<FileStat, StorageError> {
        self.disk.stat(path).during("examine", path)
    }

    pub fn rename(&self, from: &Path, to: &Path) -> Result<(), StorageError> {
        self.disk.rename(from, to).during("rename", from)
    }

    /// A file that is not there counts as removed.
    pub fn remove(&self, path: &Path) -> Result<(), StorageError> {
        self.ensure_online()?;
        match self.disk.remove(path).during("remove", path) {
            Err(error) if error.is(ErrorKind::NotFound) => Ok(()),
            result => result,
        }
    }

    fn sync_or_fail(&self, sync: impl FnOnce() -> Result<(), StorageError>) -> Result<(), StorageError> {
        let _turn = self.syncing.lock();
        self.ensure_online()?;
        sync().map_err(|error| self.fail(error))
    }

    pub fn sync_file(&self, file: &Handle) -> Result<(), StorageError> {
        self.sync_or_fail(|| file.sync())
    }

    pub fn sync_names(&self) -> Result<(), StorageError> {
        self.sync_or_fail(|| self.disk.sync_dir(&self.dir).during("sync", &self.dir))
    }

    /// Makes the folder's own name durable.
    pub fn sync_parent(&self) -> Result<(), StorageError> {
        let parent = parent_dir(&self.dir);
        self.sync_or_fail(|| self.disk.sync_dir(parent).during("sync", parent))
    }

    pub fn mark_path(&self) -> PathBuf {
        self.dir.join(MARK_FILE)
    }

    pub fn write_mark(&self, mark: SyncMark) -> Result<(), StorageError> {
        let bytes = block::encode(MARK, |out| {
            out.put_u64(mark.segment_id);
            out.put_u64(mark.size_bytes);
            out.put_i64(mark.start.0);
        });
        let mut slot = self.mark.lock();
        let file = slot.take().map_or_else(|| self.create(self.mark_path()), Ok)?;
        slot.insert(file).write_at(0, &bytes, &[])
    }

    pub fn read_mark(&self) -> Option<SyncMark> {
        let file = self.open(self.mark_path());
        let read = block::read(&file, self.stat(&file.path).ok()?.size_bytes, MARK, |input| {
            let (segment_id, size_bytes) = (input.try_get_u64()?, input.try_get_u64()?);
            Ok(SyncMark { segment_id, size_bytes, start: block::take_offset(input)? })
        });
        Some(read.ok()?.ok()?.0)
    }
}
