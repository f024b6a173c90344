//! Playing one scenario's steps against one client, and telling the judge all that happens.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::FutureExt;
use futures_util::future::select_all;
use lowmark_lab::{Action, Entry, Lab, LabError};
use tokio::sync::SemaphorePermit;

use super::client::Client;
use super::patience::Patience;
use super::snapshot::Outline;
use super::timeline::Timeline;
use super::{RunError, Runner, Stage, snapshot};
use crate::judge::{Event, Failure, Flaw, Judge, Line, Request};
use crate::report::Verdict;
use crate::scenario::{GROUP, Scenario, Step, TOPIC, Verb};

/// The status with which a client declines a scenario.
const UNSUPPORTED: i32 = 77;
/// How long a client that has done everything is watched for a last repeat or crash.
const LINGER: Duration = Duration::from_millis(400);
/// How long a client that has not connected keeps others from starting.
const STARTING_TURN: Duration = Duration::from_millis(400);

/// Why a play ends before its last step.
enum Stop {
    Failed(Failure),
    Unsupported,
    Error(RunError),
}

struct SetFault {
    name: String,
    id: u64,
    closes_connections: bool,
    /// `None` while the rule is set.
    final_hits: Option<u64>,
}

pub(super) struct Play<'a> {
    runner: &'a Runner,
    scenario: &'a Scenario,
    lab: &'a Lab,
    bootstrap: &'a str,
    judge: Judge,
    pub timeline: Timeline,
    pub client: Option<Client>,
    starting_turn: Option<SemaphorePermit<'a>>,
    has_exited: bool,
    patience: Patience,
    faults: Vec<SetFault>,
    /// By partition: the log as the judge knows it.
    outlines: Vec<Option<Outline>>,
    seen_seq: u64,
    /// The partitions on which no long poll was waiting at the last look.
    unparked: Vec<i32>,
    line: usize,
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

fn describe_exit(status: ExitStatus) -> String {
    match status.code() {
        Some(0) => "with status 0".into(),
        Some(code) => format!("crashed with status {code}"),
        None => format!("crashed with signal {}", status.signal().unwrap_or(0)),
    }
}

impl<'a> Play<'a> {
    pub fn new(runner: &'a Runner, scenario: &'a Scenario, stage: &'a Stage, turn: SemaphorePermit<'a>) -> Self {
        Self {
            runner,
            scenario,
            lab: &stage.lab,
            bootstrap: &stage.bootstrap,
            judge: Judge::new(scenario),
            timeline: Timeline::new(),
            client: None,
            starting_turn: Some(turn),
            has_exited: false,
            patience: Patience::new(runner.options.patience),
            faults: Vec::new(),
            outlines: vec![None; scenario.partitions as usize],
            seen_seq: 0,
            unparked: Vec::new(),
            line: 1,
        }
    }

    pub async fn run(&mut self) -> Result<Verdict, RunError> {
        match self.play().await {
            Ok(()) => Ok(Verdict::Pass),
            Err(Stop::Failed(failure)) => Ok(Verdict::Fail(failure)),
            Err(Stop::Unsupported) => Ok(Verdict::Skip),
            Err(Stop::Error(error)) => Err(error),
        }
    }

    async fn play(&mut self) -> Result<(), Stop> {
        for step in &self.scenario.steps {
            self.line = step.line;
            self.look().await?;
            self.perform(step).await?;
            self.tell(Event::Stepped)?;
        }
        self.wait_until(|play| play.has_exited || play.has_settled(), None).await?;
        self.judge.finished()?;
        let names: BTreeSet<_> = self.faults.iter().map(|fault| &fault.name).collect();
        names.into_iter().find(|name| self.hits(name) == 0).map_or(Ok(()), |name| Err(self.never_fired(name).into()))
    }

    fn has_settled(&self) -> bool {
        let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let is_cool = !self.judge.is_warm(now_ms) || self.patience.is_spent(true);
        self.patience.has_been_quiet_for(LINGER) && is_cool
    }

    fn refused(&self, cause: impl ToString) -> Stop {
        Stop::Error(RunError::Step { line: self.line, cause: cause.to_string() })
    }

    async fn perform(&mut self, step: &Step) -> Result<(), Stop> {
        match &step.verb {
            Verb::AwaitEnd => return self.wait_until(|play| play.judge.is_at_end(), None).await,
            Verb::AwaitHits { name, hits } => {
                return self.wait_until(|play| play.hits(name) >= *hits, Some(name)).await;
            }
            Verb::Start => {
                let command = &self.runner.options.command;
                let client = Client::spawn(command, self.scenario, self.bootstrap).map_err(|source| {
                    Stop::Error(RunError::Spawn { program: command.first().cloned().unwrap_or_default(), source })
                })?;
                self.client = Some(client);
                self.tell(Event::Started)?;
            }
            verb => {
                if let Some(event) = self.operate(verb).await.map_err(|error| self.refused(error))? {
                    self.tell(event)?;
                }
            }
        }
        self.timeline.step(&step.text);
        Ok(())
    }

    /// Returns what the judge must know beyond the log's new state.
    async fn operate(&mut self, verb: &Verb) -> Result<Option<Event>, LabError> {
        let lab = self.lab;
        match *verb {
            Verb::Append { partition, ref batch } => {
                drop(lab.append(TOPIC, partition, std::slice::from_ref(batch)).await?)
            }
            Verb::Truncate { partition, before } => {
                // "The end" is the one that the judge has seen, or a producer's records could come and go unjudged.
                let seen = self.outlines[partition as usize].filter(|_| before == -1);
                lab.truncate(TOPIC, partition, seen.map_or(before, |seen| seen.bounds.high_watermark.0)).await?;
            }
            Verb::Compact { partition } => lab.compact(TOPIC, partition).await?,
            Verb::Commit { partition, offset } => {
                let committed = lab.door().groups().commit_offset(GROUP, TOPIC, partition, offset).await;
                committed.map_err(|error| LabError::Failed(error.to_string()))?;
                return Ok(Some(Event::Committed { partition, offset }));
            }
            Verb::MoveLeader { partition, broker, lose_from } => {
                lab.move_leader(TOPIC, partition, broker, lose_from).await?;
                let from = lab.partition(TOPIC, partition)?.bounds().end.0;
                return Ok(lose_from.map(|_| Event::Lost { partition, from }));
            }
            Verb::Watermark { partition, hold } => drop(lab.hold_watermark(TOPIC, partition, hold)?),
            Verb::StopBroker(broker) => return lab.stop_broker(broker).await.map(|()| Some(Event::BrokerStopped)),
            Verb::StartBroker(broker) => lab.start_broker(broker).await?,
            Verb::MoveCoordinator(broker) => lab.move_coordinator(broker).await?,
            Verb::AdvanceClock { ms } => drop(lab.advance_clock(ms).await?),
            Verb::Fault { ref name, ref rule } => {
                let closes_connections = matches!(rule.action, Action::Disconnect | Action::LoseReply);
                let id = lab.add_fault(rule.clone())?;
                self.faults.push(SetFault { name: name.clone(), id, closes_connections, final_hits: None });
            }
            Verb::Release { ref name } => {
                for fault in self.faults.iter_mut().filter(|fault| fault.name == *name && fault.final_hits.is_none()) {
                    fault.final_hits = Some(lab.faults().remove(fault.id)?.hits);
                }
            }
            Verb::Start | Verb::AwaitEnd | Verb::AwaitHits { .. } => {}
        }
        Ok(None)
    }

    fn hits_of(&self, fault: &SetFault) -> u64 {
        fault.final_hits.unwrap_or_else(|| self.lab.faults().status(fault.id).map_or(0, |status| status.hits))
    }

    /// Of the rules with this name that are set; if none is, of those that were.
    fn hits(&self, name: &str) -> u64 {
        let named = || self.faults.iter().filter(|fault| fault.name == name);
        let is_set = named().any(|fault| fault.final_hits.is_none());
        named().filter(|fault| fault.final_hits.is_none() == is_set).map(|fault| self.hits_of(fault)).sum()
    }

    fn never_fired(&self, name: &str) -> Failure {
        Flaw::NeverFired.because(match self.hits(name) {
            0 => format!("no request met the fault {name:?}"),
            hits => format!("only {hits} requests met the fault {name:?}"),
        })
    }

    fn tell(&mut self, event: Event) -> Result<(), Failure> {
        self.timeline.event(&event);
        if self.judge.observe(event)? {
            self.patience.renew();
        }
        Ok(())
    }

    fn request(&self, entry: &Entry) -> Request {
        let Entry { time_ms, api, offset, error, bytes, .. } = *entry;
        let partition = entry.partition.filter(|_| entry.topic.as_deref() == Some(TOPIC));
        let unanswered = self.faults.iter().any(|fault| fault.closes_connections && entry.fault == Some(fault.id));
        Request { time_ms, api, partition, offset, error, bytes, unanswered }
    }

    /// Tells the judge what is new. Effects are collected before their causes and told after them, so no line
    /// reaches the judge ahead of its request, nor a request ahead of its log.
    async fn look(&mut self) -> Result<(), Stop> {
        let status = self.client.as_mut().and_then(Client::exit_status);
        let lines = self.client.as_mut().map(|client| client.read(status.is_some(), Line::parse)).transpose()?;
        let journal = self.lab.faults().journal();
        let entries = journal.since(self.seen_seq);
        self.seen_seq = entries.last().map_or(self.seen_seq, |entry| entry.seq);
        let parked: Vec<_> =
            (0..self.scenario.partitions).flat_map(|partition| journal.parked(TOPIC, partition)).collect();
        self.unparked =
            (0..self.scenario.partitions).filter(|&index| parked.iter().all(|poll| poll.partition != index)).collect();

        for partition in 0..self.scenario.partitions {
            self.look_at_log(partition).await?;
        }
        entries.iter().try_for_each(|entry| self.tell(Event::Request(self.request(entry))))?;
        parked
            .iter()
            .try_for_each(|poll| self.tell(Event::Parked { partition: poll.partition, offset: poll.offset }))?;
        lines.into_iter().flatten().try_for_each(|line| self.tell(Event::Printed(line)))?;

        if self.judge.has_seen_requests() || self.patience.has_been_quiet_for(STARTING_TURN) {
            self.starting_turn = None;
        }
        self.has_exited = status.is_some();
        match status {
            Some(status) if status.code() == Some(UNSUPPORTED) => Err(Stop::Unsupported),
            Some(status) => Ok(self.judge.exited(status.success(), &describe_exit(status))?),
            None => Ok(()),
        }
    }

    async fn look_at_log(&mut self, partition: i32) -> Result<(), Stop> {
        let stored = self.lab.partition(TOPIC, partition).map_err(|error| self.refused(error))?;
        let outline = Some(Outline::of(&stored));
        if std::mem::replace(&mut self.outlines[partition as usize], outline) != outline {
            let log = snapshot::take(self.lab.cluster(), &stored).await.map_err(|error| self.refused(error))?;
            self.tell(Event::Log { partition, log })?;
        }
        Ok(())
    }

    /// `fault` names the fault whose hits are awaited, if any.
    async fn wait_until(&mut self, is_done: impl Fn(&Self) -> bool, fault: Option<&str>) -> Result<(), Stop> {
        loop {
            let watched = self.faults.iter().filter(|set| Some(&*set.name) == fault && set.final_hits.is_none());
            let next_hits: Vec<_> = watched.map(|set| (set.id, self.hits_of(set) + 1)).collect();
            self.look().await?;
            if is_done(self) {
                return Ok(());
            }
            if self.has_exited || self.patience.is_spent(self.judge.has_seen_requests()) {
                let unfired = || fault.map(|name| self.never_fired(name));
                if let Some(failure) = self.judge.fell_silent().or_else(unfired) {
                    return Err(failure.into());
                }
            }
            self.next_event(next_hits).await;
        }
    }

    async fn next_event(&mut self, next_hits: Vec<(u64, u64)>) {
        let (faults, journal) = (self.lab.faults(), self.lab.faults().journal());
        // The tick comes first, or a client that never pauses would stop the clock.
        let mut events = vec![self.patience.tick().boxed(), journal.wait_past(self.seen_seq).boxed()];
        events.extend(self.client.as_mut().map(|client| client.stirred().boxed()));
        events.extend(self.unparked.iter().map(|&partition| journal.wait_parked(TOPIC, partition).map(drop).boxed()));
        events.extend(
            next_hits.into_iter().map(|(id, hits)| faults.wait_for_hits(id, hits, Duration::MAX).map(drop).boxed()),
        );
        select_all(events).await;
        tokio::task::yield_now().await;
    }
}
