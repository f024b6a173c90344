//! The group coordinator at work: `lowmark_groups`' state machine, joined to its log, the clock and the cluster.
//!
//! Steps run one at a time, and their records are appended before the next begins. No reply leaves before everything
//! written so far is durable. The state is loaded on first use. When the coordinator moves, or an append fails, it is
//! dropped and loaded again, as on another Kafka broker; parked requests then get NOT_COORDINATOR.

mod loaded;
mod settings;

use std::sync::Arc;

use kafka_protocol::ResponseError;
use lowmark_cluster::{Alarm, Bell, BrokerId, Cluster, InternalLog, OFFSETS_TOPIC, Partition, PartitionError, Receipt};
use lowmark_groups::{
    CommitKind, Committer, Coordinator, GroupSummary, NewOffset, PartitionOutcomes, Reply, TopicInfo, Topics, Waiter,
};
use lowmark_records::{Marker, Producer};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard, watch};

use self::loaded::{Loaded, Term};
pub(crate) use self::settings::serves_consumer_protocol;

/// A handle on the cluster's consumer groups. Cheap to clone.
#[derive(Clone)]
pub struct Groups(Arc<Inner>);

struct Inner {
    cluster: Cluster,
    alarm: Alarm,
    steps: watch::Sender<()>,
    state: Mutex<State>,
}

struct State {
    term: Term,
    loaded: Option<Loaded>,
}

/// The outcome of a step, which may not be told before the writes that it rests on are durable.
struct Unsettled<T> {
    value: T,
    last_write: Option<Receipt>,
}

impl<T> Unsettled<T> {
    async fn settled(self) -> Result<T, ResponseError> {
        if let Some(receipt) = self.last_write {
            receipt.settled().await.map_err(log_error)?;
        }
        Ok(self.value)
    }
}

impl Groups {
    /// Reads nothing yet. Call it once for a cluster.
    pub(crate) fn start(cluster: &Cluster) -> Self {
        let (alarm, bell) = cluster.clock().alarm();
        let (topics, membership) = (cluster.watch_topics(), cluster.watch_membership());
        let state = Mutex::new(State { term: Term::begin(cluster), loaded: None });
        let groups = Self(Arc::new(Inner { cluster: cluster.clone(), alarm, steps: watch::Sender::new(()), state }));
        cluster.spawn(groups.clone().run_timeouts(bell));
        cluster.spawn(groups.clone().follow(topics));
        cluster.spawn(groups.clone().follow(membership));
        groups
    }

    /// Every group, in order of id.
    pub async fn summaries(&self) -> Result<Vec<GroupSummary>, ResponseError> {
        self.inspect(Coordinator::summaries).await
    }

    /// One group, if it exists.
    pub async fn summary(&self, group_id: &str) -> Result<Option<GroupSummary>, ResponseError> {
        self.inspect(|coordinator| coordinator.summary(group_id)).await
    }

    /// Wakes whenever a group may have changed.
    pub fn watch(&self) -> watch::Receiver<()> {
        self.0.steps.subscribe()
    }

    /// Commits an offset for a group, whatever its members are doing.
    pub async fn commit_offset(
        &self,
        group_id: &str,
        topic: &str,
        partition: i32,
        offset: i64,
    ) -> Result<(), ResponseError> {
        self.set_offsets(group_id, &[(topic, partition, offset)]).await
    }

    /// Commits a `(topic, partition, offset)` for each entry, whatever the group's members are doing.
    pub async fn set_offsets(&self, group_id: &str, offsets: &[(&str, i32, i64)]) -> Result<(), ResponseError> {
        let committer =
            Committer { group_id, member_id: "", instance_id: None, generation: -1, kind: CommitKind::Forced };
        let offsets: Vec<_> = offsets
            .iter()
            .map(|&(topic, partition, offset)| NewOffset { topic, partition, offset, leader_epoch: None, metadata: "" })
            .collect();
        let commit = self.step(None, |coordinator, now_ms| coordinator.commit_offsets(&committer, &offsets, now_ms));
        commit.await?.into_iter().collect()
    }

    /// Deletes a group's offsets for these partitions, whatever its members subscribe to.
    pub async fn delete_offsets(&self, group_id: &str, partitions: &[(&str, i32)]) -> Result<(), ResponseError> {
        self.step(None, |coordinator, _| coordinator.force_delete_offsets(group_id, partitions)).await
    }

    /// Deletes a group and its offsets. It fails with GROUP_ID_NOT_FOUND or NON_EMPTY_GROUP.
    pub async fn delete(&self, group_id: &str) -> Result<(), ResponseError> {
        self.step(None, |coordinator, _| coordinator.delete_group(group_id)).await?
    }

    /// Deletes every offset, and every group that has no members. Members stay.
    pub async fn clear_offsets(&self) -> Result<(), ResponseError> {
        if !self.has_log() {
            return Ok(());
        }
        self.step(None, |coordinator, _| coordinator.clear_offsets()).await
    }

    /// Removes one member, as if its session had run out.
    pub async fn evict_member(&self, group_id: &str, member_id: &str) -> Result<(), ResponseError> {
        self.step(None, |coordinator, now_ms| coordinator.evict_member(group_id, member_id, now_ms)).await?
    }

    /// Starts a rebalance of a group that has members.
    pub async fn rebalance(&self, group_id: &str) -> Result<(), ResponseError> {
        self.step(None, |coordinator, now_ms| coordinator.rebalance_group(group_id, now_ms)).await?
    }

    /// Appends a transaction's marker to `__consumer_offsets`, and so commits or drops its offsets. The outer
    /// error says that the log was not tried; the inner one is the log's.
    pub(crate) async fn complete_transaction(
        &self,
        producer: Producer,
        marker: Marker,
    ) -> Result<Result<Receipt, PartitionError>, ResponseError> {
        let receipt = self.lock().await?.append_marker(producer, marker);
        self.0.steps.send_replace(());
        Ok(receipt)
    }

    /// Runs one step for a request that reached `broker`, or for the broker itself.
    pub(crate) async fn step<T>(
        &self,
        broker: Option<BrokerId>,
        action: impl FnOnce(&mut Coordinator, i64) -> T,
    ) -> Result<T, ResponseError> {
        self.with_loaded(broker, |loaded, now_ms| action(&mut loaded.coordinator, now_ms)).await
    }

    /// Runs a step whose reply goes to a waiter, and waits for that.
    pub(crate) async fn park(
        &self,
        broker: BrokerId,
        action: impl FnOnce(&mut Coordinator, Waiter, i64),
    ) -> Result<Reply, ResponseError> {
        let parked = self.with_loaded(Some(broker), |loaded, now_ms| {
            let (waiter, parked) = loaded.new_waiter();
            action(&mut loaded.coordinator, waiter, now_ms);
            parked
        });
        parked.await?.await.map_err(|_| ResponseError::NotCoordinator)?.settled().await
    }

    /// Stores offsets that count once `producer` commits. `verify` says whether its transaction may write them; it
    /// runs while no marker can be written, so no offset lands behind its own transaction's end.
    pub(crate) async fn commit_in_transaction(
        &self,
        broker: BrokerId,
        committer: &Committer<'_>,
        offsets: &[NewOffset<'_>],
        producer: Producer,
        verify: impl FnOnce(&Arc<Partition>) -> Result<(), ResponseError>,
    ) -> Result<PartitionOutcomes, ResponseError> {
        self.with_loaded(Some(broker), |loaded, now_ms| {
            verify(loaded.partition())?;
            let (outcomes, records) = loaded.coordinator.plan_commit(committer, offsets, now_ms);
            loaded.append_in_transaction(&records, producer).map_err(log_error)?;
            Ok(outcomes)
        })
        .await?
    }

    /// Reads the state without creating `__consumer_offsets`.
    pub(crate) async fn inspect<T: Default>(&self, read: impl FnOnce(&Coordinator) -> T) -> Result<T, ResponseError> {
        if !self.has_log() {
            return Ok(T::default());
        }
        let outcome = self.lock().await.map(|loaded| loaded.unsettled(read(&loaded.coordinator)))?;
        outcome.settled().await
    }

    async fn with_loaded<T>(
        &self,
        broker: Option<BrokerId>,
        action: impl FnOnce(&mut Loaded, i64) -> T,
    ) -> Result<T, ResponseError> {
        let is_elsewhere = || broker.is_some() && broker != self.0.cluster.coordinator();
        if !self.has_log() && !is_elsewhere() {
            InternalLog::open(&self.0.cluster, OFFSETS_TOPIC).await.map_err(unavailable)?;
        }
        if is_elsewhere() {
            return Err(ResponseError::NotCoordinator);
        }
        let mut loaded = self.lock().await?;
        if is_elsewhere() {
            return Err(ResponseError::NotCoordinator);
        }
        let value = action(&mut loaded, self.0.cluster.clock().now_ms());
        self.flush(&mut loaded)?;
        self.0.steps.send_replace(());
        let outcome = loaded.unsettled(value);
        drop(loaded);
        outcome.settled().await
    }

    /// The state, loaded and up to date with the topics and the clock.
    async fn lock(&self) -> Result<MappedMutexGuard<'_, Loaded>, ResponseError> {
        let cluster = &self.0.cluster;
        let mut state = self.0.state.lock().await;
        self.drop_if_stale(&mut state).await;
        let loaded = match state.loaded.take() {
            Some(loaded) => loaded,
            None => Loaded::replay(cluster, &state.term).await?,
        };
        let mut loaded = MutexGuard::map(state, |state| state.loaded.insert(loaded));
        loaded.catch_up(cluster);
        self.flush(&mut loaded)?;
        Ok(loaded)
    }

    async fn drop_if_stale(&self, state: &mut State) {
        let cluster = &self.0.cluster;
        if state.term.broker == cluster.coordinator() && state.loaded.as_ref().is_none_or(Loaded::is_usable) {
            return;
        }
        state.term = Term::begin(cluster);
        if let Some(loaded) = state.loaded.take() {
            // The next replay reads these writes, and must not tell of them while they could still be lost.
            let _ = loaded.unsettled(()).settled().await;
        }
    }

    fn flush(&self, loaded: &mut Loaded) -> Result<(), ResponseError> {
        loaded.flush().map_err(log_error)?;
        if let Some(due_ms) = loaded.coordinator.next_deadline_ms() {
            self.0.alarm.set(due_ms);
        }
        Ok(())
    }

    fn has_log(&self) -> bool {
        InternalLog::existing(&self.0.cluster, OFFSETS_TOPIC).is_some()
    }

    /// Does what a request would do first, without waiting for one.
    async fn catch_up(&self) {
        // Without a log there is nothing to do. Any other failure has been logged, and the next request tries again.
        let _ = self.lock().await;
        self.0.steps.send_replace(());
    }

    async fn run_timeouts(self, mut bell: Bell) {
        loop {
            bell.rung().await;
            self.catch_up().await;
        }
    }

    async fn follow<T>(self, mut changes: watch::Receiver<T>) {
        while changes.changed().await.is_ok() {
            self.catch_up().await;
        }
    }
}

fn topics_of(cluster: &Cluster) -> Topics {
    let topics = cluster
        .topics()
        .into_iter()
        .map(|topic| (topic.name.to_string(), TopicInfo { id: topic.id, partitions: topic.partitions.len() as i32 }));
    topics.collect()
}

fn unavailable(cause: impl std::error::Error) -> ResponseError {
    tracing::warn!("the group coordinator cannot load {OFFSETS_TOPIC}: {cause}");
    ResponseError::CoordinatorNotAvailable
}

/// What a client is told when the coordinator's own log fails it.
fn log_error(error: PartitionError) -> ResponseError {
    match error.code() {
        ResponseError::UnknownTopicOrPartition => ResponseError::CoordinatorNotAvailable,
        ResponseError::NotLeaderOrFollower | ResponseError::KafkaStorageError => ResponseError::NotCoordinator,
        ResponseError::RecordListTooLarge => ResponseError::UnknownServerError,
        other => other,
    }
}
