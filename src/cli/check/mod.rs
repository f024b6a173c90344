//! `lowmark check`.

mod console;
mod file;
mod flags;

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::ExitCode;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, ensure};
use clap::Args;
use futures_util::{Stream, StreamExt};
use lowmark_cluster::text::printable_lines;
use lowmark_scenario::check::{self, Exploration, Trial, TrialReport, Verdict};
use lowmark_scenario::report::junit_suite;
use serde_json::json;

pub use flags::Check;

use super::Outcome;
use super::broker_flags::raise_open_file_limit;
use super::signals::{StopSignals, local_runtime};
use console::Console;

const DEFAULT_PAIRS: u16 = 12;
const COULD_NOT_CHECK: u8 = 2;

/// Run a command for `lowmark check`, and kill all that it started when stdin ends
#[derive(Args)]
pub struct Keep {
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Keep {
    pub fn run(self) -> ExitCode {
        check::keep(&self.command[0], &self.command[1..])
    }
}

/// The words after `check`, as they were typed.
fn own_arguments() -> Vec<OsString> {
    std::env::args_os().skip(1).skip_while(|word| word != "check").skip(1).collect()
}

async fn print_as_they_end(
    console: &Console,
    outcomes: impl Stream<Item = TrialReport>,
    total: usize,
) -> Outcome<Vec<TrialReport>> {
    let mut outcomes = pin!(outcomes);
    let mut reports = Vec::new();
    loop {
        console.progress(&format!("{} of {total} trials are done", reports.len()));
        let Some(report) = outcomes.next().await else { return Ok(reports) };
        console.report(&report)?;
        reports.push(report);
    }
}

fn widest_name(trials: &[Trial]) -> usize {
    trials.iter().map(|trial| trial.name().len()).max().unwrap_or(0)
}

impl Check {
    pub fn run(self) -> ExitCode {
        let arguments = own_arguments();
        let outcome = self.load(&arguments).and_then(|(flags, directory)| {
            let mut console = Console::new(flags.broker.json, &arguments);
            let outcome = flags.run_until_stopped(directory, &mut console);
            console.progress("");
            outcome
        });
        outcome.unwrap_or_else(|error| {
            eprintln!("error: {}", printable_lines(&format!("{error:#}")));
            ExitCode::from(COULD_NOT_CHECK)
        })
    }

    /// The flags with those of the file, and the folder in which the service starts.
    fn load(self, arguments: &[OsString]) -> Outcome<(Self, PathBuf)> {
        let Some(path) = &self.file else { return Ok((self, ".".into())) };
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let directory = if self.command.is_empty() { folder } else { Path::new(".") };
        Ok((file::load(path, folder, arguments)?, directory.into()))
    }

    fn run_until_stopped(self, directory: PathBuf, console: &mut Console) -> Outcome {
        let trials = self.trials()?;
        if self.list {
            return self.print_list(&trials, console);
        }
        raise_open_file_limit();
        let runtime = local_runtime()?;
        let mut signals = StopSignals::catch(&runtime)?;
        runtime.block_on(async {
            tokio::select! {
                outcome = self.run_trials(trials, directory, console) => outcome,
                signal = signals.next() => Ok(ExitCode::from(128 + signal.as_raw() as u8)),
            }
        })
    }

    fn print_list(&self, trials: &[Trial], console: &Console) -> Outcome {
        let width = widest_name(trials);
        for trial in trials {
            if self.broker.json {
                console.say(json!({ "trial": trial.name(), "about": trial.story() }))?;
            } else {
                console.say(format!("{:width$}  {}", trial.name(), trial.story()))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    fn exploration(&self) -> Outcome<Option<Exploration>> {
        if !self.explore {
            ensure!(self.explore_seed.is_none() && self.pairs.is_none(), "--explore-seed and --pairs need --explore");
            return Ok(None);
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        Ok(Some(Exploration {
            seed: self.explore_seed.unwrap_or(now),
            pairs: self.pairs.unwrap_or(DEFAULT_PAIRS).into(),
        }))
    }

    async fn run_trials(self, trials: Vec<Trial>, directory: PathBuf, console: &mut Console) -> Outcome {
        let began = Instant::now();
        let exploration = self.exploration()?;
        let rounds =
            trials.iter().map(Trial::rounds).chain(exploration.map(|_| Exploration::ROUNDS)).max().unwrap_or(0);
        let (junit, skipped) = (self.junit.clone(), self.skip.clone());
        let options = self.options(directory)?;
        let create = |path: PathBuf| File::create(&path).with_context(|| format!("cannot write {path:?}"));
        let junit = junit.map(create).transpose()?;

        console.progress("running the service twice with no fault, to see what each input leads to");
        let check = check::Check::prepare(options, rounds).await?;
        console.name_width = widest_name(&trials);
        let mut reports = print_as_they_end(console, check.run_all(&trials), trials.len()).await?;
        if let Some(exploration) = exploration {
            let mut trials = check.exploring_trials(exploration);
            trials.retain(|trial| !skipped.iter().any(|name| trial.includes(name)));
            console.note(&format!("exploring with --explore-seed {}", exploration.seed))?;
            console.name_width = widest_name(&trials);
            reports.extend(print_as_they_end(console, check.explore(&trials), trials.len()).await?);
        }

        console.conclude(&reports, &check.notes(), began.elapsed())?;
        if let Some(mut file) = junit {
            let cases: Vec<_> = reports.iter().map(|report| console.test_case(report)).collect();
            let xml = junit_suite("lowmark check", &cases, began.elapsed());
            file.write_all(xml.as_bytes()).context("cannot write the JUnit file")?;
        }
        if reports.iter().any(|report| report.finding().is_some()) {
            return Ok(ExitCode::FAILURE);
        }
        match reports.iter().find(|report| matches!(report.verdict, Verdict::Error(_))) {
            Some(report) => anyhow::bail!("{} {}", report.trial, report.verdict.reason()),
            None => Ok(ExitCode::SUCCESS),
        }
    }
}
