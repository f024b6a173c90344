//! The transaction coordinator at work: `lowmark_groups`' state machine under the [driver](crate::driver).
//!
//! At the fast pace, EndTxn answers only once the markers are written, so the next transaction never has to retry and
//! a reader sees the outcome at once. At Kafka's pace it answers once the decision is durable.

mod control;
mod machine;
mod markers;

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use lowmark_cluster::{Cluster, OFFSETS_TOPIC};
use lowmark_groups::{Progress, TransactionCoordinator, TransactionPartitions, TransactionVersion};
use lowmark_records::{Outcome, Producer};
use tokio::sync::{mpsc, oneshot};

pub use self::control::OpenTransaction;
use self::machine::TransactionMachine;
use self::markers::MarkerWriter;
use crate::driver::{Driver, Route};
use crate::group::Groups;

/// How long a write under transactions v2 waits for the markers of the transaction before it.
const MAX_MARKER_WAIT: Duration = Duration::from_secs(1);

/// A handle on the cluster's transactions. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Transactions(Arc<Driver<TransactionMachine>>);

/// A producer's write to one partition, within its transaction.
#[derive(Clone, Copy)]
pub(crate) struct TransactionalWrite<'a> {
    pub transactional_id: &'a str,
    pub producer: Producer,
    pub topic: &'a str,
    pub partition: i32,
    pub version: TransactionVersion,
}

impl Transactions {
    /// Reads nothing yet. Call it once for a cluster.
    pub fn start(cluster: &Cluster, groups: &Groups) -> Self {
        let (outbox, jobs) = mpsc::unbounded_channel();
        let transactions = Self(Driver::start(cluster, outbox));
        cluster.spawn(MarkerWriter { transactions: transactions.clone(), groups: groups.clone() }.run(jobs));
        transactions
    }

    /// Loads the log, if there is one. Open transactions must time out even if no producer returns.
    pub async fn load(&self) {
        self.0.catch_up().await;
    }

    pub fn check_route(&self, route: Route<'_>) -> Result<(), ResponseError> {
        self.0.check_route(route)
    }

    /// Reads the state without creating `__transaction_state`.
    pub async fn inspect<T: Default>(
        &self,
        read: impl FnOnce(&TransactionCoordinator) -> T,
    ) -> Result<T, ResponseError> {
        self.0.inspect(|machine| read(&machine.coordinator)).await
    }

    /// Gives the route's transactional id its next epoch, first aborting what is open.
    pub async fn init_producer(
        &self,
        route: Route<'_>,
        timeout_ms: i32,
        claimed: Option<Producer>,
    ) -> Result<Producer, ResponseError> {
        self.run_to_the_end(route, |coordinator, unused_id, now_ms| {
            coordinator.init_producer(route.key, timeout_ms, claimed, unused_id, now_ms)
        })
        .await
    }

    /// Commits or aborts, and returns what the producer is from now on.
    pub async fn end(
        &self,
        route: Route<'_>,
        producer: Producer,
        outcome: Outcome,
        version: TransactionVersion,
    ) -> Result<Producer, ResponseError> {
        self.run_to_the_end(route, |coordinator, unused_id, now_ms| {
            coordinator.end(route.key, producer, (outcome, version), unused_id, now_ms)
        })
        .await
    }

    /// Repeats `request`, with whatever it asks for, until it yields a producer.
    async fn run_to_the_end(
        &self,
        route: Route<'_>,
        request: impl Fn(&mut TransactionCoordinator, Option<i64>, i64) -> Result<Progress, ResponseError>,
    ) -> Result<Producer, ResponseError> {
        let cluster = self.0.cluster();
        let waits_for_markers = !cluster.config().kafka_pace();
        let mut unused_id = None;
        loop {
            let step = self.0.step(Some(route), |loaded, now_ms| {
                loaded.check_replicas()?;
                let progress = request(&mut loaded.machine.coordinator, unused_id, now_ms)?;
                Ok::<_, ResponseError>((progress, loaded.machine.completion(route.key)))
            });
            let (progress, completion) = step.await??;
            if waits_for_markers {
                completed(completion).await?;
            }
            match progress {
                Progress::Done(producer) => return Ok(producer),
                Progress::Aborting if waits_for_markers => {}
                Progress::Aborting => return Err(ResponseError::ConcurrentTransactions),
                Progress::NeedsProducerId => {
                    let id = cluster.new_producer_id().await;
                    let id = id.inspect_err(|error| tracing::warn!("cannot reserve producer ids: {error}"));
                    unused_id = Some(id.or(Err(ResponseError::CoordinatorNotAvailable))?);
                }
            }
        }
    }

    pub async fn add_partitions(
        &self,
        route: Route<'_>,
        producer: Producer,
        partitions: TransactionPartitions,
    ) -> Result<(), ResponseError> {
        let step = self.0.step(Some(route), |loaded, now_ms| {
            loaded.check_replicas()?;
            loaded.machine.coordinator.add_partitions(route.key, producer, partitions, now_ms)
        });
        step.await?
    }

    /// Runs `append` if the partition is part of the producer's open transaction; under transactions v2 it is first
    /// added. The transaction cannot be decided meanwhile, so the records cannot land after its marker and hang the
    /// partition.
    pub async fn while_open<T>(
        &self,
        write: TransactionalWrite<'_>,
        append: impl FnOnce() -> T,
    ) -> Result<T, ResponseError> {
        let TransactionalWrite { producer, topic, partition, version, .. } = write;
        let mut locked = self.0.lock(None).await?;
        let owner = self.owner_of_misnamed(&locked.machine.coordinator, write);
        let id = owner.as_deref().unwrap_or(write.transactional_id);
        if version == TransactionVersion::V2 {
            if let Some(completion) = locked.machine.completion(id) {
                drop(locked);
                // If they take longer, the check below gives CONCURRENT_TRANSACTIONS.
                let _ = tokio::time::timeout(MAX_MARKER_WAIT, completion).await;
                locked = self.0.lock(None).await?;
            }
            if locked.machine.coordinator.verify(id, producer, topic, partition)
                == Err(ResponseError::TransactionAbortable)
            {
                locked.check_replicas()?;
                let added = TransactionPartitions::from([(topic.to_owned(), [partition].into())]);
                locked.machine.coordinator.add_partitions(id, producer, added, self.0.now_ms())?;
                // If the records outlived a crash and this did not, no marker would ever end them.
                self.0.finish(locked, ())?.confirmed().await?;
                locked = self.0.lock(None).await?;
            }
        }
        locked.machine.coordinator.verify(id, producer, topic, partition)?;
        Ok(append())
    }

    /// The id that a write belongs to, if it names an unknown one. Kafka checks the id of only the first write that a
    /// transaction makes to a partition.
    fn owner_of_misnamed(&self, coordinator: &TransactionCoordinator, write: TransactionalWrite<'_>) -> Option<String> {
        let TransactionalWrite { transactional_id, producer, topic, partition, .. } = write;
        if coordinator.get(transactional_id).is_some() {
            return None;
        }
        // Every group's offsets are in one log.
        let log = self.0.cluster().partition(topic, if topic == OFFSETS_TOPIC { 0 } else { partition }).ok()?;
        if !log.has_open_transaction(producer) {
            return None;
        }
        let mut ids = coordinator.all().filter(|(_, transaction)| transaction.producer == producer).map(|(id, _)| id);
        ids.find(|id| coordinator.verify(id, producer, topic, partition).is_ok()).map(str::to_owned)
    }
}

async fn completed(completion: Option<oneshot::Receiver<()>>) -> Result<(), ResponseError> {
    match completion {
        Some(completion) => completion.await.or(Err(ResponseError::CoordinatorNotAvailable)),
        None => Ok(()),
    }
}

/// Clients from before KIP-588 know a fenced producer only as INVALID_PRODUCER_EPOCH.
pub(crate) fn fencing_error(error: ResponseError, client_knows_fenced: bool) -> ResponseError {
    if error == ResponseError::ProducerFenced && !client_knows_fenced {
        ResponseError::InvalidProducerEpoch
    } else {
        error
    }
}
