//! The short story of a run: what was done to the service, and what it did in between.

use std::time::{Duration, Instant};

/// A longer story loses its middle.
const SHOWN_LINES: usize = 16;
const SHOWN_LAST_LINES: usize = 5;

struct Line {
    at: Duration,
    text: String,
    /// What the service's lines are about. An action has none.
    subject: Option<String>,
}

pub(super) struct Timeline {
    began: Instant,
    lines: Vec<Line>,
}

impl Timeline {
    pub fn new() -> Self {
        Self { began: Instant::now(), lines: Vec::new() }
    }

    pub fn action(&mut self, text: impl Into<String>) {
        self.lines.push(Line { at: self.began.elapsed(), text: text.into(), subject: None });
    }

    /// Replaces what has been said of `subject` since the last action, so that a retry loop takes one line.
    pub fn observation(&mut self, subject: &str, text: String) {
        let mut recent = self.lines.iter_mut().rev().take_while(|line| line.subject.is_some());
        match recent.find(|line| line.subject.as_deref() == Some(subject)) {
            Some(line) => line.text = text,
            None => self.lines.push(Line { at: self.began.elapsed(), text, subject: Some(subject.into()) }),
        }
    }

    /// Leaves only `summary` of all that came before.
    pub fn restart(&mut self, summary: String) {
        self.lines.clear();
        self.action(summary);
    }

    pub fn lines(&self) -> Vec<String> {
        let shown = |line: &Line| format!("{:5.1}s  {}", line.at.as_secs_f64(), line.text);
        let mut lines: Vec<_> = self.lines.iter().map(shown).collect();
        if lines.len() > SHOWN_LINES {
            let middle = SHOWN_LINES - SHOWN_LAST_LINES - 1..lines.len() - SHOWN_LAST_LINES;
            let gap = format!("        … {} more", middle.len());
            lines.splice(middle, [gap]);
        }
        lines
    }
}
