//! The whole broker on a simulated disk.
//!
//! A schedule is a seeded workload with one kind of fault at one I/O step. Whatever was acknowledged must hold after it,
//! and the one operation that it interrupted must have happened wholly or not at all. The start that follows is itself
//! cut short, the workload then goes on, and a last power loss ends it. The broker's threads are real, so a seed fixes
//! the workload and the fault, but not the order of the I/O steps.

mod client;
mod model;
mod share;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use lowmark::Broker;
use lowmark_storage::{Fault, SimDisk};
use tokio::time::timeout;

use client::Client;
use model::{Operation, State};

/// It is relative, and its parent is missing, as the data folders that are hardest to make durable are.
const DATA_DIR: &str = "new/folder";
const OPERATIONS: usize = 16;
/// A workload takes about this many I/O steps.
const STEPS: u64 = 220;
/// How long an operation may take on a sound disk.
const PATIENCE: Duration = Duration::from_secs(60);
/// An operation that is not answered this soon after the fault counts as interrupted, which is always safe to assume.
const PATIENCE_AFTER_FAULT: Duration = Duration::from_millis(20);

/// Takes something out of the disk, to prove that the simulation notices.
type Sabotage = fn(&SimDisk);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    PowerLoss,
    Kill,
    DiskFull,
    FailedSync,
}

struct Schedule {
    random: Rng,
    disk: SimDisk,
    state: State,
    /// The state if the interrupted operation has happened.
    in_doubt: Option<State>,
    history: Vec<String>,
}

/// Returns a little after the disk's fault has struck.
async fn struck(disk: &SimDisk) {
    while !disk.has_struck() {
        tokio::time::sleep(PATIENCE_AFTER_FAULT).await;
    }
    tokio::time::sleep(PATIENCE_AFTER_FAULT).await;
}

impl Schedule {
    fn start(&self) -> Result<Broker> {
        let builder = Broker::builder().data_dir(DATA_DIR).disk(Arc::new(self.disk.clone()));
        Ok(builder.set("auto.create.topics.enable", false).start()?)
    }

    fn kill(&self, broker: Broker) {
        self.disk.fail_after(0, Fault::Halt);
        drop(broker);
        self.disk.repair();
    }

    /// Runs up to `count` operations, and returns the one that failed, if it was answered.
    async fn work(&mut self, broker: &Broker, count: usize) -> Result<Option<Operation>> {
        let mut client = Client::connect(broker).await;
        for _ in 0..count {
            let operation = Operation::draw(&mut self.random, &self.state);
            let next = self.state.after(&operation);
            let outcome = tokio::select! {
                outcome = timeout(PATIENCE, client.run(&operation)) => Some(outcome.context("no answer")?),
                () = struck(&self.disk) => None,
            };
            self.history.push(format!(
                "{operation:?}: {:?}",
                outcome.as_ref().map(|one| one.as_ref().map_err(|error| error.to_string()))
            ));
            if matches!(outcome, Some(Ok(()))) {
                self.state = next;
                continue;
            }
            ensure!(self.disk.has_struck(), "an operation failed on a sound disk");
            self.in_doubt = Some(next);
            return Ok(outcome.map(|_| operation));
        }
        Ok(None)
    }

    async fn check(&mut self, broker: &Broker) -> Result<()> {
        let seen = timeout(PATIENCE, Client::connect(broker).await.observe()).await.context("no answer")??;
        let in_doubt = self.in_doubt.take();
        let expected = &self.state;
        ensure!(
            seen == *expected || in_doubt.as_ref() == Some(&seen),
            "saw {seen:?}, not {expected:?} or {in_doubt:?}"
        );
        self.state = seen;
        Ok(())
    }

    /// Runs the first broker into the mishap.
    async fn suffer(&mut self, mishap: Mishap) -> Result<()> {
        let steps = self.random.u64(1..12);
        let fault = match mishap {
            Mishap::PowerLoss | Mishap::Kill => Fault::Halt,
            Mishap::DiskFull if self.random.bool() => Fault::Full { steps },
            Mishap::DiskFull => Fault::FullButForReserve { steps },
            Mishap::FailedSync => Fault::FailedSync,
        };
        self.disk.fail_after(self.random.u64(..STEPS), fault);
        let broker = match self.start() {
            Err(_) if self.disk.has_struck() => return Ok(()),
            started => started?,
        };
        let refused = self.work(&broker, OPERATIONS).await?;
        // A refusal for lack of space must leave the running broker sound. A transaction's markers wait for a timer.
        let has_transacted = self.history.iter().any(|line| line.starts_with("Transaction"));
        if mishap == Mishap::DiskFull && refused.is_some() && !has_transacted {
            self.disk.repair();
            self.history.push("space is back".into());
            self.check(&broker).await?;
        }
        self.kill(broker);
        Ok(())
    }

    async fn run(&mut self, mishap: Mishap) -> Result<()> {
        self.suffer(mishap).await?;
        self.disk.repair();
        let loses_power = matches!(mishap, Mishap::PowerLoss | Mishap::FailedSync);
        if loses_power {
            self.disk.lose_power();
        }

        self.history.push("a start is cut short".into());
        self.disk.fail_after(self.random.u64(..30), Fault::Halt);
        if let Ok(broker) = self.start() {
            self.kill(broker);
        }
        self.disk.repair();
        if loses_power {
            self.disk.lose_power();
        }

        for count in [self.random.usize(..OPERATIONS / 2), 0] {
            self.history.push("a start".into());
            let broker = self.start()?;
            self.check(&broker).await?;
            self.work(&broker, count).await?;
            self.kill(broker);
            self.disk.lose_power();
        }
        Ok(())
    }
}

/// Returns the first broken promise, with all that led to it.
async fn simulate(seeds: std::ops::Range<u64>, sabotage: Sabotage) -> Result<()> {
    for seed in seeds {
        let mishap = [Mishap::PowerLoss, Mishap::Kill, Mishap::DiskFull, Mishap::FailedSync][seed as usize % 4];
        let disk = SimDisk::new(seed);
        sabotage(&disk);
        let mut schedule = Schedule {
            random: Rng::with_seed(seed),
            disk,
            state: State::default(),
            in_doubt: None,
            history: Vec::new(),
        };
        let outcome = schedule.run(mishap).await;
        outcome.with_context(|| format!("seed {seed}, {mishap:?}:\n{}", schedule.history.join("\n")))?;
    }
    Ok(())
}

fn number_from_env(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

#[tokio::test]
async fn no_fault_loses_what_was_acknowledged_or_leaves_half_a_change() -> Result<()> {
    let first = number_from_env("LOWMARK_CRASH_FIRST_SEED", 0);
    simulate(first..first + number_from_env("LOWMARK_CRASH_SCHEDULES", 100), |_| {}).await
}

fn is_topic_folder(path: &Path) -> bool {
    path.parent().is_some_and(|parent| parent.ends_with("topics"))
}

fn is_unfinished(path: &Path) -> bool {
    path.to_string_lossy().ends_with('~')
}

#[tokio::test]
async fn the_simulation_fails_when_a_sync_or_a_step_is_taken_out() {
    let sabotages: [(&str, Sabotage); 10] = [
        ("the sync of the current folder", |disk| disk.ignore_syncs(|path| path == ".")),
        ("the sync of the data folder", |disk| disk.ignore_syncs(|path| path == DATA_DIR)),
        ("the sync of the topics' folder", |disk| disk.ignore_syncs(|path| path.ends_with("topics"))),
        ("the sync of a new topic's folder", |disk| {
            disk.ignore_syncs(|path| is_topic_folder(path) && is_unfinished(path))
        }),
        ("the sync of a topic's folder", |disk| {
            disk.ignore_syncs(|path| is_topic_folder(path) && !is_unfinished(path))
        }),
        ("the sync of cluster.meta", |disk| disk.ignore_syncs(|path| path.ends_with("cluster.meta~"))),
        ("the sync of a new topic.meta", |disk| disk.ignore_syncs(|path| path.ends_with("topic.meta"))),
        ("the sync of a changed topic.meta", |disk| disk.ignore_syncs(|path| path.ends_with("topic.meta~"))),
        ("the syncs of committed offsets", |disk| {
            disk.ignore_syncs(|path| path.to_string_lossy().contains("__consumer_offsets"));
        }),
        ("setting a reset's topics aside", |disk| {
            disk.ignore_renames(|path| is_topic_folder(path) && !is_unfinished(path))
        }),
    ];
    for (missing, sabotage) in sabotages {
        assert!(simulate(0..500, sabotage).await.is_err(), "nothing was lost without {missing}");
    }
}
