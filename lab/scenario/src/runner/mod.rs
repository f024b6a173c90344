//! Running scenarios side by side, each with a broker and a client of its own.

mod client;
mod faults;
mod patience;
mod play;
mod snapshot;
mod stage;
mod timeline;

use std::ffi::OsString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::{Stream, StreamExt};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use client::Client;
pub(crate) use play::{Play, Stop};
pub(crate) use stage::create_topic;
pub use stage::{BrokerSetup, Stage};

use crate::report::Report;
use crate::scenario::Scenario;

pub struct Options {
    /// This is the client program, with its arguments.
    pub command: Vec<OsString>,
    /// A client may make no progress for this long, on a machine that is not busy.
    pub patience: Duration,
    /// This many scenarios run at once.
    pub jobs: usize,
    pub launch: Box<Launch>,
}

/// Starts a fresh broker.
type Launch = dyn Fn(&BrokerSetup) -> Result<Stage, String> + Send + Sync;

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
        let began = Instant::now();
        let stage = Stage::set_up(&self.options.launch, scenario).await?;
        let mut play = Play::new(&self.options, scenario, &stage, turn);
        let verdict = play.run().await;
        let duration = began.elapsed();
        let (timeline, clients) = play.finish();
        let client_output = join_all(clients.into_iter().map(Client::terminate)).await.concat();
        let _ = tokio::task::spawn_blocking(move || drop(stage)).await;
        Ok(Report {
            scenario: scenario.name.clone(),
            seed: scenario.seed,
            verdict: verdict?,
            duration,
            timeline,
            client_output,
            repeat: String::new(),
        })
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
