//! Space that is set aside in a file, so that a full disk still takes the writes that free it.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

const RESERVE_FILE: &str = "reserve";
const RESERVE_BYTES: u64 = 256 << 10;
/// The reserve takes no more than one part in this many of a small file system.
const MAX_SHARE: u64 = 16;

thread_local! {
    static IS_BORROWER: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside [`as_borrower`].
pub(super) fn is_borrower() -> bool {
    IS_BORROWER.get()
}

pub(super) fn as_borrower(work: impl FnOnce()) {
    let before = IS_BORROWER.replace(true);
    work();
    IS_BORROWER.set(before);
}

#[derive(Debug, Default)]
pub(super) struct Reserve {
    /// The lock is held while the space is lent or taken back.
    dir: Mutex<Option<PathBuf>>,
    is_lent: AtomicBool,
    is_short: AtomicBool,
}

/// Writes as much of the reserve as fits.
fn fill(dir: &Path) -> io::Result<()> {
    let volume = rustix::fs::statvfs(dir)?;
    let share = volume.f_blocks.saturating_mul(volume.f_frsize) / MAX_SHARE;
    let wanted = RESERVE_BYTES.min(share).min(getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX));
    let mut file = File::options().append(true).create(true).open(dir.join(RESERVE_FILE))?;
    let missing = wanted.saturating_sub(file.metadata()?.len());
    io::copy(&mut io::repeat(0).take(missing), &mut file).map(drop)
}

impl Reserve {
    pub fn keep_in(&self, dir: &Path) {
        *self.dir.lock() = Some(dir.to_owned());
        self.is_short.store(true, Ordering::Relaxed);
        self.refill();
    }

    /// Takes back what is missing. It is called whenever space has been freed.
    pub fn refill(&self) {
        if !self.is_short.load(Ordering::Relaxed) || is_borrower() {
            return;
        }
        if let Some(dir) = &*self.dir.lock() {
            self.is_short.store(fill(dir).is_err(), Ordering::Relaxed);
        }
    }

    pub fn lend(&self, work: &mut dyn FnMut()) {
        let dir = self.dir.lock();
        let Some(dir) = &*dir else { return work() };
        self.is_lent.store(true, Ordering::SeqCst);
        // Without a reserve the work fails as it did before.
        let _ = fs::remove_file(dir.join(RESERVE_FILE));
        as_borrower(work);
        self.is_short.store(fill(dir).is_err(), Ordering::Relaxed);
        self.is_lent.store(false, Ordering::SeqCst);
    }

    /// Keeps other writers from taking the space while it is lent. For them the disk is still full.
    pub fn check_write(&self) -> io::Result<()> {
        if self.is_lent.load(Ordering::SeqCst) && !is_borrower() { Err(Errno::NOSPC.into()) } else { Ok(()) }
    }
}
