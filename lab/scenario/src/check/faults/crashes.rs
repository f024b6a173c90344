//! Killing the service at the moments that tell whether its outputs and its commits are in the right order.

use std::borrow::Cow;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use lowmark_lab::{Action, At, Entry, Rule};

use super::{Fault, Halt, Leeway, NO_WRITE, Need, Staged, Staging};
use crate::check::Kind;
use crate::check::run::{Limit, Run};

/// Every client's default auto-commit interval.
const AUTO_COMMIT_INTERVAL: Duration = Duration::from_secs(5);
/// Time for an auto-commit to come, if one is going to.
const COMMIT_WINDOW: Duration = Duration::from_secs(6);
/// Lets the service send what it was about to send.
const IN_FLIGHT: Duration = Duration::from_millis(200);
/// A service whose commits are further apart than this commits on a timer.
const TIMER_THRESHOLD: Duration = Duration::from_secs(2);
/// The first of the inputs that are spread before a timed commit comes this long before it.
const SPREAD: Duration = Duration::from_millis(1200);

pub const BEFORE_OUTPUT: Fault = Fault::new(
    "crash-before-output",
    "Its writes failed with an error that clients retry, and it was killed as soon as it committed.",
    &[Need::OutputTopic],
    |run| Box::pin(before_output(run)),
    &[(Kind::Lost, "Commit after the producer has flushed and every delivery is confirmed, and turn auto-commit off.")],
);

async fn before_output(run: &mut Run<'_>) -> Staged {
    let rules = run.rules_on_outputs(Action::error(ResponseError::NotEnoughReplicas), 0)?;
    let first = run.inputs.len();
    run.feed_round().await?;
    run.meet(&rules, NO_WRITE).await?;
    let window = COMMIT_WINDOW.max(run.oracle.habits.commit_interval.unwrap_or_default().mul_f64(1.1));
    let is_overtaken = |run: &Run<'_>| {
        run.inputs[first..].iter().any(|input| run.oracle.matters(input.token) && run.is_committed(input))
    };
    run.until(Limit::Real(window), is_overtaken).await?;
    run.kill(0).await;
    // What the dead process had sent is refused before the rules go.
    run.pause(Limit::Real(IN_FLIGHT)).await?;
    run.remove_rules(&rules);
    run.start(0).await?;
    Ok(Leeway::NONE)
}

pub const AFTER_OUTPUT: Fault = Fault::new(
    "crash-after-output",
    "It was killed as soon as its first output was written.",
    &[],
    |run| Box::pin(after_output(run)),
    &[],
);

async fn after_output(run: &mut Run<'_>) -> Staged {
    let rules = run.hold_outputs(At::AfterRead)?;
    let before = run.outputs.sinks.clone();
    run.feed_round().await?;
    if !rules.is_empty() {
        run.meet(&rules, NO_WRITE).await?;
    } else if !run.patiently(|run| run.outputs.sinks != before).await? {
        return Err(Halt::NotMet(NO_WRITE));
    }
    run.crash().await?;
    Ok(Leeway::NONE)
}

impl Run<'_> {
    /// Whether a held request commits more than was committed before `first` was fed. Timers also commit old offsets.
    fn advances(&self, held: &Entry, first: usize) -> bool {
        let Some(place) = held.topic.clone().zip(held.partition) else { return true };
        let slack = i64::from(self.oracle.habits.commits_one_short);
        let offset = held.offset.unwrap_or(0) + slack;
        self.inputs[first..].iter().any(|input| input.place == place && input.offset < offset)
    }

    pub(super) fn hold_commit(&mut self, api: &str, at: At) -> Result<u64, Halt> {
        Ok(self.hold(Rule::new(api, Action::Hold { at }))?)
    }

    /// Waits until `rule`, or a successor like it, holds a commit of the inputs from `first` on. Returns its id.
    pub(super) async fn catch_commit(&mut self, mut rule: u64, api: &str, at: At, first: usize) -> Result<u64, Halt> {
        let began = std::time::Instant::now();
        while began.elapsed() < self.patience() * 5
            && self.patiently(|run| run.traffic.held.contains_key(&rule)).await?
        {
            self.drain_events();
            if self.traffic.held[&rule].iter().any(|held| self.advances(held, first)) {
                return Ok(rule);
            }
            self.remove_rules(&[rule]);
            if self.inputs[first..].iter().all(|input| self.is_committed(input)) {
                break;
            }
            rule = self.hold_commit(api, at)?;
        }
        Err(Halt::NotMet("the service made no commit while the fault was set"))
    }

    /// The request that makes the service's offsets count.
    fn deciding_commit(&self) -> &'static str {
        if self.oracle.habits.commits_in_transactions { "EndTxn" } else { "OffsetCommit" }
    }

    /// Feeds a round. For a service that commits on a timer, the inputs come ever closer to its next commit, so that
    /// some are still in its hands then.
    async fn feed_before_commit(&mut self, rule: u64) -> Result<(), Halt> {
        let drafts = self.next_round().await?;
        let interval = self.oracle.habits.commit_interval.unwrap_or_default();
        if interval < TIMER_THRESHOLD {
            return Ok(self.feed(drafts, None).await?);
        }
        // The clean run measured from its first fetch, which comes at some point of the timer's first period.
        let period = if interval < AUTO_COMMIT_INTERVAL * 2 { AUTO_COMMIT_INTERVAL } else { interval };
        let mut pause = period - SPREAD;
        let mut gap = SPREAD;
        for some in drafts.chunks(drafts.len().div_ceil(6)) {
            self.until(Limit::Real(pause), |run| run.hits(&[rule]) > 0).await?;
            self.feed(some.to_vec(), None).await?;
            gap /= 2;
            pause = gap;
        }
        Ok(())
    }
}

pub const BEFORE_COMMIT: Fault = Fault::new(
    "crash-before-commit",
    "It was killed with its commit on the way, and the commit was never applied.",
    &[Need::Commits],
    |run| Box::pin(before_commit(run)),
    &[],
);

async fn before_commit(run: &mut Run<'_>) -> Staged {
    let (api, first) = (run.deciding_commit(), run.inputs.len());
    let rule = run.hold_commit(api, At::BeforeRead)?;
    run.feed_round().await?;
    run.catch_commit(rule, api, At::BeforeRead, first).await?;
    run.pause(Limit::Real(IN_FLIGHT)).await?;
    run.crash().await?;
    Ok(Leeway::NONE)
}

pub const AFTER_COMMIT: Fault = Fault::new(
    "crash-after-commit",
    "It was killed just after its commit was applied.",
    &[Need::Commits],
    |run| Box::pin(after_commit(run)),
    &[(
        Kind::Lost,
        "Finish the work, and flush every buffer, before the commit; auto-commit does not wait for either.",
    )],
);

async fn after_commit(run: &mut Run<'_>) -> Staged {
    let (api, first) = (run.deciding_commit(), run.inputs.len());
    let rule = run.hold_commit(api, At::AfterRead)?;
    run.feed_before_commit(rule).await?;
    run.catch_commit(rule, api, At::AfterRead, first).await?;
    run.crash().await?;
    Ok(Leeway::NONE)
}

/// The `nth` request of an API after a start, before or after it is applied.
#[derive(Clone)]
pub struct Step {
    pub api: String,
    pub nth: u64,
    pub at: At,
}

const SIDES: [(&str, At); 2] = [("crash-before-", At::BeforeRead), ("crash-after-", At::AfterRead)];

impl Step {
    pub(super) fn named(name: &str) -> Option<Self> {
        let (rest, at) = SIDES.iter().find_map(|&(prefix, at)| Some((name.strip_prefix(prefix)?, at)))?;
        let (api, nth) = rest.split_once('-')?;
        ApiKey::iter().find(|key| format!("{key:?}") == api)?;
        Some(Self { api: api.into(), nth: nth.parse().ok().filter(|&nth| nth > 0)?, at })
    }

    pub(super) async fn stage(&self, run: &mut Run<'_>) -> Staged {
        run.stop(0).await?;
        let rule = run.hold(Rule::new(&self.api, Action::Hold { at: self.at }).skip(self.nth - 1))?;
        run.feed_round().await?;
        run.start(0).await?;
        let is_met = |run: &Run<'_>| run.hits(&[rule]) > 0;
        run.patiently(|run| is_met(run) || (run.is_caught_up() && run.missing().next().is_none())).await?;
        // A first heartbeat may come after all the work.
        if !run.until(Limit::Real(COMMIT_WINDOW), is_met).await? {
            return Err(Halt::NotMet("the service did not come to that request this time"));
        }
        run.crash().await?;
        Ok(Leeway::NONE)
    }
}

impl Fault {
    pub fn crash_at(step: Step) -> Self {
        let (prefix, story) = match step.at {
            At::BeforeRead => (SIDES[0].0, "After a restart it was killed with that request on the way."),
            At::AfterRead => (SIDES[1].0, "After a restart it was killed just after that request was applied."),
        };
        Self {
            name: Cow::Owned(format!("{prefix}{}-{}", step.api, step.nth)),
            story,
            needs: &[],
            brokers: 1,
            must_be_last: false,
            advice: &[],
            staging: Staging::CrashAt(step),
        }
    }
}
