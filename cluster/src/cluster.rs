//! Opening, resetting and closing a cluster, and the state that belongs to no one topic.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use lowmark_storage::{Disk, DiskFault, FaultyDisk, FolderLock, Fsync, StorageError};
use parking_lot::{Mutex, RwLock};
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use crate::catalog::Catalog;
use crate::config::{BrokerConfig, DynamicOverrides, Environment, Settings};
use crate::pipeline::Pipeline;
use crate::section::Sections;
use crate::services::Services;
use crate::store::{ClusterFile, Scan, Store};
use crate::{AdminError, AlarmReceiver, Clock, Hooks, Membership, NewTopic, OpenError, Partition, StoreError};

/// Producer ids are reserved on disk this many at a time.
const PRODUCER_ID_BLOCK: i64 = 1000;
/// The clock can be advanced by a thousand years in all, which keeps every sum of times far from overflow.
const MAX_CLOCK_ADVANCE_MS: i64 = 1000 * 365 * 24 * 3600 * 1000;
/// Batches decompressed at once. Each may take [`lowmark_records::MAX_DECOMPRESSED_BYTES`].
const MAX_PARALLEL_DECOMPRESSIONS: usize = 2;

pub struct ClusterOptions {
    pub data_dir: PathBuf,
    /// The user chose the folder and keeps it, so `fsync` defaults to `always`.
    pub durable: bool,
    pub brokers: usize,
    pub settings: Arc<Settings>,
    /// Created at start, and after a reset, if absent.
    pub topics: Vec<NewTopic>,
    pub follower: bool,
    pub disk: Arc<dyn Disk>,
    pub hooks: Arc<dyn Hooks>,
}

/// A handle on the topics and logs of one data folder. Cheap to clone.
#[derive(Clone)]
pub struct Cluster(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub id: String,
    pub environment: Environment,
    pub config: RwLock<Arc<BrokerConfig>>,
    pub catalog: RwLock<Catalog>,
    pub topic_changes: watch::Sender<()>,
    pub membership: watch::Sender<Membership>,
    pub hooks: Arc<dyn Hooks>,
    pub pipeline: Pipeline,
    pub services: Arc<Services>,
    pub store: Store,
    pub sections: RwLock<Sections>,
    /// It is held for the whole of any change to topics, configs or leadership, and taken in order of arrival.
    file: Arc<tokio::sync::Mutex<ClusterFile>>,
    free_producer_ids: Mutex<Range<i64>>,
    /// In use in some log, though never given out here.
    foreign_producer_ids: Mutex<HashSet<i64>>,
    /// One retention or compaction run at a time, which bounds the cleaner's memory.
    cleanup_turn: tokio::sync::Mutex<()>,
    initial_topics: Vec<NewTopic>,
    folder_lock: Mutex<Option<FolderLock>>,
}

fn fresh_cluster_file() -> ClusterFile {
    ClusterFile {
        cluster_id: base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(Uuid::new_v4()),
        clock_advance_ms: 0,
        producer_id_limit: PRODUCER_ID_BLOCK,
        leader_epoch_floor: 0,
        configs: DynamicOverrides::default(),
        sections: BTreeMap::new(),
        discarded_topics: Vec::new(),
    }
}

impl Cluster {
    /// Locks and recovers the data folder. It blocks, and must be called within the runtime that is to run its tasks.
    pub fn open(options: ClusterOptions) -> Result<Self, OpenError> {
        let ClusterOptions { data_dir, settings, .. } = options;
        let environment = Environment { brokers: options.brokers as i32, has_data_dir: options.durable };
        let mut config = BrokerConfig::resolve(settings.clone(), DynamicOverrides::default(), environment)?;
        let disk = Arc::new(FaultyDisk::new(options.disk));
        let store = Store::new(disk.clone(), data_dir, config.fsync != Fsync::Never);
        store.create_dirs(&store.root)?;
        let folder_lock = disk.lock(&store.root)?;
        let (file, scan, free_producer_ids) = match store.read_cluster()? {
            Some(file) => {
                config = BrokerConfig::resolve(settings, file.configs.clone(), environment)?;
                let scan = store.scan(&file)?;
                store.resume(&scan)?;
                (file, scan, 0..0)
            }
            None => {
                let file = fresh_cluster_file();
                store.format(&file)?;
                (file, Scan::default(), 0..PRODUCER_ID_BLOCK)
            }
        };

        let membership = Membership::all_up(config.settings().emulation.first_broker_id, options.brokers);
        let clock = Clock::new(file.clock_advance_ms);
        let (cleanup, receiver) = clock.alarm();
        let services = Arc::new(Services {
            clock,
            disk,
            disk_fault_changed: Notify::new(),
            cleanup,
            follower: options.follower,
            processors: Arc::new(Semaphore::new(MAX_PARALLEL_DECOMPRESSIONS)),
            runtime: Handle::current(),
            tasks: TaskTracker::new(),
            shutdown: CancellationToken::new(),
        });
        let cluster = Self(Arc::new(Inner {
            id: file.cluster_id.clone(),
            environment,
            pipeline: Pipeline::new(&config),
            config: RwLock::new(Arc::new(config)),
            catalog: RwLock::default(),
            topic_changes: watch::Sender::new(()),
            membership: watch::Sender::new(membership),
            hooks: options.hooks,
            services,
            store,
            sections: RwLock::new(Sections::new(file.sections.clone())),
            file: Arc::new(tokio::sync::Mutex::new(file.clone())),
            free_producer_ids: Mutex::new(free_producer_ids),
            foreign_producer_ids: Mutex::default(),
            cleanup_turn: tokio::sync::Mutex::default(),
            initial_topics: options.topics,
            folder_lock: Mutex::new(folder_lock),
        }));
        for topic in scan.topics {
            cluster.open_topic(topic, &file)?;
        }
        if !scan.leftovers.is_empty() || !file.discarded_topics.is_empty() {
            let mut file = cluster.0.file.try_lock().expect("nothing else has the cluster yet");
            let set_aside = cluster.set_aside(&mut file, scan.leftovers);
            cluster.0.store.remove(&set_aside);
        }
        cluster.0.services.disk.keep_reserve(cluster.data_dir());
        let known_ids = cluster.partitions().into_iter().flat_map(|one| one.producers()).map(|info| info.producer.id);
        known_ids.filter(|&id| id >= file.producer_id_limit).for_each(|id| cluster.withhold_producer_id(id));
        cluster.create_initial_topics()?;
        cluster.partitions().iter().for_each(Partition::refresh);
        cluster.spawn(cluster.clone().clean_up_logs(receiver));
        Ok(cluster)
    }

    fn create_initial_topics(&self) -> Result<(), AdminError> {
        for new in self.0.initial_topics.iter().filter(|new| self.topic(&new.name).is_none()) {
            self.create_topic_locked(new)?;
        }
        Ok(())
    }

    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub fn data_dir(&self) -> &Path {
        &self.0.store.root
    }

    /// Whether the user chose the data folder, and expects it to be kept.
    pub fn is_durable(&self) -> bool {
        self.0.environment.has_data_dir
    }

    /// Fails if the data folder has been removed, or takes no more changes.
    pub fn check_health(&self) -> Result<(), StoreError> {
        self.0.store.check_health()
    }

    pub fn disk_fault(&self) -> Option<DiskFault> {
        self.0.services.disk.fault()
    }

    /// Orders a fault of the disk, or with `None` lifts it.
    pub fn set_disk_fault(&self, fault: Option<DiskFault>) {
        self.0.services.disk.set_fault(fault);
        self.0.services.disk_fault_changed.notify_waiters();
    }

    pub fn is_follower(&self) -> bool {
        self.0.services.follower
    }

    pub fn config(&self) -> Arc<BrokerConfig> {
        self.0.config.read().clone()
    }

    pub fn clock(&self) -> &Clock {
        &self.0.services.clock
    }

    /// Runs `work` until it ends or the cluster shuts down.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.0.services.spawn(work);
    }

    /// Runs `work`, which keeps a processor busy, off the async workers.
    pub async fn computing<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.0.services.computing(work).await
    }

    /// Cancelled when the cluster shuts down.
    pub fn shutdown_token(&self) -> CancellationToken {
        self.0.services.shutdown.child_token()
    }

    /// Runs one change to topics, configs or leadership: alone, and in order of arrival. If the caller stops
    /// waiting, a change that has begun runs to its end, and any other never begins.
    pub(crate) async fn change_metadata<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Self, &mut ClusterFile) -> Result<T, AdminError> + Send + 'static,
    ) -> Result<T, AdminError> {
        let services = &self.0.services;
        services.wait_for_slow_disk().await;
        let mut file = self.0.file.clone().lock_owned().await;
        if services.disk.is_in_memory() {
            // The change is quicker than starting a thread for it.
            return change(self, &mut file);
        }
        let cluster = self.clone();
        services.blocking(move || change(&cluster, &mut file)).await
    }

    /// Sets aside the folders of deleted topics, and returns those that are now to be removed. The deletion stands
    /// whatever fails here.
    pub(crate) fn set_aside(&self, file: &mut ClusterFile, folders: Vec<PathBuf>) -> Vec<PathBuf> {
        let store = &self.0.store;
        let is_reset = !file.discarded_topics.is_empty();
        let set_aside = match store.set_aside(folders) {
            Ok(set_aside) => set_aside,
            Err(error) if is_reset => {
                // Only the list says that these folders are deleted, so no later change may replace it.
                store.fail(error);
                return Vec::new();
            }
            Err(error) => {
                tracing::warn!("the files of a deleted topic stay until the next start: {error}");
                return Vec::new();
            }
        };
        // A list that stays does harm only to a follower, whose next topics may have the same ids.
        if is_reset
            && let Err(error) = self.save(file, |file| file.discarded_topics.clear())
            && self.is_follower()
        {
            store.fail(error);
        }
        set_aside
    }

    /// Edits the cluster file on disk first, so that a failed write changes nothing.
    pub(crate) fn save(&self, file: &mut ClusterFile, edit: impl FnOnce(&mut ClusterFile)) -> Result<(), StoreError> {
        let mut edited = file.clone();
        edit(&mut edited);
        self.0.store.save_cluster(&edited)?;
        *file = edited;
        Ok(())
    }

    /// Keeps an id that came from elsewhere from being given out: its new owner's first batch could pass for a retry,
    /// and be acknowledged without being written.
    pub fn withhold_producer_id(&self, id: i64) {
        self.0.foreign_producer_ids.lock().insert(id);
    }

    /// An id that this data folder has never given out.
    pub async fn new_producer_id(&self) -> Result<i64, AdminError> {
        loop {
            let is_unused = |id: &i64| !self.0.foreign_producer_ids.lock().remove(id);
            if let Some(id) = self.0.free_producer_ids.lock().find(is_unused) {
                return Ok(id);
            }
            self.change_metadata(|cluster, file| {
                let block = file.producer_id_limit..file.producer_id_limit + PRODUCER_ID_BLOCK;
                cluster.save(file, |file| file.producer_id_limit = block.end)?;
                *cluster.0.free_producer_ids.lock() = block;
                Ok(())
            })
            .await?;
        }
    }

    /// Moves the clock forward for good, and returns once everything that fell due has run.
    pub async fn advance_clock(&self, ms: u64) -> Result<(), AdminError> {
        self.change_metadata(move |cluster, file| {
            let total = file.clock_advance_ms.saturating_add_unsigned(ms);
            if total > MAX_CLOCK_ADVANCE_MS {
                let cause = format!("The clock can be advanced by at most {MAX_CLOCK_ADVANCE_MS} ms in all.");
                return Err(AdminError::InvalidRequest(cause));
            }
            cluster.save(file, |file| file.clock_advance_ms = total)?;
            cluster.clock().set_advance(total);
            Ok(())
        })
        .await?;
        self.clock().await_due_work().await;
        // Overdue work would wait out its grace: that of recent writes, and of what an aborted transaction just freed.
        self.partitions().iter().for_each(|partition| partition.hasten_cleanup());
        self.clock().await_due_work().await;
        Ok(())
    }

    async fn clean_up_logs(self, mut receiver: AlarmReceiver) {
        loop {
            receiver.due().await;
            let _turn = self.0.cleanup_turn.lock().await;
            for partition in self.partitions() {
                match partition.cleanup_due_ms() {
                    Some(due_ms) if due_ms <= self.clock().now_ms() => partition.run_cleanup().await,
                    Some(due_ms) => self.0.services.cleanup.set(due_ms),
                    None => {}
                }
            }
        }
    }

    /// Rolls the partition's segment and compacts it now.
    pub async fn compact(&self, partition: Arc<Partition>) -> Result<(), AdminError> {
        if !partition.config().log.compact {
            let cause = format!("The cleanup.policy of {} lacks \"compact\".", partition.topic());
            return Err(AdminError::InvalidRequest(cause));
        }
        let _turn = self.0.cleanup_turn.lock().await;
        Ok(partition.compact_now().await?)
    }

    /// Deletes every topic, section and dynamic config in one step, and puts the clock and the brokers back as at a first start. Producer
    /// ids go on counting, since clients may still hold old ones.
    pub async fn reset(&self) -> Result<(), AdminError> {
        self.set_disk_fault(None);
        self.change_metadata(|cluster, file| {
            let topics = cluster.topics();
            cluster.save(file, |file| {
                *file = ClusterFile {
                    cluster_id: file.cluster_id.clone(),
                    producer_id_limit: file.producer_id_limit,
                    discarded_topics: topics.iter().map(|topic| topic.id).collect(),
                    ..fresh_cluster_file()
                };
            })?;
            // On a full disk the starting topics need this space.
            cluster.0.store.remove(&cluster.drop_deleted(file, topics));
            *cluster.0.sections.write() = Sections::default();
            let settings = cluster.config().settings().clone();
            let config = BrokerConfig::resolve(settings, file.configs.clone(), cluster.0.environment)?;
            *cluster.0.config.write() = Arc::new(config);
            cluster.clock().set_advance(0);
            cluster.0.membership.send_replace(Membership::all_up(cluster.broker_ids().start, cluster.broker_count()));
            cluster.create_initial_topics()
        })
        .await
    }

    /// Ends every task that [`Self::spawn`] started, and waits for disk work that is under way.
    pub async fn stop(&self) {
        let services = &self.0.services;
        services.shutdown.cancel();
        services.tasks.close();
        services.tasks.wait().await;
    }

    /// After [`Self::stop`]: flushes and closes every log, and unlocks the folder. It blocks.
    pub fn close(&self) -> Result<(), StorageError> {
        let mut outcome = Ok(());
        for partition in self.partitions() {
            outcome = outcome.and(partition.close());
        }
        self.0.folder_lock.lock().take();
        outcome
    }
}
