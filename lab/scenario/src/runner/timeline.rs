//! The short story of a run, for the report of a failure.

use std::collections::VecDeque;
use std::time::Instant;

use lowmark_lab::error_name;

use crate::judge::{Event, Line, Request};
use crate::scenario::TOPIC;

const KEPT_NOTES: usize = 16;
/// A note that repeats one of this many latest is counted there, which folds a loop of several requests.
const FOLDED_NOTES: usize = 4;
/// Other requests are noted only when they fail.
const TELLING_APIS: [&str; 8] =
    ["EndTxn", "Fetch", "ListOffsets", "OffsetCommit", "OffsetFetch", "OffsetForLeaderEpoch", "Produce", "SyncGroup"];

struct Note {
    seconds: f64,
    text: String,
    times: u64,
    /// A run of printed numbers has its first and its last here.
    run: Option<(i64, i64)>,
}

pub(super) struct Timeline {
    began: Instant,
    notes: VecDeque<Note>,
    /// This many of the latest notes came after the last step or output.
    foldable: usize,
}

fn describe(request: &Request) -> Option<String> {
    let Request { api, partition, offset, error, bytes, is_unanswered, .. } = *request;
    let place = partition.map(|partition| format!(" {TOPIC}/{partition}")).unwrap_or_default();
    let asked = match (api, offset) {
        ("Fetch", Some(offset)) => format!(" at {offset}"),
        ("EndTxn", _) if request.commits => " commit".into(),
        ("EndTxn", _) => " abort".into(),
        _ => String::new(),
    };
    let answer = match (error, offset) {
        _ if is_unanswered => "connection closed".into(),
        (Some(error), _) => error_name(error).to_string(),
        _ if !TELLING_APIS.contains(&api) => return None,
        _ if api == "Fetch" => format!("{bytes} bytes"),
        (None, Some(offset)) => format!("offset {offset}"),
        (None, None) => "ok".into(),
    };
    Some(format!("{api}{place}{asked} -> {answer}"))
}

impl Timeline {
    pub fn new() -> Self {
        Self { began: Instant::now(), notes: VecDeque::new(), foldable: 0 }
    }

    fn push(&mut self, text: String, run: Option<(i64, i64)>) {
        if self.notes.len() == KEPT_NOTES {
            self.notes.pop_front();
        }
        self.notes.push_back(Note { seconds: self.began.elapsed().as_secs_f64(), text, times: 1, run });
    }

    pub fn step(&mut self, text: &str) {
        self.push(format!("step: {text:.120}"), None);
        self.foldable = 0;
    }

    fn repeatable(&mut self, text: String) {
        match self.notes.iter_mut().rev().take(self.foldable.min(FOLDED_NOTES)).find(|note| note.text == text) {
            Some(note) => note.times += 1,
            None => {
                self.push(text, None);
                self.foldable += 1;
            }
        }
    }

    fn printed(&mut self, text: String, number: i64) {
        match self.notes.back_mut() {
            Some(Note { text: known, run: Some((_, last)), .. })
                if *known == text && last.checked_add(1) == Some(number) =>
            {
                *last = number;
            }
            _ => self.push(text, Some((number, number))),
        }
        self.foldable = 0;
    }

    pub fn event(&mut self, event: &Event) {
        match *event {
            Event::Request(ref request) => {
                if let Some(text) = describe(request) {
                    self.repeatable(text);
                }
            }
            Event::RefusedVersion { api, version } => self.repeatable(format!("{api} v{version} -> connection closed")),
            Event::Printed { client, line } => {
                let printed = if client == 0 { "printed".into() } else { format!("member {} printed", client + 1) };
                match line {
                    Line::OutOfRange => self.repeatable(format!("{printed} ERROR offset_out_of_range")),
                    Line::Acknowledged(value) => self.printed(format!("{printed} value"), value),
                    Line::Record { partition, offset } => {
                        self.printed(format!("{printed} {TOPIC}/{partition} offset"), offset)
                    }
                }
            }
            _ => {}
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let line = |note: &Note| {
            let suffix = match (note.run, note.times) {
                (Some((first, last)), _) if first == last => format!(" {first}"),
                (Some((first, last)), _) => format!(" {first} to {last}"),
                (None, 1) => String::new(),
                (None, times) => format!(" ({times} times)"),
            };
            format!("{:6.2}s {}{suffix}", note.seconds, note.text)
        };
        self.notes.iter().map(line).collect()
    }
}
