//! Running scenarios side by side, each with a broker and a client of its own.

mod client;
mod patience;
mod play;
mod snapshot;
mod timeline;

use std::ffi::OsString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{Stream, StreamExt};
use lowmark_lab::Lab;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use play::Play;

use crate::report::Report;
use crate::scenario::Scenario;

/// A fresh broker that has the scenario's topic.
pub struct Stage {
    pub lab: Lab,
    pub bootstrap: String,
    /// Dropped when the scenario ends, to stop the broker.
    pub broker: Box<dyn Send + Sync>,
}

pub struct Options {
    /// The client program and its arguments.
    pub command: Vec<OsString>,
    /// How long a client may make no progress, on a machine that is not busy.
    pub patience: Duration,
    /// Scenarios that run at once.
    pub jobs: usize,
    pub launch: Box<Launch>,
}

/// Starts a fresh broker for a scenario.
type Launch = dyn Fn(&Scenario) -> Result<Stage, String> + Send + Sync;

/// A scenario could not be played, through no fault of the client's behaviour.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("cannot start its broker: {0}")]
    Launch(String),
    #[error("cannot run {program:?}")]
    Spawn { program: OsString, source: std::io::Error },
    #[error("line {line}: {cause}")]
    Step { line: usize, cause: String },
}

pub struct Runner {
    options: Options,
    running: Semaphore,
    /// Starting is what costs a client most, so only a few do it at once.
    starting: Semaphore,
}

impl Runner {
    pub fn new(options: Options) -> Arc<Self> {
        let (running, starting) = (Semaphore::new(options.jobs), Semaphore::new(2 * patience::cores()));
        Arc::new(Self { options, running, starting })
    }

    async fn run(&self, scenario: &Scenario) -> Result<Report, RunError> {
        let _running = self.running.acquire().await.expect("the semaphore is never closed");
        let turn = self.starting.acquire().await.expect("the semaphore is never closed");
        let (began, stage) = (Instant::now(), (self.options.launch)(scenario).map_err(RunError::Launch)?);
        let mut play = Play::new(self, scenario, &stage, turn);
        let verdict = play.run().await;
        let (duration, timeline, client) = (began.elapsed(), play.timeline.lines(), play.client.take());
        drop(play);
        let last_words = match client {
            Some(client) => client.terminate().await,
            None => Vec::new(),
        };
        let _ = tokio::task::spawn_blocking(move || drop(stage)).await;
        let (name, seed) = (scenario.name.clone(), scenario.seed);
        Ok(Report { scenario: name, seed, verdict: verdict?, duration, timeline, last_words, repeat: String::new() })
    }

    /// Runs `scenarios` side by side, and yields their reports in the order given. Dropping the stream ends the runs
    /// and kills their clients.
    pub fn run_all(self: &Arc<Self>, scenarios: Vec<Scenario>) -> impl Stream<Item = Result<Report, RunError>> + use<> {
        let (mut tasks, mut outcomes) = (JoinSet::new(), Vec::new());
        for scenario in scenarios {
            let (runner, (sender, outcome)) = (self.clone(), tokio::sync::oneshot::channel());
            tasks.spawn(async move { drop(sender.send(runner.run(&scenario).await)) });
            outcomes.push(outcome);
        }
        futures_util::stream::iter(outcomes).then(move |outcome| {
            let _kept_alive = &tasks;
            async { outcome.await.expect("a scenario's task sends its outcome") }
        })
    }
}
