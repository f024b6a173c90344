//! A registry's state from one start or reset to the next, and the shared task that keeps it current.
//!
//! Nothing runs while no request waits. Each request is answered from a read of the log that began after it arrived,
//! so it sees every write acknowledged before it, by any registry. Requests that wait together share that read.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use crate::config::TruncationPolicy;
use crate::error::{Code, RegistryError, Result};
use crate::floor::{Floor, KnownIds};
use crate::ids::HighestIds;
use crate::log::{Log, LogError, SCHEMAS_TOPIC};
use crate::metrics::Metrics;
use crate::parser::Parser;
use crate::reader::{self, Outcome, SharedReplica};
use crate::replica::Replica;
use crate::topic_check::TopicProblem;

/// How many requests may occupy blocking threads at once.
const MAX_BLOCKING_JOBS: usize = 8;
/// How long a writer that has lost a race is given to write again.
const RETRY_AFTER_RACE: Duration = Duration::from_secs(5);

type Waiter = oneshot::Sender<Result<SharedReplica>>;

pub(crate) struct Session {
    pub log: Arc<Log>,
    pub policy: TruncationPolicy,
    pub metrics: Metrics,
    pub known_ids: KnownIds,
    pub floor: tokio::sync::Mutex<Floor>,
    /// What was wrong with the topic when it was last checked.
    pub topic_problem: Mutex<Option<TopicProblem>>,
    /// This registry's writes take turns, so that only other registries can beat them.
    pub write_turn: tokio::sync::Mutex<()>,
    parser: Parser,
    jobs: Arc<Semaphore>,
    /// `None` until a replay has succeeded.
    replica: Mutex<Option<SharedReplica>>,
    /// Who waits for the next read of the log; `None` while no task is reading.
    waiters: Mutex<Option<Vec<Waiter>>>,
    /// The log start of the last truncation warning.
    warned_start: AtomicI64,
    /// How many subjects the last warning of void records counted.
    warned_void_subjects: AtomicUsize,
    void_subjects_since: Mutex<Option<Instant>>,
    /// The highest ids that a read has tried to put under the floor.
    floored_ids: Mutex<HighestIds>,
    leaves_floor_alone: AtomicBool,
    ended: CancellationToken,
}

impl Session {
    pub fn new(log: Arc<Log>, policy: TruncationPolicy, known_ids: KnownIds) -> Arc<Self> {
        Arc::new(Self {
            log,
            policy,
            metrics: Metrics::default(),
            floor: tokio::sync::Mutex::new(Floor::new(Arc::clone(&known_ids))),
            known_ids,
            topic_problem: Mutex::default(),
            write_turn: tokio::sync::Mutex::default(),
            parser: Parser::default(),
            jobs: Arc::new(Semaphore::new(MAX_BLOCKING_JOBS)),
            replica: Mutex::default(),
            waiters: Mutex::default(),
            warned_start: AtomicI64::new(0),
            warned_void_subjects: AtomicUsize::new(0),
            void_subjects_since: Mutex::default(),
            floored_ids: Mutex::default(),
            leaves_floor_alone: AtomicBool::new(false),
            ended: CancellationToken::new(),
        })
    }

    /// Stops the session's tasks and fails the requests that wait for them.
    pub fn end(&self) {
        self.ended.cancel();
    }

    pub fn has_replayed(&self) -> bool {
        self.replica.lock().is_some()
    }

    /// The replica as the last read of the log left it.
    pub fn replayed(&self) -> Option<SharedReplica> {
        self.replica.lock().clone()
    }

    /// Keeps reads from writing to the id floor.
    pub fn leave_floor_alone(&self) {
        self.leaves_floor_alone.store(true, Relaxed);
    }

    /// Starts `work` in a task that outlives its caller but not the session.
    pub fn detach<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let task = tokio::spawn(self.ended.clone().run_until_cancelled_owned(work));
        async { task.await.ok().flatten().unwrap_or_else(|| Err(RegistryError::stopped())) }
    }

    /// Runs `job` on the current state.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&Replica, &Parser) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let replica = self.sync().await?.read_owned().await;
        self.require_servable(&replica)?;
        self.compute(replica, job).await
    }

    /// Refuses to serve part of a topic, or of a history if the truncation policy says so.
    pub fn require_servable(&self, replica: &Replica) -> Result<()> {
        if let Some(problem @ TopicProblem::Partitions(_)) = *self.topic_problem.lock() {
            return Err(problem.into());
        }
        if replica.is_whole() || self.policy == TruncationPolicy::Warn {
            return Ok(());
        }
        Err(Code::HistoryCut.because(format!(
            "{SCHEMAS_TOPIC} was truncated and now starts at offset {}, so the registry's history is cut, and \
             schema.registry.on.truncation is refuse. GET /status shows what is affected; \
             POST /admin/checkpoint?force=true accepts the loss",
            replica.cursor.start
        )))
    }

    /// Runs `job` off the async workers: it may parse schemas or walk the whole state.
    pub async fn compute<T: Send + 'static>(
        self: &Arc<Self>,
        replica: OwnedRwLockReadGuard<Replica>,
        job: impl FnOnce(&Replica, &Parser) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = Arc::clone(&self.jobs).acquire_owned().await;
        let session = Arc::clone(self);
        let outcome = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            job(&replica, &session.parser)
        });
        outcome.await.unwrap_or_else(|error| Err(Code::Store.because(format!("The request failed: {error}"))))
    }

    /// Asks for a read of the log at once, and resolves to the replica when that is done.
    pub fn sync(self: &Arc<Self>) -> impl Future<Output = Result<SharedReplica>> + use<> {
        let (waiter, outcome) = oneshot::channel();
        let first = {
            let mut waiters = self.waiters.lock();
            let first = waiters.is_none();
            waiters.get_or_insert_default().push(waiter);
            first
        };
        if first {
            drop(self.detach(SyncTask { session: Arc::clone(self), finished: false }.run()));
        }
        async { outcome.await.unwrap_or_else(|_| Err(RegistryError::stopped())) }
    }

    async fn refresh(&self) -> Result<SharedReplica> {
        let replica = self.read_log().await;
        let replica = replica.map_err(|error| RegistryError::from_log(&format!("read {SCHEMAS_TOPIC}"), &error))?;
        let is_replay = !self.has_replayed();
        if is_replay || self.topic_problem.lock().is_some() {
            self.check_topic().await?;
        }
        *self.replica.lock() = Some(Arc::clone(&replica));
        let risen_ids = {
            let replica = replica.read().await;
            self.warn_of_truncation(&replica);
            self.warn_of_void_subjects(&replica, is_replay);
            self.metrics.observe(&replica);
            let highest = &replica.state.ids.highest;
            self.floored_ids.lock().raise_to(highest).then(|| highest.clone())
        };
        if let Some(ids) = risen_ids
            && !self.leaves_floor_alone.load(Relaxed)
        {
            self.raise_floor(&ids).await;
        }
        Ok(replica)
    }

    async fn read_log(&self) -> Result<SharedReplica, LogError> {
        let known = self.replica.lock().clone();
        if let Some(replica) = known {
            if reader::catch_up(&self.log, &replica).await? == Outcome::Current {
                return self.without_missed_deletions(replica).await;
            }
            tracing::warn!("{SCHEMAS_TOPIC} was deleted or lost its latest records; replaying it");
            *self.replica.lock() = None;
            self.warned_start.store(0, Relaxed);
        }
        self.metrics.replays.increment();
        reader::replay(&self.log).await.inspect_err(|_| self.metrics.replay_failures.increment())
    }

    /// An idle registry can fall further behind than tombstones are kept. After a gap it therefore rebuilds its state
    /// from the log, unless it knows more than the log does.
    async fn without_missed_deletions(&self, replica: SharedReplica) -> Result<SharedReplica, LogError> {
        let in_doubt = |replica: &Replica| replica.may_have_missed_tombstones && replica.log_is_whole();
        if !in_doubt(&*replica.read().await) {
            return Ok(replica);
        }
        self.metrics.rebuilds.increment();
        let rebuilt = reader::replay(&self.log).await?;
        let is_whole = rebuilt.read().await.is_whole();
        Ok(if is_whole { rebuilt } else { replica })
    }

    fn warn_of_truncation(&self, replica: &Replica) {
        let start = replica.cursor.start;
        if replica.log_is_whole() || self.warned_start.fetch_max(start, Relaxed) >= start {
            return;
        }
        let consequence = match (replica.is_whole(), self.policy) {
            (true, _) => "earlier records survive only in memory until POST /admin/checkpoint",
            (false, TruncationPolicy::Warn) => "serving what is left",
            (false, TruncationPolicy::Refuse) => "refusing requests",
        };
        tracing::warn!("{SCHEMAS_TOPIC} is truncated and starts at offset {start}: {consequence}");
    }

    /// One such subject, seen while catching up, is usually a lost race whose writer is about to try again.
    fn warn_of_void_subjects(&self, replica: &Replica, is_replay: bool) {
        let count = replica.void_subjects.len();
        let mut since = self.void_subjects_since.lock();
        if count == 0 {
            *since = None;
            return;
        }
        let has_lasted = since.get_or_insert_with(Instant::now).elapsed() > RETRY_AFTER_RACE;
        if (is_replay || has_lasted || count > 1) && self.warned_void_subjects.fetch_max(count, Relaxed) < count {
            tracing::warn!(
                "{SCHEMAS_TOPIC} has void records of subjects that are not served (GET /status names them: {count} in \
                 all). That passes after a race between registries; a backup must be restored into a new, empty topic"
            );
        }
    }

    /// Covers ids from other writers of the topic. Reads go on if this fails; each write insists on it.
    async fn raise_floor(&self, ids: &HighestIds) {
        if let Err(error) = self.floor.lock().await.confirm(&self.log, ids).await {
            tracing::warn!("could not record which schema ids are taken: {:?}", error.to_string());
        }
    }
}

/// Reads the log for as long as anyone waits.
struct SyncTask {
    session: Arc<Session>,
    finished: bool,
}

impl SyncTask {
    async fn run(mut self) -> Result<()> {
        while let Some(mut waiters) = self.next_waiters() {
            let outcome = self.session.refresh().await;
            if outcome.is_err() {
                // Those who arrived meanwhile share the failure, rather than each batch failing in its turn.
                waiters.extend(self.session.waiters.lock().replace(Vec::new()).unwrap_or_default());
            }
            waiters.into_iter().for_each(|waiter| _ = waiter.send(outcome.clone()));
        }
        Ok(())
    }

    fn next_waiters(&mut self) -> Option<Vec<Waiter>> {
        let mut waiters = self.session.waiters.lock();
        let next = waiters.take().filter(|next| !next.is_empty());
        self.finished = next.is_none();
        *waiters = next.as_ref().map(|_| Vec::new());
        next
    }
}

impl Drop for SyncTask {
    /// A task that was cancelled must not leave requests waiting for it.
    fn drop(&mut self) {
        if !self.finished {
            self.session.waiters.lock().take();
        }
    }
}
