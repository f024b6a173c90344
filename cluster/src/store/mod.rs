//! The data folder's layout, and the cluster's own small files in it.
//!
//! Every change has one rename that decides it, so a crash or a failure leaves the old state or the new one:
//!
//! - A file is replaced by a draft, and a new topic's folder is a draft until it holds its `topic.meta`.
//! - A topic is deleted when its `topic.meta` is renamed.
//! - A reset happens when `cluster.meta` lists every topic as discarded.
//!
//! What follows that rename only frees space, and a start finishes it.

mod meta;

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use lowmark_storage::{Disk, RealDisk, is_disk_full, parent_dir};
use serde::Serialize;
use uuid::Uuid;

pub(crate) use self::meta::{ClusterFile, TopicFile};
use crate::StoreError;

/// A throwaway broker listens on this socket in its folder while its files are in memory. A connection makes it write
/// them out, and is closed when it has.
pub const SPILL_SOCKET: &str = "spill.sock";
const CLUSTER_FILE: &str = "cluster.meta";
const TOPIC_FILE: &str = "topic.meta";
const DELETED_TOPIC_FILE: &str = "deleted.meta";
const TOPICS_FOLDER: &str = "topics";
/// This ends the name of a draft, or of a folder that is being removed. No topic name can hold a `~`.
const UNFINISHED: &str = "~";
/// This leaves room for the id within the 255 bytes of a file name.
const NAME_BYTES_IN_FOLDER: usize = 200;

/// A partition's folder, for reading a data folder without opening it.
#[derive(Clone, Debug)]
pub struct StoredPartition {
    pub topic: String,
    pub partition: i32,
    /// It is absent on disk until the partition is first written.
    pub folder: PathBuf,
}

/// Returns every partition in `data_dir`, by topic name. It takes no lock and changes nothing that a broker serves.
pub fn stored_partitions(data_dir: &Path) -> Result<Vec<StoredPartition>, StoreError> {
    if let Ok(mut broker) = UnixStream::connect(data_dir.join(SPILL_SOCKET)) {
        // If the broker fails, the files are missing, and reading them says so.
        let _ = io::copy(&mut broker, &mut io::sink());
    }
    let store = Store::new(Arc::new(RealDisk::new(1)), data_dir.to_owned(), false);
    let file = meta::read(&*store.disk, &store.cluster_path())?;
    let mut partitions = Vec::new();
    for topic in store.scan(&file)?.topics {
        partitions.extend((0..topic.replicas.len() as i32).map(|partition| StoredPartition {
            topic: topic.name.clone(),
            partition,
            folder: store.partition_folder(&topic.name, topic.id, partition),
        }));
    }
    Ok(partitions)
}

fn is_unfinished(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(UNFINISHED.as_bytes())
}

/// What the folder of topics holds.
#[derive(Default)]
pub(crate) struct Scan {
    /// The topics that exist, in order of name.
    pub topics: Vec<TopicFile>,
    /// The folders of deleted topics, and drafts.
    pub leftovers: Vec<PathBuf>,
}

#[derive(Debug)]
pub(crate) struct Store {
    disk: Arc<dyn Disk>,
    pub root: PathBuf,
    syncs: bool,
    /// Once it is unknown what the disk holds, no further change is made.
    failure: OnceLock<StoreError>,
}

impl Store {
    pub fn new(disk: Arc<dyn Disk>, root: PathBuf, syncs: bool) -> Self {
        Self { disk, root, syncs, failure: OnceLock::new() }
    }

    fn cluster_path(&self) -> PathBuf {
        self.root.join(CLUSTER_FILE)
    }

    fn topics_path(&self) -> PathBuf {
        self.root.join(TOPICS_FOLDER)
    }

    fn new_unfinished_folder(&self) -> PathBuf {
        self.topics_path().join(format!("{}{UNFINISHED}", Uuid::new_v4().simple()))
    }

    pub fn topic_folder(&self, name: &str, id: Uuid) -> PathBuf {
        let name = name.get(..NAME_BYTES_IN_FOLDER).unwrap_or(name);
        self.topics_path().join(format!("{name}-{}", id.simple()))
    }

    pub fn partition_folder(&self, name: &str, id: Uuid, partition: i32) -> PathBuf {
        self.topic_folder(name, id).join(partition.to_string())
    }

    /// Refuses every later change, and hands `error` back.
    pub fn fail(&self, error: StoreError) -> StoreError {
        if self.failure.set(error.clone()).is_ok() {
            tracing::error!("topics and configs cannot be changed until the next start: {error}");
        }
        error
    }

    fn ensure_online(&self) -> Result<(), StoreError> {
        self.failure.get().map_or(Ok(()), |cause| Err(StoreError::Offline(Box::new(cause.clone()))))
    }

    /// Fails if the folder has been removed, or takes no more changes.
    pub fn check_health(&self) -> Result<(), StoreError> {
        let is_gone = self.disk.stat(&self.cluster_path()).is_err_and(|error| error.kind() == ErrorKind::NotFound);
        if is_gone || !self.disk.is_dir(&self.topics_path()) {
            return Err(StoreError::Removed(self.root.clone()));
        }
        self.ensure_online()
    }

    fn sync_dir(&self, dir: &Path) -> Result<(), StoreError> {
        if self.syncs {
            self.disk.sync_dir(dir).map_err(|error| self.fail(StoreError::at(dir)(error)))?;
        }
        Ok(())
    }

    /// Makes the rename that decides a change.
    fn commit(&self, from: &Path, to: &Path) -> Result<(), StoreError> {
        self.ensure_online()?;
        self.disk.check_device().and_then(|()| self.disk.rename(from, to)).map_err(StoreError::at(to))?;
        self.sync_dir(parent_dir(to))
    }

    fn write(&self, path: &Path, content: &impl Serialize) -> io::Result<()> {
        let file = self.disk.create(path)?;
        file.write_at(0, &meta::encode(content)?, &[])?;
        if self.syncs { file.sync() } else { Ok(()) }
    }

    /// It works on a full disk too, where a lower retention or a reset is the way out.
    fn replace(&self, path: &Path, content: &impl Serialize) -> Result<(), StoreError> {
        let mut draft = path.as_os_str().to_owned();
        draft.push(UNFINISHED);
        let draft = Path::new(&draft);
        let replace = || {
            self.write(draft, content).map_err(StoreError::at(draft))?;
            self.commit(draft, path)
        };
        let mut result = replace();
        if matches!(&result, Err(StoreError::Io { cause, .. }) if is_disk_full(cause.kind())) {
            self.disk.with_reserve(&mut || result = replace());
        }
        if result.is_err() {
            // A draft that stays counts for nothing.
            let _ = self.disk.remove(draft);
        }
        result
    }

    /// Makes `dir` and the folders that lead to it, each durable before the next.
    pub fn create_dirs(&self, dir: &Path) -> Result<(), StoreError> {
        if self.disk.is_dir(dir) {
            return Ok(());
        }
        if parent_dir(dir) != dir {
            self.create_dirs(parent_dir(dir))?;
        }
        self.disk.create_dir(dir).map_err(StoreError::at(dir))?;
        self.sync_dir(parent_dir(dir))
    }

    /// Reads the cluster file. It is `None` in a folder that has never been used.
    pub fn read_cluster(&self) -> Result<Option<ClusterFile>, StoreError> {
        match meta::read(&*self.disk, &self.cluster_path()) {
            Err(StoreError::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound && self.folders()?.is_empty() => {
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// Writes the first cluster file.
    pub fn format(&self, file: &ClusterFile) -> Result<(), StoreError> {
        // Whoever made the folder may not have synced its name.
        self.sync_dir(parent_dir(&self.root))?;
        if self.syncs {
            // Nor those of the folders above it. One that cannot be synced, as on a read-only mount, is not new.
            for ancestor in self.root.ancestors().skip(1) {
                let _ = self.disk.sync_dir(parent_dir(ancestor));
            }
        }
        self.create_dirs(&self.topics_path())?;
        self.save_cluster(file)
    }

    /// Makes durable what a killed broker left in the page cache, before anything is built on it.
    pub fn resume(&self, scan: &Scan) -> Result<(), StoreError> {
        self.create_dirs(&self.topics_path())?;
        self.sync_dir(&self.root)?;
        self.sync_dir(&self.topics_path())?;
        // Changes take turns, so only the newest `topic.meta` can have a name that was never synced.
        let folders = scan.topics.iter().map(|topic| self.topic_folder(&topic.name, topic.id));
        let modified_ns =
            |folder: &PathBuf| self.disk.stat(&folder.join(TOPIC_FILE)).map_or(0, |stat| stat.modified_ns);
        folders.max_by_key(modified_ns).map_or(Ok(()), |newest| self.sync_dir(&newest))
    }

    pub fn save_cluster(&self, file: &ClusterFile) -> Result<(), StoreError> {
        self.replace(&self.cluster_path(), file)
    }

    fn folders(&self) -> Result<Vec<PathBuf>, StoreError> {
        let topics = self.topics_path();
        match self.disk.list(&topics) {
            Ok(names) => Ok(names.iter().map(|name| topics.join(name)).filter(|path| self.disk.is_dir(path)).collect()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(StoreError::at(&topics)(error)),
        }
    }

    pub fn scan(&self, cluster: &ClusterFile) -> Result<Scan, StoreError> {
        let discarded: HashSet<&Uuid> = cluster.discarded_topics.iter().collect();
        let mut scan = Scan::default();
        for folder in self.folders()? {
            if is_unfinished(&folder) || self.disk.stat(&folder.join(DELETED_TOPIC_FILE)).is_ok() {
                scan.leftovers.push(folder);
                continue;
            }
            let topic: TopicFile = meta::read(&*self.disk, &folder.join(TOPIC_FILE))?;
            let expected = self.topic_folder(&topic.name, topic.id);
            if folder != expected {
                let cause = format!("the topic in it belongs in {}", expected.display());
                return Err(StoreError::Damaged { path: folder, cause });
            }
            if discarded.contains(&topic.id) {
                scan.leftovers.push(folder);
            } else {
                scan.topics.push(topic);
            }
        }
        scan.topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(scan)
    }

    pub fn create_topic(&self, topic: &TopicFile) -> Result<(), StoreError> {
        let (draft, folder) = (self.new_unfinished_folder(), self.topic_folder(&topic.name, topic.id));
        let create = || {
            self.disk.create_dir(&draft).map_err(StoreError::at(&folder))?;
            self.write(&draft.join(TOPIC_FILE), topic).map_err(StoreError::at(&folder))?;
            self.sync_dir(&draft)?;
            self.commit(&draft, &folder)
        };
        create().inspect_err(|_| drop(self.disk.remove_dir(&draft)))
    }

    pub fn save_topic(&self, topic: &TopicFile) -> Result<(), StoreError> {
        self.replace(&self.topic_folder(&topic.name, topic.id).join(TOPIC_FILE), topic)
    }

    /// Deletes the topic in `folder` for good. It needs no space, and leaves the logs' files where they are.
    pub fn delete_topic(&self, folder: &Path) -> Result<(), StoreError> {
        self.commit(&folder.join(TOPIC_FILE), &folder.join(DELETED_TOPIC_FILE))
    }

    /// Gives the folders of deleted topics names that count for nothing, so that they can be emptied in any order.
    pub fn set_aside(&self, folders: Vec<PathBuf>) -> Result<Vec<PathBuf>, StoreError> {
        let mut renamed = Vec::new();
        for folder in folders {
            let unfinished = self.new_unfinished_folder();
            self.disk.rename(&folder, &unfinished).map_err(StoreError::at(&folder))?;
            renamed.push(unfinished);
        }
        if !renamed.is_empty() {
            self.sync_dir(&self.topics_path())?;
        }
        Ok(renamed)
    }

    /// Removes folders that [`Self::set_aside`] returned.
    pub fn remove(&self, folders: &[PathBuf]) {
        for folder in folders {
            if let Err(error) = self.disk.remove_dir(folder) {
                tracing::warn!("{} stays until the next start: {error}", folder.display());
            }
        }
    }
}
