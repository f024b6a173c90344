//! One process to a data folder.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::Path;

use crate::error::{During, OpenError};

const LOCK_FILE: &str = "lock";

/// Released on drop, and by the kernel when the process dies.
#[derive(Debug)]
pub struct FolderLock(File);

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Closing is not enough: a child that another thread has just forked shares the descriptor until it execs.
        let _ = self.0.unlock();
    }
}

/// Creates `dir` if need be, and locks it against other brokers, in this process or another.
pub fn lock_folder(dir: &Path) -> Result<FolderLock, OpenError> {
    fs::create_dir_all(dir).during("create", dir)?;
    let path = dir.join(LOCK_FILE);
    let opened = match File::options().write(true).create(true).truncate(false).open(&path) {
        Err(error) if error.kind() == ErrorKind::ReadOnlyFilesystem => File::open(&path).map_err(|_| error),
        result => result,
    };
    let mut file = opened.during("open", &path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            let pid = fs::read_to_string(&path).ok().and_then(|text| text.trim().parse().ok());
            return Err(OpenError::Locked { dir: dir.to_owned(), pid });
        }
        Err(TryLockError::Error(error)) => Err(error).during("lock", &path)?,
    }
    // The pid only improves the next process's message, so a full disk need not stop us. Padding overwrites an older one.
    let _ = file.write_all(format!("{:<10}\n", std::process::id()).as_bytes());
    Ok(FolderLock(file))
}
