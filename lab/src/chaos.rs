//! Chaos: leader moves, coordinator moves and lost replies, drawn from a seed.
//!
//! A correct client survives every step. The seed fixes the steps for a given cluster, but not where each falls among a
//! client's requests.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use lowmark_cluster::BrokerId;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{Lab, LabError, Rule};

const DEFAULT_INTERVAL: Duration = Duration::from_millis(250);
/// The status keeps the latest so many steps.
const KEPT_STEPS: usize = 1000;
const LOSABLE_REPLIES: [&str; 5] = ["Produce", "Fetch", "OffsetCommit", "TxnOffsetCommit", "EndTxn"];

#[derive(Clone, Copy, Debug, Default)]
pub struct ChaosOptions {
    /// Without one, a seed is drawn, and the status gives it.
    pub seed: Option<u32>,
    /// The time between steps.
    pub interval: Option<Duration>,
    /// Without a count, it goes on until it is stopped.
    pub steps: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ChaosStatus {
    pub seed: u32,
    pub running: bool,
    /// What it has done, oldest first.
    pub steps: VecDeque<String>,
}

/// The latest run since the start or the last reset.
#[derive(Default)]
pub(crate) struct Chaos(Mutex<Option<Arc<Run>>>);

struct Run {
    status: Mutex<ChaosStatus>,
    stop: CancellationToken,
    ended: CancellationToken,
}

struct Player {
    lab: Lab,
    random: Rng,
    /// The latest rule for each API.
    rules: HashMap<&'static str, u64>,
}

impl Chaos {
    pub fn forget(&self) {
        *self.0.lock() = None;
    }
}

impl Lab {
    /// Takes a step now, and then one at every interval.
    pub fn start_chaos(&self, options: ChaosOptions) -> Result<ChaosStatus, LabError> {
        let interval = options.interval.unwrap_or(DEFAULT_INTERVAL);
        if interval < Duration::from_millis(1) {
            return Err(LabError::field("interval_ms", "must be 1 or more"));
        }
        if options.steps == Some(0) {
            return Err(LabError::field("steps", "must be 1 or more; leave it out to go on until stopped"));
        }
        let mut latest = self.chaos().0.lock();
        if latest.as_ref().is_some_and(|run| run.status.lock().running) {
            return Err(LabError::Conflict("chaos is running already; stop it first".into()));
        }
        let seed = options.seed.unwrap_or_else(|| fastrand::u32(..));
        let status = ChaosStatus { seed, running: true, steps: VecDeque::new() };
        let run = Arc::new(Run {
            status: Mutex::new(status.clone()),
            stop: CancellationToken::new(),
            ended: CancellationToken::new(),
        });
        *latest = Some(run.clone());
        tracing::info!("chaos begins, with seed {seed}");
        let player = Player { lab: self.clone(), random: Rng::with_seed(seed.into()), rules: HashMap::new() };
        self.cluster().spawn(player.play(run, options.steps.unwrap_or(u64::MAX), interval));
        Ok(status)
    }

    pub fn chaos_status(&self) -> Option<ChaosStatus> {
        self.chaos().0.lock().as_ref().map(|run| run.status.lock().clone())
    }

    /// Returns once the last step is over, and its rules are removed. Leaders stay where they are.
    pub async fn stop_chaos(&self) -> Option<ChaosStatus> {
        let run = self.chaos().0.lock().clone()?;
        run.stop.cancel();
        run.ended.cancelled().await;
        Some(run.status.lock().clone())
    }
}

impl Player {
    async fn play(mut self, run: Arc<Run>, steps: u64, interval: Duration) {
        let _ended = run.ended.clone().drop_guard();
        for _ in 0..steps {
            let step = self.step().await.unwrap_or_else(|error| format!("skipped a step: {error}"));
            tracing::info!("chaos {step}");
            run.note(step);
            if run.stop.run_until_cancelled(tokio::time::sleep(interval)).await.is_none() {
                break;
            }
        }
        for id in self.rules.into_values() {
            // The test may have removed it.
            let _ = self.lab.faults().remove(id);
        }
        run.status.lock().running = false;
    }

    async fn step(&mut self) -> Result<String, LabError> {
        // Each step has its own generator, so a topic that appears later in one run does not shift the steps after it.
        let mut random = self.random.fork();
        let live: Vec<BrokerId> = self.lab.cluster().membership().live_brokers().collect();
        let topics = self.lab.user_topics();
        match random.u8(..4) {
            0 if live.len() > 1 => {
                let broker = another(&mut random, &live, self.lab.cluster().coordinator());
                self.lab.move_coordinator(broker).await?;
                Ok(format!("moved the coordinator to broker {broker}"))
            }
            1 | 2 if live.len() > 1 && !topics.is_empty() => {
                let topic = &topics[random.usize(..topics.len())];
                let partition = &topic.partitions[random.usize(..topic.partitions.len())];
                let broker = another(&mut random, &live, partition.leader().broker);
                self.lab.move_leader(&topic.name, partition.index(), broker, None).await?;
                Ok(format!("moved the leader of {}/{} to broker {broker}", topic.name, partition.index()))
            }
            _ => self.lose_reply(LOSABLE_REPLIES[random.usize(..LOSABLE_REPLIES.len())]),
        }
    }

    fn lose_reply(&mut self, api: &'static str) -> Result<String, LabError> {
        let rule = Rule::from_json(json!({ "api": api, "action": "lose_reply", "must_fire": false }))?;
        if let Some(earlier) = self.rules.remove(api) {
            let _ = self.lab.faults().remove(earlier);
        }
        self.rules.insert(api, self.lab.add_fault(rule)?);
        Ok(format!("set the next {api} to lose its reply"))
    }
}

impl Run {
    fn note(&self, step: String) {
        let steps = &mut self.status.lock().steps;
        if steps.len() == KEPT_STEPS {
            steps.pop_front();
        }
        steps.push_back(step);
    }
}

/// One of `live`, which holds two or more, other than `current`.
fn another(random: &mut Rng, live: &[BrokerId], current: Option<BrokerId>) -> BrokerId {
    let others: Vec<_> = live.iter().copied().filter(|&broker| Some(broker) != current).collect();
    others[random.usize(..others.len())]
}
