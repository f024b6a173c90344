//! A seeded disk in memory that knows what is synced, and can fail at any step.
//!
//! A power loss keeps any subset of a folder's unsynced creations, renames and removals. Of a file's unsynced changes
//! it keeps any length and any subset of sectors. As behind a full descriptor cache, a handle finds its file by name at
//! every use unless it is pinned. It begins with one folder, `/data`, which is also the current one.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::reserve::{as_borrower, is_borrower};
use super::{Disk, DiskFile, FileStat, Wait, parent_dir};

const SECTOR_BYTES: usize = 512;
const HOME: &str = "/data";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// This step and all later ones fail, until [`SimDisk::restart`] or [`SimDisk::lose_power`].
    Halt,
    /// For this many steps nothing can be created, and writes stop part of the way. The reserve does not help.
    Full { steps: u64 },
    /// As `Full`, but writes that may use the reserve succeed.
    FullButForReserve { steps: u64 },
    /// The next sync fails. As on Linux, later syncs of that file succeed without saving what it lost.
    FailedSync,
}

#[derive(Debug, Default)]
struct Inode {
    bytes: Vec<u8>,
    synced: Vec<u8>,
    modified_ns: i64,
    sync_failed: bool,
}

/// The place of a file in `State::inodes`, or of a folder in `State::dirs`.
#[derive(Clone, Copy, Debug)]
enum Node {
    File(usize),
    Dir(usize),
}

type Names = BTreeMap<OsString, Node>;

#[derive(Debug, Default)]
struct Dir {
    names: Names,
    synced_names: Names,
    unsynced: Vec<NameChange>,
}

/// A creation, a removal or, with both parts, a rename.
#[derive(Debug)]
struct NameChange {
    removed: Option<OsString>,
    added: Option<(OsString, Node)>,
}

impl NameChange {
    fn apply(&self, names: &mut Names) {
        if let Some(name) = &self.removed {
            names.remove(name);
        }
        names.extend(self.added.clone());
    }
}

#[derive(Debug)]
struct State {
    random: fastrand::Rng,
    inodes: Vec<Inode>,
    dirs: Vec<Dir>,
    steps: u64,
    bytes_read: u64,
    fault: Option<(u64, Fault)>,
    ignores_sync: fn(&Path) -> bool,
    ignores_rename: fn(&Path) -> bool,
    cold: bool,
    has_struck: bool,
}

impl State {
    fn fault(&self) -> Option<Fault> {
        let (from, fault) = self.fault.filter(|(from, _)| self.steps > *from)?;
        match fault {
            Fault::Full { steps } | Fault::FullButForReserve { steps } if self.steps > from.saturating_add(steps) => {
                None
            }
            _ => Some(fault),
        }
    }

    fn ensure_running(&self) -> io::Result<()> {
        if self.fault() == Some(Fault::Halt) { Err(io::Error::other("the machine has stopped")) } else { Ok(()) }
    }

    fn step(&mut self) -> io::Result<()> {
        self.steps += 1;
        self.has_struck |= self.fault().is_some();
        self.ensure_running()
    }

    fn step_with_space(&mut self) -> io::Result<()> {
        self.step()?;
        match self.fault() {
            Some(Fault::FullButForReserve { .. }) if is_borrower() => Ok(()),
            Some(Fault::Full { .. } | Fault::FullButForReserve { .. }) => Err(ErrorKind::StorageFull.into()),
            _ => Ok(()),
        }
    }

    fn step_sync(&mut self) -> io::Result<()> {
        self.step()?;
        if self.fault() == Some(Fault::FailedSync) {
            self.fault = None;
            return Err(io::Error::other("the device failed"));
        }
        Ok(())
    }

    fn node(&self, path: &Path) -> io::Result<Node> {
        let mut node = Node::Dir(0);
        for name in path.strip_prefix(HOME).unwrap_or(path).components().filter(|name| *name != Component::CurDir) {
            let Node::Dir(dir) = node else { return Err(ErrorKind::NotADirectory.into()) };
            node = *self.dirs[dir].names.get(name.as_os_str()).ok_or(ErrorKind::NotFound)?;
        }
        Ok(node)
    }

    fn find(&self, path: &Path) -> io::Result<usize> {
        match self.node(path)? {
            Node::File(inode) => Ok(inode),
            Node::Dir(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    fn find_dir(&self, path: &Path) -> io::Result<usize> {
        match self.node(path)? {
            Node::Dir(dir) => Ok(dir),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    /// Changes the folder that holds `path`.
    fn change_name(&mut self, path: &Path, change: NameChange) -> io::Result<()> {
        let dir = self.find_dir(parent_dir(path))?;
        change.apply(&mut self.dirs[dir].names);
        self.dirs[dir].unsynced.push(change);
        Ok(())
    }

    fn link(&mut self, path: &Path, node: Node) -> io::Result<()> {
        self.change_name(path, NameChange { removed: None, added: Some((name_of(path), node)) })
    }

    fn unlink(&mut self, path: &Path) -> io::Result<()> {
        self.step()?;
        self.node(path)?;
        self.change_name(path, NameChange { removed: Some(name_of(path)), added: None })
    }

    /// Visits all that lies below `path`, and each folder after what it holds.
    fn walk(&self, path: &Path, dir: usize, visit: &mut impl FnMut(PathBuf, Node)) {
        for (name, &node) in &self.dirs[dir].names {
            let inside = path.join(name);
            if let Node::Dir(dir) = node {
                self.walk(&inside, dir, visit);
            }
            visit(inside, node);
        }
    }

    fn modify(&mut self, inode: usize) -> &mut Vec<u8> {
        let inode = &mut self.inodes[inode];
        inode.modified_ns += 1;
        &mut inode.bytes
    }
}

fn name_of(path: &Path) -> OsString {
    path.file_name().map(OsStr::to_owned).unwrap_or_default()
}

impl Inode {
    fn lose_power(&mut self, random: &mut fastrand::Rng) {
        if self.bytes != self.synced {
            let (old, new) = (self.synced.len(), self.bytes.len());
            let length = [old, new, random.usize(old.min(new)..=old.max(new))][random.usize(..3)];
            let share_kept = [0.0, 0.5, 0.9, 1.0][random.usize(..4)];
            self.synced.resize(length, 0);
            for (stored, cached) in self.synced.chunks_mut(SECTOR_BYTES).zip(self.bytes.chunks(SECTOR_BYTES)) {
                let count = stored.len().min(cached.len());
                if random.f64() < share_kept {
                    stored[..count].copy_from_slice(&cached[..count]);
                }
            }
            self.bytes.clone_from(&self.synced);
        }
        self.sync_failed = false;
    }
}

/// Clones share one disk.
#[derive(Clone, Debug)]
pub struct SimDisk(Arc<Mutex<State>>);

impl SimDisk {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            random: fastrand::Rng::with_seed(seed),
            inodes: Vec::new(),
            dirs: vec![Dir::default()],
            steps: 0,
            bytes_read: 0,
            fault: None,
            ignores_sync: |_| false,
            ignores_rename: |_| false,
            cold: false,
            has_struck: false,
        })))
    }

    /// How many calls so far could have changed the disk.
    pub fn steps(&self) -> u64 {
        self.0.lock().steps
    }

    pub fn bytes_read(&self) -> u64 {
        self.0.lock().bytes_read
    }

    /// Lets `steps` more steps pass, and then injects `fault`.
    pub fn fail_after(&self, steps: u64, fault: Fault) {
        let mut state = self.0.lock();
        state.fault = Some((state.steps + steps, fault));
    }

    pub fn is_halted(&self) -> bool {
        self.0.lock().ensure_running().is_err()
    }

    /// Syncs of the files and folders that `ignores` accepts succeed, but do nothing.
    pub fn ignore_syncs(&self, ignores: fn(&Path) -> bool) {
        self.0.lock().ignores_sync = ignores;
    }

    /// Renames of the files and folders that `ignores` accepts succeed, but do nothing.
    pub fn ignore_renames(&self, ignores: fn(&Path) -> bool) {
        self.0.lock().ignores_rename = ignores;
    }

    /// Whether the step at which the fault begins has come.
    pub fn has_struck(&self) -> bool {
        self.0.lock().has_struck
    }

    /// Ends any fault.
    pub fn repair(&self) {
        let mut state = self.0.lock();
        (state.fault, state.has_struck) = (None, false);
    }

    /// While cold, every read that may not wait fails.
    pub fn set_cold(&self, cold: bool) {
        self.0.lock().cold = cold;
    }

    /// Ends a halt as if only the process had died: the page cache is intact.
    pub fn restart(&self) {
        let mut state = self.0.lock();
        if state.ensure_running().is_err() {
            (state.fault, state.has_struck) = (None, false);
        }
    }

    /// Loses some of what is not synced, and ends a halt.
    pub fn lose_power(&self) {
        self.restart();
        let state = &mut *self.0.lock();
        for dir in &mut state.dirs {
            for change in dir.unsynced.drain(..) {
                if state.random.bool() {
                    change.apply(&mut dir.synced_names);
                }
            }
            dir.names.clone_from(&dir.synced_names);
        }
        state.inodes.iter_mut().for_each(|inode| inode.lose_power(&mut state.random));
    }

    /// Every file, with its bytes.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let state = self.0.lock();
        let mut files = BTreeMap::new();
        state.walk(Path::new(HOME), 0, &mut |path, node| {
            if let Node::File(inode) = node {
                files.insert(path, state.inodes[inode].bytes.clone());
            }
        });
        files
    }
}

impl Disk for SimDisk {
    fn open(&self, path: &Path) -> Arc<dyn DiskFile> {
        Arc::new(SimFile { disk: self.clone(), path: path.to_owned(), pinned: OnceLock::new() })
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        let mut state = self.0.lock();
        state.step_with_space()?;
        if let Ok(inode) = state.find(path) {
            state.modify(inode).clear();
        } else {
            let (node, modified_ns) = (Node::File(state.inodes.len()), (state.steps as i64) << 20);
            state.inodes.push(Inode { modified_ns, ..Inode::default() });
            state.link(path, node)?;
        }
        Ok(self.open(path))
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        let mut state = self.0.lock();
        if state.find_dir(dir).is_ok() {
            return state.ensure_running();
        }
        state.step_with_space()?;
        let node = Node::Dir(state.dirs.len());
        state.dirs.push(Dir::default());
        state.link(dir, node)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let state = self.0.lock();
        state.ensure_running()?;
        Ok(state.dirs[state.find_dir(dir)?].names.keys().map(|name| name.to_string_lossy().into_owned()).collect())
    }

    fn is_dir(&self, path: &Path) -> bool {
        self.0.lock().find_dir(path).is_ok()
    }

    fn stat(&self, path: &Path) -> io::Result<FileStat> {
        let state = self.0.lock();
        state.ensure_running()?;
        let inode = &state.inodes[state.find(path)?];
        Ok(FileStat { size_bytes: inode.bytes.len() as u64, modified_ns: inode.modified_ns })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.0.lock();
        state.step()?;
        let added = Some((name_of(to), state.node(from)?));
        if (state.ignores_rename)(from) {
            return Ok(());
        }
        state.change_name(from, NameChange { removed: Some(name_of(from)), added })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.lock().unlink(path)
    }

    fn remove_dir(&self, dir: &Path) -> io::Result<()> {
        let mut state = self.0.lock();
        let mut inside = Vec::new();
        state.walk(dir, state.find_dir(dir)?, &mut |path, _| inside.push(path));
        inside.iter().try_for_each(|path| state.unlink(path))?;
        state.unlink(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let state = &mut *self.0.lock();
        state.step_sync()?;
        let place = state.find_dir(dir)?;
        if !(state.ignores_sync)(dir) {
            let dir = &mut state.dirs[place];
            dir.unsynced.clear();
            dir.synced_names.clone_from(&dir.names);
        }
        Ok(())
    }

    fn with_reserve(&self, work: &mut dyn FnMut()) {
        as_borrower(work);
    }
}

#[derive(Debug)]
struct SimFile {
    disk: SimDisk,
    path: PathBuf,
    pinned: OnceLock<usize>,
}

impl SimFile {
    fn inode(&self, state: &State) -> io::Result<usize> {
        state.ensure_running()?;
        self.pinned.get().map_or_else(|| state.find(&self.path), |&inode| Ok(inode))
    }
}

impl DiskFile for SimFile {
    fn read_at(&self, position: u64, buffer: &mut [u8], wait: Wait) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        if state.cold && wait == Wait::No {
            return Err(ErrorKind::WouldBlock.into());
        }
        state.bytes_read += buffer.len() as u64;
        let bytes = state.inodes[self.inode(&state)?].bytes.get(position as usize..);
        buffer.copy_from_slice(bytes.and_then(|rest| rest.get(..buffer.len())).ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, position: u64, head: &[u8], body: &[u8]) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        let (inode, mut new) = (self.inode(&state)?, [head, body].concat());
        let result = state.step_with_space();
        if result.is_err() {
            new.truncate(state.random.usize(..new.len().max(1)));
        }
        let (bytes, span) = (state.modify(inode), position as usize..position as usize + new.len());
        if bytes.len() == span.start {
            bytes.append(&mut new);
        } else {
            bytes.resize(bytes.len().max(span.end), 0);
            bytes[span].copy_from_slice(&new);
        }
        result
    }

    fn set_len(&self, size_bytes: u64) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        state.step()?;
        let inode = self.inode(&state)?;
        state.modify(inode).resize(size_bytes as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.disk.0.lock();
        let (inode, result) = (self.inode(state)?, state.step_sync());
        let running = state.ensure_running().is_ok();
        let inode = &mut state.inodes[inode];
        inode.sync_failed |= result.is_err() && running;
        if running && !inode.sync_failed && !(state.ignores_sync)(&self.path) {
            inode.synced.clone_from(&inode.bytes);
        }
        result
    }

    fn pin(&self) -> io::Result<()> {
        let inode = self.inode(&self.disk.0.lock())?;
        self.pinned.get_or_init(|| inode);
        Ok(())
    }

    fn os_file(&self) -> io::Result<Option<Arc<File>>> {
        Ok(None)
    }
}
