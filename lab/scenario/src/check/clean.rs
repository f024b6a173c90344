//! The clean run: the service with no fault, and the reason if even that does not work.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::time::{Duration, Instant};

use lowmark_lab::{Action, Rule, error_name};

use super::inputs::Token;
use super::oracle::{Habits, Oracle};
use super::outputs::{Sink, Written, is_state_topic};
use super::run::{Limit, Run};
use super::runner::Check;
use super::{CheckError, Options};

/// Between the rounds of a paced run, and between the topics of a first round.
const ROUND_GAP: Duration = Duration::from_millis(300);
/// Outputs may follow their commit, so the run ends only after this much quiet.
const FINAL_QUIET: Duration = Duration::from_secs(1);
/// The share of the patience that a commit gets once the outputs are there. Auto-commit needs 5 s.
const COMMIT_SHARE: f64 = 0.5;

/// The status with which a shell, and the keeper, say that there is no such program.
const NOT_FOUND: i32 = 127;

/// The two clean runs are paced differently, so that what depends on timing differs between them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pacing {
    AtOnce,
    RoundByRound,
}

pub(super) struct CleanRun {
    pub habits: Habits,
    pub outputs: BTreeMap<Sink, Written>,
    /// The outputs after the first round, if the run was paced.
    pub early_outputs: BTreeMap<Sink, Written>,
    pub notes: Vec<String>,
    tail: String,
}

fn listed(names: impl IntoIterator<Item = impl Display>) -> String {
    names.into_iter().map(|name| name.to_string()).collect::<Vec<_>>().join(", ")
}

impl CleanRun {
    pub async fn play(check: &Check, pacing: Pacing) -> Result<Self, CheckError> {
        let oracle = Oracle::default();
        let mut run = Run::new(check, &oracle, 1).await?;
        let outcome = run.play_clean(pacing).await;
        run.close().await;
        outcome
    }

    /// Why the run gives no output to hold a trial against.
    pub fn nothing_to_judge(&self, options: &Options, sinks: &BTreeSet<Sink>) -> CheckError {
        let written = self.outputs.iter().filter(|(_, written)| !written.is_empty()).map(|(sink, _)| sink);
        let (rejects, others): (Vec<_>, Vec<_>) =
            written.partition(|sink| matches!(sink, Sink::Topic(name) if options.is_dead_letters(name)));
        let cause = if others.iter().any(|sink| sinks.contains(sink)) {
            "two runs on the same inputs gave different outputs. Put {{id}} in a field of the samples that the service \
             copies to its output"
                .into()
        } else if !rejects.is_empty() {
            format!(
                "every sample went to the dead letters ({}). Give --records that the service accepts, and \
                 --value-schema if it expects the registry's encoding",
                listed(rejects)
            )
        } else if !others.is_empty() {
            format!("the service wrote to {}, and nothing to {}", listed(others), listed(sinks))
        } else if options.effects.is_some() {
            "the service read every input, but wrote no topic, and the effects command printed nothing".into()
        } else {
            "the service read every input, and wrote no topic. Give --records that lead to an output, or --effects if \
             it writes elsewhere"
                .into()
        };
        CheckError(format!("{cause}{}", self.tail))
    }
}

impl Run<'_> {
    fn has_crashed(&self) -> bool {
        self.supervisor.is_crash_looping() || self.supervisor.last_exit.is_some_and(|status| status != 0)
    }

    /// A wait of the clean run, which a crash ends with an error.
    async fn until_or_crash(&mut self, length: Duration, done: impl Fn(&Self) -> bool) -> Result<bool, CheckError> {
        let is_done = self.until(Limit::Quiet(length), |run| run.has_crashed() || done(run)).await?;
        if self.has_crashed() {
            return Err(self.why_it_stopped());
        }
        Ok(is_done)
    }

    /// Feeds one topic after the other, so that a join sees the same order in every run.
    pub async fn feed_first_round(&mut self) -> Result<(), CheckError> {
        let drafts = self.next_round().await?;
        for (index, drafts) in drafts.chunk_by(|one, next| one.place.0 == next.place.0).enumerate() {
            if index > 0 {
                self.patiently(Self::has_fetched_all).await?;
                self.pause(Limit::Quiet(ROUND_GAP)).await?;
            }
            self.feed(drafts.to_vec(), None).await?;
        }
        Ok(())
    }

    async fn play_clean(&mut self, pacing: Pacing) -> Result<CleanRun, CheckError> {
        let patience = self.patience();
        let registry_probe = self.add_rule(Rule::new("registry", Action::Delay { ms: 0 }).times(0))?;
        self.start(0).await?;
        self.until_or_crash(patience, |run| run.traffic.last_connection.is_some()).await?;
        if !self.until_or_crash(patience, Self::is_ready).await? {
            return Err(self.why_it_stopped());
        }
        let start_time = self.clock.now();
        let ready_at = Instant::now();
        let first_commit = std::sync::OnceLock::new();
        let note_commit = |run: &Self| {
            if run.inputs.iter().any(|input| run.is_committed(input)) {
                first_commit.get_or_init(|| ready_at.elapsed());
            }
            false
        };

        self.feed_first_round().await?;
        let mut early_outputs = None;
        while self.rounds_drafted < self.check.rounds {
            if pacing == Pacing::RoundByRound || self.check.options.inputs.len() > 1 {
                self.until_or_crash(patience, |run| note_commit(run) || run.has_fetched_all()).await?;
                self.until_or_crash(ROUND_GAP, note_commit).await?;
                self.read_effects().await;
                early_outputs.get_or_insert_with(|| self.outputs.sinks.clone());
            }
            self.feed_round().await?;
        }
        if !self.until_or_crash(patience, |run| note_commit(run) || run.has_fetched_all()).await? {
            return Err(self.why_it_stopped());
        }

        // Kafka Streams may keep its outputs in a cache until it commits, 30 s on.
        self.until_or_crash(patience * 2, |run| note_commit(run) || run.has_output() || run.has_committed_all(1))
            .await?;
        if self.traffic.count("OffsetFetch") + self.traffic.count("OffsetCommit") > 0 {
            self.until_or_crash(patience.mul_f64(COMMIT_SHARE), |run| note_commit(run) || run.has_committed_all(0))
                .await?;
        }
        self.until_or_crash(patience.mul_f64(COMMIT_SHARE), Self::are_rounds_even).await?;
        self.until_or_crash(FINAL_QUIET, |_| false).await?;
        self.read_effects().await;
        if let Some(error) = self.outputs.effects_error.take() {
            return Err(error);
        }

        let commit_interval = if self.has_committed_all(1) { first_commit.get().copied() } else { None };
        let findings = self.lab().why().await?.findings;
        Ok(CleanRun {
            habits: Habits {
                start_time,
                commit_interval,
                commits_one_short: commit_interval.is_some() && !self.has_committed_all(0),
                commits_in_transactions: self.traffic.count("TxnOffsetCommit") > 0,
                joins_group: !self.groups.members.is_empty(),
                uses_registry: self.hits(&[registry_probe]) > 0,
                has_state_topics: self.traffic.named_topics.iter().any(|name| is_state_topic(name)),
                calls: self.traffic.calls.clone(),
            },
            outputs: self.outputs.sinks.clone(),
            early_outputs: early_outputs.unwrap_or_default(),
            notes: findings.into_iter().filter(|finding| finding.note).map(|finding| finding.text).collect(),
            tail: self.supervisor.tail.quoted(),
        })
    }

    fn has_output(&self) -> bool {
        self.outputs.sinks.values().any(|written| !written.is_empty())
    }

    /// Whether the last round has led to as much as the first. If not, outputs are probably still on their way.
    fn are_rounds_even(&self) -> bool {
        let size = self.check.round_size;
        let in_round = |written: &Written, round: usize| {
            written.tokens.range(Token(round * size)..Token((round + 1) * size)).count()
        };
        let is_even = |written: &Written| in_round(written, self.check.rounds - 1) >= in_round(written, 0);
        self.has_output() && self.outputs.sinks.values().all(is_even)
    }

    /// Why the service is not reading its inputs, although no fault has been staged.
    pub fn why_it_stopped(&self) -> CheckError {
        CheckError(format!("{}{}", self.cause_of_stop(), self.supervisor.tail.quoted()))
    }

    fn cause_of_stop(&self) -> String {
        let has_connected = self.traffic.last_connection.is_some();
        if let Some(status) = self.supervisor.last_exit {
            let is_port_taken = self.supervisor.tail.lines().iter().any(|line| line.contains("already in use"));
            let when = match (has_connected, self.inputs.is_empty()) {
                _ if is_port_taken => ". Several instances run at once, so give each a free port with --port-env NAME",
                (false, _) if status == NOT_FOUND => ", so its command could not be run",
                (false, _) => " before it connected to the broker, whose address it gets in KAFKA_BOOTSTRAP_SERVERS",
                (true, true) => " before it fetched its inputs",
                (true, false) => " when it was fed. Are the --records what it expects?",
            };
            return format!("the service exited with status {status}{when}");
        }
        if !has_connected {
            return format!(
                "the service did not connect within {} s. It must take the broker's address from \
                 KAFKA_BOOTSTRAP_SERVERS; if it is only slow to start, raise --patience",
                self.patience().as_secs() * 2
            );
        }
        let errors = match &self.traffic.errors[..] {
            [] => String::new(),
            errors => {
                format!("; its requests were answered with {}", listed(errors.iter().map(|&error| error_name(error))))
            }
        };
        if let Some(input) = self.owed().find(|input| !self.traffic.has_passed(input) || self.lacks_output(input)) {
            return format!("the service stopped at {input}{errors}");
        }
        let Some((topic, partition)) = self.unfetched().next() else {
            return format!("the service's group never became stable{errors}");
        };
        if self.traffic.count("ShareFetch") > 0 {
            return "the service is a share consumer, which check cannot judge".into();
        }
        let fetched = self.traffic.fetched_topics();
        if fetched.contains(&*topic) {
            return format!(
                "the service never fetched partition {partition} of {topic}; one instance must read them all"
            );
        }
        let named: Vec<_> = self.traffic.named_topics.iter().filter(|name| **name != topic).collect();
        if !fetched.is_empty() {
            format!("the service reads {}, and not {topic}, which --input names", listed(fetched))
        } else if !named.is_empty() {
            format!("the service asked for {}, and never fetched {topic}, which --input names{errors}", listed(named))
        } else {
            format!("the service connected, but never fetched {topic}{errors}")
        }
    }
}
