//! One run: the service on a broker of its own, and the loop that watches it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lowmark_cluster::NewTopic;
use lowmark_lab::{Entry, Event, Lab, RecordPart, Rule, error_name};
use tempfile::TempDir;
use tokio::sync::mpsc::UnboundedReceiver;

use super::fair_clock::FairClock;
use super::inputs::{Debt, Input, TopicPartition};
use super::oracle::Oracle;
use super::outputs::{Outputs, Sink};
use super::process::{Environment, shell};
use super::runner::Check;
use super::supervisor::Supervisor;
use super::timeline::Timeline;
use super::traffic::Traffic;
use super::{CheckError, TrialBroker};

/// An exit and a timeout send no event, so the loop looks this often.
const TICK: Duration = Duration::from_millis(50);
/// Lets a burst of requests be taken in together.
const BATCHING: Duration = Duration::from_millis(2);

/// When a wait gives up.
#[derive(Clone, Copy)]
pub(super) enum Limit {
    /// After this long by the wall clock, which is what a client's own timers follow.
    Real(Duration),
    /// After this long without progress, counted more slowly on a busy machine.
    Quiet(Duration),
}

/// The service's groups, as the coordinator last showed them.
#[derive(Default)]
pub(super) struct Groups {
    /// The highest offset that any of them has for each input partition.
    pub committed: BTreeMap<TopicPartition, i64>,
    /// Each member's group and id.
    pub members: Vec<(String, String)>,
    pub is_rebalancing: bool,
}

pub(super) struct Run<'a> {
    pub check: &'a Check,
    /// It is empty in a clean run.
    pub oracle: &'a Oracle,
    // Fields drop in order: the service ends before its broker and its folder.
    pub supervisor: Supervisor,
    broker: TrialBroker,
    scratch: TempDir,
    events: UnboundedReceiver<Event>,
    pub clock: FairClock,
    progress: usize,
    /// By the fair clock.
    progressed_at: Duration,
    pub traffic: Traffic,
    pub groups: Groups,
    pub outputs: Outputs,
    pub timeline: Timeline,
    pub inputs: Vec<Input>,
    pub rounds_drafted: usize,
    pub spare_rounds_drafted: usize,
    /// The rules that hold requests now. What they hold is dropped when the service dies.
    pub holds: Vec<u64>,
}

impl<'a> Run<'a> {
    /// A fresh broker with the topics and schemas, and no instance of the service yet.
    pub async fn new(check: &'a Check, oracle: &'a Oracle, brokers: usize) -> Result<Self, CheckError> {
        let broker = (check.options.launch)(brokers).map_err(CheckError)?;
        let mut run = Self {
            check,
            oracle,
            supervisor: Supervisor::default(),
            events: broker.lab.faults().journal().subscribe(),
            broker,
            scratch: tempfile::Builder::new().prefix("scratch-").tempdir_in(check.folder.path())?,
            clock: FairClock::new(),
            progress: 0,
            progressed_at: Duration::ZERO,
            traffic: Traffic::default(),
            groups: Groups::default(),
            outputs: Outputs::new(),
            timeline: Timeline::new(),
            inputs: Vec::new(),
            rounds_drafted: 0,
            spare_rounds_drafted: 0,
            holds: Vec::new(),
        };
        run.create_topics().await?;
        run.empty_effects().await?;
        Ok(run)
    }

    async fn create_topic(&self, name: &str, partitions: i32) -> Result<(), CheckError> {
        let cluster = self.lab().cluster();
        let replication_factor = cluster.broker_count().min(3).try_into().ok();
        let topic =
            NewTopic { name: name.into(), partitions: Some(partitions), replication_factor, ..NewTopic::default() };
        cluster.ensure_topic(topic).await.map(drop).map_err(|error| CheckError(error.to_string()))
    }

    async fn create_topics(&self) -> Result<(), CheckError> {
        let options = &self.check.options;
        for topic in &options.inputs {
            self.create_topic(&topic.name, topic.partitions).await?;
            let existing = self.lab().cluster().topic(&topic.name).map_or(0, |found| found.partitions.len());
            if existing != topic.partitions as usize {
                return Err(CheckError(format!("--topic and --input give {} different partitions", topic.name)));
            }
            for (part, schema) in [(RecordPart::Key, &topic.key_schema), (RecordPart::Value, &topic.value_schema)] {
                if let Some(schema) = schema {
                    let registered = self.lab().register_schema(&topic.name, part, schema).await;
                    registered.map_err(|error| CheckError(format!("a schema of {}: {error}", topic.name)))?;
                }
            }
        }
        // Some services write each output to the partition that its input came from.
        let partitions = options.inputs.iter().map(|topic| topic.partitions).max().unwrap_or(1);
        for name in options.outputs.iter().chain(&options.dead_letters) {
            self.create_topic(name, partitions).await?;
        }
        Ok(())
    }

    async fn empty_effects(&mut self) -> Result<(), CheckError> {
        let options = &self.check.options;
        if let Some(script) = &options.before_trial {
            let emptied = shell(options, script, &self.environment()).await;
            emptied.map_err(|error| CheckError(format!("the --before-trial command {error}")))?;
        }
        self.read_effects().await;
        if self.outputs.sinks.get(&Sink::Effects).is_some_and(|written| !written.tokens.is_empty()) {
            return Err(CheckError(
                "the effects command shows inputs before any was fed, so one run sees another's. Keep the service's \
                 data under $LOWMARK_SCRATCH, or give a --before-trial command that empties it"
                    .into(),
            ));
        }
        Ok(())
    }

    pub fn lab(&self) -> &Lab {
        &self.broker.lab
    }

    /// The variables of the service and of the shell commands.
    pub fn environment(&self) -> Environment {
        vec![
            ("KAFKA_BOOTSTRAP_SERVERS".into(), self.broker.bootstrap.as_str().into()),
            ("SCHEMA_REGISTRY_URL".into(), self.broker.registry_url.as_str().into()),
            ("LOWMARK_SCRATCH".into(), PathBuf::from(self.scratch.path()).into()),
            // Python would lose its last lines to a kill.
            ("PYTHONUNBUFFERED".into(), "1".into()),
        ]
    }

    /// The user's patience, or more for a service that was seen to commit less often.
    pub fn patience(&self) -> Duration {
        self.check.options.patience.max(self.oracle.habits.commit_interval.unwrap_or_default() * 2)
    }

    /// Watches and supervises the service until `done` holds, and returns whether it came to that.
    pub async fn until(&mut self, limit: Limit, done: impl Fn(&Self) -> bool) -> Result<bool, CheckError> {
        let began = Instant::now();
        self.progressed_at = self.progressed_at.max(self.clock.now());
        loop {
            self.observe().await?;
            if done(self) {
                return Ok(true);
            }
            let time_left = match limit {
                Limit::Real(length) => length.saturating_sub(began.elapsed()),
                Limit::Quiet(_) if self.supervisor.is_crash_looping() => Duration::ZERO,
                Limit::Quiet(length) => (self.progressed_at + length).saturating_sub(self.clock.now()),
            };
            if time_left.is_zero() {
                return Ok(false);
            }
            if let Ok(Some(event)) = tokio::time::timeout(TICK.min(time_left), self.events.recv()).await {
                self.take_in(event);
                tokio::time::sleep(BATCHING).await;
            }
        }
    }

    /// As [`Self::until`], for as long as the service may make no progress.
    pub async fn patiently(&mut self, done: impl Fn(&Self) -> bool) -> Result<bool, CheckError> {
        self.until(Limit::Quiet(self.patience()), done).await
    }

    /// Watches and supervises the service up to `limit`.
    pub async fn pause(&mut self, limit: Limit) -> Result<(), CheckError> {
        self.until(limit, |_| false).await.map(drop)
    }

    /// A new process gets the time that a start took in the clean run, before the patience begins to run out.
    pub fn allow_for_start(&mut self) {
        self.progressed_at = self.clock.now() + self.oracle.habits.start_time;
    }

    pub fn drain_events(&mut self) {
        while let Ok(event) = self.events.try_recv() {
            self.take_in(event);
        }
    }

    fn take_in(&mut self, event: Event) {
        if let Some(failed) = self.traffic.take_in(event) {
            self.note_failure(&failed);
        }
    }

    /// Only errors that a fault caused, or that end a write or a commit, tell the story.
    fn note_failure(&mut self, entry: &Entry) {
        let matters =
            entry.fault.is_some() || matches!(entry.api, "Produce" | "OffsetCommit" | "TxnOffsetCommit" | "EndTxn");
        if matters && let Some(error) = entry.error {
            let of_topic = entry.topic.as_ref().map(|topic| format!(" for {topic}")).unwrap_or_default();
            let text = format!("its {}{of_topic} was answered with {}", entry.api, error_name(error));
            self.timeline.observation(&text, text.clone());
        }
    }

    pub async fn observe(&mut self) -> Result<(), CheckError> {
        self.clock.sample(self.supervisor.process_ids());
        self.drain_events();
        self.read_groups().await;
        self.supervise().await?;
        self.outputs.read_topics(&self.broker.lab, &self.traffic.written_topics).await;
        if self.outputs.are_effects_due() && self.may_have_new_effects() {
            self.read_effects().await;
        }
        self.measure_progress();
        Ok(())
    }

    fn may_have_new_effects(&self) -> bool {
        let is_clean_run = self.oracle.sinks.is_empty();
        let is_awaited =
            is_clean_run || self.oracle.results.contains_key(&Sink::Effects) || self.missing().next().is_some();
        is_awaited && self.inputs.iter().any(|input| self.traffic.has_passed(input))
    }

    pub async fn read_effects(&mut self) {
        let environment = self.environment();
        self.outputs.read_effects(&self.check.options, &environment).await;
    }

    pub async fn read_groups(&mut self) {
        // While there is no coordinator, the last view stands.
        let Ok(summaries) = self.broker.lab.kafka().groups().summaries().await else { return };
        let mut groups = Groups::default();
        for group in summaries {
            groups.is_rebalancing |= !group.members.is_empty() && group.state.name() != "Stable";
            groups.members.extend(group.members.into_iter().map(|member| (group.id.clone(), member.id)));
            for offset in group.offsets {
                let place: TopicPartition = (Arc::from(offset.topic), offset.partition);
                if self.check.options.inputs.iter().any(|topic| topic.name == place.0) {
                    let highest = groups.committed.entry(place).or_default();
                    *highest = offset.committed.offset.max(*highest);
                }
            }
        }
        if groups.committed != self.groups.committed {
            let shown = groups.committed.iter().take(4);
            let list: Vec<_> =
                shown.map(|((topic, partition), offset)| format!("{topic}/{partition} to {offset}")).collect();
            let more = if groups.committed.len() > list.len() { ", …" } else { "" };
            self.timeline.observation("commits", format!("it committed {}{more}", list.join(", ")));
            self.outputs.expect_change();
        }
        self.groups = groups;
    }

    /// Progress is bounded by the inputs, so a service that repeats itself for ever does not renew our patience.
    fn measure_progress(&mut self) {
        let fetched = self.inputs.iter().filter(|input| self.traffic.has_passed(input)).count();
        let committed = self.inputs.iter().filter(|input| self.is_committed(input)).count();
        let sinks = self.outputs.sinks.values();
        let written: usize = sinks.map(|sink| sink.tokens.len() + sink.untraced.min(self.inputs.len())).sum();
        if fetched + committed + written <= self.progress {
            return;
        }
        self.progress = fetched + committed + written;
        self.progressed_at = self.clock.now();
        self.supervisor.note_progress();
        if self.oracle.results.is_empty() {
            let text = match self.missing().count() {
                0 => "every input so far has its output".into(),
                missing => format!("outputs are missing for {missing} of the inputs"),
            };
            self.timeline.observation("outputs", text);
        }
    }

    pub fn owed(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(|input| input.debt == Debt::Owed)
    }

    pub fn lacks_output(&self, input: &Input) -> bool {
        self.oracle.dues(input.token).iter().any(|due| self.outputs.count(&due.sink, input.token) < due.at_least)
    }

    /// The inputs that still lack an output.
    pub fn missing(&self) -> impl Iterator<Item = &Input> {
        self.owed().filter(|input| self.lacks_output(input))
    }

    pub fn is_committed(&self, input: &Input) -> bool {
        self.groups.committed.get(&input.place).is_some_and(|&offset| offset > input.offset)
    }

    pub fn has_fetched_all(&self) -> bool {
        self.owed().all(|input| self.traffic.has_passed(input))
    }

    /// Whether it has committed every input but, on each partition, the last `slack`.
    pub fn has_committed_all(&self, slack: i64) -> bool {
        self.owed()
            .all(|input| self.groups.committed.get(&input.place).is_some_and(|offset| offset + slack > input.offset))
    }

    /// Whether it is through all inputs so far, by its commits if it makes them.
    pub fn is_caught_up(&self) -> bool {
        let habits = &self.oracle.habits;
        self.has_fetched_all()
            && (habits.commit_interval.is_none() || self.has_committed_all(habits.commits_one_short.into()))
    }

    /// The input partitions that no running instance has fetched.
    pub fn unfetched(&self) -> impl Iterator<Item = TopicPartition> {
        let topics = self.check.options.inputs.iter();
        let places = topics.flat_map(|topic| (0..topic.partitions).map(|partition| (topic.name.clone(), partition)));
        places.filter(|place| !self.traffic.fetching.contains(place))
    }

    /// Whether what is fed now reaches the service, even if it starts at the latest offset.
    pub fn is_ready(&self) -> bool {
        self.unfetched().next().is_none() && !self.groups.is_rebalancing
    }

    pub fn add_rule(&mut self, rule: Rule) -> Result<u64, CheckError> {
        Ok(self.lab().add_fault(rule)?)
    }

    /// The hits of the rules that are still set.
    pub fn hits(&self, rules: &[u64]) -> u64 {
        rules.iter().filter_map(|&id| self.lab().faults().status(id).ok()).map(|status| status.hits).sum()
    }

    /// Removes the rules, and lets go of what they hold.
    pub fn remove_rules(&mut self, rules: &[u64]) {
        self.holds.retain(|id| !rules.contains(id));
        for &id in rules {
            // A death may have removed it already.
            let _ = self.lab().faults().remove(id);
        }
    }

    /// Removes the holds. What they hold is never applied.
    pub fn drop_held(&mut self) {
        for id in std::mem::take(&mut self.holds) {
            let _ = self.lab().faults().remove_and_drop(id);
        }
    }

    /// Ends the service, and then its broker.
    pub async fn close(mut self) {
        self.supervisor.kill_all().await;
        let (broker, scratch) = (self.broker, self.scratch);
        let _ = tokio::task::spawn_blocking(move || drop((broker, scratch))).await;
    }
}
