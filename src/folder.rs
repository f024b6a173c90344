//! Where a broker keeps its data: a folder that the user chose, or a temporary one that begins in memory.

use std::io;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lowmark_cluster::{Cluster, SPILL_SOCKET};
use lowmark_storage::{Disk, MemoryDisk, RealDisk};
use tempfile::TempDir;

use crate::stack::file_budget;

/// A temporary folder stays in memory up to this size.
const MEMORY_BYTES: usize = 8 << 20;

pub(crate) enum Folder {
    Kept(Kept),
    Temporary(Temporary),
}

pub(crate) struct Kept {
    disk: Arc<dyn Disk>,
    dir: PathBuf,
}

pub(crate) struct Temporary {
    disk: Arc<MemoryDisk>,
    /// `lowmark inspect` asks for the files here. It is `None` if they were on the disk from the start.
    spill_requests: Option<UnixListener>,
    dir: TempDir,
}

fn real_disk() -> RealDisk {
    RealDisk::new(file_budget().segments)
}

fn spill(disk: &MemoryDisk, dir: &Path) {
    match disk.spill() {
        Ok(()) => drop(std::fs::remove_file(dir.join(SPILL_SOCKET))),
        Err(error) => tracing::error!("the data cannot be written to {}: {error}", dir.display()),
    }
}

impl Folder {
    /// The folder is on the real disk, unless another is given.
    pub fn kept(dir: PathBuf, disk: Option<Arc<dyn Disk>>) -> Self {
        Self::Kept(Kept { disk: disk.unwrap_or_else(|| Arc::new(real_disk())), dir })
    }

    pub fn temporary() -> io::Result<Self> {
        let dir = tempfile::Builder::new().prefix("lowmark-").tempdir()?;
        let disk = Arc::new(MemoryDisk::new(dir.path().to_owned(), real_disk(), MEMORY_BYTES));
        // A path may be too long for a socket.
        let spill_requests = UnixListener::bind(dir.path().join(SPILL_SOCKET)).ok();
        match &spill_requests {
            Some(listener) => listener.set_nonblocking(true)?,
            None => disk.spill()?,
        }
        Ok(Self::Temporary(Temporary { disk, spill_requests, dir }))
    }

    /// Returns the folder's name. Its files may still be in memory.
    pub fn location(&self) -> &Path {
        match self {
            Self::Kept(kept) => &kept.dir,
            Self::Temporary(temporary) => temporary.dir.path(),
        }
    }

    /// Returns the folder, with every file in it from now on.
    pub fn path(&self) -> &Path {
        if let Self::Temporary(temporary) = self {
            spill(&temporary.disk, self.location());
        }
        self.location()
    }

    pub fn disk(&self) -> Arc<dyn Disk> {
        match self {
            Self::Kept(kept) => kept.disk.clone(),
            Self::Temporary(temporary) => temporary.disk.clone(),
        }
    }

    /// Writes the files out when another process asks for them, until `cluster` shuts down.
    pub fn serve_spill_requests(&self, cluster: &Cluster) -> io::Result<()> {
        let Self::Temporary(Temporary { disk, spill_requests: Some(listener), dir }) = self else { return Ok(()) };
        let listener = tokio::net::UnixListener::from_std(listener.try_clone()?)?;
        let (disk, dir) = (disk.clone(), dir.path().to_owned());
        cluster.spawn(async move {
            while let Ok((request, _)) = listener.accept().await {
                let (disk, dir) = (disk.clone(), dir.clone());
                let _ = tokio::task::spawn_blocking(move || spill(&disk, &dir)).await;
                drop(request);
            }
        });
        Ok(())
    }
}
