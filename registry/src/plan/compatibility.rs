//! Which versions a new schema is compared with, and in which directions.

use super::register::Candidate;
use crate::model::{Level, Visibility};
use crate::parser::Parser;
use crate::state::{State, Version};

/// What the subject's level holds against registering `candidate`. It stops at the newest version that objects.
pub(crate) fn with_subject(state: &State, parser: &Parser, subject: &str, candidate: &Candidate) -> Vec<String> {
    let config = state.config(Some(subject));
    let level = config.compatibility_level.unwrap_or_default();
    let in_group = |version: &&Version| {
        let group = config.compatibility_group.as_deref();
        group.is_none_or(|name| version.definition.property(name) == candidate.definition.property(name))
    };
    let versions = state.versions(subject, Visibility::Live).rev().filter(in_group);
    versions
        .take(if level.is_transitive() { usize::MAX } else { 1 })
        .map(|version| with_version(state, parser, level, version, candidate))
        .find(|problems| !problems.is_empty())
        .unwrap_or_default()
}

pub(crate) fn with_version(
    state: &State,
    parser: &Parser,
    level: Level,
    version: &Version,
    candidate: &Candidate,
) -> Vec<String> {
    if level == Level::None {
        return Vec::new();
    }
    let (number, new) = (version.number, &candidate.schema);
    let old = match parser.parse_stored(state, &version.definition) {
        Ok(old) => old,
        Err(cause) => return vec![format!("version {number} cannot be compared with, because {cause}")],
    };
    let mut problems = Vec::new();
    if level.is_backward() {
        let explain = |problem| format!("the new schema cannot read data written with version {number}: {problem}");
        problems.extend(new.incompatibilities(&old).into_iter().map(explain));
    }
    if level.is_forward() {
        let explain = |problem| format!("version {number} cannot read data written with the new schema: {problem}");
        problems.extend(old.incompatibilities(new).into_iter().map(explain));
    }
    problems
}
