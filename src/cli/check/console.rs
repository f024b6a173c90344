//! What `lowmark check` prints: a row as each trial ends, the failures in full, and progress at a terminal.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use lowmark_cluster::text::printable_lines;
use lowmark_scenario::check::{TrialReport, Verdict};
use lowmark_scenario::report::{TestCase, TestOutcome, shell_words};
use serde_json::json;

use crate::cli::Outcome;

/// The flags that choose trials or where results go, which the line that repeats one trial leaves out.
const FLAGS_WITH_VALUES: [&str; 5] = ["--only", "--skip", "--junit", "--explore-seed", "--pairs"];
const SWITCHES: [&str; 2] = ["--explore", "--json"];

pub(super) struct Console {
    is_json: bool,
    shows_progress: bool,
    pub name_width: usize,
    /// The arguments that every trial's command shares.
    shared_arguments: Vec<OsString>,
}

fn shared_arguments(arguments: &[OsString]) -> Vec<OsString> {
    let mut shared = Vec::new();
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let name = text.split('=').next().unwrap_or_default();
        if text == "--" {
            shared.push(word.clone());
            shared.extend(words.by_ref().cloned());
        } else if FLAGS_WITH_VALUES.contains(&&*text) {
            words.next();
        } else if !FLAGS_WITH_VALUES.contains(&name) && !SWITCHES.contains(&name) {
            shared.push(word.clone());
        }
    }
    shared
}

impl Console {
    pub fn new(is_json: bool, arguments: &[OsString]) -> Self {
        let shows_progress = io::stderr().is_terminal();
        Self { is_json, shows_progress, name_width: 0, shared_arguments: shared_arguments(arguments) }
    }

    /// Replaces the last line of the terminal.
    pub fn progress(&self, text: &str) {
        if self.shows_progress {
            let _ = write!(io::stderr(), "\r\x1b[K{text}");
        }
    }

    /// A reader that has gone must not turn a failed check into a success, so this is no `io::Error`.
    pub fn say(&self, text: impl std::fmt::Display) -> Outcome<()> {
        self.progress("");
        writeln!(io::stdout(), "{text}").map_err(|error| anyhow::anyhow!("cannot print the results: {error}"))
    }

    fn repeat(&self, trial: &str) -> String {
        let program = std::env::args_os().next().unwrap_or_else(|| "lowmark".into());
        let head = [program, "check".into(), "--only".into(), trial.into()];
        shell_words(head.iter().chain(&self.shared_arguments))
    }

    pub fn report(&self, report: &TrialReport) -> Outcome<()> {
        if self.is_json {
            self.say(report.to_json(&self.repeat(&report.trial)))
        } else {
            self.say(report.table_row(self.name_width))
        }
    }

    pub fn note(&self, text: &str) -> Outcome<()> {
        if self.is_json {
            self.say(json!({ "note": text }))
        } else {
            self.say(format!("note: {}", printable_lines(text)))
        }
    }

    pub fn conclude(&self, reports: &[TrialReport], notes: &[String], elapsed: Duration) -> Outcome<()> {
        if self.is_json {
            return notes.iter().try_for_each(|note| self.note(note));
        }
        for report in reports.iter().filter(|report| report.finding().is_some()) {
            self.say(format!("\n{}", report.details(&self.repeat(&report.trial))))?;
        }
        self.say("")?;
        notes.iter().try_for_each(|note| self.note(note))?;
        let count = |verdict| reports.iter().filter(|report| report.verdict.name() == verdict).count();
        let seconds = elapsed.as_secs_f64();
        self.say(format!(
            "{} passed, {} failed, {} skipped in {seconds:.1}s",
            count("pass"),
            count("fail"),
            count("skip")
        ))
    }

    pub fn test_case(&self, report: &TrialReport) -> TestCase {
        let message = report.verdict.reason().to_owned();
        let outcome = match &report.verdict {
            Verdict::Pass => TestOutcome::Passed,
            Verdict::Skip(_) | Verdict::Error(_) => TestOutcome::Skipped { message },
            Verdict::Fail(finding) => {
                let details = report.details(&self.repeat(&report.trial));
                TestOutcome::Failed { kind: finding.kind.name().into(), message, details }
            }
        };
        TestCase { name: report.trial.clone(), duration: report.duration, outcome }
    }
}
