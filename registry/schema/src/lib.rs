//! Avro, Protobuf and JSON Schema parsing and compatibility, by the rules of Confluent Schema Registry.
//!
//! Nothing here opens a file or a URL: references resolve only through the [`Dependency`] list. Calls are CPU-bound,
//! stay within [`limits`], and never panic or use much of the caller's stack.
//!
//! ```
//! use lowmark_schema::{Format, Schema};
//!
//! let old = Schema::parse(Format::Avro, r#"{ "type": "int" }"#, &[])?;
//! let new = Schema::parse(Format::Avro, r#""long""#, &[])?;
//! assert_eq!(old.canonical(), r#""int""#);
//! assert!(new.incompatibilities(&old).is_empty());
//! assert_eq!(old.incompatibilities(&new).len(), 1);
//! # Ok::<(), lowmark_schema::SchemaError>(())
//! ```

mod avro;
mod codec;
mod comments;
mod comparison;
mod error;
mod format;
mod isolate;
mod json;
mod json_text;
pub mod limits;
mod protobuf;
mod zigzag;

use std::collections::{BTreeMap, HashSet};
use std::fmt;

pub use codec::{Codec, Payload, on_large_stack};
pub use error::SchemaError;
pub use format::Format;

use crate::isolate::isolate;

/// A schema that another one refers to, directly or not.
#[derive(Clone, Copy, Debug)]
pub struct Dependency<'a> {
    /// The Avro full name, Protobuf import path or JSON `$ref` URL.
    pub name: &'a str,
    pub text: &'a str,
}

/// A parsed schema with its references resolved.
pub struct Schema {
    model: Model,
    texts: Texts,
}

enum Model {
    Avro(avro::Model),
    Json(json::Model),
    Protobuf(protobuf::Model),
}

struct Texts {
    canonical: String,
    normalized: String,
}

/// How JSON Schemas are compared. The other formats have one way only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Strict,
    /// An object may gain and lose properties whether it is open or closed, and may become closed.
    Lenient,
}

/// Registries hold schemas that were accepted under looser rules, and those must stay readable.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Strictness {
    New,
    Stored,
}

impl Schema {
    /// Parses a schema offered for registration. `dependencies` are its transitive references, each after those that
    /// it needs; of two with one name, the first counts.
    ///
    /// Protobuf is either `.proto` text or a base64 `FileDescriptorProto`.
    pub fn parse(format: Format, text: &str, dependencies: &[Dependency]) -> Result<Self, SchemaError> {
        Self::parse_with(format, text, dependencies, Strictness::New)
    }

    /// Like [`Schema::parse`], for a schema that is already registered: Avro names and defaults and the JSON
    /// meta-schema are not checked.
    pub fn parse_stored(format: Format, text: &str, dependencies: &[Dependency]) -> Result<Self, SchemaError> {
        Self::parse_with(format, text, dependencies, Strictness::Stored)
    }

    fn parse_with(
        format: Format,
        text: &str,
        dependencies: &[Dependency],
        strictness: Strictness,
    ) -> Result<Self, SchemaError> {
        limits::DEPENDENCIES.check(dependencies.len())?;
        limits::TOTAL_BYTES.check(dependencies.iter().map(|dependency| dependency.text.len()).sum())?;
        let text = checked_text(text)?;
        let mut names = HashSet::new();
        let dependencies = dependencies
            .iter()
            .filter(|dependency| names.insert(dependency.name))
            .map(|&Dependency { name, text }| {
                Ok(Dependency { name, text: checked_text(text).map_err(|e| e.within(name))? })
            })
            .collect::<Result<Vec<_>, SchemaError>>()?;

        let (model, texts) = isolate(|| match format {
            Format::Avro => avro::parse(text, &dependencies, strictness).map(|(m, texts)| (Model::Avro(m), texts)),
            Format::Json => json::parse(text, &dependencies, strictness).map(|(m, texts)| (Model::Json(m), texts)),
            Format::Protobuf => protobuf::parse(text, &dependencies).map(|(m, texts)| (Model::Protobuf(m), texts)),
        })?;
        // The registry stores a reprint, and must be able to read it back.
        limits::SCHEMA_BYTES.check(texts.canonical.len().max(texts.normalized.len()))?;
        Ok(Self { model, texts })
    }

    pub fn format(&self) -> Format {
        match self.model {
            Model::Avro(_) => Format::Avro,
            Model::Json(_) => Format::Json,
            Model::Protobuf(_) => Format::Protobuf,
        }
    }

    /// The schema reprinted: spacing and comments go; docs, defaults and the order of JSON keys stay.
    pub fn canonical(&self) -> String {
        self.texts.canonical.clone()
    }

    /// The schema reprinted with names fully qualified, and sorted wherever order has no meaning.
    pub fn normalized(&self) -> String {
        self.texts.normalized.clone()
    }

    /// A Protobuf schema as a base64 `FileDescriptorProto`; `None` for the other formats.
    pub fn serialized(&self) -> Option<String> {
        match &self.model {
            Model::Protobuf(model) => Some(model.serialized().to_owned()),
            Model::Avro(_) | Model::Json(_) => None,
        }
    }

    /// An Avro schema with the types of its dependencies defined in place; `None` for the other formats.
    pub fn resolved(&self) -> Result<Option<String>, SchemaError> {
        match &self.model {
            Model::Avro(model) => isolate(|| avro::resolved(model, false)).map(Some),
            Model::Json(_) | Model::Protobuf(_) => Ok(None),
        }
    }

    /// A text that two schemas share if a registry takes one for the other. For Avro, neither the order of properties
    /// counts, nor whether a type is defined in place or by a dependency.
    pub fn meaning(&self) -> Result<String, SchemaError> {
        let Model::Avro(model) = &self.model else { return Ok(self.canonical()) };
        match isolate(|| avro::resolved(model, true)) {
            // No request could hold the resolved text either.
            Err(SchemaError::OverLimit(_)) => Ok(self.normalized()),
            resolved => resolved,
        }
    }

    /// The fields of an Avro record or of a file's top-level messages, or the properties of a JSON object.
    pub fn top_level_fields(&self) -> Vec<String> {
        #[derive(Default, serde::Deserialize)]
        struct Object {
            properties: BTreeMap<String, serde::de::IgnoredAny>,
        }
        match &self.model {
            Model::Avro(model) => model.top_level_fields(),
            Model::Protobuf(model) => model.top_level_fields(),
            Model::Json(_) => {
                let object: Object = serde_json::from_str(&self.texts.canonical).unwrap_or_default();
                object.properties.into_keys().collect()
            }
        }
    }

    /// Why this schema cannot read what `writer` wrote, as `CODE at PLACE: explanation`; empty when it can.
    ///
    /// A comparison that passes a limit is never taken as compatible: its one message names the limit.
    pub fn incompatibilities(&self, writer: &Schema) -> Vec<String> {
        let outcome = self.compare(writer, Policy::Strict);
        outcome.unwrap_or_else(|error| vec![format!("NOT_COMPARED at /: {error}")])
    }

    /// Like [`Schema::incompatibilities`], but a comparison that could not be made is an error.
    pub fn compare(&self, writer: &Schema, policy: Policy) -> Result<Vec<String>, SchemaError> {
        isolate(|| match (&self.model, &writer.model) {
            (Model::Avro(reader), Model::Avro(writer)) => avro::compare(reader, writer),
            (Model::Json(reader), Model::Json(writer)) => json::compare(reader, writer, policy),
            (Model::Protobuf(reader), Model::Protobuf(writer)) => protobuf::compare(reader, writer),
            _ => Ok(vec![format!(
                "SCHEMA_TYPE_CHANGED at /: the reader's schema type is {} and the writer's is {}",
                self.format(),
                writer.format()
            )]),
        })
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Schema").field(&self.format()).field(&self.texts.canonical).finish()
    }
}

/// Checks the size of a text and drops its byte-order mark.
fn checked_text(text: &str) -> Result<&str, SchemaError> {
    limits::SCHEMA_BYTES.check(text.len())?;
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Err(SchemaError::invalid("the schema is empty"));
    }
    Ok(text)
}
