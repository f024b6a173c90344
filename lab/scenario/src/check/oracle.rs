//! What the two clean runs say that every trial must end with.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::clean::CleanRun;
use super::inputs::Token;
use super::outputs::{Sink, Written};
use super::results::Results;
use super::{CheckError, Options};

/// The outputs that an input leads to in one sink.
#[derive(Clone, Debug)]
pub(super) struct Due {
    pub sink: Sink,
    pub at_least: usize,
    /// There is no limit if the number depends on timing, as when outputs list all inputs so far.
    pub at_most: Option<usize>,
}

/// How the service uses Kafka, which decides the trials that can reach it.
#[derive(Clone, Debug, Default)]
pub(super) struct Habits {
    /// From its start to its first fetch, by the fair clock.
    pub start_time: Duration,
    /// From its first fetch to its first commit, if it came to commit all that it was fed.
    pub commit_interval: Option<Duration>,
    /// It commits the offset of the last record that it handled, and not the next.
    pub commits_one_short: bool,
    pub commits_in_transactions: bool,
    pub joins_group: bool,
    pub uses_registry: bool,
    pub has_state_topics: bool,
    /// The requests of each API.
    pub calls: BTreeMap<&'static str, usize>,
}

#[derive(Debug, Default)]
pub(super) struct Oracle {
    pub habits: Habits,
    pub sinks: BTreeSet<Sink>,
    dues: BTreeMap<Token, Vec<Due>>,
    /// For the sinks in which no token survives.
    pub results: BTreeMap<Sink, Results>,
    /// The dead letters of the clean run.
    pub rejected: BTreeSet<Token>,
    pub untraced_rejects: usize,
    pub notes: Vec<String>,
}

fn sinks_of(options: &Options, clean: &CleanRun) -> BTreeSet<Sink> {
    let mut sinks: BTreeSet<_> = options.outputs.iter().map(|name| Sink::Topic(name.as_str().into())).collect();
    if sinks.is_empty() {
        let written = clean.outputs.keys().filter(|sink| match sink {
            Sink::Topic(name) => !options.is_dead_letters(name) && !name.starts_with("__"),
            Sink::Effects => false,
        });
        sinks.extend(written.cloned());
    }
    if options.effects.is_some() {
        sinks.insert(Sink::Effects);
    }
    sinks
}

impl Oracle {
    pub fn new(options: &Options, first: CleanRun, second: CleanRun) -> Result<Self, CheckError> {
        let mut oracle = Self { sinks: sinks_of(options, &first), notes: first.notes.clone(), ..Self::default() };
        let nothing = Written::default();
        for sink in oracle.sinks.clone() {
            let [one, other] = [&first, &second].map(|run| run.outputs.get(&sink).unwrap_or(&nothing));
            if one.is_empty() {
                oracle.notes.push(format!("Nothing reached {sink} in the clean run, so it is not judged."));
            } else if one.tokens.is_empty() {
                let early = second.early_outputs.get(&sink).unwrap_or(&nothing);
                oracle.learn_results(sink, one, other, early);
            } else {
                oracle.learn_dues(&sink, one, other);
            }
        }
        for (sink, written) in &first.outputs {
            if matches!(sink, Sink::Topic(name) if options.is_dead_letters(name)) {
                oracle.rejected.extend(written.tokens.keys());
                oracle.untraced_rejects += written.untraced;
            }
        }
        if oracle.dues.is_empty() && oracle.results.is_empty() {
            return Err(first.nothing_to_judge(options, &oracle.sinks));
        }
        let intervals = first.habits.commit_interval.zip(second.habits.commit_interval);
        oracle.habits = Habits { commit_interval: intervals.map(|(one, other)| one.min(other)), ..second.habits };
        if oracle.habits.commits_one_short {
            oracle.notes.push(
                "The service commits the offset of the last record that it handled, so it reads that record again \
                 after every restart. Commit that offset plus one."
                    .into(),
            );
        }
        Ok(oracle)
    }

    fn learn_results(&mut self, sink: Sink, one: &Written, other: &Written, early: &Written) {
        match Results::agreed(&one.rows(), &other.rows(), &early.rows()) {
            Some(results) => {
                self.notes.push(format!(
                    "No {{{{id}}}} of the samples reaches {sink}, so final results are compared, and not single inputs."
                ));
                self.results.insert(sink, results);
            }
            None => self.notes.push(format!("The two clean runs agree on nothing in {sink}, so it is not judged.")),
        }
    }

    fn learn_dues(&mut self, sink: &Sink, one: &Written, other: &Written) {
        if !one.tokens.keys().eq(other.tokens.keys()) {
            self.notes.push(format!(
                "Which inputs reach {sink} differs between the two clean runs, so it is not judged. \
                 Put {{{{id}}}} only where every output of an input keeps it."
            ));
            return;
        }
        let is_once_each = one.tokens.values().all(|&count| count == 1);
        let is_steady = one.tokens == other.tokens && (is_once_each || !(one.is_shared || other.is_shared));
        for (&token, &count) in &one.tokens {
            let due = if is_steady {
                Due { sink: sink.clone(), at_least: count, at_most: Some(count) }
            } else {
                Due { sink: sink.clone(), at_least: 1, at_most: None }
            };
            self.dues.entry(token).or_default().push(due);
        }
    }

    pub fn dues(&self, token: Token) -> &[Due] {
        self.dues.get(&token).map_or(&[], Vec::as_slice)
    }

    /// Whether the input is known to lead to an output, or may count towards a result.
    pub fn matters(&self, token: Token) -> bool {
        self.dues.contains_key(&token) || !self.results.is_empty()
    }

    /// The output topics that are judged.
    pub fn topics(&self) -> BTreeSet<Arc<str>> {
        let sinks = self.dues.values().flatten().map(|due| &due.sink).chain(self.results.keys());
        let topics = sinks.filter_map(|sink| match sink {
            Sink::Topic(name) => Some(name.clone()),
            Sink::Effects => None,
        });
        topics.collect()
    }
}
