//! A disk that the lab can make full, failing or slow.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;

use super::reserve::{as_borrower, is_borrower};
use super::{Disk, DiskFile, FileStat, FolderLock, Wait};
use crate::OpenError;

/// What is wrong with the disk. No fault loses data, and all works again once it is lifted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskFault {
    /// Nothing can be created or written. Reading and deleting work.
    Full,
    /// Nothing can be created, written or deleted, and no log can be read.
    Failing,
    /// Each write is acknowledged and shown to readers this much later.
    Slow(Duration),
}

#[derive(Debug, Default)]
struct Switch(RwLock<Option<DiskFault>>);

impl DiskFault {
    pub(crate) fn device_error() -> io::Error {
        io::Error::other("the disk is failing (an injected fault)")
    }
}

impl Switch {
    fn check_write(&self) -> io::Result<()> {
        match *self.0.read() {
            Some(DiskFault::Full) if !is_borrower() => {
                Err(io::Error::new(io::ErrorKind::StorageFull, "the disk is full (an injected fault)"))
            }
            Some(DiskFault::Failing) => Err(DiskFault::device_error()),
            _ => Ok(()),
        }
    }
}

#[derive(Debug)]
pub struct FaultyDisk {
    inner: Arc<dyn Disk>,
    switch: Arc<Switch>,
}

#[derive(Debug)]
struct FaultyFile {
    inner: Arc<dyn DiskFile>,
    switch: Arc<Switch>,
}

impl FaultyDisk {
    pub fn new(inner: Arc<dyn Disk>) -> Self {
        Self { inner, switch: Arc::default() }
    }

    pub fn set_fault(&self, fault: Option<DiskFault>) {
        *self.switch.0.write() = fault;
    }

    fn wrap(&self, inner: Arc<dyn DiskFile>) -> Arc<dyn DiskFile> {
        Arc::new(FaultyFile { inner, switch: self.switch.clone() })
    }
}

// Syncs, renames and removals always pass: a failure of one would take a log offline for longer than the fault lasts.
impl Disk for FaultyDisk {
    fn open(&self, path: &Path) -> Arc<dyn DiskFile> {
        self.wrap(self.inner.open(path))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.switch.check_write()?;
        Ok(self.wrap(self.inner.create(path)?))
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.switch.check_write()?;
        self.inner.create_dir(dir)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.inner.list(dir)
    }

    fn is_dir(&self, path: &Path) -> bool {
        self.inner.is_dir(path)
    }

    fn stat(&self, path: &Path) -> io::Result<FileStat> {
        self.inner.stat(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.inner.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.inner.remove(path)
    }

    fn remove_dir(&self, dir: &Path) -> io::Result<()> {
        self.inner.remove_dir(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.inner.sync_dir(dir)
    }

    fn lock(&self, dir: &Path) -> Result<Option<FolderLock>, OpenError> {
        self.inner.lock(dir)
    }

    fn keep_reserve(&self, dir: &Path) {
        self.inner.keep_reserve(dir);
    }

    fn with_reserve(&self, work: &mut dyn FnMut()) {
        if self.fault() == Some(DiskFault::Full) { as_borrower(work) } else { self.inner.with_reserve(work) }
    }

    fn is_in_memory(&self) -> bool {
        self.inner.is_in_memory()
    }

    fn fault(&self) -> Option<DiskFault> {
        *self.switch.0.read()
    }
}

impl DiskFile for FaultyFile {
    fn read_at(&self, position: u64, buffer: &mut [u8], wait: Wait) -> io::Result<()> {
        self.inner.read_at(position, buffer, wait)
    }

    fn write_at(&self, position: u64, head: &[u8], body: &[u8]) -> io::Result<()> {
        self.switch.check_write()?;
        self.inner.write_at(position, head, body)
    }

    fn set_len(&self, size_bytes: u64) -> io::Result<()> {
        self.inner.set_len(size_bytes)
    }

    fn sync(&self) -> io::Result<()> {
        self.inner.sync()
    }

    fn pin(&self) -> io::Result<()> {
        self.inner.pin()
    }

    fn os_file(&self) -> io::Result<Option<Arc<File>>> {
        self.inner.os_file()
    }
}

impl dyn Disk {
    /// Fails while the lab has ordered a failing disk. Work that cannot fail half-way asks before it begins.
    pub fn check_device(&self) -> io::Result<()> {
        if self.fault() == Some(DiskFault::Failing) { Err(DiskFault::device_error()) } else { Ok(()) }
    }
}
