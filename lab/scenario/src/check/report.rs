//! A trial's outcome, written for the service's author.

use std::time::Duration;

use lowmark_cluster::text::printable_lines;
use serde_json::{Value, json};

/// What the service did wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Lost,
    Duplicated,
    Stuck,
    Aborted,
    Diverted,
    Wrong,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lost => "lost",
            Self::Duplicated => "duplicated",
            Self::Stuck => "stuck",
            Self::Aborted => "aborted",
            Self::Diverted => "diverted",
            Self::Wrong => "wrong",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub kind: Kind,
    /// One line, which names the first input that it befell.
    pub reason: String,
    /// What was done to the service.
    pub story: &'static str,
    /// What the service did.
    pub cause: String,
    /// What usually mends that.
    pub advice: &'static str,
    /// It rests on nothing but a wait that ran out.
    pub(super) is_silence: bool,
}

#[derive(Clone, Debug)]
pub enum Verdict {
    Pass,
    Fail(Finding),
    /// The service never met the fault, for this reason.
    Skip(String),
    /// The trial could not be made, for this reason. It is shown as a skip, and the check exits with status 2.
    Error(String),
}

impl Verdict {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail(_) => "fail",
            Self::Skip(_) | Self::Error(_) => "skip",
        }
    }

    pub fn reason(&self) -> &str {
        match self {
            Self::Pass => "",
            Self::Fail(finding) => &finding.reason,
            Self::Skip(reason) | Self::Error(reason) => reason,
        }
    }
}

#[derive(Clone, Debug)]
pub struct TrialReport {
    pub trial: String,
    pub verdict: Verdict,
    pub duration: Duration,
    pub timeline: Vec<String>,
    /// The last lines that the service printed.
    pub service_output: Vec<String>,
}

impl TrialReport {
    pub fn finding(&self) -> Option<&Finding> {
        match &self.verdict {
            Verdict::Fail(finding) => Some(finding),
            _ => None,
        }
    }

    pub fn table_row(&self, name_width: usize) -> String {
        let (verdict, seconds) = (self.verdict.name(), self.duration.as_secs_f64());
        let row = format!("{verdict}  {:name_width$}  {seconds:5.1}s  {}", self.trial, self.verdict.reason());
        printable_lines(row.trim_end())
    }

    /// A failure in full, down to the command that repeats it.
    pub fn details(&self, repeat: &str) -> String {
        let mut text = format!("{}: {}\n", self.trial, self.verdict.reason());
        if let Some(finding) = self.finding() {
            text += &format!("  {}\n  {}\n  {}\n", finding.story, finding.cause, finding.advice);
        }
        text.extend(self.timeline.iter().map(|line| format!("  {line}\n")));
        text.extend(self.service_output.iter().map(|line| format!("  | {line}\n")));
        printable_lines(&format!("{text}  repeat: {repeat}"))
    }

    pub fn to_json(&self, repeat: &str) -> Value {
        let mut line = json!({
            "trial": self.trial,
            "verdict": self.verdict.name(),
            "kind": self.finding().map(|finding| finding.kind.name()),
            "reason": self.verdict.reason(),
            "repeat": repeat,
            "duration_ms": self.duration.as_millis() as u64,
        });
        if let Some(finding) = self.finding() {
            line["fault"] = json!(finding.story);
            line["cause"] = json!(finding.cause);
            line["advice"] = json!(finding.advice);
            line["timeline"] = json!(self.timeline);
            line["service_output"] = json!(self.service_output);
        }
        line
    }
}
