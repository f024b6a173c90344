//! The lab's verbs, shared by the admin API, the Rust `Broker` and the scenario runner.

use std::sync::Arc;

use lowmark_broker::KafkaServer;
use lowmark_cluster::{Access, AdminError, BrokerId, Cluster, Leader, Partition, Topic};
use lowmark_records::KafkaOffset;
use lowmark_registry::{ID_FLOOR_TOPIC, Registry, SCHEMAS_TOPIC, SubjectSummary};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, SemaphorePermit, oneshot};

use crate::chaos::Chaos;
use crate::records::Seeds;
use crate::{Faults, LabError, Rule};

/// How many pages of records, views of groups and large appends are built at once. Each may take tens of MiB.
const BUILD_TURNS: usize = 4;
/// How many listings are streamed at once.
pub(crate) const MAX_STREAMS: usize = 2;

/// A handle on one running broker's lab. Cheap to clone.
#[derive(Clone)]
pub struct Lab(Arc<Inner>);

struct Inner {
    kafka: KafkaServer,
    faults: Arc<Faults>,
    registry: Registry,
    chaos: Chaos,
    starting_rules: parking_lot::Mutex<Vec<Rule>>,
    seeds: Seeds,
    /// Held while listeners are closed and opened.
    listener_turn: Mutex<()>,
    build_turns: Semaphore,
    streams: Arc<Semaphore>,
}

/// A refusal that is about the request's `field`, whatever the cluster calls it.
fn blame(field: &str) -> impl FnOnce(AdminError) -> LabError {
    move |error| match error {
        AdminError::UnknownBroker { .. } | AdminError::InvalidRequest(_) => LabError::field(field, error),
        other => other.into(),
    }
}

impl Lab {
    /// `faults` must be the hooks of the server's cluster.
    pub fn new(kafka: KafkaServer, faults: Arc<Faults>, registry: Registry) -> Self {
        Self(Arc::new(Inner {
            kafka,
            faults,
            registry,
            chaos: Chaos::default(),
            starting_rules: Default::default(),
            seeds: Seeds::default(),
            listener_turn: Mutex::new(()),
            build_turns: Semaphore::new(BUILD_TURNS),
            streams: Arc::new(Semaphore::new(MAX_STREAMS)),
        }))
    }

    pub fn kafka(&self) -> &KafkaServer {
        &self.0.kafka
    }

    pub fn cluster(&self) -> &Cluster {
        self.0.kafka.cluster()
    }

    pub fn faults(&self) -> &Faults {
        &self.0.faults
    }

    pub fn registry(&self) -> &Registry {
        &self.0.registry
    }

    /// Waits for a turn at work that takes much memory. Its holder must not wait for an event, or for a second turn.
    pub(crate) async fn build_turn(&self) -> SemaphorePermit<'_> {
        self.0.build_turns.acquire().await.expect("the semaphore is never closed")
    }

    /// Returns `None` if as many listings as may be are being streamed.
    pub(crate) fn stream_permit(&self) -> Option<OwnedSemaphorePermit> {
        self.0.streams.clone().try_acquire_owned().ok()
    }

    pub(crate) fn seeds(&self) -> &Seeds {
        &self.0.seeds
    }

    pub fn partition(&self, topic: &str, partition: i32) -> Result<Arc<Partition>, LabError> {
        self.cluster().partition(topic, partition).map_err(|_| {
            let partitions = self.cluster().topic(topic).map(|topic| topic.partitions.len());
            LabError::UnknownPartition { topic: topic.into(), partition, partitions }
        })
    }

    /// Every topic but those of the broker and the registry, in order of name.
    pub fn user_topics(&self) -> Vec<Arc<Topic>> {
        let mut topics = self.cluster().topics();
        topics.retain(|topic| !topic.is_internal() && ![SCHEMAS_TOPIC, ID_FLOOR_TOPIC].contains(&&*topic.name));
        topics
    }

    /// The registry's subjects, each with its latest schema.
    pub async fn subjects(&self) -> Result<Vec<SubjectSummary>, LabError> {
        // Asking the registry would create its topic, and looking must change nothing.
        if self.cluster().topic(SCHEMAS_TOPIC).is_none() {
            return Ok(Vec::new());
        }
        self.registry().subjects().await.map_err(|error| LabError::Failed(format!("the registry failed: {error}")))
    }

    pub(crate) fn stopped_brokers(&self) -> Vec<BrokerId> {
        let brokers = self.cluster().broker_ids();
        brokers.filter(|&broker| !self.cluster().is_up(broker)).collect()
    }

    pub(crate) fn chaos(&self) -> &Chaos {
        &self.0.chaos
    }

    pub(crate) fn starting_rules(&self) -> Vec<Rule> {
        self.0.starting_rules.lock().clone()
    }

    pub(crate) fn writable(&self, topic: &str, partition: i32) -> Result<Arc<Partition>, LabError> {
        let partition = self.partition(topic, partition)?;
        partition.check_writable()?;
        Ok(partition)
    }

    /// Sets a rule, and returns its id.
    pub fn add_fault(&self, rule: Rule) -> Result<u64, LabError> {
        if let Some(broker) = rule.broker {
            self.cluster().check_broker(broker).map_err(blame("broker"))?;
        }
        self.faults().add(rule)
    }

    /// Sets a rule that belongs to a fresh start, and so is set again by every reset.
    pub fn add_starting_fault(&self, rule: Rule) -> Result<u64, LabError> {
        let id = self.add_fault(rule.clone())?;
        self.0.starting_rules.lock().push(rule);
        Ok(id)
    }

    /// Moves the log start up to `before` (-1: the high watermark), whatever the cleanup policy, and returns the start.
    pub async fn truncate(&self, topic: &str, partition: i32, before: i64) -> Result<i64, LabError> {
        let (partition, before) = (self.writable(topic, partition)?, (before != -1).then_some(KafkaOffset(before)));
        let start = partition.delete_records(before, Access::default(), true).await;
        Ok(start.map_err(|error| LabError::from(error).about_offset("before"))?.0)
    }

    /// Rolls the segment and compacts now.
    pub async fn compact(&self, topic: &str, partition: i32) -> Result<(), LabError> {
        Ok(self.cluster().compact(self.partition(topic, partition)?).await?)
    }

    /// Elects `broker` in a new epoch. With `lose_from`, the batch that holds that offset and all after it are lost.
    pub async fn move_leader(
        &self,
        topic: &str,
        partition: i32,
        broker: BrokerId,
        lose_from: Option<i64>,
    ) -> Result<Leader, LabError> {
        let moved = self.cluster().move_leader(self.partition(topic, partition)?, broker, lose_from.map(KafkaOffset));
        moved.await.map_err(|error| blame("broker")(error).about_offset("lose_from"))
    }

    /// Stops the high watermark as a slow replica would, or frees it. Returns where it stands.
    pub fn hold_watermark(&self, topic: &str, partition: i32, hold: bool) -> Result<i64, LabError> {
        let partition = self.partition(topic, partition)?;
        partition.hold_watermark(hold);
        Ok(partition.bounds().high_watermark.0)
    }

    pub async fn stop_broker(&self, broker: BrokerId) -> Result<(), LabError> {
        self.with_listeners(move |lab| async move { Ok(lab.kafka().stop_broker(broker).await?) }).await
    }

    pub async fn start_broker(&self, broker: BrokerId) -> Result<(), LabError> {
        self.with_listeners(move |lab| async move { Ok(lab.kafka().start_broker(broker).await?) }).await
    }

    /// Moves the coordinator of every group and transaction.
    pub async fn move_coordinator(&self, broker: BrokerId) -> Result<(), LabError> {
        self.cluster().move_coordinator(broker).await.map_err(blame("broker"))
    }

    /// Returns the broker's time, once everything that fell due has run.
    pub async fn advance_clock(&self, ms: u64) -> Result<i64, LabError> {
        self.cluster().advance_clock(ms).await.map_err(blame("ms"))?;
        Ok(self.cluster().clock().now_ms())
    }

    /// Runs `work` alone, and to its end even if the caller leaves: half of it would leave ports closed.
    pub(crate) async fn with_listeners<F>(&self, work: impl FnOnce(Self) -> F) -> Result<(), LabError>
    where
        F: Future<Output = Result<(), LabError>> + Send + 'static,
    {
        let (lab, work, (done, outcome)) = (self.clone(), work(self.clone()), oneshot::channel());
        self.cluster().spawn(async move {
            let _turn = lab.0.listener_turn.lock().await;
            let _ = done.send(work.await);
        });
        outcome.await.unwrap_or_else(|_| Err(LabError::Failed("the broker is shutting down".into())))
    }
}
