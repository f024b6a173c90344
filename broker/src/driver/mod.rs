//! The one driver of both coordinators: it joins a pure state machine to its log, the clock and the cluster.
//!
//! Steps run one at a time, and their records are appended before the next begins. No reply leaves before everything
//! written so far is durable. The state is loaded on first use, and again after an append has failed.
//!
//! # Lock order
//!
//! Groups, then transactions, then a partition. TxnOffsetCommit takes all three in that order, and a transactional
//! Produce the last two. Markers are written with no transaction lock held, since the marker of `__consumer_offsets`
//! takes the groups' lock. Nothing waits for the disk under a lock, but for the first load.

mod loaded;
mod routing;

use std::sync::Arc;

use kafka_protocol::ResponseError;
use lowmark_cluster::{Alarm, AlarmReceiver, Cluster, InternalLog, PartitionError, Receipt, Replayed};
use lowmark_groups::DecodeError;
use lowmark_records::{Record as LogRecord, RecordView};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard, oneshot, watch};

pub(crate) use self::loaded::{Loaded, Unconfirmed};
pub(crate) use self::routing::Route;
use self::routing::Router;

/// A replayed record's key, value and header, as the machines decode them.
pub(crate) fn parts_of(record: RecordView<'_>) -> (&[u8], Option<&[u8]>, Option<&[u8]>) {
    (record.key.unwrap_or_default(), record.value, record.headers().next().and_then(|(_, value)| value))
}

/// A coordinator's state, as the driver sees it.
pub(crate) trait Machine: Send + Sync + Sized + 'static {
    /// The internal topic that stores it.
    const TOPIC: &'static str;
    /// What outlives a load, and lets the machine tell the rest of the broker about its steps.
    type Outbox: Clone + Send + Sync;

    /// An empty state, which the log is then replayed into.
    fn new(cluster: &Cluster, outbox: Self::Outbox) -> Self;

    fn replay(&mut self, entry: Replayed<'_>) -> Result<(), DecodeError>;

    /// Ends replay. Timeouts that are not stored count from `now_ms`.
    fn resume(&mut self, now_ms: i64);

    /// Forgets what another broker could not know about the keys that have `moved` to it.
    fn hand_over(&mut self, _moved: impl Fn(&str) -> bool, _now_ms: i64) {}

    /// Takes in what has changed around it, and runs the timeouts that are due.
    fn catch_up(&mut self, cluster: &Cluster, now_ms: i64);

    /// Gives the records of the steps so far to `append`, which returns the last write to the log. If that succeeds,
    /// it passes on the steps' other effects.
    fn flush(
        &mut self,
        append: impl FnOnce(&mut dyn Iterator<Item = LogRecord>) -> Result<Option<Receipt>, PartitionError>,
    ) -> Result<(), PartitionError>;

    fn next_deadline_ms(&self) -> Option<i64>;

    /// Signals for the work that timeouts have left running. An advance of the clock waits for them.
    fn work_in_progress(&mut self) -> Vec<oneshot::Receiver<()>> {
        Vec::new()
    }
}

pub(crate) struct Driver<M: Machine> {
    cluster: Cluster,
    outbox: M::Outbox,
    router: Router,
    alarm: Alarm,
    steps: watch::Sender<()>,
    state: Mutex<State<M>>,
}

struct State<M> {
    /// An empty machine, with the time when it was made. Loading it late gives the same state as loading it then.
    unloaded: Option<(M, i64)>,
    loaded: Option<Loaded<M>>,
    /// Why the last load failed, so that a client's retries do not fill the log.
    load_failure: Option<String>,
}

/// The coordinator's lock, with its state loaded and up to date. A step that changes the state ends in
/// [`Driver::finish`].
pub(crate) type Locked<'a, M> = MappedMutexGuard<'a, Loaded<M>>;

impl<M: Machine> Driver<M> {
    /// Reads nothing yet. Call it once for each cluster and machine.
    pub fn start(cluster: &Cluster, outbox: M::Outbox) -> Arc<Self> {
        let (alarm, receiver) = cluster.clock().alarm();
        let topic_changes = cluster.watch_topics();
        let membership_changes = cluster.watch_membership();
        let unloaded = Some((M::new(cluster, outbox.clone()), cluster.clock().now_ms()));
        let driver = Arc::new(Self {
            cluster: cluster.clone(),
            outbox,
            router: Router::new(cluster),
            alarm,
            steps: watch::Sender::new(()),
            state: Mutex::new(State { unloaded, loaded: None, load_failure: None }),
        });
        cluster.spawn(driver.clone().run_timeouts(receiver));
        cluster.spawn(driver.clone().follow(topic_changes));
        cluster.spawn(driver.clone().follow(membership_changes));
        driver
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn now_ms(&self) -> i64 {
        self.cluster.clock().now_ms()
    }

    /// Wakes after every step.
    pub fn watch(&self) -> watch::Receiver<()> {
        self.steps.subscribe()
    }

    /// Checks that a request has reached its key's coordinator, and that this is ready.
    pub fn check_route(&self, route: Route<'_>) -> Result<(), ResponseError> {
        self.router.check(route)
    }

    pub fn has_log(&self) -> bool {
        InternalLog::existing(&self.cluster, M::TOPIC).is_some()
    }

    /// Runs one step, for a client's request or, without a route, for the broker itself.
    pub async fn step<T>(
        &self,
        route: Option<Route<'_>>,
        action: impl FnOnce(&mut Loaded<M>, i64) -> T,
    ) -> Result<T, ResponseError> {
        let mut locked = self.lock(route).await?;
        let value = action(&mut locked, self.now_ms());
        self.finish(locked, value)?.confirmed().await
    }

    /// Reads the state without creating the log. Without one, it gives the default.
    pub async fn inspect<T: Default>(&self, read: impl FnOnce(&M) -> T) -> Result<T, ResponseError> {
        if !self.has_log() {
            return Ok(T::default());
        }
        let outcome = self.lock_existing().await.map(|locked| locked.unconfirmed(read(&locked.machine)))?;
        outcome.confirmed().await
    }

    /// Takes the lock, first creating the log if there is none.
    pub async fn lock(&self, route: Option<Route<'_>>) -> Result<Locked<'_, M>, ResponseError> {
        let check_route = || route.map_or(Ok(()), |route| self.check_route(route));
        check_route()?;
        if !self.has_log() {
            InternalLog::open(&self.cluster, M::TOPIC).await.map_err(|error| {
                tracing::warn!("cannot create {}: {error}", M::TOPIC);
                ResponseError::CoordinatorNotAvailable
            })?;
        }
        let locked = self.lock_existing().await?;
        check_route()?;
        Ok(locked)
    }

    /// Appends a step's records, and lets go of the lock.
    pub fn finish<T>(&self, mut locked: Locked<'_, M>, value: T) -> Result<Unconfirmed<T>, ResponseError> {
        self.flush(&mut locked)?;
        let _ = self.steps.send(());
        Ok(locked.unconfirmed(value))
    }

    /// Takes the lock, or fails with COORDINATOR_NOT_AVAILABLE if there is no log.
    pub async fn lock_existing(&self) -> Result<Locked<'_, M>, ResponseError> {
        let mut state = self.state.lock().await;
        if let Some(stale) = state.loaded.take_if(|loaded| !loaded.is_usable()) {
            self.router.begin_loading();
            let last_write = stale.unconfirmed(());
            drop(stale);
            // The next replay reads these writes, and must not tell of them while they could still be lost.
            let _ = last_write.confirmed().await;
        }
        let loaded = match state.loaded.take() {
            Some(loaded) => loaded,
            None => self.load(&mut state).await?,
        };
        let mut locked = MutexGuard::map(state, |state| state.loaded.insert(loaded));
        locked.catch_up(&self.cluster);
        self.flush(&mut locked)?;
        Ok(locked)
    }

    async fn load(&self, state: &mut State<M>) -> Result<Loaded<M>, ResponseError> {
        let log = InternalLog::existing(&self.cluster, M::TOPIC).ok_or(ResponseError::CoordinatorNotAvailable)?;
        let fresh = || (M::new(&self.cluster, self.outbox.clone()), self.now_ms());
        let (machine, since_ms) = state.unloaded.take().unwrap_or_else(fresh);
        let outcome = Loaded::replay(&self.cluster, log, machine, since_ms).await;
        let failure = outcome.as_ref().err().map(ToString::to_string);
        if let Some(cause) = &failure
            && state.load_failure != failure
        {
            tracing::error!("cannot load {}, so its coordinator is not available: {cause}", M::TOPIC);
        }
        state.load_failure = failure;
        outcome.or(Err(ResponseError::CoordinatorNotAvailable))
    }

    fn flush(&self, loaded: &mut Loaded<M>) -> Result<(), ResponseError> {
        let flushed = loaded.flush();
        let due_ms = if flushed.is_ok() { loaded.machine.next_deadline_ms() } else { Some(self.now_ms() + RETRY_MS) };
        if let Some(due_ms) = due_ms {
            self.alarm.set(due_ms);
        }
        flushed.map_err(log_error)
    }

    /// Does what a request would do first, without waiting for one.
    pub async fn catch_up(&self) {
        // Without a log there is nothing to do. Any other failure has been logged, and the next request tries again.
        let _ = self.lock_existing().await;
        self.steps.send_replace(());
    }

    async fn run_timeouts(self: Arc<Self>, mut receiver: AlarmReceiver) {
        loop {
            receiver.due().await;
            let work = self.lock_existing().await.map(|mut locked| locked.machine.work_in_progress());
            for done in work.unwrap_or_default() {
                let _ = done.await;
            }
            self.steps.send_replace(());
        }
    }

    async fn follow<T>(self: Arc<Self>, mut changes: watch::Receiver<T>) {
        while changes.changed().await.is_ok() {
            self.catch_up().await;
        }
    }
}

/// How long a write that failed, as on a full disk, waits for its next try.
pub(crate) const RETRY_MS: i64 = 1000;

/// What a client is told when the coordinator's own log fails it.
pub(crate) fn log_error(error: PartitionError) -> ResponseError {
    match error.code() {
        ResponseError::UnknownTopicOrPartition | ResponseError::NotEnoughReplicas => {
            ResponseError::CoordinatorNotAvailable
        }
        ResponseError::NotLeaderOrFollower | ResponseError::KafkaStorageError => ResponseError::NotCoordinator,
        ResponseError::RecordListTooLarge => ResponseError::UnknownServerError,
        other => other,
    }
}
