//! The data folder's layout, and the cluster's own small files in it.
//!
//! `cluster.meta` and each `topics/NAME-ID/topic.meta` are one header line (`lowmark FORMAT CRC32`) and then JSON. They
//! are replaced by rename, and a topic's folder appears and disappears by rename, so a crash leaves the old state or
//! the new one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::config::{DynamicOverrides, Overrides};
use crate::{BrokerId, StoreError};

const FORMAT: u32 = 1;
const CLUSTER_FILE: &str = "cluster.meta";
const TOPIC_FILE: &str = "topic.meta";
const TOPICS_FOLDER: &str = "topics";
/// Ends the name of a topic folder that is being made or removed. No topic name can hold a `~`.
const UNFINISHED: &str = "~";
/// Leaves room for the id within the 255 bytes of a file name.
const NAME_BYTES_IN_FOLDER: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ClusterFile {
    pub cluster_id: String,
    pub clock_advance_ms: i64,
    /// No producer id at or above this has been given out.
    pub producer_id_limit: i64,
    /// Above every epoch that a leader move has made.
    pub leader_epoch_floor: i32,
    pub configs: DynamicOverrides,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TopicFile {
    pub name: String,
    pub id: Uuid,
    /// Each partition's replicas, the preferred leader first.
    pub replicas: Vec<Vec<BrokerId>>,
    pub configs: Overrides,
    pub is_copy: bool,
}

/// A partition's folder, for reading a data folder without opening it.
#[derive(Clone, Debug)]
pub struct StoredPartition {
    pub topic: String,
    pub partition: i32,
    /// Absent on disk until the partition is first written.
    pub folder: PathBuf,
}

/// Every partition in `data_dir`, by topic name. It takes no lock and changes nothing.
pub fn stored_partitions(data_dir: &Path) -> Result<Vec<StoredPartition>, StoreError> {
    let store = Store { root: data_dir.to_owned(), sync: false };
    read::<ClusterFile>(&data_dir.join(CLUSTER_FILE))?;
    let mut partitions = Vec::new();
    for topic in store.topics()? {
        partitions.extend((0..topic.replicas.len() as i32).map(|partition| StoredPartition {
            topic: topic.name.clone(),
            partition,
            folder: store.partition_folder(&topic.name, topic.id, partition),
        }));
    }
    Ok(partitions)
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T, StoreError> {
    let bytes = fs::read(path).map_err(StoreError::at(path))?;
    let damaged = |cause: String| StoreError::Damaged { path: path.to_owned(), cause };
    let body_at = bytes.iter().position(|&byte| byte == b'\n').map_or(0, |at| at + 1);
    let (header, body) = (String::from_utf8_lossy(&bytes[..body_at]), &bytes[body_at..]);
    let fields = header.strip_prefix("lowmark ").and_then(|rest| rest.trim_end().split_once(' '));
    let parsed = fields.and_then(|(format, crc)| Some((format.parse().ok()?, u32::from_str_radix(crc, 16).ok()?)));
    let (found, crc) = parsed.ok_or_else(|| damaged("there is no header at byte 0".into()))?;
    if found > FORMAT {
        return Err(StoreError::NewerFormat { path: path.to_owned(), found, supported: FORMAT });
    }
    if crc != crc32fast::hash(body) {
        return Err(damaged(format!("the text from byte {body_at} does not match its checksum")));
    }
    serde_json::from_slice(body).map_err(|error| damaged(error.to_string()))
}

fn is_unfinished(folder: &Path) -> bool {
    folder.as_os_str().as_encoded_bytes().ends_with(UNFINISHED.as_bytes())
}

fn unfinished(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(UNFINISHED);
    name.into()
}

#[derive(Debug)]
pub(crate) struct Store {
    pub root: PathBuf,
    pub sync: bool,
}

impl Store {
    fn topic_folder(&self, name: &str, id: Uuid) -> PathBuf {
        let name = name.get(..NAME_BYTES_IN_FOLDER).unwrap_or(name);
        self.root.join(TOPICS_FOLDER).join(format!("{name}-{}", id.simple()))
    }

    pub fn partition_folder(&self, name: &str, id: Uuid, partition: i32) -> PathBuf {
        self.topic_folder(name, id).join(partition.to_string())
    }

    fn sync_parent(&self, path: &Path) -> io::Result<()> {
        match path.parent().filter(|parent| self.sync && !parent.as_os_str().is_empty()) {
            Some(parent) => File::open(parent)?.sync_all(),
            None => Ok(()),
        }
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<(), StoreError> {
        fs::rename(from, to).and_then(|()| self.sync_parent(to)).map_err(StoreError::at(to))
    }

    fn write(&self, path: &Path, content: &impl Serialize) -> Result<(), StoreError> {
        let draft = unfinished(path);
        let write_draft = || {
            let body = serde_json::to_string(content)? + "\n";
            let mut file = File::create(&draft)?;
            file.write_all(format!("lowmark {FORMAT} {:08x}\n{body}", crc32fast::hash(body.as_bytes())).as_bytes())?;
            if self.sync { file.sync_all() } else { Ok(()) }
        };
        write_draft().map_err(StoreError::at(&draft))?;
        self.rename(&draft, path)
    }

    /// The cluster file; in a new folder, `fresh` after writing it.
    pub fn open(&self, fresh: impl FnOnce() -> ClusterFile) -> Result<ClusterFile, StoreError> {
        let (path, topics) = (self.root.join(CLUSTER_FILE), self.root.join(TOPICS_FOLDER));
        let folders = self.topic_folders()?;
        if !path.exists() && folders.is_empty() {
            fs::create_dir_all(&topics).and_then(|()| self.sync_parent(&self.root)).map_err(StoreError::at(&topics))?;
            let file = fresh();
            return self.save_cluster(&file).map(|()| file);
        }
        let file = read(&path)?;
        for folder in folders.iter().filter(|folder| is_unfinished(folder)) {
            fs::remove_dir_all(folder).map_err(StoreError::at(folder))?;
        }
        Ok(file)
    }

    pub fn save_cluster(&self, file: &ClusterFile) -> Result<(), StoreError> {
        self.write(&self.root.join(CLUSTER_FILE), file)
    }

    fn topic_folders(&self) -> Result<Vec<PathBuf>, StoreError> {
        let topics = self.root.join(TOPICS_FOLDER);
        let list = || fs::read_dir(&topics)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>();
        match list() {
            Ok(paths) => Ok(paths.into_iter().filter(|path| path.is_dir()).collect()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(StoreError::at(&topics)(error)),
        }
    }

    pub fn topics(&self) -> Result<Vec<TopicFile>, StoreError> {
        let mut topics = Vec::new();
        for folder in self.topic_folders()?.into_iter().filter(|folder| !is_unfinished(folder)) {
            let topic: TopicFile = read(&folder.join(TOPIC_FILE))?;
            let expected = self.topic_folder(&topic.name, topic.id);
            if folder != expected {
                let cause = format!("the topic in it belongs in {}", expected.display());
                return Err(StoreError::Damaged { path: folder, cause });
            }
            topics.push(topic);
        }
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(topics)
    }

    pub fn create_topic(&self, topic: &TopicFile) -> Result<(), StoreError> {
        let folder = self.topic_folder(&topic.name, topic.id);
        let draft = unfinished(&folder);
        fs::create_dir(&draft).map_err(StoreError::at(&draft))?;
        self.write(&draft.join(TOPIC_FILE), topic)?;
        self.rename(&draft, &folder)
    }

    pub fn save_topic(&self, topic: &TopicFile) -> Result<(), StoreError> {
        self.write(&self.topic_folder(&topic.name, topic.id).join(TOPIC_FILE), topic)
    }

    /// Deletes the topic for good, and returns the folder that is left to remove.
    pub fn discard_topic(&self, name: &str, id: Uuid) -> Result<PathBuf, StoreError> {
        let folder = self.topic_folder(name, id);
        let discarded = unfinished(&folder);
        self.rename(&folder, &discarded).map(|()| discarded)
    }
}
