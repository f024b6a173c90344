//! The things that a registry stores.

use std::sync::OnceLock;

use lowmark_schema::Format;
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

/// A schema's use of another, which it knows as `name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Reference {
    pub name: String,
    pub subject: String,
    pub version: i32,
}

/// Everything that makes one schema differ from another. An id stands for exactly one definition.
#[derive(Debug)]
pub(crate) struct Definition {
    pub format: Format,
    pub text: String,
    pub references: Vec<Reference>,
    pub metadata: Option<Box<Value>>,
    pub rule_set: Option<Box<Value>>,
    guid: OnceLock<Uuid>,
    /// The guid that the text has once reprinted. Other writers of the topic may print the same schema differently.
    pub canonical_guid: OnceLock<Uuid>,
}

impl Definition {
    pub fn new(
        format: Format,
        text: String,
        references: Vec<Reference>,
        mut metadata: Option<Box<Value>>,
        mut rule_set: Option<Box<Value>>,
    ) -> Self {
        metadata.iter_mut().chain(&mut rule_set).for_each(|value| value.sort_all_objects());
        Self { format, text, references, metadata, rule_set, guid: OnceLock::new(), canonical_guid: OnceLock::new() }
    }

    pub fn with_text(&self, text: String) -> Self {
        Self::new(self.format, text, self.references.clone(), self.metadata.clone(), self.rule_set.clone())
    }

    pub fn guid(&self) -> Uuid {
        *self.guid.get_or_init(|| {
            let mut hash = Md5::new_with_prefix(&self.text);
            for reference in &self.references {
                hash.update(&reference.name);
                hash.update(&reference.subject);
                hash.update(reference.version.to_be_bytes());
            }
            self.metadata.iter().chain(&self.rule_set).for_each(|value| hash.update(value.to_string()));
            Uuid::from_bytes(hash.finalize().into())
        })
    }

    /// One of `metadata.properties`.
    pub fn property(&self, name: &str) -> Option<&str> {
        self.metadata.as_ref()?.get("properties")?.get(name)?.as_str()
    }

    /// Whether the two differ in nothing but, perhaps, their text.
    pub fn same_apart_from_text(&self, other: &Self) -> bool {
        self.format == other.format
            && self.references == other.references
            && self.metadata == other.metadata
            && self.rule_set == other.rule_set
    }
}

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text && self.same_apart_from_text(other)
    }
}

/// Which earlier versions a new one must be able to read, or be read by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Level {
    None,
    #[default]
    Backward,
    BackwardTransitive,
    Forward,
    ForwardTransitive,
    Full,
    FullTransitive,
}

impl Level {
    pub fn is_backward(self) -> bool {
        matches!(self, Self::Backward | Self::BackwardTransitive | Self::Full | Self::FullTransitive)
    }

    pub fn is_forward(self) -> bool {
        matches!(self, Self::Forward | Self::ForwardTransitive | Self::Full | Self::FullTransitive)
    }

    pub fn is_transitive(self) -> bool {
        matches!(self, Self::BackwardTransitive | Self::ForwardTransitive | Self::FullTransitive)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Mode {
    #[default]
    ReadWrite,
    ReadOnly,
    /// Set globally, it overrides the subjects' own modes.
    #[serde(rename = "READONLY_OVERRIDE")]
    ReadOnlyOverride,
    Import,
}

/// A subject's settings, or the global ones, as stored and as `GET /config` shows them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Config {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compatibility_level: Option<Level>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub normalize: Option<bool>,
    /// A metadata property: only versions that agree on it are compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compatibility_group: Option<String>,
    /// Other registries' settings, kept so that rewriting the record loses nothing.
    #[serde(flatten)]
    pub foreign: Map<String, Value>,
}

impl Config {
    /// Fills what is unset here from `fallback`.
    pub fn or(mut self, fallback: Option<&Self>) -> Self {
        let Some(fallback) = fallback else { return self };
        self.compatibility_level = self.compatibility_level.or(fallback.compatibility_level);
        self.normalize = self.normalize.or(fallback.normalize);
        self.compatibility_group = self.compatibility_group.or_else(|| fallback.compatibility_group.clone());
        for (name, value) in &fallback.foreign {
            self.foreign.entry(name).or_insert_with(|| value.clone());
        }
        self
    }
}

/// Which versions a request sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Visibility {
    Live,
    All,
    Deleted,
}

impl Visibility {
    pub fn shows(self, deleted: bool) -> bool {
        self == Self::All || deleted == (self == Self::Deleted)
    }
}

/// A version as a request names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Selector {
    Latest,
    Number(i32),
}
