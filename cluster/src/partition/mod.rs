//! One partition: its log, who leads it, and the channel on which its readers and writers wait.
//!
//! Under the lock there is only memory work and page-cache writes. Syncs, reads, lookups and cleaning are prepared
//! under it and run outside it.

mod append;
mod cleanup;
mod deleted;
mod election;
mod flush;
mod prepare;
mod read;
mod replica;
mod replica_set;
mod unverified;

use std::sync::Arc;

use lowmark_records::{KafkaOffset, Producer};
use lowmark_storage::{Bounds, Log, ProducerInfo, SegmentInfo, StorageError};
use parking_lot::Mutex;
use tokio::sync::watch;

pub use append::{Acks, Receipt};
pub use read::{Diverged, OffsetQuery, Records, Served, TimedPosition};
pub use replica_set::ReplicaSet;

use crate::config::TopicConfig;
use crate::services::Services;
use crate::{BrokerId, PartitionError, is_internal_topic};

/// Who leads a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leader {
    /// `None` while no live replica may lead.
    pub broker: Option<BrokerId>,
    pub epoch: i32,
}

/// What a request believes about leadership. The default believes nothing, and so passes every check.
#[derive(Clone, Copy, Debug, Default)]
pub struct Access {
    /// The broker that received the request.
    pub broker: Option<BrokerId>,
    pub leader_epoch: Option<i32>,
    /// Any in-sync replica will do, as it does for a consumer that may fetch from a follower.
    pub any_replica: bool,
}

pub struct Partition {
    topic: Arc<str>,
    index: i32,
    state: Mutex<State>,
    changes: watch::Sender<()>,
    services: Arc<Services>,
}

struct State {
    log: Log,
    config: Arc<TopicConfig>,
    leader: Leader,
    /// Where the log ended when the leader was elected.
    epoch_start: KafkaOffset,
    replicas: ReplicaSet,
    unclean_elections: u64,
    /// The last append failed on the disk, and the log has said so.
    disk_refuses: bool,
    /// The topic was deleted.
    retired: bool,
    flusher: flush::Flusher,
    cold_reader: Option<read::ColdReader>,
    lingering: Option<deleted::Lingering>,
    unverified: unverified::UnverifiedWrites,
    cleanup_due_ms: Option<i64>,
    /// When the cleaner last looked at this log.
    cleaned_ms: i64,
}

impl State {
    fn is_served_by(&self, broker: BrokerId, any_replica: bool) -> bool {
        self.leader.broker == Some(broker) || (any_replica && self.replicas.in_sync().any(|replica| replica == broker))
    }

    fn check_access(&self, access: Access) -> Result<(), PartitionError> {
        match access {
            _ if self.retired => Err(PartitionError::Unknown),
            Access { leader_epoch: Some(epoch), .. } if epoch < self.leader.epoch => {
                Err(PartitionError::FencedEpoch(self.leader))
            }
            Access { leader_epoch: Some(epoch), .. } if epoch > self.leader.epoch => Err(PartitionError::UnknownEpoch),
            Access { broker: Some(broker), any_replica, .. } if !self.is_served_by(broker, any_replica) => {
                Err(PartitionError::NotLeader(self.leader))
            }
            _ => self.log.offline().map_or(Ok(()), |error| Err(error.into())),
        }
    }
}

pub(crate) struct PartitionParts {
    pub topic: Arc<str>,
    pub index: i32,
    pub replicas: Vec<BrokerId>,
    pub log: Log,
    pub config: Arc<TopicConfig>,
    pub epoch: i32,
}

impl Partition {
    pub(crate) fn start(
        parts: PartitionParts,
        is_up: impl Fn(BrokerId) -> bool,
        services: &Arc<Services>,
    ) -> Result<Arc<Self>, StorageError> {
        let PartitionParts { topic, index, replicas, mut log, config, epoch } = parts;
        if !services.follower {
            log.begin_epoch(epoch, services.clock.now())?;
        }
        let replicas = ReplicaSet::new(replicas, is_up);
        let leader = Leader { broker: replicas.in_sync().next(), epoch };
        let mut state = State {
            epoch_start: log.durable_end(),
            log,
            config,
            leader,
            replicas,
            unclean_elections: 0,
            disk_refuses: false,
            retired: false,
            flusher: flush::Flusher::default(),
            cold_reader: None,
            lingering: None,
            unverified: unverified::UnverifiedWrites::default(),
            cleanup_due_ms: None,
            cleaned_ms: services.clock.now_ms(),
        };
        state.replicate();
        let changes = watch::Sender::new(());
        Ok(Arc::new(Self { topic, index, state: Mutex::new(state), changes, services: services.clone() }))
    }

    /// Starts the flush and cleanup that a recovered log may be owed.
    pub(crate) fn refresh(self: &Arc<Self>) {
        self.change(|_| {});
    }

    /// Makes a change, then starts whatever it calls for: a flush, cleanup, and waking those who wait.
    fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> T {
        self.change_with(change, |_| true)
    }

    /// As [`Self::change`]. `may_hasten_cleanup` sees the state before the change.
    fn change_with<T>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut State) -> T,
        may_hasten_cleanup: impl FnOnce(&State) -> bool,
    ) -> T {
        let mut state = self.state.lock();
        let may_hasten_cleanup = may_hasten_cleanup(&state);
        let result = change(&mut state);
        if !state.retired {
            self.schedule_flush(&mut state);
            if may_hasten_cleanup {
                self.schedule_cleanup(&mut state);
            }
        }
        drop(state);
        // This costs nothing if nobody waits. Whoever subscribes later looks at the state afterwards.
        let _ = self.changes.send(());
        result
    }

    /// Waits until `outcome` has one. Subscribing comes first, so no change is missed.
    async fn wait_for<T>(&self, mut outcome: impl FnMut(&State) -> Option<T>) -> T {
        let mut changes = self.changes.subscribe();
        loop {
            if let Some(result) = outcome(&self.state.lock()) {
                return result;
            }
            let _ = changes.changed().await;
        }
    }

    /// Wakes on every append, truncation, leader change and deletion.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub fn topic(&self) -> &Arc<str> {
        &self.topic
    }

    pub fn index(&self) -> i32 {
        self.index
    }

    pub fn leader(&self) -> Leader {
        self.state.lock().leader
    }

    pub fn config(&self) -> Arc<TopicConfig> {
        self.state.lock().config.clone()
    }

    pub fn bounds(&self) -> Bounds {
        self.state.lock().log.bounds()
    }

    pub fn size_bytes(&self) -> u64 {
        self.state.lock().log.size_bytes()
    }

    pub fn segments(&self) -> Vec<SegmentInfo> {
        self.state.lock().log.segments()
    }

    pub fn producers(&self) -> Vec<ProducerInfo> {
        self.state.lock().log.producers()
    }

    pub fn has_open_transaction(&self, producer: Producer) -> bool {
        self.state.lock().log.has_open_transaction(producer)
    }

    /// Checks, in Kafka's order, that the partition exists, the epoch is current, the broker leads, and the log is online.
    pub fn check_access(&self, access: Access) -> Result<(), PartitionError> {
        self.state.lock().check_access(access)
    }

    /// Checks that clients may change this log at all.
    pub fn check_writable(&self) -> Result<(), PartitionError> {
        if is_internal_topic(&self.topic) {
            Err(PartitionError::InternalTopic)
        } else if self.services.follower {
            Err(PartitionError::ReadOnly)
        } else {
            Ok(())
        }
    }

    pub(crate) fn set_config(self: &Arc<Self>, config: Arc<TopicConfig>) {
        self.change(|state| {
            state.log.set_config(config.log.clone());
            state.config = config;
            state.cleanup_due_ms = None;
            state.replicate();
        });
    }

    pub(crate) fn retire(self: &Arc<Self>) {
        self.change(|state| {
            state.retired = true;
            state.log.retire();
        });
    }

    pub(crate) fn close(&self) -> Result<(), StorageError> {
        self.state.lock().log.close()
    }
}

impl std::fmt::Debug for Partition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.topic, self.index)
    }
}
