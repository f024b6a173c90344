//! What `GET /status` reports: the damage that a registry starting now would find in the log.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::log::SCHEMAS_TOPIC;
use crate::model::Reference;
use crate::replica::Replica;
use crate::state::{Subject, Version};
use crate::topic_check::TopicProblem;

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum History {
    /// The log starts at 0, or a complete checkpoint survives.
    Whole,
    /// The log is cut, but this registry had read what is gone, so a checkpoint would repair it.
    InMemory,
    Cut,
}

#[derive(Serialize)]
struct Dangling<'a> {
    subject: &'a str,
    version: i32,
    reference: &'a Reference,
}

#[derive(Serialize)]
pub(crate) struct Status<'a> {
    topic: &'static str,
    start_offset: i64,
    end_offset: i64,
    history: History,
    checkpoint_offset: Option<i64>,
    cut_subjects: Vec<&'a str>,
    dangling_references: Vec<Dangling<'a>>,
    malformed_records: u64,
    void_records: u64,
    void_subjects: &'a BTreeSet<String>,
    topic_problem: Option<String>,
}

impl<'a> Status<'a> {
    pub fn of(replica: &'a Replica, topic_problem: Option<TopicProblem>) -> Self {
        let history = match (replica.log_is_whole(), replica.is_whole()) {
            (true, _) => History::Whole,
            (false, true) => History::InMemory,
            (false, false) => History::Cut,
        };
        Self {
            topic: SCHEMAS_TOPIC,
            start_offset: replica.cursor.start,
            end_offset: replica.cursor.end,
            history,
            checkpoint_offset: replica.checkpoint(),
            cut_subjects: cut_subjects(replica),
            dangling_references: dangling_references(replica),
            malformed_records: replica.malformed,
            void_records: replica.void,
            void_subjects: &replica.void_subjects,
            topic_problem: topic_problem.map(|problem| problem.to_string()),
        }
    }
}

fn in_log(replica: &Replica, version: &Version) -> bool {
    version.sources.offset >= replica.cursor.start
}

/// The subjects that lack a version which was not seen to be deleted, or that hold one only in memory.
fn cut_subjects(replica: &Replica) -> Vec<&str> {
    if replica.log_is_whole() {
        return Vec::new();
    }
    let is_cut = |subject: &Subject| {
        let highest = subject.versions.back().map_or(0, |version| version.number as usize);
        let lacks_version = !replica.is_whole() && subject.versions.len() + subject.erased < highest;
        lacks_version || !subject.versions.iter().all(|version| in_log(replica, version))
    };
    let mut names: Vec<_> = replica.state.subjects.iter().filter(|(_, s)| is_cut(s)).map(|(name, _)| &**name).collect();
    names.sort_unstable();
    names
}

fn dangling_references(replica: &Replica) -> Vec<Dangling<'_>> {
    let state = &replica.state;
    let mut dangling = Vec::new();
    for (subject, version) in state.all_versions() {
        for reference in &version.definition.references {
            if !state.target(&version.definition, reference).is_some_and(|target| in_log(replica, target)) {
                dangling.push(Dangling { subject, version: version.number, reference });
            }
        }
    }
    dangling.sort_by_key(|entry| (entry.subject, entry.version));
    dangling
}
