//! The real file system, behind a bounded cache of descriptors.
//!
//! A handle opens its file on use, and a second-chance queue closes the coldest when too many are open. A descriptor
//! that is in use or pinned outlives its place in the cache.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, IoSlice};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::io::Errno;

use super::reserve::Reserve;
use super::{Disk, DiskFile, FileStat, FolderLock, Wait, lock_folder};
use crate::OpenError;

#[derive(Debug)]
pub struct RealDisk(Arc<Cache>);

#[derive(Debug)]
struct Cache {
    capacity: usize,
    queue: Mutex<VecDeque<Weak<Mutex<Slot>>>>,
    reserve: Reserve,
}

#[derive(Debug, Default)]
struct Slot {
    file: Option<Arc<File>>,
    used_again: bool,
    pinned: bool,
}

#[derive(Debug)]
struct RealFile {
    path: PathBuf,
    slot: Arc<Mutex<Slot>>,
    cache: Arc<Cache>,
}

impl Cache {
    fn shrink_to(&self, count: usize) {
        let mut closing = Vec::new();
        let mut queue = self.queue.lock();
        let mut chances = queue.len();
        while queue.len() > count {
            let Some(shared) = queue.pop_front().and_then(|slot| slot.upgrade()) else { continue };
            let mut slot = shared.lock();
            if std::mem::take(&mut slot.used_again) && chances > 0 {
                chances -= 1;
                queue.push_back(Arc::downgrade(&shared));
            } else if !slot.pinned {
                closing.push(slot.file.take());
            }
        }
        drop(queue);
    }

    /// Runs `open`; if connections have taken every descriptor, gives ours up and tries again.
    fn with_room<T>(&self, open: impl Fn() -> io::Result<T>) -> io::Result<T> {
        match open() {
            Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) => {
                self.shrink_to(0);
                open()
            }
            result => result,
        }
    }
}

impl RealFile {
    fn descriptor(&self) -> io::Result<Arc<File>> {
        if let Slot { file: Some(file), used_again, .. } = &mut *self.slot.lock() {
            *used_again = true;
            return Ok(file.clone());
        }
        let opened = self.cache.with_room(|| match File::options().read(true).write(true).open(&self.path) {
            Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::ACCESS | Errno::ROFS)) => {
                File::open(&self.path)
            }
            result => result,
        });
        match opened {
            Ok(file) => Ok(self.keep(file)),
            // Another thread may have pinned and removed the file meanwhile.
            Err(error) => self.slot.lock().file.clone().ok_or(error),
        }
    }

    fn keep(&self, file: File) -> Arc<File> {
        let file = match &mut self.slot.lock().file {
            Some(raced) => return raced.clone(),
            empty => empty.insert(Arc::new(file)).clone(),
        };
        self.cache.shrink_to(self.cache.capacity - 1);
        self.cache.queue.lock().push_back(Arc::downgrade(&self.slot));
        file
    }
}

#[cfg(target_os = "linux")]
fn read_cached(file: &File, position: u64, buffer: &mut [u8]) -> io::Result<()> {
    use rustix::io::{ReadWriteFlags, preadv2};
    match preadv2(file, &mut [io::IoSliceMut::new(buffer)], position, ReadWriteFlags::NOWAIT) {
        Ok(count) if count == buffer.len() => Ok(()),
        Ok(_) | Err(Errno::AGAIN) => Err(io::ErrorKind::WouldBlock.into()),
        // Some file systems cannot say. The plain read reports any real fault.
        Err(_) => file.read_exact_at(buffer, position),
    }
}

#[cfg(not(target_os = "linux"))]
fn read_cached(file: &File, position: u64, buffer: &mut [u8]) -> io::Result<()> {
    file.read_exact_at(buffer, position)
}

impl DiskFile for RealFile {
    fn read_at(&self, position: u64, buffer: &mut [u8], wait: Wait) -> io::Result<()> {
        let file = self.descriptor()?;
        match wait {
            Wait::Block => file.read_exact_at(buffer, position),
            Wait::No => read_cached(&file, position, buffer),
        }
    }

    fn write_at(&self, position: u64, head: &[u8], body: &[u8]) -> io::Result<()> {
        self.cache.reserve.check_write()?;
        let file = self.descriptor()?;
        let parts = [IoSlice::new(head), IoSlice::new(body)];
        let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(&*file, &parts, position))?;
        let (of_head, of_body) = (written.min(head.len()), written.saturating_sub(head.len()));
        file.write_all_at(&head[of_head..], position + of_head as u64)?;
        file.write_all_at(&body[of_body..], position + (head.len() + of_body) as u64)
    }

    fn set_len(&self, size_bytes: u64) -> io::Result<()> {
        self.descriptor()?.set_len(size_bytes)
    }

    fn sync(&self) -> io::Result<()> {
        let file = self.descriptor()?;
        file.sync_data()?;
        // An open file takes writes after someone has removed its folder, but no start would find them.
        if file.metadata()?.nlink() == 0 && !self.slot.lock().pinned {
            return Err(io::Error::new(io::ErrorKind::NotFound, "the file has been removed"));
        }
        Ok(())
    }

    fn pin(&self) -> io::Result<()> {
        self.slot.lock().pinned = true;
        self.descriptor().map(drop)
    }

    fn os_file(&self) -> io::Result<Option<Arc<File>>> {
        self.descriptor().map(Some)
    }
}

impl RealDisk {
    pub fn new(max_open_files: usize) -> Self {
        Self(Arc::new(Cache { capacity: max_open_files.max(1), queue: Mutex::default(), reserve: Reserve::default() }))
    }

    fn handle(&self, path: &Path) -> RealFile {
        RealFile { path: path.to_owned(), slot: Arc::default(), cache: self.0.clone() }
    }
}

impl Disk for RealDisk {
    fn open(&self, path: &Path) -> Arc<dyn DiskFile> {
        Arc::new(self.handle(path))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.0.reserve.check_write()?;
        let handle = self.handle(path);
        handle
            .keep(self.0.with_room(|| File::options().read(true).write(true).create(true).truncate(true).open(path))?);
        Ok(Arc::new(handle))
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        match fs::create_dir(dir) {
            Err(_) if dir.is_dir() => Ok(()),
            result => result,
        }
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let entries = self.0.with_room(|| fs::read_dir(dir))?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn is_dir(&self, path: &Path) -> bool {
        path.is_dir()
    }

    fn stat(&self, path: &Path) -> io::Result<FileStat> {
        let found = fs::metadata(path)?;
        let modified_ns = found.mtime().saturating_mul(1_000_000_000).saturating_add(found.mtime_nsec());
        Ok(FileStat { size_bytes: found.len(), modified_ns })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)?;
        self.0.reserve.refill();
        Ok(())
    }

    fn remove_dir(&self, dir: &Path) -> io::Result<()> {
        self.0.with_room(|| fs::remove_dir_all(dir))?;
        self.0.reserve.refill();
        Ok(())
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.0.with_room(|| File::open(dir))?.sync_all()
    }

    fn lock(&self, dir: &Path) -> Result<Option<FolderLock>, OpenError> {
        lock_folder(dir).map(Some)
    }

    fn keep_reserve(&self, dir: &Path) {
        self.0.reserve.keep_in(dir);
    }

    fn with_reserve(&self, work: &mut dyn FnMut()) {
        self.0.reserve.lend(work);
    }
}
