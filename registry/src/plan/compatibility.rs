//! Which versions a new schema is compared with, and in which directions.

use std::collections::BTreeSet;

use lowmark_schema::{Schema, SchemaError};

use super::candidate::Candidate;
use crate::error::{Code, Result};
use crate::model::{Definition, Level, Visibility};
use crate::state::Version;

/// What the subject's config holds against registering `candidate`.
pub(crate) fn with_subject(candidate: &Candidate) -> Result<Vec<String>> {
    with_versions(candidate, candidate.state.versions(candidate.subject, Visibility::Live).rev().collect())
}

/// `versions` has the newest first. The check stops at the first that objects.
pub(crate) fn with_versions(candidate: &Candidate, mut versions: Vec<&Version>) -> Result<Vec<String>> {
    let config = &candidate.config;
    if config.validate_fields == Some(true) {
        let problems = with_reserved_fields(candidate, versions.first().copied());
        if !problems.is_empty() {
            return Ok(problems);
        }
    }
    if let Some(group) = &config.compatibility_group {
        versions.retain(|version| version.definition.property(group) == candidate.definition.property(group));
    }
    let level = config.compatibility_level.unwrap_or_default();
    if !level.is_transitive() {
        versions.truncate(1);
    }
    for version in versions {
        let problems = with_version(candidate, level, version)?;
        if !problems.is_empty() {
            return Ok(problems);
        }
    }
    Ok(Vec::new())
}

fn with_reserved_fields(candidate: &Candidate, previous: Option<&Version>) -> Vec<String> {
    fn reserved_by(definition: &Definition) -> BTreeSet<&str> {
        definition.metadata.as_ref().map(|metadata| metadata.fields().reserved_fields()).unwrap_or_default()
    }
    let reserved = reserved_by(&candidate.definition);
    let before = previous.map(|version| reserved_by(&version.definition)).unwrap_or_default();
    let dropped = before.difference(&reserved).map(|name| format!("the field '{name}' is no longer reserved"));
    let used = candidate.schema.top_level_fields().into_iter().filter(|name| reserved.contains(name.as_str()));
    dropped.chain(used.map(|name| format!("the schema has the reserved field '{name}'"))).collect()
}

fn with_version(candidate: &Candidate, level: Level, version: &Version) -> Result<Vec<String>> {
    if level == Level::None {
        return Ok(Vec::new());
    }
    let (number, new) = (version.number, &*candidate.schema);
    let old = match candidate.parser.parse_stored(candidate.state, &version.definition) {
        Err(cause) if cause.code == Code::InvalidSchema => {
            return Ok(vec![format!("version {number} cannot be compared with. {cause}")]);
        }
        old => old?,
    };
    let compare = |reader: &Schema, writer: &Schema| match reader.compare(writer, candidate.config.policy()) {
        Err(shortage @ SchemaError::Unavailable(_)) => Err(shortage),
        Err(cause) => Ok(vec![format!("NOT_COMPARED at /: {cause}")]),
        problems => problems,
    };
    let mut problems = Vec::new();
    if level.is_backward() {
        let explain = |problem| format!("the new schema cannot read data written with version {number}: {problem}");
        problems.extend(compare(new, &old)?.into_iter().map(explain));
    }
    if level.is_forward() {
        let explain = |problem| format!("version {number} cannot read data written with the new schema: {problem}");
        problems.extend(compare(&old, new)?.into_iter().map(explain));
    }
    Ok(problems)
}
