//! The judge: waiting until the service is through, and holding what it wrote against the oracle.
//!
//! A false alarm costs more than a miss. So an output counts as lost only after the service has had its patience, a
//! clean stop in which to flush, and a restart if it had not committed the input.

use std::time::Duration;

use super::faults::{Fault, Leeway};
use super::inputs::{Debt, Input};
use super::outputs::{Sink, Written};
use super::report::{Finding, Kind};
use super::results::Mismatch;
use super::run::{Limit, Run};
use super::{CheckError, Promise};

/// A duplicate, or a count that overshoots, may follow the commit.
const FINAL_QUIET: Duration = Duration::from_millis(500);

/// What the judge needs to know of a trial.
pub(super) struct Judge<'a> {
    pub leeway: Leeway,
    /// The last fault, whose words explain a failure.
    pub fault: &'a Fault,
}

fn dead_letters<'r>(run: &'r Run<'_>) -> impl Iterator<Item = (&'r Sink, &'r Written)> {
    let is_dead_letters = |sink: &Sink| matches!(sink, Sink::Topic(name) if run.check.options.is_dead_letters(name));
    run.outputs.sinks.iter().filter(move |(sink, _)| is_dead_letters(sink))
}

/// A topic that is no output and holds the input, such as a retry topic.
fn parked_in<'r>(run: &'r Run<'_>, input: &Input) -> Option<&'r Sink> {
    let mut others = run.outputs.sinks.iter().filter(|(sink, _)| !run.oracle.sinks.contains(sink));
    others.find(|(_, written)| written.count(input.token) > 0).map(|(sink, _)| sink)
}

/// The dead letters beyond the clean run's that do not say whose they are.
fn anonymous_dead_letters(run: &Run<'_>) -> usize {
    dead_letters(run).map(|(_, written)| written.untraced).sum::<usize>().saturating_sub(run.oracle.untraced_rejects)
}

fn was_skipped(run: &Run<'_>, input: &Input) -> bool {
    run.traffic.has_passed(input) && !run.traffic.was_served(input)
}

/// Whether a later input of the same partition has its outputs.
fn was_overtaken(run: &Run<'_>, input: &Input) -> bool {
    let mut later = run.owed().filter(|other| other.place == input.place && other.offset > input.offset);
    later.any(|other| !run.oracle.dues(other.token).is_empty() && !run.lacks_output(other))
}

/// How many inputs there are among `some`, of all that are owed, and the first of them.
fn tally(run: &Run<'_>, some: &[&Input]) -> String {
    let first = some.iter().min_by_key(|input| input.token).expect("a finding is about an input");
    format!("{} of {} inputs, first {first}", some.len(), run.owed().count())
}

impl Judge<'_> {
    fn finding(&self, kind: Kind, reason: String, deed: String) -> Finding {
        Finding {
            kind,
            reason,
            story: self.fault.story,
            cause: deed,
            advice: self.fault.advice(kind),
            is_silence: false,
        }
    }

    /// The inputs that lack an output and have no excuse.
    fn unanswered<'r>(&self, run: &'r Run<'_>) -> Vec<&'r Input> {
        let mut missing: Vec<_> = run.missing().collect();
        if self.leeway.may_reject {
            missing.retain(|input| parked_in(run, input).is_none());
            missing.drain(..anonymous_dead_letters(run).min(missing.len()));
        }
        missing
    }

    fn mismatches<'r>(&self, run: &'r Run<'_>) -> Option<(&'r Sink, Vec<Mismatch>)> {
        let has_rejected = self.leeway.may_reject && dead_letters(run).any(|(_, written)| !written.is_empty());
        if self.leeway.results_may_differ || has_rejected {
            return None;
        }
        let was_repeated = run.traffic.has_redelivered || self.leeway.may_write_twice;
        let may_count_twice = was_repeated && run.check.options.promise == Promise::AtLeastOnce;
        run.oracle.results.iter().find_map(|(sink, results)| {
            let mismatches = results.mismatches(&run.outputs.rows(sink), may_count_twice);
            (!mismatches.is_empty()).then_some((sink, mismatches))
        })
    }

    fn is_complete(&self, run: &Run<'_>) -> bool {
        run.has_fetched_all() && self.unanswered(run).is_empty() && self.mismatches(run).is_none()
    }

    /// Whether more waiting cannot change the verdict.
    fn is_decided(&self, run: &Run<'_>) -> bool {
        self.is_complete(run) || self.aborted(run).is_some() || self.diverted(run).is_some()
    }

    /// Waits until the service has done all that it is going to do.
    async fn await_end(&self, run: &mut Run<'_>) -> Result<(), CheckError> {
        if self.leeway.may_wait_for_timeout && run.oracle.habits.commits_in_transactions {
            let is_decided = run.until(Limit::Quiet(run.patience() / 3), |run| self.is_decided(run)).await?;
            if !is_decided && run.lab().kafka().open_transactions().await.is_ok_and(|open| !open.is_empty()) {
                run.timeline.action("it waits in an open transaction; a restart stands in for the timeout");
                run.crash().await?;
            }
        }
        let half = Limit::Quiet(run.patience() / 2);
        if !run.until(half, |run| self.is_decided(run)).await? {
            let is_left_behind = |input: &&Input| {
                (run.is_committed(input) || was_skipped(run, input)) && parked_in(run, input).is_none()
            };
            let unanswered = self.unanswered(run);
            let is_through =
                if unanswered.is_empty() { run.is_caught_up() } else { unanswered.iter().all(is_left_behind) };
            if !is_through {
                run.until(half, |run| self.is_decided(run)).await?;
            }
        }
        let must_be_exact = run.check.options.promise == Promise::ExactlyOnce || !run.oracle.results.is_empty();
        if must_be_exact && self.is_complete(run) {
            run.patiently(Run::is_caught_up).await?;
            run.pause(Limit::Quiet(FINAL_QUIET)).await?;
        }
        run.read_effects().await;
        Ok(())
    }

    /// Waits for the service after its faults. Returns what it did wrong, if anything.
    pub async fn verdict(&self, run: &mut Run<'_>) -> Result<Option<Finding>, CheckError> {
        self.await_end(run).await?;
        if !self.is_decided(run) && !run.supervisor.is_crash_looping() {
            let is_held_back = |input: &&Input| !run.is_committed(input) && was_overtaken(run, input);
            let awaits_redelivery = self.unanswered(run).iter().any(is_held_back);
            let was_alive = run.is_caught_up() || awaits_redelivery;
            // What a stuck service does when it is told to stop is no progress.
            let stuck = if was_alive { None } else { self.failure(run) };
            run.stop(0).await?;
            if awaits_redelivery {
                run.start(0).await?;
                self.await_end(run).await?;
            }
            run.read_effects().await;
            if stuck.is_some() && !self.is_complete(run) {
                return Ok(stuck);
            }
        }
        if run.outputs.effects_error.is_some() {
            // The service may hold a lock on its data.
            run.kill(0).await;
            run.read_effects().await;
        }
        match run.outputs.effects_error.take() {
            Some(error) => Err(error),
            None => Ok(self.failure(run)),
        }
    }

    /// The gravest thing that is wrong now.
    fn failure(&self, run: &Run<'_>) -> Option<Finding> {
        let checks = [Self::aborted, Self::diverted, Self::lost, Self::stuck, Self::duplicated, Self::wrong];
        checks.iter().find_map(|check| check(self, run))
    }

    fn aborted(&self, run: &Run<'_>) -> Option<Finding> {
        let has_output = |input: &&Input| run.oracle.sinks.iter().any(|sink| run.outputs.count(sink, input.token) > 0);
        let first = run.inputs.iter().filter(|input| input.debt == Debt::Forbidden).find(has_output)?;
        let reason = format!("acted on {first}, whose transaction was aborted");
        Some(self.finding(Kind::Aborted, reason, "The service wrote outputs for them all the same.".into()))
    }

    fn diverted(&self, run: &Run<'_>) -> Option<Finding> {
        if self.leeway.may_reject {
            return None;
        }
        let sound = || run.owed().filter(|input| !run.oracle.rejected.contains(&input.token));
        dead_letters(run).find_map(|(sink, written)| {
            let diverted: Vec<_> = sound().filter(|input| written.count(input.token) > 0).collect();
            (!diverted.is_empty()).then(|| self.sent_away(run, sink, &diverted))
        })
    }

    fn sent_away(&self, run: &Run<'_>, sink: &Sink, inputs: &[&Input]) -> Finding {
        let deed = format!("The service sent records to {sink} that it handles well in the clean run.");
        self.finding(Kind::Diverted, format!("diverted {}", tally(run, inputs)), deed)
    }

    fn lost(&self, run: &Run<'_>) -> Option<Finding> {
        let mut lost = self.unanswered(run);
        if !run.oracle.results.is_empty() {
            lost.extend(run.owed().filter(|input| was_skipped(run, input) && !run.lacks_output(input)));
        }
        let never_commits = run.oracle.habits.commit_interval.is_none();
        lost.retain(|input| {
            run.is_committed(input) || was_skipped(run, input) || (never_commits && was_overtaken(run, input))
        });
        let first = lost.iter().min_by_key(|input| input.token)?;
        if let Some(sink) = parked_in(run, first) {
            return Some(self.sent_away(run, sink, &lost));
        }
        let unsound = run.inputs.iter().filter(|input| input.debt == Debt::Excused).count();
        if anonymous_dead_letters(run) >= unsound + lost.len()
            && let Some((sink, _)) = dead_letters(run).next()
        {
            return Some(self.sent_away(run, sink, &lost));
        }
        let (topic, partition) = &first.place;
        let due =
            run.oracle.dues(first.token).iter().find(|due| run.outputs.count(&due.sink, first.token) < due.at_least);
        let deed = match due {
            Some(due) if run.traffic.was_served(first) => {
                let moved = if run.is_committed(first) { "committed" } else { "went on in" };
                format!(
                    "The service {moved} {topic}/{partition} past offset {}, whose output never reached {}.",
                    first.offset, due.sink
                )
            }
            _ => format!("The service went on in {topic}/{partition} without ever fetching offset {}.", first.offset),
        };
        Some(self.finding(Kind::Lost, format!("lost {}", tally(run, &lost)), deed))
    }

    fn stuck(&self, run: &Run<'_>) -> Option<Finding> {
        let mut waiting = self.unanswered(run);
        if waiting.is_empty() && !run.oracle.results.is_empty() {
            let is_unfinished =
                !run.is_caught_up() && (self.leeway.results_may_differ || self.mismatches(run).is_some());
            let commits = run.oracle.habits.commit_interval.is_some();
            let is_waiting = |input: &&Input| !run.traffic.has_passed(input) || (commits && !run.is_committed(input));
            waiting.extend(run.owed().filter(|input| is_unfinished && is_waiting(input)));
        }
        if waiting.is_empty() {
            return None;
        }
        let is_crash_looping = run.supervisor.is_crash_looping();
        let deed = match run.supervisor.last_exit {
            Some(status) if is_crash_looping => {
                format!("The service exits with status {status} after every restart, and gets no further.")
            }
            _ => format!("The service is running, but has made no progress for {} s.", run.patience().as_secs()),
        };
        let finding = self.finding(Kind::Stuck, format!("stuck before {}", tally(run, &waiting)), deed);
        Some(Finding { is_silence: !is_crash_looping, ..finding })
    }

    fn duplicated(&self, run: &Run<'_>) -> Option<Finding> {
        if run.check.options.promise == Promise::AtLeastOnce {
            return None;
        }
        let excess = |input: &Input| {
            let mut dues = run.oracle.dues(input.token).iter();
            dues.find(|due| due.at_most.is_some_and(|most| run.outputs.count(&due.sink, input.token) > most))
        };
        let doubled: Vec<_> = run.owed().filter(|input| excess(input).is_some()).collect();
        if let Some(first) = doubled.iter().min_by_key(|input| input.token) {
            let due = excess(first)?;
            let count = run.outputs.count(&due.sink, first.token);
            let deed =
                format!("{} stands {count} times in {}; the clean run has {}.", first.token, due.sink, due.at_least);
            return Some(self.finding(Kind::Duplicated, format!("duplicated {}", tally(run, &doubled)), deed));
        }
        if self.leeway.results_may_differ || self.mismatches(run).is_some() {
            return None;
        }
        run.oracle.results.iter().find_map(|(sink, results)| {
            let row = results.repeated(&run.outputs.rows(sink))?;
            let deed = format!("That result stands more often in {sink} than in the clean run.");
            Some(self.finding(Kind::Duplicated, format!("duplicated `{row}`"), deed))
        })
    }

    fn wrong(&self, run: &Run<'_>) -> Option<Finding> {
        let (sink, mismatches) = self.mismatches(run)?;
        let Mismatch { expected, found } = &mismatches[0];
        let first = match found {
            Some(found) => format!("`{found}` where the clean run has `{expected}`"),
            None => format!("no `{expected}`"),
        };
        let kind =
            if run.inputs.iter().any(|input| input.debt == Debt::Forbidden) { Kind::Aborted } else { Kind::Wrong };
        let deed =
            format!("The service ended with {} results in {sink} that differ from the clean run's.", mismatches.len());
        Some(self.finding(kind, format!("ended with {first}"), deed))
    }
}
