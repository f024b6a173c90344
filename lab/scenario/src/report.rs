//! A scenario's outcome, as a table row, a line of JSON, or JUnit XML.

use std::ffi::OsStr;
use std::fmt::Write;
use std::time::Duration;

pub use lowmark_cluster::text::printable_lines as printable;
use serde_json::json;

use crate::judge::Failure;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    Fail(Failure),
    /// The scenario does not apply to this client, for this reason.
    Skip(String),
}

#[derive(Clone, Debug)]
pub struct Report {
    pub scenario: String,
    pub seed: u64,
    pub verdict: Verdict,
    pub duration: Duration,
    pub timeline: Vec<String>,
    /// The end of the client's stderr, and of its stdout that meant nothing to the judge.
    pub client_output: Vec<String>,
    /// The command that runs this scenario again. Whoever knows the command line fills it in.
    pub repeat: String,
}

/// The words as a POSIX shell would need them.
pub fn shell_words(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-./:,+@%=".contains(letter);
    let quoted = words.into_iter().map(|word| match word.as_ref().to_string_lossy() {
        word if !word.is_empty() && word.chars().all(is_plain) => word.into_owned(),
        word => format!("'{}'", word.replace('\'', r"'\''")),
    });
    quoted.collect::<Vec<_>>().join(" ")
}

fn xml(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

impl Verdict {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail(_) => "fail",
            Self::Skip(_) => "skip",
        }
    }

    pub fn reason(&self) -> String {
        match self {
            Self::Pass => String::new(),
            Self::Fail(failure) => failure.to_string(),
            Self::Skip(reason) => reason.clone(),
        }
    }
}

impl Report {
    pub fn failure(&self) -> Option<&Failure> {
        if let Verdict::Fail(failure) = &self.verdict { Some(failure) } else { None }
    }

    pub fn table_row(&self, name_width: usize) -> String {
        let (verdict, seconds) = (self.verdict.name(), self.duration.as_secs_f64());
        printable(
            format!("{verdict}  {:name_width$}  {seconds:5.1}s  {}", self.scenario, self.verdict.reason()).trim_end(),
        )
    }

    /// A failure in full: the reason, the timeline, the client's last output, and how to repeat it.
    pub fn details(&self) -> String {
        let mut text = format!("{}: {}\n", self.scenario, self.verdict.reason());
        text.extend(self.timeline.iter().map(|line| format!("  {line}\n")));
        text.extend(self.client_output.iter().map(|line| format!("  client: {line}\n")));
        printable(&format!("{text}  repeat: {}", self.repeat))
    }

    pub fn to_json(&self) -> serde_json::Value {
        let mut line = json!({
            "scenario": self.scenario,
            "verdict": self.verdict.name(),
            "reason": self.verdict.reason(),
            "seed": self.seed,
            "duration_ms": self.duration.as_millis() as u64,
        });
        if self.failure().is_some() {
            line["timeline"] = json!(self.timeline);
            line["client_output"] = json!(self.client_output);
            line["repeat"] = json!(self.repeat);
        }
        line
    }
}

fn count(reports: &[Report], verdict: &str) -> usize {
    reports.iter().filter(|report| report.verdict.name() == verdict).count()
}

pub fn summary(reports: &[Report]) -> String {
    format!("{} passed, {} failed, {} skipped", count(reports, "pass"), count(reports, "fail"), count(reports, "skip"))
}

/// One test of a JUnit file.
pub struct TestCase {
    pub name: String,
    pub duration: Duration,
    pub outcome: TestOutcome,
}

pub enum TestOutcome {
    Passed,
    Skipped { message: String },
    Failed { kind: String, message: String, details: String },
}

impl From<&Report> for TestCase {
    fn from(report: &Report) -> Self {
        let message = report.verdict.reason();
        let outcome = match &report.verdict {
            Verdict::Pass => TestOutcome::Passed,
            Verdict::Skip(_) => TestOutcome::Skipped { message },
            Verdict::Fail(failure) => {
                TestOutcome::Failed { kind: failure.flaw.label().into(), message, details: report.details() }
            }
        };
        Self { name: report.scenario.clone(), duration: report.duration, outcome }
    }
}

pub fn junit(reports: &[Report], elapsed: Duration) -> String {
    junit_suite("lowmark lab", &reports.iter().map(TestCase::from).collect::<Vec<_>>(), elapsed)
}

/// Writes a JUnit file with one suite. Its cases' class is the suite's name, with dots for spaces.
pub fn junit_suite(suite: &str, cases: &[TestCase], elapsed: Duration) -> String {
    let (suite, tests) = (xml(suite), cases.len());
    let class = suite.replace(' ', ".");
    let failures = cases.iter().filter(|case| matches!(case.outcome, TestOutcome::Failed { .. })).count();
    let skipped = cases.iter().filter(|case| matches!(case.outcome, TestOutcome::Skipped { .. })).count();
    let totals = format!(r#"tests="{tests}" failures="{failures}" errors="0" time="{:.3}""#, elapsed.as_secs_f64());
    let mut text = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n");
    let _ = writeln!(text, r#"  <testsuite name="{suite}" {totals} skipped="{skipped}">"#);
    for case in cases {
        let (name, seconds) = (xml(&case.name), case.duration.as_secs_f64());
        let body = match &case.outcome {
            TestOutcome::Passed => String::new(),
            TestOutcome::Skipped { message } => format!(r#"<skipped message="{}"/>"#, xml(message)),
            TestOutcome::Failed { kind, message, details } => {
                format!(r#"<failure type="{}" message="{}">{}</failure>"#, xml(kind), xml(message), xml(details))
            }
        };
        let _ =
            writeln!(text, r#"    <testcase classname="{class}" name="{name}" time="{seconds:.3}">{body}</testcase>"#);
    }
    text + "  </testsuite>\n</testsuites>\n"
}
