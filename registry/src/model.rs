//! The things that a registry stores.

use std::sync::OnceLock;

use lowmark_schema::{Format, Policy};
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::context;
use crate::contract::{Document, Metadata, RuleSet};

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
    /// The context that numbers it, and in which its references are resolved; `None` for the default one.
    context: Option<Box<str>>,
    pub format: Format,
    pub text: String,
    pub references: Vec<Reference>,
    pub metadata: Option<Document<Metadata>>,
    pub rule_set: Option<Document<RuleSet>>,
    /// The guid that its writer gave out, if that is not [`Self::content_guid`].
    pub recorded_guid: Option<Uuid>,
    content_guid: OnceLock<Uuid>,
    /// The MD5 of what the text means, which is the same however a writer printed it.
    pub meaning: OnceLock<[u8; 16]>,
}

impl Definition {
    pub fn new(context: &str, format: Format, text: String, references: Vec<Reference>) -> Self {
        Self {
            context: (context != context::DEFAULT).then(|| context.into()),
            format,
            text,
            references,
            metadata: None,
            rule_set: None,
            recorded_guid: None,
            content_guid: OnceLock::new(),
            meaning: OnceLock::new(),
        }
    }

    pub fn with_contract(&self, metadata: Option<Document<Metadata>>, rule_set: Option<Document<RuleSet>>) -> Self {
        let bare = Self::new(self.context(), self.format, self.text.clone(), self.references.clone());
        Self { metadata, rule_set, meaning: self.meaning.clone(), ..bare }
    }

    pub fn context(&self) -> &str {
        self.context.as_deref().unwrap_or(context::DEFAULT)
    }

    pub fn guid(&self) -> Uuid {
        self.recorded_guid.unwrap_or_else(|| self.content_guid())
    }

    /// Every guid that finds this schema.
    pub fn guids(&self) -> impl Iterator<Item = Uuid> + use<> {
        [self.content_guid()].into_iter().chain(self.recorded_guid)
    }

    /// The guid as Confluent computes it.
    pub fn content_guid(&self) -> Uuid {
        *self.content_guid.get_or_init(|| {
            let mut hash = self.hash_schema();
            if let Some(metadata) = &self.metadata {
                hash.update([1]);
                metadata.fields().hash_into(&mut hash);
            }
            if let Some(rule_set) = &self.rule_set {
                hash.update([1]);
                rule_set.fields().hash_into(&mut hash);
            }
            Uuid::from_bytes(hash.finalize().into())
        })
    }

    /// The guid that the first format of our records stands for, where it differs. Records in topics may carry it.
    pub fn first_format_guid(&self) -> Option<Uuid> {
        let mut hash = self.contract_json().next().map(|_| self.hash_schema())?;
        for json in self.contract_json() {
            hash.update(json);
        }
        Some(Uuid::from_bytes(hash.finalize().into()))
    }

    fn hash_schema(&self) -> Md5 {
        let mut hash = Md5::new_with_prefix(&self.text);
        for reference in &self.references {
            hash.update(&reference.name);
            hash.update(&reference.subject);
            hash.update(reference.version.to_be_bytes());
        }
        hash
    }

    fn contract_json(&self) -> impl Iterator<Item = &str> {
        self.metadata.iter().map(Document::json).chain(self.rule_set.iter().map(Document::json))
    }

    /// Roughly the memory that it takes. Metadata and rules take several times their text once they are read.
    pub fn size_bytes(&self) -> usize {
        let references = self.references.iter().map(|r| size_of::<Reference>() + r.name.len() + r.subject.len());
        self.text.len() + references.sum::<usize>() + 8 * self.contract_json().map(str::len).sum::<usize>()
    }

    /// One of `metadata.properties`.
    pub fn property(&self, name: &str) -> Option<&str> {
        self.metadata.as_ref()?.fields().properties.get(name).map(String::as_str)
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
    /// It overrides the modes of the subjects within its scope.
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compatibility_policy: Option<String>,
    /// The subject that stands in for this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alias: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validate_fields: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validate_new_schemas: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_metadata: Option<Document<Metadata>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub override_metadata: Option<Document<Metadata>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_rule_set: Option<Document<RuleSet>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub override_rule_set: Option<Document<RuleSet>>,
    /// Other registries' settings, kept so that rewriting the record loses nothing.
    #[serde(flatten)]
    pub foreign: Map<String, Value>,
}

impl Config {
    /// Fills what is unset here from a wider scope. As in Confluent, an alias, metadata and rules are not filled in.
    pub fn inherit(&mut self, wider: &Self) {
        self.compatibility_level = self.compatibility_level.or(wider.compatibility_level);
        self.normalize = self.normalize.or(wider.normalize);
        self.validate_fields = self.validate_fields.or(wider.validate_fields);
        self.validate_new_schemas = self.validate_new_schemas.or(wider.validate_new_schemas);
        self.compatibility_group = self.compatibility_group.take().or_else(|| wider.compatibility_group.clone());
        self.compatibility_policy = self.compatibility_policy.take().or_else(|| wider.compatibility_policy.clone());
    }

    pub fn policy(&self) -> Policy {
        if self.compatibility_policy.as_deref() == Some("LENIENT") { Policy::Lenient } else { Policy::Strict }
    }

    /// Whether it has metadata or rules to add to each new schema.
    pub fn adds_to_schemas(&self) -> bool {
        self.default_metadata.is_some()
            || self.override_metadata.is_some()
            || self.default_rule_set.is_some()
            || self.override_rule_set.is_some()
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
