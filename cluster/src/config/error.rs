//! Why a config was refused.

/// How much of a user's name or value an error repeats.
const MAX_QUOTED_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    #[error("Unknown {scope} config name: {}. The nearest known name is {nearest}.", name.escape_debug())]
    UnknownName { scope: &'static str, name: String, nearest: &'static str },
    #[error("Invalid value {} for configuration {}: {cause}", value.escape_debug(), name.escape_debug())]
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

    pub(super) fn unknown(scope: &'static str, name: &str, known: impl Iterator<Item = &'static str>) -> Self {
        let name = shortened(name);
        // Names are often pasted from a container's environment, as in KAFKA_NUM_PARTITIONS.
        let folded = name.to_lowercase().replace(['_', '-'], ".");
        let nearest = known.min_by_key(|known| strsim::osa_distance(&folded, known)).unwrap_or_default();
        Self::UnknownName { scope, name, nearest }
    }
}

/// As much of a user's text as an error should repeat.
pub fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((cut, _)) => format!("{}...", &text[..cut]),
        None => text.to_owned(),
    }
}
