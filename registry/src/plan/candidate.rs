//! The schema that a request brings, and how it is found among those that are registered.

use std::sync::Arc;

use lowmark_schema::limits::SCHEMA_BYTES;
use lowmark_schema::{Format, Schema, SchemaError};
use md5::{Digest, Md5};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::contract::{self, Document, Metadata, RuleSet};
use crate::error::{Code, RegistryError, Result};
use crate::model::{Config, Definition, Mode, Reference, Visibility};
use crate::parser::{self, Parser};
use crate::state::{State, Version};
use crate::{context, limits};

/// The body of a registration, a lookup or a compatibility check.
///
/// Its lists and objects stay text until their size has been checked, since decoding multiplies it.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SchemaRequest {
    schema: Option<String>,
    schema_type: Option<String>,
    references: Option<Box<RawValue>>,
    metadata: Option<Document<Metadata>>,
    rule_set: Option<Document<RuleSet>>,
    pub(crate) id: Option<i32>,
    pub(crate) version: Option<i32>,
    schema_tags_to_add: Option<Vec<serde::de::IgnoredAny>>,
    schema_tags_to_remove: Option<Vec<serde::de::IgnoredAny>>,
    propagate_schema_tags: Option<bool>,
}

impl SchemaRequest {
    pub(crate) fn text(&self) -> Option<&str> {
        self.schema.as_deref().filter(|text| !text.trim().is_empty())
    }

    pub(crate) fn has_contract(&self) -> bool {
        self.metadata.is_some() || self.rule_set.is_some()
    }

    /// What the request says, unparsed. Without a text, it takes the schema of `previous`.
    fn definition(&self, state: &State, subject: &str, previous: Option<&Version>) -> Result<Definition> {
        let edits_tags = [&self.schema_tags_to_add, &self.schema_tags_to_remove]
            .into_iter()
            .any(|tags| tags.as_ref().is_some_and(|tags| !tags.is_empty()));
        if edits_tags || self.propagate_schema_tags == Some(true) {
            return Err(Code::Unprocessable.because(
                "schemaTagsToAdd, schemaTagsToRemove and propagateSchemaTags are not supported: put the tags in the schema",
            ));
        }
        let context = context::of(subject);
        let mut definition = match (self.text(), previous) {
            (Some(text), _) if text.len() > SCHEMA_BYTES.max => return Err(SchemaError::OverLimit(SCHEMA_BYTES).into()),
            (Some(text), _) => {
                let format = match self.schema_type.as_deref() {
                    None | Some("") => Format::Avro,
                    Some(name) => name.parse().map_err(RegistryError::invalid_schema)?,
                };
                Definition::new(context, format, text.to_owned(), self.pinned_references(state, context)?)
            }
            (None, Some(Version { definition: old, .. })) => {
                Definition::new(context, old.format, old.text.clone(), old.references.clone())
            }
            (None, None) => return Err(RegistryError::invalid_schema("the field 'schema' is missing or empty")),
        };
        if let Some(metadata) = &self.metadata {
            metadata.check("metadata")?;
            definition.metadata = Some(metadata.clone());
        }
        if let Some(rule_set) = &self.rule_set {
            rule_set.check("ruleSet")?;
            // Reprinting spells out each rule's defaults, on which clients rely.
            definition.rule_set = Some(Document::new(rule_set.fields().clone()));
        }
        Ok(definition)
    }

    /// The references, with each version of -1 replaced by the latest.
    fn pinned_references(&self, state: &State, context: &str) -> Result<Vec<Reference>> {
        let json = self.references.as_deref().map_or("[]", RawValue::get);
        if json.len() > limits::CONTRACT_BYTES {
            let limit = limits::CONTRACT_BYTES;
            return Err(RegistryError::invalid_schema(format!("'references' is larger than {limit} bytes")));
        }
        let mut references: Vec<Reference> = serde_json::from_str(json)
            .map_err(|error| Code::BadRequest.because(format!("'references' is not valid: {error}")))?;
        for reference in references.iter_mut().filter(|reference| reference.version == -1) {
            let latest = state.latest(&state.referenced_subject(context, reference));
            reference.version = latest.ok_or_else(|| parser::missing(reference))?.number;
        }
        Ok(references)
    }
}

/// A request's schema, parsed, and in the form in which it would be stored.
pub(crate) struct Candidate<'a> {
    pub state: &'a State,
    pub parser: &'a Parser,
    pub subject: &'a str,
    /// The settings in force for the subject.
    pub config: Config,
    pub definition: Definition,
    pub schema: Arc<Schema>,
    /// Why the schema could not be registered anew, although a registry may hold it already.
    objection: Option<RegistryError>,
}

impl<'a> Candidate<'a> {
    /// If the request has no text, the schema of `previous` stands in.
    pub fn new(
        state: &'a State,
        parser: &'a Parser,
        subject: &'a str,
        request: &SchemaRequest,
        previous: Option<&Version>,
        normalize: bool,
    ) -> Result<Self> {
        let config = state.config(Some(subject));
        // An import keeps the text that its id stood for elsewhere.
        let normalize = (normalize || config.normalize == Some(true)) && state.mode(Some(subject)) != Mode::Import;
        let mut given = request.definition(state, subject, previous)?;
        if normalize {
            given.references.sort_by(|a, b| (&a.subject, a.version).cmp(&(&b.subject, b.version)));
            given.references.dedup();
        }
        let (schema, objection) = match parser.parse_new(state, &given) {
            Ok(schema) => (schema, None),
            Err(objection) if objection.code != Code::InvalidSchema => return Err(objection),
            Err(objection) => match parser.parse_stored(state, &given) {
                Ok(schema) => (schema, Some(objection)),
                Err(_) => return Err(objection),
            },
        };
        given.text = if normalize { schema.normalized() } else { schema.canonical() };
        Ok(Self { state, parser, subject, config, definition: given, schema, objection })
    }

    /// Applies the checks that only a new schema must pass.
    pub fn validate(&self) -> Result<()> {
        if let Some(objection) = &self.objection
            && self.config.validate_new_schemas != Some(false)
        {
            return Err(objection.clone());
        }
        if self.config.validate_fields == Some(true)
            && self.definition.format == Format::Json
            && let Some(name) = self.schema.top_level_fields().iter().find(|name| name.starts_with("$$"))
        {
            return Err(RegistryError::invalid_schema(format!("the property '{name:.100}' starts with $$")));
        }
        Ok(())
    }

    /// Takes the latest version's metadata and rules where the request has none, between the config's defaults and
    /// its overrides. Returns whether that changed anything.
    pub fn inherit(&mut self) -> bool {
        let previous = self.state.latest(self.subject).map(|version| &version.definition);
        let (own, config) = (&self.definition, &self.config);
        let metadata = own.metadata.as_ref().or_else(|| previous?.metadata.as_ref());
        let metadata = contract::merge([config.default_metadata.as_ref(), metadata, config.override_metadata.as_ref()]);
        let rule_set = own.rule_set.as_ref().or_else(|| previous?.rule_set.as_ref());
        let rule_set = contract::merge([config.default_rule_set.as_ref(), rule_set, config.override_rule_set.as_ref()]);
        let changed = metadata != own.metadata || rule_set != own.rule_set;
        self.definition = own.with_contract(metadata, rule_set);
        changed
    }

    /// The subject's newest visible version that holds this schema.
    pub fn find(&self, visible: Visibility) -> Result<Option<&'a Version>> {
        self.find_among(self.state.versions(self.subject, visible).rev().collect())
    }

    /// The first of `versions` that holds this very text, else the first whose text means the same.
    pub fn find_among(&self, versions: Vec<&'a Version>) -> Result<Option<&'a Version>> {
        if let Some(exact) = versions.iter().find(|version| *version.definition == self.definition) {
            return Ok(Some(exact));
        }
        for version in versions {
            if self.has_contract_of(version) && self.means(&version.definition)? {
                return Ok(Some(version));
            }
        }
        Ok(None)
    }

    /// Whether the texts mean the same. A schema with no references may be one that had them inlined.
    pub fn means(&self, stored: &Definition) -> Result<bool> {
        let own = &self.definition;
        let same_references =
            own.references.len() == stored.references.len() && sorted(&own.references) == sorted(&stored.references);
        if own.format != stored.format || !(own.references.is_empty() || same_references) {
            return Ok(false);
        }
        if stored.meaning.get().is_none() {
            let schema = match self.parser.parse_stored(self.state, stored) {
                Err(error) if error.code == Code::InvalidSchema => return Ok(false),
                schema => schema?,
            };
            let _ = stored.meaning.set(Md5::digest(schema.meaning()?).into());
        }
        if own.meaning.get().is_none() {
            let text = if own.format == Format::Avro { self.schema.meaning()? } else { own.text.clone() };
            let _ = own.meaning.set(Md5::digest(text).into());
        }
        Ok(own.meaning == stored.meaning)
    }

    /// Whether the metadata and rules match. One side may leave out the version's number.
    fn has_contract_of(&self, version: &Version) -> bool {
        let (own, stored) = (&self.definition, &*version.definition);
        if own.rule_set != stored.rule_set {
            return false;
        }
        let none = Metadata::default();
        let [ours, theirs] = [own, stored].map(|side| side.metadata.as_ref().map_or(&none, Document::fields));
        match (ours.version(), theirs.version()) {
            (None, Some(_)) => *ours == theirs.with_version(None),
            (Some(number), None) => number == version.number && ours.with_version(None) == *theirs,
            _ => own.metadata == stored.metadata,
        }
    }
}

fn sorted(references: &[Reference]) -> Vec<&Reference> {
    let mut references: Vec<_> = references.iter().collect();
    references.sort_unstable();
    references
}

/// Finds the request's schema under `subject`, or under that name in another context. Returns the subject too.
pub(crate) fn look_up<'a>(
    state: &'a State,
    parser: &Parser,
    subject: &str,
    request: &SchemaRequest,
    normalize: bool,
    visible: Visibility,
) -> Result<(String, &'a Version)> {
    for name in state.search_path(subject) {
        if state.require_subject(&name, visible).is_err() {
            continue;
        }
        let mut candidate = match Candidate::new(state, parser, &name, request, None, normalize) {
            // Its references may exist in one context and not in another.
            Err(error) if error.code == Code::InvalidSchema && name != subject => continue,
            candidate => candidate?,
        };
        let mut found = candidate.find(visible)?;
        if found.is_none() && candidate.inherit() {
            found = candidate.find(visible)?;
        }
        if let Some(version) = found.and_then(|found| state.version(&name, found.number)) {
            return Ok((name, version));
        }
    }
    state.require_subject(subject, visible)?;
    Err(Code::SchemaNotFound.because("Schema not found"))
}
