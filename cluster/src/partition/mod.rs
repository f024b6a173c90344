//! One partition: its log, who leads it, and the channel on which its readers and writers wait.
//!
//! Under the lock there is only memory work and page-cache writes. Syncs, reads, lookups and cleaning are prepared
//! under it and run outside it.

mod append;
mod flush;
mod read;
mod replica;
mod upkeep;

use std::sync::Arc;

use lowmark_records::{KafkaOffset, Producer};
use lowmark_storage::{Bounds, Log, ProducerInfo, SegmentInfo, StorageError};
use parking_lot::Mutex;
use tokio::sync::watch;

pub use append::{Acks, Receipt};
pub use read::{Diverged, OffsetQuery, Records, Served, TimedPosition};

use crate::config::TopicConfig;
use crate::services::Services;
use crate::{BrokerId, PartitionError, is_internal_topic};

/// Who leads a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leader {
    /// `None` while every replica is stopped.
    pub broker: Option<BrokerId>,
    pub epoch: i32,
}

/// What a request believes about leadership. The default believes nothing, and so passes every check.
#[derive(Clone, Copy, Debug, Default)]
pub struct Access {
    /// The broker that received the request.
    pub broker: Option<BrokerId>,
    pub leader_epoch: Option<i32>,
}

pub struct Partition {
    topic: Arc<str>,
    index: i32,
    replicas: Vec<BrokerId>,
    state: Mutex<State>,
    changes: watch::Sender<()>,
    services: Arc<Services>,
}

struct State {
    log: Log,
    config: Arc<TopicConfig>,
    leader: Leader,
    in_sync_replicas: usize,
    unclean_elections: u64,
    /// The last append failed on the disk, and the log has said so.
    disk_refuses: bool,
    /// The topic was deleted.
    retired: bool,
    flusher: flush::Flusher,
    upkeep_due_ms: Option<i64>,
}

impl State {
    fn admit(&self, access: Access) -> Result<(), PartitionError> {
        match access {
            _ if self.retired => Err(PartitionError::Unknown),
            Access { leader_epoch: Some(epoch), .. } if epoch < self.leader.epoch => {
                Err(PartitionError::FencedEpoch(self.leader))
            }
            Access { leader_epoch: Some(epoch), .. } if epoch > self.leader.epoch => Err(PartitionError::UnknownEpoch),
            Access { broker: Some(_), .. } if access.broker != self.leader.broker => {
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
        let live = replicas.iter().copied().filter(|&broker| is_up(broker));
        let state = Mutex::new(State {
            log,
            config,
            leader: Leader { broker: live.clone().next(), epoch },
            in_sync_replicas: live.count(),
            unclean_elections: 0,
            disk_refuses: false,
            retired: false,
            flusher: flush::Flusher::default(),
            upkeep_due_ms: None,
        });
        let changes = watch::Sender::new(());
        Ok(Arc::new(Self { topic, index, replicas, state, changes, services: services.clone() }))
    }

    /// Starts the flush and upkeep that a recovered log may be owed.
    pub(crate) fn refresh(self: &Arc<Self>) {
        self.change(|_| {});
    }

    /// Makes a change, then starts whatever it calls for: a flush, upkeep, and waking those who wait.
    fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        if !state.retired {
            self.schedule_flush(&mut state);
            self.schedule_upkeep(&mut state);
        }
        drop(state);
        self.changes.send_replace(());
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

    /// The preferred leader comes first.
    pub fn replicas(&self) -> &[BrokerId] {
        &self.replicas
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
    pub fn admit(&self, access: Access) -> Result<(), PartitionError> {
        self.state.lock().admit(access)
    }

    /// Checks that clients may change this log at all.
    pub fn admit_client_write(&self) -> Result<(), PartitionError> {
        if is_internal_topic(&self.topic) {
            Err(PartitionError::InternalTopic)
        } else if self.services.follower {
            Err(PartitionError::ReadOnly)
        } else {
            Ok(())
        }
    }

    /// Stops the high watermark as a slow replica would, or frees it.
    pub fn hold_watermark(self: &Arc<Self>, hold: bool) {
        self.change(|state| state.log.hold_watermark(hold));
    }

    pub(crate) fn set_config(self: &Arc<Self>, config: Arc<TopicConfig>) {
        self.change(|state| {
            state.log.set_config(config.log.clone());
            state.config = config;
            state.upkeep_due_ms = None;
        });
    }

    pub(crate) fn set_in_sync_replicas(&self, count: usize) {
        self.state.lock().in_sync_replicas = count;
    }

    /// Begins a new epoch under `broker`. With `lose_from` the election is unclean, and the log loses that suffix.
    pub(crate) fn elect(
        self: &Arc<Self>,
        broker: Option<BrokerId>,
        lose_from: Option<KafkaOffset>,
    ) -> Result<Leader, PartitionError> {
        let now = self.services.clock.now();
        self.change(|state| {
            state.admit(Access::default())?;
            if let Some(from) = lose_from {
                state.unclean_elections += 1;
                state.log.truncate_suffix(from, now)?;
            }
            // A follower's epochs are its leader's.
            if !self.services.follower {
                state.log.begin_epoch(state.leader.epoch + 1, now)?;
                state.leader.epoch += 1;
            }
            state.leader.broker = broker;
            Ok(state.leader)
        })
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
