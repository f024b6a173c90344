//! A trial: a first round with no fault, then one fault or two, then the remaining rounds and the verdict.

use std::time::Instant;

use lowmark_lab::did_you_mean;

use super::CheckError;
use super::faults::{FAULTS, Fault, Halt, Leeway};
use super::judge::Judge;
use super::oracle::Oracle;
use super::report::{Finding, TrialReport, Verdict};
use super::run::{Limit, Run};
use super::runner::Check;

/// Joins the names of a trial's faults.
const THEN: &str = "+";
const MAX_FAULTS: usize = 2;

#[derive(Clone)]
pub struct Trial(pub(super) Vec<Fault>);

impl Trial {
    /// The trials that run by default.
    pub fn all() -> Vec<Self> {
        FAULTS.iter().map(|fault| Self(vec![fault.clone()])).collect()
    }

    /// A default trial, or one that `--explore` named.
    pub fn named(name: &str) -> Result<Self, CheckError> {
        let fault = |name: &str| {
            Fault::named(name).ok_or_else(|| {
                let hint = did_you_mean(name, FAULTS.iter().map(|fault| &*fault.name));
                CheckError(format!("there is no trial {name:?} (--list shows them){hint}"))
            })
        };
        let faults = name.split(THEN).map(fault).collect::<Result<Vec<_>, _>>()?;
        if faults.len() > MAX_FAULTS {
            return Err(CheckError(format!(
                "a trial has at most {MAX_FAULTS} faults, and {name:?} has {}",
                faults.len()
            )));
        }
        Ok(Self(faults))
    }

    pub fn name(&self) -> String {
        self.0.iter().map(|fault| &*fault.name).collect::<Vec<_>>().join(THEN)
    }

    /// Whether `name` is the trial's, or one of its faults'.
    pub fn includes(&self, name: &str) -> bool {
        self.name() == name || self.0.iter().any(|fault| fault.name == name)
    }

    /// What is done to the service.
    pub fn story(&self) -> String {
        self.0.iter().map(|fault| fault.story).collect::<Vec<_>>().join(" ")
    }

    /// The rounds of inputs that it takes: one before its faults, one with each, and one after them.
    pub fn rounds(&self) -> usize {
        self.0.len() + 2
    }

    /// Why this service cannot meet the trial's faults.
    pub(super) fn obstacle(&self, oracle: &Oracle) -> Option<&'static str> {
        self.0.iter().flat_map(|fault| fault.needs).find_map(|need| need.obstacle(oracle))
    }

    pub(super) async fn play(&self, check: &Check, oracle: &Oracle) -> TrialReport {
        let began = Instant::now();
        let mut report = TrialReport {
            trial: self.name(),
            verdict: Verdict::Pass,
            duration: began.elapsed(),
            timeline: Vec::new(),
            service_output: Vec::new(),
        };
        if let Some(obstacle) = self.obstacle(oracle) {
            return TrialReport { verdict: Verdict::Skip(obstacle.into()), ..report };
        }
        let brokers = self.0.iter().map(|fault| fault.brokers).max().unwrap_or(1);
        let outcome = match Run::new(check, oracle, brokers).await {
            Ok(mut run) => {
                let outcome = self.stage_and_judge(&mut run).await;
                report.timeline = run.timeline.lines();
                report.service_output = run.supervisor.tail.lines();
                run.close().await;
                outcome
            }
            Err(error) => Err(error.into()),
        };
        let verdict = match outcome {
            Ok(None) => Verdict::Pass,
            Ok(Some(finding)) => Verdict::Fail(finding),
            Err(Halt::NotMet(reason)) => Verdict::Skip(reason.into()),
            Err(Halt::Error(error)) => Verdict::Error(format!("could not be made: {error}")),
        };
        TrialReport { verdict, duration: began.elapsed(), ..report }
    }

    async fn stage_and_judge(&self, run: &mut Run<'_>) -> Result<Option<Finding>, Halt> {
        run.warm_up().await?;
        let mut leeway = Leeway::default();
        for fault in &self.0 {
            leeway = leeway.or(fault.stage(run).await?);
            // Exits while the fault lasted are not held against the service.
            run.supervisor.note_progress();
        }
        let judge = Judge { leeway, fault: self.0.last().expect("a trial has a fault") };
        if leeway.must_finish_unprompted {
            if let Some(finding) = judge.verdict(run).await? {
                return Ok(Some(finding));
            }
            if run.supervisor.is_down(0) {
                run.start(0).await?;
            }
        }
        // The last inputs wait for the service to take up its position, or a reset to `latest` would skip them too.
        run.until(Limit::Quiet(run.patience() / 2), Run::is_ready).await?;
        while run.rounds_drafted < run.check.rounds {
            let drafts = run.next_round().await?;
            run.feed(drafts, leeway.later_transactions).await?;
        }
        Ok(judge.verdict(run).await?)
    }
}

impl Run<'_> {
    /// Takes the service through the first round, up to its commit.
    async fn warm_up(&mut self) -> Result<(), CheckError> {
        self.start(0).await?;
        if !self.patiently(Self::is_ready).await? {
            return Err(self.why_it_stopped());
        }
        self.feed_first_round().await?;
        let is_through = |run: &Self| run.is_caught_up() && run.missing().next().is_none();
        if !self.patiently(is_through).await? && !self.is_caught_up() {
            return Err(self.why_it_stopped());
        }
        self.timeline.restart(format!("it has handled the first {} inputs, with no fault", self.inputs.len()));
        Ok(())
    }
}
