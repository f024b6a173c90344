//! The seam between everything that is stored and the file system.

mod faulty;
mod lock;
mod memory;
mod real;
mod reserve;
mod sim;

use std::fmt::Debug;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

pub use faulty::{DiskFault, FaultyDisk};
pub use lock::{FolderLock, lock_folder};
pub use memory::MemoryDisk;
pub use real::RealDisk;
pub use sim::{Fault, SimDisk};

use crate::OpenError;

/// Whether a read may wait for the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Block,
    No,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileStat {
    pub size_bytes: u64,
    /// The time of the last write, since the Unix epoch.
    pub modified_ns: i64,
}

/// A file's bytes are durable once the file is synced. The name of a file or folder is durable once its parent is.
pub trait Disk: Send + Sync + Debug {
    /// Returns a handle to an existing file. It does no I/O: a missing file fails at first use.
    fn open(&self, path: &Path) -> Arc<dyn DiskFile>;
    /// Creates the file, or empties it.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>>;
    /// Creates the folder unless it exists. Its parent must exist, so a removed folder is never made again by a write.
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    /// Returns the names of the files and folders in `dir`.
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    fn is_dir(&self, path: &Path) -> bool;
    fn stat(&self, path: &Path) -> io::Result<FileStat>;
    /// Renames a file or folder within its parent. Handles to what it names must not be used afterwards.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Removes the folder and all that it holds.
    fn remove_dir(&self, dir: &Path) -> io::Result<()>;
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;

    /// Locks a data folder against other brokers, if any other could reach it.
    fn lock(&self, _dir: &Path) -> Result<Option<FolderLock>, OpenError> {
        Ok(None)
    }

    /// Sets some space aside in `dir` from now on, for [`Self::with_reserve`].
    fn keep_reserve(&self, _dir: &Path) {}

    /// Runs `work` with the space that was set aside. It is for the small writes that lead to freeing more.
    fn with_reserve(&self, work: &mut dyn FnMut()) {
        work();
    }

    /// Whether no call waits for a device, so that an async worker may make it.
    fn is_in_memory(&self) -> bool {
        false
    }

    /// Returns the fault that the lab has ordered.
    fn fault(&self) -> Option<DiskFault> {
        None
    }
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
    /// Returns the operating system's file, if there is one.
    fn os_file(&self) -> io::Result<Option<Arc<File>>>;
}

/// Whether an error of this kind says that there is no space left.
pub fn is_disk_full(kind: io::ErrorKind) -> bool {
    matches!(kind, io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Returns the folder whose sync makes the name of `path` durable. For a bare name that is the current folder.
pub fn parent_dir(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}
