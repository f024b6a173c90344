//! Why a config was refused.

use super::{Definition, Profile, table};
use crate::text::printable;

/// How much of a user's name or value an error repeats.
const MAX_QUOTED_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    #[error("Unknown {scope} config name: {}.{}", visible(name), hint(*nearest))]
    UnknownName { scope: &'static str, name: String, nearest: Option<&'static str> },
    #[error("Invalid value {} for configuration {}: {cause}", visible(value), visible(name))]
    InvalidValue { name: String, value: String, cause: String },
    /// Each value is valid, but not where it stands or beside another.
    #[error("{0}")]
    NotAllowed(String),
    #[error("Cannot append to or subtract from {0:?}, because its type is not LIST.")]
    NotAList(String),
    #[error("line {line}: {cause}")]
    Syntax { line: usize, cause: &'static str },
}

impl ConfigError {
    pub(super) fn invalid(name: &str, value: &str, cause: impl Into<String>) -> Self {
        Self::InvalidValue { name: shortened(name), value: shortened(value), cause: cause.into() }
    }

    pub(super) fn unknown_for_broker(profile: &Profile, name: &str) -> Self {
        let counterpart = table::broker_synonyms_of(name).first().copied();
        Self::unknown("broker", name, counterpart, table::broker_definitions().filter_map(|row| profile.adapt(row)))
    }

    pub(super) fn unknown_for_topic(profile: &Profile, name: &str) -> Self {
        let known = table::topic_definitions().filter_map(|row| profile.adapt(row));
        Self::unknown("topic", name, table::topic_synonym_of(name), known)
    }

    /// A topic's name given to a broker, or the reverse, has a `counterpart`, which beats any likeness in spelling.
    fn unknown(
        scope: &'static str,
        name: &str,
        counterpart: Option<&'static str>,
        known: impl Iterator<Item = Definition>,
    ) -> Self {
        let name = shortened(name);
        // Names are often pasted from a container's environment, as in KAFKA_NUM_PARTITIONS.
        let folded = name.to_lowercase().replace(['_', '-'], ".");
        let closest = known.map(|row| row.name).min_by_key(|known| strsim::osa_distance(&folded, known));
        let alike = closest.filter(|closest| strsim::osa_distance(&folded, closest) * 3 <= folded.len() + 1);
        Self::UnknownName { scope, name, nearest: counterpart.or(alike) }
    }
}

fn hint(nearest: Option<&str>) -> String {
    nearest.map_or(String::new(), |name| format!(" The nearest known name is {name}."))
}

/// Keeps control characters out of logs, and an empty text visible.
fn visible(text: &str) -> String {
    if text.is_empty() { "(empty)".into() } else { printable(text.as_bytes()) }
}

/// As much of a user's text as an error should repeat.
pub fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((cut, _)) => format!("{}...", &text[..cut]),
        None => text.to_owned(),
    }
}
