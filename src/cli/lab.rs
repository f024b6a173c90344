//! `lowmark lab`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, bail};
use clap::{Args, Subcommand, value_parser};
use futures_util::StreamExt;
use lowmark::{Broker, Pace};
use lowmark_cluster::text::printable_lines;
use lowmark_scenario::report::{junit, shell_words, summary};
use lowmark_scenario::{
    BUILT_IN, BrokerSetup, Draft, MAX_FILE_BYTES, Options, Report, Runner, Scenario, Stage, shrink,
};
use serde_json::json;

use super::Outcome;
use super::broker_flags::{EmulationFlags, raise_open_file_limit};
use super::signals::StopSignals;

const DEFAULT_PATIENCE_S: u64 = 15;

#[derive(Subcommand)]
pub enum Lab {
    /// List the built-in scenarios, or check scenario files
    List {
        /// Built-in names or scenario files [default: every built-in]
        #[arg(value_name = "SCENARIO")]
        scenarios: Vec<PathBuf>,
        /// Print one line of JSON per scenario
        #[arg(long)]
        json: bool,
    },
    /// Print a built-in scenario's file, to start your own from
    Show {
        /// A name from `lowmark lab list`
        name: String,
    },
    Run(Run),
    Explore(Explore),
}

/// Run a client program through scenarios, each on a fresh broker; exit 1 if one fails
///
/// The program gets KAFKA_BOOTSTRAP_SERVERS, LAB_ROLE (consume or produce), LAB_TOPIC, LAB_GROUP, LAB_RESET
/// (earliest, latest or none) and LAB_COUNT. A consumer subscribes, reads committed, and prints "PARTITION OFFSET" per
/// record until it is terminated, and "ERROR offset_out_of_range" when its library reports that. A producer sends the
/// values 0 to LAB_COUNT-1, and prints each once it is acknowledged. Given LAB_TRANSACTIONAL_ID, it sends
/// them in transactions of LAB_TRANSACTION_SIZE, and prints them once committed. Exit status 77 skips the scenario.
#[derive(Args)]
#[command(after_help = "Examples:
  lowmark lab run -- python consumer.py
  lowmark lab run unclean-election my-incident.toml --junit lab.xml -- node client.js")]
pub struct Run {
    /// Built-in names or scenario files [default: every built-in]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    client: ClientFlags,
}

/// Run a client program through random scenarios, and shrink the first that fails to a minimal file
#[derive(Args)]
#[command(after_help = "Example:
  lowmark lab explore --seed 1 --runs 100 -- python consumer.py")]
pub struct Explore {
    /// The first scenario's seed; each further one takes the next number [default: from the time]
    #[arg(long, value_parser = value_parser!(u64).range(..=i64::MAX as u64))]
    seed: Option<u64>,
    /// How many scenarios to draw
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u64).range(1..=100_000))]
    runs: u64,
    /// Where to write a failing scenario [default: explore-SEED.toml]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Stop shrinking after this long, and keep the smallest so far
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    shrink_for: u32,
    #[command(flatten)]
    client: ClientFlags,
}

#[derive(Args)]
struct ClientFlags {
    /// Print one line of JSON per scenario, in place of the table
    #[arg(long)]
    json: bool,
    /// Scenarios to run at once
    #[arg(long, value_name = "N", default_value_t = 48, value_parser = value_parser!(u16).range(1..=1024))]
    jobs: u16,
    /// How long a client may make no progress; it gets twice that to start, and longer on a busy machine
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_PATIENCE_S, value_parser = value_parser!(u64).range(1..=86_400))]
    patience: u64,
    #[command(flatten)]
    emulation: EmulationFlags,
    /// The client program and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(known, _)| *known == name).map(|&(_, text)| text)
}

fn suggestion(name: &str) -> String {
    match lowmark_lab::near_name(name, BUILT_IN.iter().map(|&(known, _)| known)) {
        Some(near) => format!("the nearest is {near:?}, and `lowmark lab list` shows them all"),
        None => "`lowmark lab list` shows them all".into(),
    }
}

fn load(source: &Path) -> Outcome<Scenario> {
    let shown = source.to_string_lossy();
    if let Some(text) = built_in(&shown) {
        return Ok(Scenario::parse(&shown, text.as_bytes())?);
    }
    let mut bytes = Vec::new();
    match File::open(source).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            bail!("{shown:?} is neither a file nor a built-in scenario; {}", suggestion(&shown))
        }
        read => read.with_context(|| format!("cannot read {shown:?}"))?,
    };
    let name = source.file_stem().unwrap_or_default().to_string_lossy();
    Scenario::parse(&name, &bytes).map_err(|error| anyhow::anyhow!(printable_lines(&format!("{shown}: {error}"))))
}

/// Each scenario with the word that names it on a command line.
fn load_all(mut sources: Vec<PathBuf>) -> Outcome<(Vec<PathBuf>, Vec<Scenario>)> {
    if sources.is_empty() {
        sources.extend(BUILT_IN.iter().map(|(name, _)| name.into()));
    }
    let scenarios = sources.iter().map(|source| load(source)).collect::<Outcome<_>>()?;
    Ok((sources, scenarios))
}

fn name_width(scenarios: &[Scenario]) -> usize {
    scenarios.iter().map(|scenario| scenario.name.chars().count()).max().unwrap_or(0)
}

fn list(sources: Vec<PathBuf>, as_json: bool) -> Outcome {
    let (_, scenarios) = load_all(sources)?;
    let (width, mut out) = (name_width(&scenarios), io::stdout().lock());
    for scenario in &scenarios {
        let (Scenario { name, about, .. }, role) = (scenario, scenario.role.name());
        if as_json {
            let (reset, steps) = (scenario.reset.name(), scenario.step_texts().collect::<Vec<_>>());
            writeln!(
                out,
                "{}",
                json!({ "scenario": name, "role": role, "reset": reset, "about": about, "steps": steps })
            )?;
        } else {
            writeln!(out, "{}", printable_lines(&format!("{name:width$}  {role:8}  {about}")))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn launch(emulation: EmulationFlags, setup: &BrokerSetup) -> Result<Stage, String> {
    let builder = emulation.apply(Broker::builder()).brokers(setup.brokers);
    let builder = setup.settings.iter().fold(builder, |builder, (key, value)| builder.set(key, value));
    let broker = builder.start().map_err(|error| error.to_string())?;
    let lab = broker.lab().map_err(|error| error.to_string())?;
    Ok(Stage { lab, bootstrap: broker.bootstrap_servers(), broker: Box::new(broker) })
}

/// Runs `work` to its end or to a signal. Either way every client is killed before this returns.
fn until_stopped(work: impl Future<Output = Outcome>) -> Outcome {
    raise_open_file_limit();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let mut signals = StopSignals::catch(&runtime)?;
    runtime.block_on(async {
        let mut hangup = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
        tokio::select! {
            outcome = work => outcome,
            signal = signals.next() => Ok(ExitCode::from(128 + signal.as_raw() as u8)),
            _ = hangup.recv() => Ok(ExitCode::from(129)),
        }
    })
}

/// A reader that has gone must not turn a failed run into a success, as it would for a listing.
fn say(text: impl std::fmt::Display) -> Outcome<()> {
    writeln!(io::stdout(), "{text}").map_err(|error| anyhow::anyhow!("cannot print the results: {error}"))
}

impl ClientFlags {
    fn runner(&self) -> Arc<Runner> {
        let patience = Duration::from_secs(self.patience);
        let emulation = self.emulation;
        let launch = Box::new(move |setup: &BrokerSetup| launch(emulation, setup));
        Runner::new(Options { command: self.command.clone(), patience, jobs: self.jobs.into(), launch })
    }

    fn repeat(&self, source: &Path) -> String {
        let program = std::env::args_os().next().unwrap_or_else(|| "lowmark".into());
        let mut words = vec![program, "lab".into(), "run".into(), source.into()];
        if self.patience != DEFAULT_PATIENCE_S {
            words.push(format!("--patience={}", self.patience).into());
        }
        let EmulationFlags { kafka_version, pace, first_broker_id } = self.emulation;
        if let Some(version) = kafka_version {
            words.push(format!("--kafka-version={version}").into());
        }
        if pace != Pace::default() {
            words.push(format!("--pace={pace}").into());
        }
        if first_broker_id != 0 {
            words.push(format!("--first-broker-id={first_broker_id}").into());
        }
        format!("{} -- {}", shell_words(words), shell_words(&self.command))
    }

    fn print(&self, report: &Report, name_width: usize) -> Outcome<()> {
        if self.json { say(report.to_json()) } else { say(report.table_row(name_width)) }
    }
}

impl Run {
    async fn run(self) -> Outcome {
        let (sources, scenarios) = load_all(self.scenarios)?;
        let create = |path: PathBuf| File::create(&path).with_context(|| format!("cannot write {path:?}"));
        let xml_file = self.junit.map(create).transpose()?;
        let (began, width, mut reports) = (Instant::now(), name_width(&scenarios), Vec::new());
        let mut outcomes = pin!(self.client.runner().run_all(scenarios));
        while let Some(outcome) = outcomes.next().await {
            let source = &sources[reports.len()];
            let report =
                Report { repeat: self.client.repeat(source), ..outcome.context(source.display().to_string())? };
            self.client.print(&report, width)?;
            reports.push(report);
        }
        if let Some(mut file) = xml_file {
            file.write_all(junit(&reports, began.elapsed()).as_bytes()).context("cannot write the JUnit file")?;
        }
        let failed: Vec<_> = reports.iter().filter(|report| report.failure().is_some()).collect();
        if !self.client.json {
            failed.iter().try_for_each(|report| say(format!("\n{}", report.details())))?;
            say(format!("\n{} in {:.1}s", summary(&reports), began.elapsed().as_secs_f64()))?;
        }
        Ok(if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Explore {
    async fn run(self) -> Outcome {
        let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let (first, runner, mut reports) = (self.seed.unwrap_or_else(now), self.client.runner(), Vec::new());
        let scenarios = (first..first + self.runs).map(|seed| Draft::draw(seed).scenario());
        let scenarios = scenarios.collect::<Result<Vec<_>, _>>()?;
        let width = name_width(&scenarios);
        let mut outcomes = Box::pin(runner.run_all(scenarios));
        while let Some(outcome) = outcomes.next().await {
            let report = outcome.with_context(|| format!("seed {}", first + reports.len() as u64))?;
            if report.failure().is_some() {
                drop(outcomes);
                return self.shrink_and_report(&runner, report, width).await.map(|()| ExitCode::FAILURE);
            }
            self.client.print(&report, width)?;
            reports.push(report);
        }
        if !self.client.json {
            say(format!("\n{}", summary(&reports)))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn shrink_and_report(&self, runner: &Arc<Runner>, found: Report, name_width: usize) -> Outcome<()> {
        let path = self.out.clone().unwrap_or_else(|| format!("{}.toml", found.scenario).into());
        let save =
            |draft: &Draft| std::fs::write(&path, draft.text()).with_context(|| format!("cannot write {path:?}"));
        let drawn = Draft::draw(found.seed);
        save(&drawn)?;
        if !self.client.json {
            say(found.table_row(name_width))?;
        }
        let mut best = (drawn.clone(), found.clone());
        let shrinking = shrink(runner, drawn.clone(), &found, |draft, report| best = (draft.clone(), report));
        let is_minimal = tokio::time::timeout(Duration::from_secs(self.shrink_for.into()), shrinking).await.is_ok();
        let (draft, report) = (best.0, Report { repeat: self.client.repeat(&path), ..best.1 });
        save(&draft)?;
        if self.client.json {
            let mut line = report.to_json();
            (line["file"], line["minimal"]) = (json!(path.to_string_lossy()), json!(is_minimal));
            return say(line);
        }
        let (before, after) = (drawn.step_count(), draft.step_count());
        let caveat = if is_minimal { "" } else { " before the time ran out" };
        say(format!("\nShrunk from {before} steps to {after}{caveat}, and saved as {}:\n", path.display()))?;
        say(format!("{}\n{}", draft.text(), report.details()))
    }
}

impl Lab {
    pub fn run(self) -> Outcome {
        match self {
            Self::List { scenarios, json } => list(scenarios, json),
            Self::Show { name } => {
                let missing = || format!("there is no built-in scenario {name:?}; {}", suggestion(&name));
                io::stdout().write_all(built_in(&name).with_context(missing)?.as_bytes())?;
                Ok(ExitCode::SUCCESS)
            }
            Self::Run(run) => until_stopped(run.run()),
            Self::Explore(explore) => until_stopped(explore.run()),
        }
    }
}
