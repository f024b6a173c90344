//! The group coordinator at work: `lowmark_groups`' state machine under the [driver](crate::driver).

mod machine;
mod settings;

use std::sync::Arc;

use kafka_protocol::ResponseError;
use lowmark_cluster::{Cluster, PartitionError, Receipt};
use lowmark_groups::{
    CommitKind, Committer, Coordinator, GroupSummary, NewOffset, PartitionOutcomes, Record, Reply, Waiter,
};
use lowmark_records::{Marker, Outcome, Producer};
use tokio::sync::watch;

use self::machine::GroupMachine;
pub(crate) use self::settings::serves_consumer_protocol;
use crate::driver::{Driver, Route};

/// A handle on the cluster's groups. Cheap to clone.
#[derive(Clone)]
pub struct Groups {
    driver: Arc<Driver<GroupMachine>>,
    share_changes: watch::Sender<()>,
}

impl Groups {
    /// Reads nothing yet. Call it once for a cluster.
    pub(crate) fn start(cluster: &Cluster) -> Self {
        let share_changes = watch::Sender::new(());
        Self { driver: Driver::start(cluster, share_changes.clone()), share_changes }
    }

    /// The id of every group, in order.
    pub async fn ids(&self) -> Result<Vec<String>, ResponseError> {
        self.inspect(Coordinator::group_ids).await
    }

    /// Every offset that is committed in these partitions: its group, the partition's position here, and the offset.
    pub async fn committed_in(&self, partitions: &[(&str, i32)]) -> Result<Vec<(String, usize, i64)>, ResponseError> {
        self.inspect(|coordinator| coordinator.committed_in(partitions)).await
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
        self.driver.watch()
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
        self.step_if_any(|coordinator, _| coordinator.clear_offsets()).await
    }

    /// Removes one member, as if its session had run out.
    pub async fn evict_member(&self, group_id: &str, member_id: &str) -> Result<(), ResponseError> {
        self.step(None, |coordinator, now_ms| coordinator.evict_member(group_id, member_id, now_ms)).await?
    }

    /// Starts a rebalance of a group that has members.
    pub async fn rebalance(&self, group_id: &str) -> Result<(), ResponseError> {
        self.step(None, |coordinator, now_ms| coordinator.rebalance_group(group_id, now_ms)).await?
    }

    /// Wakes whenever a share group may have records to deliver that it did not have before.
    pub(crate) fn watch_share_state(&self) -> watch::Receiver<()> {
        self.share_changes.subscribe()
    }

    pub(crate) fn check_route(&self, route: Route<'_>) -> Result<(), ResponseError> {
        self.driver.check_route(route)
    }

    /// Reads the state without creating `__consumer_offsets`.
    pub(crate) async fn inspect<T: Default>(&self, read: impl FnOnce(&Coordinator) -> T) -> Result<T, ResponseError> {
        self.driver.inspect(|machine| read(&machine.coordinator)).await
    }

    /// Runs one step, for a client's request or, without a route, for the broker itself.
    pub(crate) async fn step<T>(
        &self,
        route: Option<Route<'_>>,
        action: impl FnOnce(&mut Coordinator, i64) -> T,
    ) -> Result<T, ResponseError> {
        self.driver.step(route, |loaded, now_ms| action(&mut loaded.machine.coordinator, now_ms)).await
    }

    /// Runs one step for the broker itself, unless no group has ever been stored.
    pub(crate) async fn step_if_any(&self, action: impl FnOnce(&mut Coordinator, i64)) -> Result<(), ResponseError> {
        if self.driver.has_log() { self.step(None, action).await } else { Ok(()) }
    }

    /// Runs a step whose reply goes to a waiter, and waits for that.
    pub(crate) async fn park(
        &self,
        route: Option<Route<'_>>,
        action: impl FnOnce(&mut Coordinator, Waiter, i64),
    ) -> Result<Reply, ResponseError> {
        let parked = self.driver.step(route, |loaded, now_ms| {
            let (waiter, parked) = loaded.machine.new_waiter();
            action(&mut loaded.machine.coordinator, waiter, now_ms);
            parked
        });
        parked.await?.await.or(Err(ResponseError::NotCoordinator))?.confirmed().await
    }

    /// Commits offsets outside a transaction.
    pub(crate) async fn commit(
        &self,
        route: Route<'_>,
        committer: &Committer<'_>,
        offsets: &[NewOffset<'_>],
    ) -> Result<PartitionOutcomes, ResponseError> {
        let step = self.driver.step(Some(route), |loaded, now_ms| {
            loaded.check_replicas().map(|()| loaded.machine.coordinator.commit_offsets(committer, offsets, now_ms))
        });
        step.await?
    }

    /// Stores offsets that count once `producer` commits. `verify` says whether its transaction may write them. It
    /// runs while no marker can be written here, so no offset lands behind its own transaction's end.
    pub(crate) async fn commit_in_transaction(
        &self,
        route: Route<'_>,
        committer: &Committer<'_>,
        offsets: &[NewOffset<'_>],
        producer: Producer,
        verify: impl Future<Output = Result<(), ResponseError>>,
    ) -> Result<PartitionOutcomes, ResponseError> {
        let mut locked = self.driver.lock(Some(route)).await?;
        verify.await?;
        locked.check_replicas()?;
        let (outcomes, records) = locked.machine.coordinator.plan_commit(committer, offsets, self.driver.now_ms());
        if !records.is_empty() {
            locked.append_in_transaction(records.iter().map(Record::encode), producer)?;
        }
        for record in &records {
            locked.machine.coordinator.apply(record, Some(producer.id));
        }
        self.driver.finish(locked, outcomes)?.confirmed().await
    }

    /// Appends a transaction's marker to `__consumer_offsets`, and so commits or drops its offsets. The outer
    /// error says that the log was not tried; the inner one is the log's.
    pub(crate) async fn end_transaction(
        &self,
        producer: Producer,
        marker: Marker,
    ) -> Result<Result<Receipt, PartitionError>, ResponseError> {
        let mut locked = self.driver.lock_existing().await?;
        let receipt = locked.append_marker(producer, marker);
        if receipt.is_ok() {
            locked.machine.coordinator.end_transaction(producer.id, marker.outcome == Outcome::Commit);
        }
        Ok(self.driver.finish(locked, receipt)?.value)
    }
}
