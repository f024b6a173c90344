//! Why a schema is refused, and how users' text is quoted in messages.

use crate::limits::{self, Limit};

/// Why a schema was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SchemaError {
    #[error("unknown schema type {0:?}: expected AVRO, JSON or PROTOBUF")]
    UnknownFormat(String),
    /// The text breaks the rules of its language.
    #[error("{0}")]
    Invalid(String),
    /// The schema names a type, import or `$ref` that neither it nor its dependencies define.
    #[error("{kind} {name:?} is not defined by the schema or its references")]
    Unresolved { kind: &'static str, name: String },
    #[error("over the limit of {} {}", .0.max, .0.what)]
    OverLimit(Limit),
    /// The fault lies in a dependency.
    #[error("in reference {name:?}: {source}")]
    Dependency { name: String, source: Box<SchemaError> },
    /// The machine is short of memory or threads. The schema may well be valid.
    #[error("no thread could be started to process the schema: {0}")]
    Unavailable(String),
    /// A parser panicked.
    #[error("the schema could not be processed: {0}")]
    Internal(String),
}

impl SchemaError {
    pub(crate) fn invalid(message: impl AsRef<str>) -> Self {
        Self::Invalid(clip(message.as_ref(), limits::MESSAGE_BYTES))
    }

    pub(crate) fn unresolved(kind: &'static str, name: &str) -> Self {
        Self::Unresolved { kind, name: brief(name) }
    }

    /// Blames the dependency `name`, unless one that it needs is already blamed.
    pub(crate) fn within(self, name: &str) -> Self {
        match self {
            Self::Dependency { .. } => self,
            _ => Self::Dependency { name: brief(name), source: Box::new(self) },
        }
    }
}

/// A name or value, short enough to quote.
pub(crate) fn brief(text: &str) -> String {
    clip(text, limits::QUOTE_BYTES)
}

/// Cuts the middle out of a text longer than `max_bytes`: both ends of a path or a message matter.
pub(crate) fn clip(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(max_bytes / 2);
    let tail = text.ceil_char_boundary(text.len() - max_bytes / 2);
    format!("{}...{}", &text[..head], &text[tail..])
}
