//! A throwaway broker's disk: one folder that stays in memory until it is large, or someone asks for its files.
//!
//! It then spills, once and for good: everything is written to the real folder, and every handle goes on from there.
//! Nothing is synced by the spill, since nobody keeps this folder.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::{Mutex, RwLock};

use super::{Disk, DiskFile, FileStat, FolderLock, RealDisk, Wait, lock_folder};

/// What each file and folder counts for beside its bytes. It bounds the time that a spill takes, as well as memory.
const NAME_BYTES: usize = 2 << 10;

#[derive(Debug)]
pub struct MemoryDisk(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    root: PathBuf,
    real: RealDisk,
    limit_bytes: usize,
    /// The sizes of all files in memory, removed ones that a reader still holds included.
    file_bytes: AtomicUsize,
    name_count: AtomicUsize,
    /// Everything below the root. Its lock is taken before any file's.
    tree: Mutex<Tree>,
    /// It is set by the spill, which locks the folder as any other broker would.
    spilled: OnceLock<FolderLock>,
}

/// Paths compare by component, which is far slower than comparing their bytes.
type Tree = BTreeMap<OsString, Node>;

#[derive(Debug)]
enum Node {
    Folder,
    File(Arc<MemoryFile>),
}

#[derive(Debug)]
struct MemoryFile {
    disk: Weak<Shared>,
    content: RwLock<Content>,
    is_pinned: AtomicBool,
}

#[derive(Debug)]
enum Content {
    InMemory { bytes: Vec<u8>, modified: SystemTime },
    Spilled(Arc<dyn DiskFile>),
}

/// Returns the paths of `top` and of all that it holds, parents first.
fn subtree<'a>(tree: &'a Tree, top: &'a Path) -> impl Iterator<Item = &'a Path> {
    let inside = tree.range(top.join("").into_os_string()..);
    let nodes = tree.get_key_value(top.as_os_str()).into_iter().chain(inside);
    nodes.map(|(path, _)| Path::new(path)).take_while(move |path| path.starts_with(top))
}

impl Shared {
    fn is_dir(&self, tree: &Tree, path: &Path) -> bool {
        path == self.root || matches!(tree.get(path.as_os_str()), Some(Node::Folder))
    }

    fn check_parent(&self, tree: &Tree, path: &Path) -> io::Result<()> {
        let exists = path.parent().is_some_and(|parent| self.is_dir(tree, parent));
        if exists { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
    }

    /// Runs `in_memory` on the tree, or after the spill `on_disk`.
    fn either<T>(&self, in_memory: impl FnOnce(&mut Tree) -> T, on_disk: impl FnOnce(&RealDisk) -> T) -> T {
        if self.spilled.get().is_none() {
            let mut tree = self.tree.lock();
            if self.spilled.get().is_none() {
                let result = in_memory(&mut tree);
                self.name_count.store(tree.len(), Ordering::Relaxed);
                return result;
            }
        }
        on_disk(&self.real)
    }

    /// Spills if `more_bytes` would not fit in memory.
    fn make_room(&self, more_bytes: usize) -> io::Result<()> {
        let used = self.file_bytes.load(Ordering::Relaxed) + self.name_count.load(Ordering::Relaxed) * NAME_BYTES;
        if used + more_bytes > self.limit_bytes { self.spill() } else { Ok(()) }
    }

    fn spill(&self) -> io::Result<()> {
        self.either(|tree| self.spill_tree(tree), |_| Ok(()))
    }

    /// Either every file moves or none does.
    fn spill_tree(&self, tree: &mut Tree) -> io::Result<()> {
        let lock = lock_folder(&self.root).map_err(io::Error::other)?;
        self.real.keep_reserve(&self.root);
        let mut written = Vec::new();
        let outcome = tree.iter().try_for_each(|(path, node)| {
            let path = Path::new(path);
            let Node::File(file) = node else { return self.real.create_dir(path) };
            let content = file.content.write();
            let real = self.real.create(path)?;
            if let Content::InMemory { bytes, modified } = &*content {
                real.write_at(0, bytes, &[])?;
                // An index is trusted only while its segment's time is the one that it records.
                real.os_file()?.map_or(Ok(()), |real| real.set_modified(*modified))?;
            }
            if file.is_pinned.load(Ordering::SeqCst) {
                real.pin()?;
            }
            written.push((content, real));
            Ok(())
        });
        if let Err(error) = outcome {
            for path in tree.keys().map(Path::new).filter(|path| path.parent() == Some(&self.root)) {
                let _ = self.real.remove_dir(path).or_else(|_| self.real.remove(path));
            }
            return Err(error);
        }
        self.spilled.get_or_init(|| lock);
        for (mut content, real) in written {
            *content = Content::Spilled(real);
        }
        tree.clear();
        Ok(())
    }
}

impl MemoryDisk {
    /// `root` is an empty folder on `real`, and every path given to this disk lies within it.
    pub fn new(root: PathBuf, real: RealDisk, limit_bytes: usize) -> Self {
        Self(Arc::new(Shared {
            root,
            real,
            limit_bytes,
            file_bytes: AtomicUsize::new(0),
            name_count: AtomicUsize::new(0),
            tree: Mutex::default(),
            spilled: OnceLock::new(),
        }))
    }

    /// Moves everything to the real folder, unless it is there already. It blocks.
    pub fn spill(&self) -> io::Result<()> {
        self.0.spill()
    }
}

impl Disk for MemoryDisk {
    fn open(&self, path: &Path) -> Arc<dyn DiskFile> {
        let find = |tree: &mut Tree| match tree.get(path.as_os_str()) {
            Some(Node::File(file)) => Some(file.clone() as Arc<dyn DiskFile>),
            _ => None,
        };
        self.0.either(find, |_| None).unwrap_or_else(|| self.0.real.open(path))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.0.make_room(NAME_BYTES)?;
        let create = |tree: &mut Tree| -> io::Result<Arc<dyn DiskFile>> {
            self.0.check_parent(tree, path)?;
            let file = Arc::new(MemoryFile {
                disk: Arc::downgrade(&self.0),
                content: RwLock::new(Content::InMemory { bytes: Vec::new(), modified: SystemTime::now() }),
                is_pinned: AtomicBool::new(false),
            });
            tree.insert(path.into(), Node::File(file.clone()));
            Ok(file)
        };
        self.0.either(create, |real| real.create(path))
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.0.make_room(NAME_BYTES)?;
        let create = |tree: &mut Tree| {
            if !self.0.is_dir(tree, dir) {
                self.0.check_parent(tree, dir)?;
                tree.insert(dir.into(), Node::Folder);
            }
            Ok(())
        };
        self.0.either(create, |real| real.create_dir(dir))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let list = |tree: &mut Tree| {
            if !self.0.is_dir(tree, dir) {
                return Err(ErrorKind::NotFound.into());
            }
            let inside = subtree(tree, dir).filter(|path| path.parent() == Some(dir));
            Ok(inside.filter_map(|path| Some(path.file_name()?.to_string_lossy().into_owned())).collect())
        };
        self.0.either(list, |real| real.list(dir))
    }

    fn is_dir(&self, path: &Path) -> bool {
        self.0.either(|tree| self.0.is_dir(tree, path), |real| real.is_dir(path))
    }

    fn stat(&self, path: &Path) -> io::Result<FileStat> {
        let stat = |tree: &mut Tree| {
            if let Some(Node::File(file)) = tree.get(path.as_os_str())
                && let Content::InMemory { bytes, modified } = &*file.content.read()
            {
                let modified_ns = modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i64;
                return Ok(FileStat { size_bytes: bytes.len() as u64, modified_ns });
            }
            Err(ErrorKind::NotFound.into())
        };
        self.0.either(stat, |real| real.stat(path))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let rename = |tree: &mut Tree| {
            let moved: Vec<PathBuf> = subtree(tree, from).map(PathBuf::from).collect();
            if moved.is_empty() {
                return Err(ErrorKind::NotFound.into());
            }
            for path in moved {
                let mut renamed = to.to_owned();
                renamed.extend(path.components().skip(from.components().count()));
                if let Some(node) = tree.remove(path.as_os_str()) {
                    tree.insert(renamed.into(), node);
                }
            }
            Ok(())
        };
        self.0.either(rename, |real| real.rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let remove = |tree: &mut Tree| tree.remove(path.as_os_str()).map(drop).ok_or(ErrorKind::NotFound.into());
        self.0.either(remove, |real| real.remove(path))
    }

    fn remove_dir(&self, dir: &Path) -> io::Result<()> {
        let remove = |tree: &mut Tree| {
            for path in subtree(tree, dir).map(OsString::from).collect::<Vec<_>>() {
                tree.remove(&path);
            }
            Ok(())
        };
        self.0.either(remove, |real| real.remove_dir(dir))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.0.either(|_| Ok(()), |real| real.sync_dir(dir))
    }

    fn with_reserve(&self, work: &mut dyn FnMut()) {
        if self.is_in_memory() { work() } else { self.0.real.with_reserve(work) }
    }

    fn is_in_memory(&self) -> bool {
        self.0.spilled.get().is_none()
    }
}

impl MemoryFile {
    fn resize(&self, bytes: &mut Vec<u8>, size: usize) {
        self.count(bytes.len(), size);
        bytes.resize(size, 0);
    }

    fn count(&self, old_size: usize, new_size: usize) {
        if let Some(disk) = self.disk.upgrade() {
            // The sum wraps, so this also subtracts.
            disk.file_bytes.fetch_add(new_size.wrapping_sub(old_size), Ordering::Relaxed);
        }
    }
}

impl Drop for MemoryFile {
    fn drop(&mut self) {
        if let Content::InMemory { bytes, .. } = &*self.content.read() {
            self.count(bytes.len(), 0);
        }
    }
}

impl DiskFile for MemoryFile {
    fn read_at(&self, position: u64, buffer: &mut [u8], wait: Wait) -> io::Result<()> {
        match &*self.content.read() {
            Content::Spilled(real) => real.read_at(position, buffer, wait),
            Content::InMemory { bytes, .. } => {
                let stored = bytes.get(position as usize..).and_then(|rest| rest.get(..buffer.len()));
                buffer.copy_from_slice(stored.ok_or(ErrorKind::UnexpectedEof)?);
                Ok(())
            }
        }
    }

    fn write_at(&self, position: u64, head: &[u8], body: &[u8]) -> io::Result<()> {
        if let Content::Spilled(real) = &*self.content.read() {
            return real.write_at(position, head, body);
        }
        if let Some(disk) = self.disk.upgrade() {
            disk.make_room(head.len() + body.len())?;
        }
        match &mut *self.content.write() {
            Content::Spilled(real) => real.write_at(position, head, body),
            Content::InMemory { bytes, modified } => {
                let (start, end) = (position as usize, position as usize + head.len() + body.len());
                if end > bytes.len() {
                    self.resize(bytes, end);
                }
                let (of_head, of_body) = bytes[start..end].split_at_mut(head.len());
                of_head.copy_from_slice(head);
                of_body.copy_from_slice(body);
                *modified = SystemTime::now();
                Ok(())
            }
        }
    }

    fn set_len(&self, size_bytes: u64) -> io::Result<()> {
        match &mut *self.content.write() {
            Content::Spilled(real) => real.set_len(size_bytes),
            Content::InMemory { bytes, modified } => {
                self.resize(bytes, size_bytes as usize);
                *modified = SystemTime::now();
                Ok(())
            }
        }
    }

    fn sync(&self) -> io::Result<()> {
        match &*self.content.read() {
            Content::Spilled(real) => real.sync(),
            Content::InMemory { .. } => Ok(()),
        }
    }

    fn pin(&self) -> io::Result<()> {
        let content = self.content.read();
        self.is_pinned.store(true, Ordering::SeqCst);
        match &*content {
            Content::Spilled(real) => real.pin(),
            Content::InMemory { .. } => Ok(()),
        }
    }

    fn os_file(&self) -> io::Result<Option<Arc<File>>> {
        match &*self.content.read() {
            Content::Spilled(real) => real.os_file(),
            Content::InMemory { .. } => Ok(None),
        }
    }
}
