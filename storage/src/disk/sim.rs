//! A seeded disk in memory that knows what is synced, and can fail at any step.
//!
//! A power loss keeps any subset of a folder's unsynced creations, renames and removals. Of a file's unsynced changes
//! it keeps any length and any subset of sectors. As behind a full descriptor cache, a handle finds its file by name at
//! every use unless it is pinned.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{Disk, DiskFile, FileStat, Wait};

const SECTOR_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// This step and all later ones fail, until [`SimDisk::restart`] or [`SimDisk::lose_power`].
    Halt,
    /// For this many steps nothing can be created, and writes stop part of the way.
    Full { steps: u64 },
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

/// A creation, a removal or, with both parts, a rename.
#[derive(Debug)]
struct NameChange {
    removed: Option<PathBuf>,
    added: Option<(PathBuf, usize)>,
}

impl NameChange {
    fn apply(&self, names: &mut BTreeMap<PathBuf, usize>) {
        if let Some(path) = &self.removed {
            names.remove(path);
        }
        names.extend(self.added.clone());
    }

    fn is_in(&self, dir: &Path) -> bool {
        self.removed.iter().chain(self.added.iter().map(|(path, _)| path)).any(|path| path.parent() == Some(dir))
    }
}

#[derive(Debug)]
struct State {
    random: fastrand::Rng,
    inodes: Vec<Inode>,
    names: BTreeMap<PathBuf, usize>,
    synced_names: BTreeMap<PathBuf, usize>,
    unsynced_names: Vec<NameChange>,
    dirs: BTreeSet<PathBuf>,
    unsynced_dirs: BTreeSet<PathBuf>,
    steps: u64,
    bytes_read: u64,
    fault: Option<(u64, Fault)>,
    ignores_sync: fn(&Path) -> bool,
    cold: bool,
}

impl State {
    fn fault(&self) -> Option<Fault> {
        let (from, fault) = self.fault.filter(|(from, _)| self.steps > *from)?;
        (!matches!(fault, Fault::Full { steps } if self.steps > from.saturating_add(steps))).then_some(fault)
    }

    fn ensure_running(&self) -> io::Result<()> {
        if self.fault() == Some(Fault::Halt) { Err(io::Error::other("the machine has stopped")) } else { Ok(()) }
    }

    fn step(&mut self) -> io::Result<()> {
        self.steps += 1;
        self.ensure_running()
    }

    fn step_with_space(&mut self) -> io::Result<()> {
        self.step()?;
        if matches!(self.fault(), Some(Fault::Full { .. })) { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn step_sync(&mut self) -> io::Result<()> {
        self.step()?;
        if self.fault() == Some(Fault::FailedSync) {
            self.fault = None;
            return Err(io::Error::other("the device failed"));
        }
        Ok(())
    }

    fn find(&self, path: &Path) -> io::Result<usize> {
        self.names.get(path).copied().ok_or(ErrorKind::NotFound.into())
    }

    fn change_name(&mut self, change: NameChange) {
        change.apply(&mut self.names);
        self.unsynced_names.push(change);
    }

    fn modify(&mut self, inode: usize) -> &mut Vec<u8> {
        let inode = &mut self.inodes[inode];
        inode.modified_ns += 1;
        &mut inode.bytes
    }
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
            names: BTreeMap::new(),
            synced_names: BTreeMap::new(),
            unsynced_names: Vec::new(),
            dirs: BTreeSet::new(),
            unsynced_dirs: BTreeSet::new(),
            steps: 0,
            bytes_read: 0,
            fault: None,
            ignores_sync: |_| false,
            cold: false,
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

    /// While cold, every read that may not wait fails.
    pub fn set_cold(&self, cold: bool) {
        self.0.lock().cold = cold;
    }

    /// Ends a halt as if only the process had died: the page cache is intact.
    pub fn restart(&self) {
        let mut state = self.0.lock();
        if state.ensure_running().is_err() {
            state.fault = None;
        }
    }

    /// Loses some of what is not synced, and ends a halt.
    pub fn lose_power(&self) {
        self.restart();
        let state = &mut *self.0.lock();
        for change in state.unsynced_names.drain(..).filter(|_| state.random.bool()) {
            change.apply(&mut state.synced_names);
        }
        for lost in std::mem::take(&mut state.unsynced_dirs).into_iter().filter(|_| state.random.bool()) {
            state.synced_names.retain(|path, _| !path.starts_with(&lost));
            state.dirs.remove(&lost);
        }
        state.names.clone_from(&state.synced_names);
        state.inodes.iter_mut().for_each(|inode| inode.lose_power(&mut state.random));
    }

    /// Every file, with its bytes.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let state = self.0.lock();
        state.names.iter().map(|(path, &inode)| (path.clone(), state.inodes[inode].bytes.clone())).collect()
    }
}

impl Disk for SimDisk {
    fn open(&self, path: &Path) -> Arc<dyn DiskFile> {
        Arc::new(SimFile { disk: self.clone(), path: path.to_owned(), pinned: OnceLock::new() })
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        let mut state = self.0.lock();
        state.step_with_space()?;
        if !path.parent().is_some_and(|dir| state.dirs.contains(dir)) {
            return Err(ErrorKind::NotFound.into());
        }
        if let Ok(inode) = state.find(path) {
            state.modify(inode).clear();
        } else {
            let added = Some((path.to_owned(), state.inodes.len()));
            let modified_ns = (state.steps as i64) << 20;
            state.inodes.push(Inode { modified_ns, ..Inode::default() });
            state.change_name(NameChange { removed: None, added });
        }
        Ok(self.open(path))
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        let mut state = self.0.lock();
        state.step_with_space()?;
        if state.dirs.insert(dir.to_owned()) {
            state.unsynced_dirs.insert(dir.to_owned());
        }
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let state = self.0.lock();
        state.ensure_running()?;
        state.dirs.get(dir).ok_or(ErrorKind::NotFound)?;
        let inside = state.names.keys().filter(|path| path.parent() == Some(dir));
        Ok(inside.filter_map(|path| Some(path.file_name()?.to_string_lossy().into_owned())).collect())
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
        let added = Some((to.to_owned(), state.find(from)?));
        state.change_name(NameChange { removed: Some(from.to_owned()), added });
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.0.lock();
        state.step()?;
        state.find(path)?;
        state.change_name(NameChange { removed: Some(path.to_owned()), added: None });
        Ok(())
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let state = &mut *self.0.lock();
        state.step_sync()?;
        if !(state.ignores_sync)(dir) {
            for change in state.unsynced_names.extract_if(.., |change| change.is_in(dir)) {
                change.apply(&mut state.synced_names);
            }
            state.unsynced_dirs.retain(|inside| inside.parent() != Some(dir));
        }
        Ok(())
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
