//! Playing one scenario's steps against its clients, and telling the judge all that happens.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::FutureExt;
use futures_util::future::select_all;
use kafka_protocol::ResponseError;
use lowmark_lab::{Entry, Event as JournalEvent, Lab, LabError, Outcome};
use tokio::sync::SemaphorePermit;
use tokio::sync::mpsc::UnboundedReceiver;

use super::client::Client;
use super::faults::NamedFaults;
use super::patience::Patience;
use super::snapshot::{self, Extent};
use super::timeline::Timeline;
use super::{Options, RunError, Stage};
use crate::judge::{Event, Failure, Judge, Line, Request};
use crate::report::Verdict;
use crate::scenario::{Role, Scenario, TOPIC};

/// A client declines a scenario with this exit status.
const UNSUPPORTED: i32 = 77;
/// A client that has done everything is watched this long for a last repeat or crash.
const LINGER: Duration = Duration::from_millis(400);
/// A client that has not connected keeps others from starting for this long.
const STARTING_TURN: Duration = Duration::from_millis(400);

/// Why a play ends before its last step.
pub(crate) enum Stop {
    Failed(Failure),
    /// The scenario does not apply to this client, for this reason.
    Skipped(String),
    /// The broker refused the step.
    Refused(String),
    Spawn(std::io::Error),
}

impl Stop {
    pub fn refused(cause: impl ToString) -> Self {
        Self::Refused(cause.to_string())
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<LabError> for Stop {
    fn from(error: LabError) -> Self {
        Self::refused(error)
    }
}

/// One run of a scenario. Its public part is what steps work with.
pub(crate) struct Play<'a> {
    pub scenario: &'a Scenario,
    pub lab: &'a Lab,
    pub faults: NamedFaults<'a>,
    pub judge: Judge,
    options: &'a Options,
    bootstrap: &'a str,
    timeline: Timeline,
    clients: Vec<Client>,
    starting_turn: Option<SemaphorePermit<'a>>,
    has_exited: bool,
    patience: Patience,
    journal: UnboundedReceiver<JournalEvent>,
    /// These have been taken from the subscription, and the judge has yet to be told.
    untold: Vec<JournalEvent>,
    /// The judge knows each partition's log to this extent.
    extents: BTreeMap<i32, Extent>,
    line: usize,
}

fn describe_exit(status: ExitStatus) -> String {
    match status.code() {
        Some(0) => "with status 0".into(),
        Some(code) => format!("crashed with status {code}"),
        None => format!("crashed with signal {}", status.signal().unwrap_or(0)),
    }
}

impl<'a> Play<'a> {
    pub(super) fn new(
        options: &'a Options,
        scenario: &'a Scenario,
        stage: &'a Stage,
        turn: SemaphorePermit<'a>,
    ) -> Self {
        Self {
            scenario,
            lab: &stage.lab,
            faults: NamedFaults::new(&stage.lab),
            judge: Judge::new(scenario),
            options,
            bootstrap: &stage.bootstrap,
            timeline: Timeline::new(),
            clients: Vec::new(),
            starting_turn: Some(turn),
            has_exited: false,
            patience: Patience::new(options.patience + scenario.extra_patience),
            journal: stage.lab.faults().journal().subscribe(),
            untold: Vec::new(),
            extents: BTreeMap::new(),
            line: 1,
        }
    }

    pub(super) async fn run(&mut self) -> Result<Verdict, RunError> {
        match self.play_steps().await {
            Ok(()) => Ok(Verdict::Pass),
            Err(Stop::Failed(failure)) => Ok(Verdict::Fail(self.judge.with_refused_version(failure))),
            Err(Stop::Skipped(reason)) => Ok(Verdict::Skip(reason)),
            Err(Stop::Refused(cause)) => Err(RunError::Step { line: self.line, cause }),
            Err(Stop::Spawn(source)) => {
                Err(RunError::Spawn { program: self.options.command.first().cloned().unwrap_or_default(), source })
            }
        }
    }

    /// Returns the timeline, and the clients, which are still running.
    pub(super) fn finish(self) -> (Vec<String>, Vec<Client>) {
        (self.timeline.lines(), self.clients)
    }

    async fn play_steps(&mut self) -> Result<(), Stop> {
        for placed in &self.scenario.steps {
            self.line = placed.line;
            self.look().await?;
            if !placed.text.starts_with("await_") {
                self.timeline.step(&placed.text);
            }
            placed.step.play(self).await?;
            self.tell(Event::Stepped)?;
        }
        while !self.has_exited && !self.is_quiet() {
            self.wait_or_fail(None).await?;
        }
        self.judge.finished()?;
        Ok(self.faults.require_all_fired()?)
    }

    fn is_quiet(&self) -> bool {
        let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let is_decided = !self.judge.is_undecided(now_ms) || self.patience.is_spent(true);
        self.patience.has_been_quiet_for(LINGER) && is_decided
    }

    /// A file counts brokers from 0, whatever their ids.
    pub fn broker_id(&self, index: i32) -> i32 {
        self.lab.cluster().broker_ids().start + index
    }

    pub fn partition_count(&self) -> i32 {
        self.lab.cluster().topic(TOPIC).map_or(0, |topic| topic.partitions.len() as i32)
    }

    pub fn client_count(&self) -> usize {
        self.clients.len()
    }

    pub fn seen_high_watermark(&self, partition: i32) -> i64 {
        self.extents.get(&partition).map_or(0, |extent| extent.bounds.high_watermark.0)
    }

    /// Makes the judge read every log again, even one whose extent is the same.
    pub fn forget_logs(&mut self) {
        self.extents.clear();
    }

    pub fn start_client(&mut self) -> Result<(), Stop> {
        let client = Client::spawn(&self.options.command, self.scenario, self.bootstrap).map_err(Stop::Spawn)?;
        self.clients.push(client);
        Ok(self.tell(Event::Started { client: self.clients.len() - 1 })?)
    }

    pub fn tell(&mut self, event: Event) -> Result<(), Failure> {
        self.timeline.event(&event);
        if self.judge.observe(&event)? {
            self.patience.renew();
        }
        Ok(())
    }

    pub fn is_out_of_patience(&self) -> bool {
        self.has_exited || self.patience.is_spent(self.judge.has_seen_requests())
    }

    /// As [`Self::wait`], unless patience has run out. Then what the client owes is its failure, or else `unmet` is.
    pub async fn wait_or_fail(&mut self, unmet: Option<Failure>) -> Result<(), Stop> {
        if self.is_out_of_patience()
            && let Some(failure) = self.judge.fell_silent().or(unmet)
        {
            return Err(failure.into());
        }
        self.wait().await
    }

    /// Waits until something may have happened, and tells the judge.
    pub async fn wait(&mut self) -> Result<(), Stop> {
        // The tick comes first, or a client that never pauses would stop the clock.
        let mut events = vec![self.patience.tick().boxed()];
        events.push(self.journal.recv_many(&mut self.untold, usize::MAX).map(drop).boxed());
        events.extend(self.clients.iter_mut().map(|client| client.output_or_exit().boxed()));
        events.extend(self.faults.next_hits());
        select_all(events).await;
        tokio::task::yield_now().await;
        self.look().await
    }

    /// Tells the judge what is new. Effects are collected before their causes and told after them, so no line
    /// reaches the judge ahead of its request, nor a request ahead of its log.
    async fn look(&mut self) -> Result<(), Stop> {
        let mut exits = Vec::new();
        let mut printed = Vec::new();
        for (client, program) in self.clients.iter_mut().enumerate() {
            let status = program.exit_status();
            let lines = program.read(status.is_some(), Line::parse)?;
            printed.extend(lines.into_iter().map(|line| Event::Printed { client, line }));
            exits.extend(status);
        }
        for _ in 0..self.journal.len() {
            self.untold.extend(self.journal.try_recv().ok());
        }

        for partition in 0..self.partition_count() {
            self.look_at_log(partition).await?;
        }
        for event in std::mem::take(&mut self.untold) {
            self.look_at_request(event)?;
        }
        for event in printed {
            self.tell(event)?;
        }

        if self.judge.has_seen_requests() || self.patience.has_been_quiet_for(STARTING_TURN) {
            self.starting_turn = None;
        }
        self.has_exited = !exits.is_empty();
        for status in exits {
            if status.code() == Some(UNSUPPORTED) {
                return Err(Stop::Skipped(format!("the client does not support this (exit status {UNSUPPORTED})")));
            }
            self.judge.exited(status.success(), &describe_exit(status))?;
        }
        Ok(())
    }

    async fn look_at_log(&mut self, partition: i32) -> Result<(), Stop> {
        let stored = self.lab.partition(TOPIC, partition)?;
        let extent = Extent::of(&stored);
        if self.extents.insert(partition, extent) != Some(extent) {
            let log = snapshot::take(self.lab.cluster(), &stored).await.map_err(Stop::refused)?;
            self.tell(Event::Log { partition, log })?;
        }
        Ok(())
    }

    fn look_at_request(&mut self, event: JournalEvent) -> Result<(), Stop> {
        match event {
            JournalEvent::Finished(Entry {
                api,
                version: Some(version),
                error: Some(ResponseError::UnsupportedVersion),
                outcome: Outcome::Disconnected,
                ..
            }) => self.tell(Event::RefusedVersion { api, version })?,
            JournalEvent::Finished(entry) => {
                self.require_applicable(&entry)?;
                self.tell(Event::Request(self.request(&entry)))?;
            }
            JournalEvent::Parked(entry) => {
                if let Request { partition: Some(partition), offset: Some(offset), .. } = self.request(&entry) {
                    self.tell(Event::Parked { partition, offset })?;
                }
            }
            JournalEvent::Held(entry) => self.require_applicable(&entry)?,
            JournalEvent::Closed { .. } => {}
        }
        Ok(())
    }

    /// Skips the scenario for a client whose request shows that it is not meant.
    fn require_applicable(&self, entry: &Entry) -> Result<(), Stop> {
        let api = entry.api;
        if let Some((version, &least)) = entry.version.zip(self.scenario.min_versions.get(api))
            && version < least
        {
            return Err(Stop::Skipped(format!("the client sends {api} v{version}, and this needs v{least}")));
        }
        if self.scenario.role == Role::Transact && api == "Produce" && entry.transactional_id.is_none() {
            return Err(Stop::Skipped("the client does not use LAB_TRANSACTIONAL_ID".into()));
        }
        Ok(())
    }

    fn request(&self, entry: &Entry) -> Request {
        let is_ours = entry.topic.as_deref() == Some(TOPIC);
        Request {
            call: entry.call,
            time_ms: entry.time_ms,
            api: entry.api,
            partition: if is_ours { entry.partition } else { None },
            offset: entry.offset,
            next_offset: entry.offsets.as_ref().map(|offsets| offsets.end),
            error: entry.error,
            bytes: entry.bytes,
            commits: entry.committed == Some(true),
            is_unanswered: entry.outcome != Outcome::Answered,
            is_corrupted: entry.fault.is_some_and(|id| self.faults.corrupts(id)),
        }
    }
}
