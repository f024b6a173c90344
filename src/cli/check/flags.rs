//! The flags of `lowmark check`, and the options that they come to.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::{Args, ValueEnum, value_parser};
use lowmark::KafkaVersion;
use lowmark_lab::SchemaFile;
use lowmark_scenario::check::{InputTopic, Options, Promise, Samples, Trial, TrialBroker};

use crate::cli::Outcome;
use crate::cli::broker_flags::{BrokerFlags, read_user_text, topic};

/// Enough for every default trial to run at once.
const DEFAULT_JOBS: u16 = 24;
/// Settings that spare each trial some waiting. The user's own come later, and win.
const BROKER_DEFAULTS: [(&str, &str); 3] = [
    // The consumers of one process join together, and clients learn of their topics meanwhile.
    ("group.initial.rebalance.delay.ms", "500"),
    ("group.consumer.min.heartbeat.interval.ms", "500"),
    ("group.consumer.heartbeat.interval.ms", "500"),
];

#[derive(Clone, Copy, ValueEnum)]
enum PromiseFlag {
    AtLeastOnce,
    ExactlyOnce,
}

/// Take a service through crashes, rebalances and bad records, and name what it loses or doubles
///
/// The service is any program that consumes from Kafka. It gets KAFKA_BOOTSTRAP_SERVERS, SCHEMA_REGISTRY_URL,
/// LOWMARK_SCRATCH (a folder for its data) and LOWMARK_INSTANCE (0 or 1). The exit status is 0 if no trial fails, 1 if
/// one does, and 2 if the check could not be made.
#[derive(Args)]
#[command(mut_arg("json", |json| json.help("Print one line of JSON per trial and note").help_heading(None)))]
#[command(after_help = "Examples:
  lowmark check --input orders:3 --records orders.jsonl --output invoices -- python billing.py
  lowmark check --input orders --effects 'sqlite3 $LOWMARK_SCRATCH/db \"select * from rows\"' -- ./sink
  lowmark check billing.toml --only zombie")]
pub struct Check {
    /// A TOML file that holds any of these flags, and the service as `command`
    #[arg(value_name = "FILE")]
    pub(super) file: Option<PathBuf>,
    /// A topic that the service reads; repeatable
    #[arg(long, value_name = "TOPIC[:PARTITIONS]", value_parser = topic)]
    input: Vec<(String, Option<i32>)>,
    /// Sample inputs as JSON Lines; {{id}} becomes a token that is unique to each input
    #[arg(long, value_name = "[TOPIC=]FILE")]
    records: Vec<String>,
    /// Register this schema, and encode the samples' keys with it
    #[arg(long, value_name = "[TOPIC=]FILE")]
    key_schema: Vec<String>,
    /// Register this schema, and encode the samples' values with it
    #[arg(long, value_name = "[TOPIC=]FILE")]
    value_schema: Vec<String>,
    /// A topic that the service writes; repeatable [default: those that it writes in the clean run]
    #[arg(long, value_name = "TOPIC")]
    output: Vec<String>,
    /// A shell command that prints a line for each effect of the service, such as a row
    #[arg(long, value_name = "CMD")]
    effects: Option<String>,
    /// A topic where the service may put what it cannot handle; repeatable
    #[arg(long, value_name = "TOPIC")]
    dead_letters: Vec<String>,
    /// What the service promises for each input
    #[arg(long, value_enum, default_value_t = PromiseFlag::AtLeastOnce)]
    promise: PromiseFlag,
    /// Give each instance a free port in this variable; repeatable
    #[arg(long, value_name = "NAME", value_parser = variable_name)]
    port_env: Vec<String>,
    /// A shell command that empties the service's outside database before each trial
    #[arg(long, value_name = "CMD")]
    before_trial: Option<String>,
    /// Run only this trial; repeatable
    #[arg(long, value_name = "TRIAL", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave this trial out; repeatable
    #[arg(long, value_name = "TRIAL", value_delimiter = ',')]
    pub(super) skip: Vec<String>,
    /// List the trials, and run none
    #[arg(long)]
    pub(super) list: bool,
    /// Also crash the service at every protocol step, then try seeded pairs of faults
    #[arg(long)]
    pub(super) explore: bool,
    /// The seed that draws the pairs [default: from the time]
    #[arg(long, value_name = "N")]
    pub(super) explore_seed: Option<u64>,
    /// How many pairs to draw [default: 12]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(..=1000))]
    pub(super) pairs: Option<u16>,
    /// Trials to run at once [default: 24, or 1 with --before-trial or a fixed address]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// How long the service may make no progress; it gets longer on a busy machine
    #[arg(long, value_name = "SECONDS", default_value_t = 15, value_parser = value_parser!(u64).range(1..=86_400))]
    patience: u64,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub(super) junit: Option<PathBuf>,
    #[command(flatten, next_help_heading = "The broker of each trial")]
    pub(super) broker: BrokerFlags,
    /// The service and its arguments
    #[arg(last = true, value_name = "CMD", help_heading = None)]
    pub(super) command: Vec<OsString>,
}

fn variable_name(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || text.contains('=') {
        Err("give the name of a variable, such as PORT")
    } else {
        Ok(text.into())
    }
}

impl Check {
    /// The trials that `--only` and `--skip` leave.
    pub(super) fn trials(&self) -> Outcome<Vec<Trial>> {
        let mut trials = self.only.iter().map(|name| Trial::named(name)).collect::<Result<Vec<_>, _>>()?;
        if trials.is_empty() {
            trials = Trial::all();
        }
        for name in &self.skip {
            Trial::named(name)?;
        }
        trials.retain(|trial| !self.skip.iter().any(|name| trial.includes(name)));
        ensure!(self.explore || !trials.is_empty(), "--skip leaves no trial to run");
        Ok(trials)
    }

    /// The file that a repeatable `[TOPIC=]FILE` flag gives for each input, in the inputs' order.
    fn files_by_input<'a>(&self, flag: &str, values: &'a [String]) -> Outcome<Vec<Option<&'a Path>>> {
        let mut files = vec![None; self.input.len()];
        for value in values {
            let named = value.split_once('=').and_then(|(topic, file)| {
                self.input.iter().position(|(name, _)| name == topic).map(|index| (index, file))
            });
            let (index, file) = match named {
                Some(named) => named,
                None if self.input.len() == 1 => (0, value.as_str()),
                None => bail!("with several inputs, {flag} takes TOPIC=FILE, and {value:?} names none of them"),
            };
            let earlier = files[index].replace(Path::new(file));
            ensure!(earlier.is_none(), "{flag} is given twice for {}", self.input[index].0);
        }
        Ok(files)
    }

    fn input_topics(&self) -> Outcome<Vec<InputTopic>> {
        ensure!(!self.input.is_empty(), "name the topic that the service reads with --input TOPIC");
        let records = self.files_by_input("--records", &self.records)?;
        let key_schemas = self.files_by_input("--key-schema", &self.key_schema)?;
        let value_schemas = self.files_by_input("--value-schema", &self.value_schema)?;
        let schema = |path: &Path| -> Outcome<SchemaFile> {
            SchemaFile::new(path, &read_user_text(path)?).with_context(|| path.display().to_string())
        };
        let mut topics = Vec::new();
        for (index, (name, partitions)) in self.input.iter().enumerate() {
            let partitions = partitions.unwrap_or(1);
            let samples = match records[index] {
                Some(path) => {
                    Samples::parse(&read_user_text(path)?, partitions).with_context(|| path.display().to_string())?
                }
                None => Samples::default(),
            };
            topics.push(InputTopic {
                name: name.as_str().into(),
                partitions,
                samples,
                key_schema: key_schemas[index].map(schema).transpose()?,
                value_schema: value_schemas[index].map(schema).transpose()?,
            });
        }
        Ok(topics)
    }

    fn jobs(&self) -> Outcome<usize> {
        if self.broker.has_fixed_address() {
            ensure!(self.jobs.is_none_or(|jobs| jobs == 1), "trials cannot share a fixed address; leave out --jobs");
            return Ok(1);
        }
        Ok(self.jobs.unwrap_or(if self.before_trial.is_some() { 1 } else { DEFAULT_JOBS }).into())
    }

    /// The service and the shell commands start in `directory`.
    pub(super) fn options(mut self, directory: PathBuf) -> Outcome<Options> {
        let inputs = self.input_topics()?;
        ensure!(!self.command.is_empty(), "give the service's command after --");
        ensure!(!self.broker.keeps_data(), "each trial needs a fresh broker; leave out --data-dir and --follow");
        let jobs = self.jobs()?;
        self.broker.free_ports = true;
        self.broker.emulation.kafka_version.get_or_insert(KafkaVersion::V4_4);
        let brokers = self.broker.brokers;
        let builder = self.broker.builder_over(&BROKER_DEFAULTS)?;
        let launch = move |at_least: usize| {
            let broker = builder.clone().brokers(brokers.max(at_least)).start().map_err(|error| error.to_string())?;
            Ok(TrialBroker {
                lab: broker.lab().map_err(|error| error.to_string())?,
                bootstrap: broker.kafka_addr().to_string(),
                registry_url: broker.registry_url(),
                guard: Box::new(broker),
            })
        };
        Ok(Options {
            command: self.command,
            directory,
            keeper: vec![std::env::current_exe()?.into(), "keep".into(), "--".into()],
            inputs,
            outputs: self.output,
            dead_letters: self.dead_letters,
            effects: self.effects,
            before_trial: self.before_trial,
            port_variables: self.port_env,
            promise: match self.promise {
                PromiseFlag::AtLeastOnce => Promise::AtLeastOnce,
                PromiseFlag::ExactlyOnce => Promise::ExactlyOnce,
            },
            patience: Duration::from_secs(self.patience),
            jobs,
            launch: Box::new(launch),
        })
    }
}
