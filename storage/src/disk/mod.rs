//! The seam between a log and the file system.

mod lock;
mod real;
mod sim;

use std::fmt::Debug;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

pub use lock::{FolderLock, lock_folder};
pub use real::RealDisk;
pub use sim::{Fault, SimDisk};

/// Whether a read may wait for the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Block,
    No,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileStat {
    pub size_bytes: u64,
    /// Since the Unix epoch.
    pub modified_ns: i64,
}

/// A file's bytes are durable once the file is synced, and its name once its folder is.
pub trait Disk: Send + Sync + Debug {
    /// A handle to an existing file. It does no I/O: a missing file fails at first use.
    fn open(&self, path: &Path) -> Arc<dyn DiskFile>;
    /// Creates the file, or empties it.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>>;
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    fn stat(&self, path: &Path) -> io::Result<FileStat>;
    /// Handles to `from` must not be used afterwards.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
}

pub trait DiskFile: Send + Sync + Debug {
    /// Fills `buffer`. Under [`Wait::No`] it fails with `WouldBlock` if that takes the device.
    fn read_at(&self, position: u64, buffer: &mut [u8], wait: Wait) -> io::Result<()>;
    /// Writes `head`, then `body`. A failure may leave some of it written.
    fn write_at(&self, position: u64, head: &[u8], body: &[u8]) -> io::Result<()>;
    fn set_len(&self, size_bytes: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Keeps this handle working after the file's name is removed.
    fn pin(&self) -> io::Result<()>;
    /// The operating system's file, if there is one.
    fn os_file(&self) -> io::Result<Option<Arc<File>>>;
}
