//! Random scenarios, and shrinking one that fails.

mod consumer;
mod producer;
mod random;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;

use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::file::{FileError, inline};
use crate::report::Report;
use crate::runner::Runner;
use crate::scenario::{Role, Scenario};

/// One seed in this many draws a producer.
const PRODUCER_EVERY: u64 = 4;
/// Without one of these fields a step is plainer, and still a step.
const OPTIONAL_FIELDS: [&str; 6] = ["codec", "producer", "transaction", "lose_from", "partition", "at"];
/// These fields hold an offset.
const OFFSET_FIELDS: [&str; 3] = ["before", "offset", "lose_from"];

/// A drawn scenario, in parts that can be taken away.
#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    seed: u64,
    role: Role,
    header: Vec<String>,
    steps: Vec<Value>,
}

/// Returns the step, made simpler in each way that it can be.
fn simpler_steps(step: &Value) -> Vec<Value> {
    let with = |name: &str, value: Option<Value>| {
        let mut fields = step.as_object().cloned().unwrap_or_default();
        match value {
            Some(value) => fields.insert(name.into(), value),
            None => fields.shift_remove(name),
        };
        Value::from(fields)
    };
    let present = OPTIONAL_FIELDS.into_iter().filter(|name| step.get(name).is_some());
    let mut simpler: Vec<_> = present.map(|name| with(name, None)).collect();
    if step["count"].as_i64().is_some_and(|count| count > 1) {
        simpler.push(with("count", Some(json!(1))));
    }
    if let Some(keys) = step["keys"].as_array().filter(|keys| keys.len() > 1) {
        simpler.extend((0..keys.len()).map(|at| with("keys", Some([&keys[..at], &keys[at + 1..]].concat().into()))));
    }
    for name in OFFSET_FIELDS {
        simpler
            .extend(step[name].as_i64().filter(|&offset| offset > 1).map(|offset| with(name, Some(json!(offset / 2)))));
    }
    simpler
}

impl Draft {
    /// The same seed always gives the same draft.
    pub fn draw(seed: u64) -> Self {
        if seed.is_multiple_of(PRODUCER_EVERY) { producer::draw(seed) } else { consumer::draw(seed) }
    }

    fn new(seed: u64, role: Role) -> Self {
        Self { seed, role, header: Vec::new(), steps: Vec::new() }
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    /// Returns its scenario file.
    pub fn text(&self) -> String {
        let mut text = format!("format = 1\nseed = {}\n", self.seed);
        if self.role != Role::Consume {
            text += &format!("role = {:?}\n", self.role.name());
        }
        text.extend(self.header.iter().map(|line| format!("{line}\n")));
        text.push_str("steps = [\n");
        text.extend(self.steps.iter().filter_map(Value::as_object).map(|step| format!("  {{ {} }},\n", inline(step))));
        text + "]\n"
    }

    /// A draft as drawn is always a scenario; one with parts taken away may not be.
    pub fn scenario(&self) -> Result<Scenario, FileError> {
        Scenario::parse(&format!("explore-{}", self.seed), self.text().as_bytes())
    }

    fn keeping(&self, is_kept: impl Fn(usize, &Value) -> bool) -> Self {
        let steps = self.steps.iter().enumerate().filter(|(at, step)| step["do"] == "start" || is_kept(*at, step));
        Self { steps: steps.map(|(_, step)| step.clone()).collect(), ..self.clone() }
    }

    /// Returns every draft that is one change simpler, the boldest changes first.
    fn simpler(&self) -> Vec<Self> {
        let mut drafts =
            vec![self.keeping(|_, step| step["partition"].is_null()), self.keeping(|_, step| step["name"].is_null())];
        let sizes =
            std::iter::successors(Some(self.steps.len() / 2), |size| Some(size / 2)).take_while(|&size| size > 0);
        for size in sizes {
            let starts = (0..self.steps.len()).step_by(size).rev();
            drafts.extend(starts.map(|from| self.keeping(|at, _| !(from..from + size).contains(&at))));
        }
        for at in 0..self.header.len() {
            drafts.push(Self { header: [&self.header[..at], &self.header[at + 1..]].concat(), ..self.clone() });
        }
        for (at, step) in self.steps.iter().enumerate() {
            drafts.extend(simpler_steps(step).into_iter().map(|simpler| {
                let mut draft = self.clone();
                draft.steps[at] = simpler;
                draft
            }));
        }
        drafts.retain(|draft| draft != self);
        drafts
    }
}

/// Simplifies `draft`, which gave `report`, until no single change leaves a scenario with the same flaw.
/// `improved` is told of each simpler one, so that a caller who gives up waiting has the best so far.
pub async fn shrink(runner: &Arc<Runner>, mut draft: Draft, report: &Report, mut improved: impl FnMut(&Draft, Report)) {
    let Some(flaw) = report.failure().map(|failure| failure.flaw) else { return };
    let (mut ruled_out, mut resume_at) = (HashSet::new(), 0);
    'simpler: loop {
        // The changes before the last good one failed then, so they are tried last.
        let mut changes: Vec<_> = draft.simpler().into_iter().enumerate().collect();
        let tried = resume_at.min(changes.len());
        changes.rotate_left(tried);
        let mut offered = HashSet::new();
        changes.retain(|(_, next)| !ruled_out.contains(&next.text()) && offered.insert(next.text()));
        let valid = changes.into_iter().filter_map(|change| Some((change.1.scenario().ok()?, change)));
        let (scenarios, changes): (Vec<_>, Vec<_>) = valid.unzip();
        // In order, so that the result does not depend on which run ends first.
        let mut outcomes = pin!(runner.run_all(scenarios).zip(futures_util::stream::iter(changes)));
        while let Some((outcome, (at, next))) = outcomes.next().await {
            match outcome {
                Ok(report) if report.failure().is_some_and(|failure| failure.flaw == flaw) => {
                    improved(&next, report);
                    (draft, resume_at) = (next, at);
                    continue 'simpler;
                }
                _ => {
                    ruled_out.insert(next.text());
                }
            }
        }
        return;
    }
}
