//! What the service has written: its topics as a `read_committed` consumer sees them, and its effects.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use lowmark_lab::{Decoded, Lab, Position, ReadOptions, TopicRecord};

use super::inputs::{Token, TopicPartition, tokens_in};
use super::process::{Environment, shell};
use super::results::{Row, readable};
use super::{CheckError, Options};

/// The effects command is dear, so the pause between its runs doubles while nothing changes.
const MIN_EFFECTS_PAUSE: Duration = Duration::from_millis(100);
const MAX_EFFECTS_PAUSE: Duration = Duration::from_secs(2);

/// Where outputs go.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sink {
    Topic(Arc<str>),
    Effects,
}

impl fmt::Display for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Topic(name) => name,
            Self::Effects => "its effects",
        })
    }
}

/// Whether a stream processor keeps the topic for itself.
pub(super) fn is_state_topic(name: &str) -> bool {
    let suffixes = ["-changelog", "-repartition", "-subscription-registration-topic", "-subscription-response-topic"];
    suffixes.iter().any(|suffix| name.ends_with(suffix))
        || name.starts_with("changelog__")
        || name.starts_with("repartition__")
}

impl Options {
    /// Whether the user names the topic as dead letters, or its own name does.
    pub(super) fn is_dead_letters(&self, name: &str) -> bool {
        let lower = name.to_ascii_lowercase();
        let mut words = lower.split(|letter: char| !letter.is_ascii_alphabetic());
        let sounds_like_it = words.any(|word| matches!(word, "dlq" | "dlt" | "dead") || word.starts_with("deadletter"));
        self.dead_letters.iter().any(|known| known == name)
            || (sounds_like_it && !self.outputs.iter().any(|known| known == name))
    }
}

/// The outputs in one sink.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Written {
    /// The outputs that hold each token.
    pub tokens: BTreeMap<Token, usize>,
    /// Some output holds the tokens of several inputs.
    pub is_shared: bool,
    /// The outputs that hold no token.
    pub untraced: usize,
    last_by_key: BTreeMap<Bytes, Row>,
    keyless: Vec<Row>,
}

fn text_of(raw: Option<&Bytes>, decoded: Option<&Result<Decoded, String>>) -> Option<String> {
    match decoded {
        Some(Ok(decoded)) => Some(decoded.json.to_string()),
        _ => raw.map(|bytes| readable(bytes)),
    }
}

impl Written {
    /// Counts one output, and returns whether it holds a token.
    fn trace<'a>(&mut self, parts: impl Iterator<Item = &'a [u8]>) -> bool {
        let tokens: BTreeSet<_> = parts.flat_map(tokens_in).collect();
        self.is_shared |= tokens.len() > 1;
        self.untraced += usize::from(tokens.is_empty());
        for &token in &tokens {
            *self.tokens.entry(token).or_default() += 1;
        }
        !tokens.is_empty()
    }

    fn add_record(&mut self, record: &TopicRecord) {
        let headers = record.headers.iter().filter_map(|header| header.value.as_deref());
        if self.trace(record.key.as_deref().into_iter().chain(record.value.as_deref()).chain(headers)) {
            return;
        }
        let key = text_of(record.key.as_ref(), record.decoded_key.as_ref());
        let value = text_of(record.value.as_ref(), record.decoded_value.as_ref());
        let row = Row::new(key.as_deref(), value.as_deref().unwrap_or("null"));
        match &record.key {
            Some(key) => drop(self.last_by_key.insert(key.clone(), row)),
            None => self.keyless.push(row),
        }
    }

    fn from_lines(printed: &[u8]) -> Self {
        let mut written = Self::default();
        for line in String::from_utf8_lossy(printed).lines().filter(|line| !line.trim().is_empty()) {
            if !written.trace([line.as_bytes()].into_iter()) {
                written.keyless.push(Row::new(None, line));
            }
        }
        written
    }

    pub fn count(&self, token: Token) -> usize {
        self.tokens.get(&token).copied().unwrap_or(0)
    }

    /// The outputs without tokens: the last of each key, and all that have no key.
    pub fn rows(&self) -> Vec<Row> {
        self.last_by_key.values().chain(&self.keyless).cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty() && self.untraced == 0
    }
}

pub(super) struct Outputs {
    pub sinks: BTreeMap<Sink, Written>,
    read_up_to: BTreeMap<TopicPartition, i64>,
    effects_due: Instant,
    effects_pause: Duration,
    /// Why the last run of the effects command failed. Before the service has made its table, that is normal.
    pub effects_error: Option<CheckError>,
}

impl Outputs {
    pub fn new() -> Self {
        Self {
            sinks: BTreeMap::new(),
            read_up_to: BTreeMap::new(),
            effects_due: Instant::now(),
            effects_pause: MIN_EFFECTS_PAUSE,
            effects_error: None,
        }
    }

    pub fn count(&self, sink: &Sink, token: Token) -> usize {
        self.sinks.get(sink).map_or(0, |written| written.count(token))
    }

    pub fn rows(&self, sink: &Sink) -> Vec<Row> {
        self.sinks.get(sink).map(Written::rows).unwrap_or_default()
    }

    /// Reads what is new in `topics`.
    pub async fn read_topics(&mut self, lab: &Lab, topics: &BTreeSet<Arc<str>>) {
        for topic in topics.iter().filter(|name| !is_state_topic(name)).filter_map(|name| lab.cluster().topic(name)) {
            for log in &topic.partitions {
                let bounds = log.bounds();
                let next = self.read_up_to.entry((topic.name.clone(), log.index())).or_default();
                if bounds.last_stable.0 <= *next {
                    continue;
                }
                let from = Position { partition: log.index(), offset: bounds.start.0.max(*next) };
                let options =
                    ReadOptions { partition: Some(log.index()), from: Some(from), decode: true, ..Default::default() };
                // It fails while the partition has no leader, and is tried again.
                let Ok(page) = lab.read_topic(&topic.name, &options).await else { continue };
                *next = bounds.last_stable.0.max(page.records.last().map_or(0, |record| record.offset + 1));
                let written = self.sinks.entry(Sink::Topic(topic.name.clone())).or_default();
                for record in &page.records {
                    written.add_record(record);
                }
            }
        }
    }

    /// Something has happened that may lead to effects, so look for them soon.
    pub fn expect_change(&mut self) {
        self.effects_pause = MIN_EFFECTS_PAUSE;
        self.effects_due = self.effects_due.min(Instant::now() + MIN_EFFECTS_PAUSE);
    }

    pub fn are_effects_due(&self) -> bool {
        Instant::now() >= self.effects_due
    }

    pub async fn read_effects(&mut self, options: &Options, environment: &Environment) {
        let Some(script) = &options.effects else { return };
        self.effects_pause = MAX_EFFECTS_PAUSE.min(self.effects_pause * 2);
        match shell(options, script, environment).await {
            Ok(printed) => {
                let written = Written::from_lines(&printed);
                if self.sinks.get(&Sink::Effects) != Some(&written) {
                    self.effects_pause = MIN_EFFECTS_PAUSE;
                }
                self.sinks.insert(Sink::Effects, written);
                self.effects_error = None;
            }
            Err(error) => self.effects_error = Some(CheckError(format!("the effects command {error}"))),
        }
        self.effects_due = Instant::now() + self.effects_pause;
    }
}
