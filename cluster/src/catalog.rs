//! Finding, creating, changing and deleting topics. Each change is on disk before anyone can see it.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use lowmark_storage::{Disk, Log};
use tokio::sync::watch;
use uuid::Uuid;

use crate::config::{BrokerConfig, DynamicOverrides, Overrides, TopicConfig};
use crate::partition::PartitionParts;
use crate::store::{ClusterFile, TopicFile};
use crate::topic::collision_key;
use crate::{AdminError, BrokerId, Cluster, NewTopic, OpenError, Partition, PartitionError, Topic};
use crate::{check_topic_name, is_internal_topic};

/// Kafka keeps this name for its own metadata log.
const KRAFT_TOPIC: &str = "__cluster_metadata";
/// The most that the names and values of all topics' own configs may take.
const MAX_CONFIG_BYTES: usize = 32 << 20;

fn size_bytes(configs: &Overrides) -> usize {
    configs.iter().map(|(name, value)| name.len() + value.len()).sum()
}

#[derive(Default)]
pub(crate) struct Catalog {
    by_name: BTreeMap<Arc<str>, Arc<Topic>>,
    by_id: HashMap<Uuid, Arc<Topic>>,
    /// The names that hold a dot or an underscore, by [`collision_key`].
    by_collision_key: HashMap<String, Arc<str>>,
    partition_count: usize,
    config_bytes: usize,
    pub changes: crate::topic_changes::TopicChanges,
}

impl Catalog {
    fn remove(&mut self, name: &str) {
        self.changes.note(name);
        if let Some(topic) = self.by_name.remove(name) {
            self.by_id.remove(&topic.id);
            if let Some(key) = collision_key(name) {
                self.by_collision_key.remove(&key);
            }
            self.partition_count -= topic.partitions.len();
            self.config_bytes -= size_bytes(&topic.config.overrides);
        }
    }

    fn insert(&mut self, topic: Arc<Topic>) {
        self.remove(&topic.name);
        self.partition_count += topic.partitions.len();
        self.config_bytes += size_bytes(&topic.config.overrides);
        self.by_id.insert(topic.id, topic.clone());
        if let Some(key) = collision_key(&topic.name) {
            self.by_collision_key.insert(key, topic.name.clone());
        }
        self.by_name.insert(topic.name.clone(), topic);
    }
}

/// A [`NewTopic`] that passed every check, with its defaults filled in.
pub struct CheckedTopic {
    pub replicas: Vec<Vec<BrokerId>>,
    pub config: Arc<TopicConfig>,
}

impl Cluster {
    pub fn topic(&self, name: &str) -> Option<Arc<Topic>> {
        self.0.catalog.read().by_name.get(name).cloned()
    }

    pub fn topic_by_id(&self, id: Uuid) -> Option<Arc<Topic>> {
        self.0.catalog.read().by_id.get(&id).cloned()
    }

    /// In order of name.
    pub fn topics(&self) -> Vec<Arc<Topic>> {
        self.0.catalog.read().by_name.values().cloned().collect()
    }

    pub fn partition(&self, topic: &str, index: i32) -> Result<Arc<Partition>, PartitionError> {
        let catalog = self.0.catalog.read();
        catalog.by_name.get(topic).and_then(|topic| topic.partition(index)).cloned().ok_or(PartitionError::Unknown)
    }

    pub(crate) fn partition_count(&self) -> usize {
        self.0.catalog.read().partition_count
    }

    pub(crate) fn partitions(&self) -> Vec<Arc<Partition>> {
        self.0.catalog.read().by_name.values().flat_map(|topic| topic.partitions.iter().cloned()).collect()
    }

    /// Wakes when a topic is created, changed or deleted.
    pub fn watch_topics(&self) -> watch::Receiver<()> {
        self.0.topic_changes.subscribe()
    }

    fn publish(&self, topic: Topic) -> Arc<Topic> {
        let topic = Arc::new(topic);
        self.0.catalog.write().insert(topic.clone());
        self.0.topic_changes.send_replace(());
        topic
    }

    fn existing(&self, name: &str) -> Result<Arc<Topic>, AdminError> {
        self.topic(name).ok_or_else(|| AdminError::UnknownTopic(name.into()))
    }

    fn check_room(&self, requested: usize) -> Result<(), AdminError> {
        let limit = self.config().max_partitions;
        if self.partition_count().saturating_add(requested) > limit {
            return Err(AdminError::TooManyPartitions { requested, limit });
        }
        Ok(())
    }

    fn check_config_room(&self, old: &Overrides, new: &Overrides) -> Result<(), AdminError> {
        let growth = size_bytes(new).saturating_sub(size_bytes(old));
        if growth > MAX_CONFIG_BYTES.saturating_sub(self.0.catalog.read().config_bytes) {
            let cause = format!("The configs of all topics may take {MAX_CONFIG_BYTES} bytes together.");
            return Err(AdminError::InvalidRequest(cause));
        }
        Ok(())
    }

    /// Fails unless clients may change topics here.
    pub fn check_changeable(&self) -> Result<(), AdminError> {
        if self.is_follower() { Err(PartitionError::ReadOnly.into()) } else { Ok(()) }
    }

    /// Everything that [`Self::create_topic`] checks, without creating anything.
    pub fn check_new_topic(&self, new: &NewTopic) -> Result<CheckedTopic, AdminError> {
        check_topic_name(&new.name)?;
        if new.name == KRAFT_TOPIC {
            return Err(AdminError::InvalidRequest(format!("Creation of internal topic {KRAFT_TOPIC} is prohibited.")));
        }
        self.check_name_is_free(&new.name)?;
        let (broker, brokers) = (self.config(), self.broker_count());
        let membership = self.membership();
        if !self.is_follower() {
            broker.check_topic_change(&Overrides::new(), &new.configs)?;
        }
        let config = Arc::new(TopicConfig::resolve(&broker, new.configs.clone())?);
        if !is_internal_topic(&new.name) {
            self.check_config_room(&Overrides::new(), &new.configs)?;
        }
        if let Some(assignment) = &new.assignment {
            let first = assignment.first().ok_or_else(|| AdminError::InvalidAssignment("No partitions.".into()))?;
            self.check_room(assignment.len())?;
            membership.check_assignment(assignment, first.len())?;
            return Ok(CheckedTopic { replicas: assignment.clone(), config });
        }
        let factor = new.replication_factor.map_or(broker.default_replication_factor, i32::from);
        let count = new.partitions.unwrap_or(broker.num_partitions);
        if factor < 1 {
            let cause = "Replication factor must be larger than 0, or -1 to use the default value.";
            return Err(AdminError::InvalidReplicationFactor(cause.into()));
        }
        if count < 1 {
            let cause = "Number of partitions was set to an invalid non-positive value.";
            return Err(AdminError::InvalidPartitions(cause.into()));
        }
        if factor as usize > brokers {
            return Err(AdminError::InvalidReplicationFactor(format!(
                "The target replication factor of {factor} cannot be reached because only {brokers} broker(s) are \
                 registered; start lowmark with --brokers {factor}."
            )));
        }
        self.check_room(count as usize)?;
        let replicas = (0..count as usize).map(|index| membership.place(index, factor as usize)).collect();
        Ok(CheckedTopic { replicas, config })
    }

    fn check_name_is_free(&self, name: &str) -> Result<(), AdminError> {
        let catalog = self.0.catalog.read();
        if catalog.by_name.contains_key(name) {
            return Err(AdminError::TopicExists(name.into()));
        }
        match collision_key(name).and_then(|key| catalog.by_collision_key.get(&key)) {
            Some(other) => Err(AdminError::InvalidName {
                name: name.into(),
                cause: format!("it collides with existing topic: {other}"),
            }),
            None => Ok(()),
        }
    }

    /// Gives `topic` more partitions, which touch the disk only when first written.
    fn add_partitions(&self, topic: &mut Topic, replicas: Vec<Vec<BrokerId>>) -> Result<(), PartitionError> {
        for replicas in replicas {
            let index = topic.partitions.len() as i32;
            let folder = self.0.store.partition_folder(&topic.name, topic.id, index);
            let log = Log::create(self.0.services.disk.clone(), folder, topic.config.log.clone());
            let (name, config) = (topic.name.clone(), topic.config.clone());
            let parts = PartitionParts { topic: name, index, replicas, log, config, epoch: 0 };
            topic.partitions.push(Partition::start(parts, |broker| self.is_up(broker), &self.0.services)?);
        }
        Ok(())
    }

    /// Recovers a stored topic. As in Kafka, a restart begins a new leader epoch.
    pub(crate) fn open_topic(&self, file: TopicFile, cluster: &ClusterFile) -> Result<(), OpenError> {
        let (services, brokers) = (&self.0.services, self.broker_ids());
        let config = Arc::new(TopicConfig::resolve(&self.config(), file.configs)?);
        let mut topic =
            Topic { name: file.name.into(), id: file.id, partitions: Vec::new(), config, is_copy: file.is_copy };
        for (index, mut replicas) in (0..).zip(file.replicas) {
            if replicas.iter().any(|broker| !brokers.contains(broker)) {
                replicas = self.membership().place(index as usize, replicas.len());
            }
            let folder = self.0.store.partition_folder(&topic.name, topic.id, index);
            let log = Log::open(services.disk.clone(), folder, topic.config.log.clone(), services.clock.now())?;
            let epoch = match log.latest_epoch() {
                latest if services.follower => latest.unwrap_or(0).max(0),
                latest => latest.map_or(0, |epoch| epoch + 1).max(cluster.leader_epoch_floor),
            };
            let (name, config) = (topic.name.clone(), topic.config.clone());
            let parts = PartitionParts { topic: name, index, replicas, log, config, epoch };
            topic.partitions.push(Partition::start(parts, |_| true, services)?);
        }
        self.publish(topic);
        Ok(())
    }

    pub(crate) fn create_topic_locked(&self, new: &NewTopic) -> Result<Arc<Topic>, AdminError> {
        let CheckedTopic { replicas, config } = self.check_new_topic(new)?;
        let id = new.id.unwrap_or_else(Uuid::new_v4);
        let is_copy = self.is_follower() && !is_internal_topic(&new.name);
        let mut topic = Topic { name: new.name.as_str().into(), id, partitions: Vec::new(), config, is_copy };
        self.add_partitions(&mut topic, replicas)?;
        self.0.store.create_topic(&topic.to_file())?;
        if topic.is_internal() {
            // A coordinator appends under its lock, with no chance to have the folder made first.
            topic.partitions.iter().for_each(|partition| partition.create_folder_now());
        }
        Ok(self.publish(topic))
    }

    pub async fn create_topic(&self, new: NewTopic) -> Result<Arc<Topic>, AdminError> {
        self.change_metadata(move |cluster, _| cluster.create_topic_locked(&new)).await
    }

    /// The topic of that name, created if it is absent.
    pub async fn ensure_topic(&self, new: NewTopic) -> Result<Arc<Topic>, AdminError> {
        self.change_metadata(move |cluster, _| {
            cluster.topic(&new.name).map_or_else(|| cluster.create_topic_locked(&new), Ok)
        })
        .await
    }

    /// Raises the partition count to `total`. `assignment` has the replicas of the new partitions.
    pub async fn create_partitions(
        &self,
        name: String,
        total: i32,
        assignment: Option<Vec<Vec<BrokerId>>>,
        validate_only: bool,
    ) -> Result<(), AdminError> {
        self.change_metadata(move |cluster, _| {
            let old = cluster.existing(&name)?;
            let (current, factor, membership) =
                (old.partitions.len(), old.partitions[0].replicas().len(), cluster.membership());
            let Some(added) =
                usize::try_from(total).ok().and_then(|total| total.checked_sub(current)).filter(|&n| n > 0)
            else {
                return Err(AdminError::InvalidPartitions(format!(
                    "Topic already has {current} partition(s); {total} would not be an increase."
                )));
            };
            cluster.check_room(added)?;
            let spread = || (current..current + added).map(|index| membership.place(index, factor)).collect();
            let replicas: Vec<_> = assignment.unwrap_or_else(spread);
            if replicas.len() != added {
                return Err(AdminError::InvalidAssignment(format!(
                    "Attempted to add {added} additional partition(s), but only {} assignment(s) were specified.",
                    replicas.len()
                )));
            }
            membership.check_assignment(&replicas, factor)?;
            if !validate_only {
                let mut topic = Topic::clone(&old);
                cluster.add_partitions(&mut topic, replicas)?;
                cluster.0.store.save_topic(&topic.to_file())?;
                cluster.publish(topic);
            }
            Ok(())
        })
        .await
    }

    fn reconfigure(&self, topic: Topic) {
        topic.partitions.iter().for_each(|partition| partition.set_config(topic.config.clone()));
        self.publish(topic);
    }

    /// Edits a topic's own configs. `edit` runs while no other change can, so it may read them first.
    pub async fn alter_topic_configs(
        &self,
        name: String,
        validate_only: bool,
        edit: impl FnOnce(&mut Overrides) -> Result<(), AdminError> + Send + 'static,
    ) -> Result<(), AdminError> {
        self.change_metadata(move |cluster, _| {
            let old = cluster.existing(&name)?;
            let mut overrides = old.config.overrides.clone();
            edit(&mut overrides)?;
            cluster.config().check_topic_change(&old.config.overrides, &overrides)?;
            cluster.check_config_room(&old.config.overrides, &overrides)?;
            let topic =
                Topic { config: Arc::new(TopicConfig::resolve(&cluster.config(), overrides)?), ..Topic::clone(&old) };
            if !validate_only {
                cluster.0.store.save_topic(&topic.to_file())?;
                cluster.reconfigure(topic);
            }
            Ok(())
        })
        .await
    }

    /// Edits the dynamic broker configs, and with them the defaults of every topic.
    pub async fn alter_broker_configs(
        &self,
        validate_only: bool,
        edit: impl FnOnce(&mut DynamicOverrides) -> Result<(), AdminError> + Send + 'static,
    ) -> Result<(), AdminError> {
        self.change_metadata(move |cluster, file| {
            let mut dynamic = file.configs.clone();
            edit(&mut dynamic)?;
            let config =
                BrokerConfig::resolve(cluster.config().settings().clone(), dynamic.clone(), cluster.0.environment)?;
            let mut topics = Vec::new();
            for old in cluster.topics() {
                let config = Arc::new(TopicConfig::resolve(&config, old.config.overrides.clone())?);
                topics.push(Topic { config, ..Topic::clone(&old) });
            }
            if !validate_only {
                cluster.save(file, |file| file.configs = dynamic)?;
                *cluster.0.config.write() = Arc::new(config);
                topics.into_iter().for_each(|topic| cluster.reconfigure(topic));
            }
            Ok(())
        })
        .await
    }

    /// Takes topics that are deleted on disk out of service, and returns the folders that are now to be removed.
    pub(crate) fn drop_deleted(&self, file: &mut ClusterFile, topics: Vec<Arc<Topic>>) -> Vec<PathBuf> {
        for topic in &topics {
            topic.partitions.iter().for_each(Partition::retire);
            self.0.catalog.write().remove(&topic.name);
            self.0.topic_changes.send_replace(());
        }
        let folders = topics.iter().map(|topic| self.0.store.topic_folder(&topic.name, topic.id)).collect();
        self.set_aside(file, folders)
    }

    /// A large topic takes long to remove, and no other change has to wait for that.
    fn remove_soon(&self, folders: Vec<PathBuf>) {
        let services = &self.0.services;
        if services.disk.is_in_memory() {
            self.0.store.remove(&folders);
        } else {
            let cluster = self.clone();
            services.tasks.spawn_blocking_on(move || cluster.0.store.remove(&folders), &services.runtime);
        }
    }

    /// Deletes by id, so that a topic made again under the same name is never hit by mistake.
    pub async fn delete_topic(&self, id: Uuid) -> Result<(), AdminError> {
        self.change_metadata(move |cluster, file| {
            let topic = cluster.topic_by_id(id).ok_or(PartitionError::Unknown)?;
            cluster.0.store.delete_topic(&cluster.0.store.topic_folder(&topic.name, id))?;
            cluster.remove_soon(cluster.drop_deleted(file, vec![topic]));
            Ok(())
        })
        .await
    }
}
