//! The faults. Each is a constant with its words and the function that stages it.
//!
//! A fault finds instance 0 running, feeds one round, and leaves instance 0 running alone on a sound broker.

mod cluster;
mod crashes;
mod members;
mod records;
mod restarts;
mod writes;

use std::borrow::Cow;

use futures_util::future::LocalBoxFuture;
use lowmark_lab::{Action, At, LabError, Rule, Transaction};

pub(super) use crashes::Step;

use super::oracle::Oracle;
use super::run::Run;
use super::{CheckError, Kind};

/// The default trials, the slowest first.
pub(super) const FAULTS: &[Fault] = &[
    crashes::BEFORE_OUTPUT,
    members::SECOND_INSTANCE,
    members::ZOMBIE,
    cluster::REGISTRY_OUTAGE,
    cluster::OUTAGE,
    crashes::BEFORE_COMMIT,
    crashes::AFTER_COMMIT,
    members::COMMIT_MEETS_REBALANCE,
    crashes::AFTER_OUTPUT,
    writes::REFUSED_OUTPUT,
    writes::LOST_REPLY,
    restarts::SLOW_OUTPUTS,
    restarts::RESTART,
    restarts::TRUNCATED,
    restarts::MARKER_AT_END,
    records::GARBAGE,
    records::UNKNOWN_SCHEMA,
    records::NULL_VALUE,
    records::NULL_KEY,
    records::ABORTED_INPUT,
    records::GAPS,
    cluster::NEW_PARTITIONS,
    cluster::LEADER_MOVES,
    cluster::UNKNOWN_ERROR,
];

/// Why a trial ends without a verdict.
pub(super) enum Halt {
    /// The service never met the fault, for this reason.
    NotMet(&'static str),
    Error(CheckError),
}

impl From<CheckError> for Halt {
    fn from(error: CheckError) -> Self {
        Self::Error(error)
    }
}

impl From<LabError> for Halt {
    fn from(error: LabError) -> Self {
        Self::Error(error.into())
    }
}

/// How a fault changes what is right afterwards.
#[derive(Clone, Copy, Default)]
pub(super) struct Leeway {
    /// An output was refused for good, so its input may go to the dead letters.
    pub may_reject: bool,
    /// A write was applied and reported as failed, so a retry may repeat it.
    pub may_write_twice: bool,
    /// The inputs or their offsets are not the clean run's, so counts and sums cannot be compared.
    pub results_may_differ: bool,
    /// A client may hang in a transaction until that times out, a minute on (librdkafka's issue 5511).
    pub may_wait_for_timeout: bool,
    /// The outputs so far must come before more inputs do, which would hide a wait.
    pub must_finish_unprompted: bool,
    /// How the remaining rounds are written.
    pub later_transactions: Option<Transaction>,
}

impl Leeway {
    const NONE: Self = Self {
        may_reject: false,
        may_write_twice: false,
        results_may_differ: false,
        may_wait_for_timeout: false,
        must_finish_unprompted: false,
        later_transactions: None,
    };
    const OTHER_INPUTS: Self = Self { results_may_differ: true, ..Self::NONE };

    /// The leeway after two faults in a row.
    pub fn or(self, next: Self) -> Self {
        Self {
            may_reject: self.may_reject || next.may_reject,
            may_write_twice: self.may_write_twice || next.may_write_twice,
            results_may_differ: self.results_may_differ || next.results_may_differ,
            may_wait_for_timeout: self.may_wait_for_timeout || next.may_wait_for_timeout,
            ..next
        }
    }
}

/// What a service must do in the clean run, for a fault to reach it.
#[derive(Clone, Copy)]
pub(super) enum Need {
    OutputTopic,
    Commits,
    Group,
    Registry,
    NoStateTopics,
}

impl Need {
    pub fn obstacle(self, oracle: &Oracle) -> Option<&'static str> {
        let habits = &oracle.habits;
        let (is_met, obstacle) = match self {
            Self::OutputTopic => (!oracle.topics().is_empty(), "the service writes no output topic"),
            Self::Commits => (
                habits.commit_interval.is_some(),
                "the service did not commit its inputs in the clean run; if it commits rarely, raise --patience",
            ),
            Self::Group => (habits.joins_group, "the service joins no group"),
            Self::Registry => (habits.uses_registry, "the service does not use the schema registry"),
            Self::NoStateTopics => {
                (!habits.has_state_topics, "the service's state topics fix the number of partitions")
            }
        };
        (!is_met).then_some(obstacle)
    }
}

type Staged = Result<Leeway, Halt>;

#[derive(Clone)]
enum Staging {
    Function(for<'r> fn(&'r mut Run<'_>) -> LocalBoxFuture<'r, Staged>),
    CrashAt(Step),
}

#[derive(Clone)]
pub(super) struct Fault {
    pub name: Cow<'static, str>,
    /// What is done to the service, as a sentence.
    pub story: &'static str,
    pub needs: &'static [Need],
    pub brokers: usize,
    /// No other fault can be staged on what it leaves.
    pub must_be_last: bool,
    /// What usually mends each kind of failure here, if not the usual cure of that kind.
    advice: &'static [(Kind, &'static str)],
    staging: Staging,
}

impl Fault {
    const fn new(
        name: &'static str,
        story: &'static str,
        needs: &'static [Need],
        stage: for<'r> fn(&'r mut Run<'_>) -> LocalBoxFuture<'r, Staged>,
        advice: &'static [(Kind, &'static str)],
    ) -> Self {
        let staging = Staging::Function(stage);
        Self { name: Cow::Borrowed(name), story, needs, brokers: 1, must_be_last: false, advice, staging }
    }

    const fn on_brokers(mut self, brokers: usize) -> Self {
        self.brokers = brokers;
        self
    }

    const fn only_last(mut self) -> Self {
        self.must_be_last = true;
        self
    }

    pub fn named(name: &str) -> Option<Self> {
        FAULTS.iter().find(|fault| fault.name == name).cloned().or_else(|| Step::named(name).map(Self::crash_at))
    }

    pub async fn stage(&self, run: &mut Run<'_>) -> Staged {
        match &self.staging {
            Staging::Function(stage) => stage(run).await,
            Staging::CrashAt(step) => step.stage(run).await,
        }
    }

    pub fn advice(&self, kind: Kind) -> &'static str {
        if let Some(&(_, advice)) = self.advice.iter().find(|(known, _)| *known == kind) {
            return advice;
        }
        match kind {
            Kind::Lost => {
                "Commit an offset only once the outputs of its record are confirmed, and turn auto-commit off."
            }
            Kind::Duplicated => {
                "Write outputs and offsets in one transaction, or key each effect by its input so that a repeat is void."
            }
            Kind::Stuck => "When the consumer fails, start it again or exit. Do not let its thread or task end alone.",
            Kind::Aborted => "Set isolation.level=read_committed.",
            Kind::Diverted => {
                "Retry a passing error, or exit. Keep the dead letters for records that can never succeed."
            }
            Kind::Wrong => "Store the state and the offsets that it covers together, and load both at start.",
        }
    }
}

impl Run<'_> {
    /// Sets a rule on the writes to each output topic.
    fn rules_on_outputs(&mut self, action: Action, times: u64) -> Result<Vec<u64>, CheckError> {
        let topics = self.oracle.topics();
        topics.iter().map(|topic| self.add_rule(Rule::new("Produce", action).topic(&**topic).times(times))).collect()
    }

    /// Holds the first write to each output topic. The writes behind it on its connection wait too.
    fn hold_outputs(&mut self, at: At) -> Result<Vec<u64>, CheckError> {
        let rules = self.rules_on_outputs(Action::Hold { at }, 1)?;
        self.holds.extend(&rules);
        Ok(rules)
    }

    fn hold(&mut self, rule: Rule) -> Result<u64, CheckError> {
        let id = self.add_rule(rule)?;
        self.holds.push(id);
        Ok(id)
    }

    /// Waits until one of `rules` has fired. Otherwise the trial is skipped, for the reason given.
    async fn meet(&mut self, rules: &[u64], otherwise: &'static str) -> Result<(), Halt> {
        if self.patiently(|run| run.hits(rules) > 0).await? { Ok(()) } else { Err(Halt::NotMet(otherwise)) }
    }

    /// Kills the service, drops what it had in flight, and starts it again.
    pub(super) async fn crash(&mut self) -> Result<(), CheckError> {
        self.kill(0).await;
        self.drop_held();
        self.start(0).await
    }
}

const NO_WRITE: &str = "the service wrote no output while the fault was set";
