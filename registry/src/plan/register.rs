//! Registering a schema, and finding one that is registered.

use std::sync::Arc;

use lowmark_schema::{Format, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::{Plan, compatibility, require_valid_subject, require_writable};
use crate::error::{Code, RegistryError, Result};
use crate::model::{Definition, Mode, Reference, Selector, Visibility};
use crate::parser::{self, Parser};
use crate::record::Draft;
use crate::state::{State, Version};

/// The body of a registration, a lookup or a compatibility check.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SchemaRequest {
    schema: Option<String>,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
    metadata: Option<Map<String, Value>>,
    rule_set: Option<Map<String, Value>>,
    id: Option<i32>,
    version: Option<i32>,
}

/// Where a schema stands in its subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Registration {
    pub id: i32,
    pub version: i32,
    pub guid: Uuid,
}

/// A request's schema, parsed, and in the form in which it would be stored.
pub(crate) struct Candidate {
    pub definition: Definition,
    pub schema: Arc<Schema>,
}

impl Candidate {
    pub fn new(
        state: &State,
        parser: &Parser,
        subject: &str,
        request: &SchemaRequest,
        normalize: bool,
    ) -> Result<Self> {
        let normalize = normalize || state.config(Some(subject)).normalize == Some(true);
        let text = request.schema.clone().filter(|text| !text.trim().is_empty());
        let text = text.ok_or_else(|| RegistryError::invalid_schema("the field 'schema' is missing or empty"))?;
        let format = match request.schema_type.as_deref() {
            None | Some("") => Format::Avro,
            Some(name) => name.parse().map_err(RegistryError::invalid_schema)?,
        };
        let mut references = request.references.clone().unwrap_or_default();
        for reference in references.iter_mut().filter(|reference| reference.version == -1) {
            let latest = state.select(&reference.subject, Selector::Latest, Visibility::Live);
            reference.version = latest.map_err(|_| RegistryError::invalid_schema(parser::missing(reference)))?.number;
        }
        if normalize {
            references.sort();
            references.dedup();
        }
        let object = |fields: &Option<Map<_, _>>| fields.clone().map(|fields| Box::new(Value::Object(fields)));
        let given = Definition::new(format, text, references, object(&request.metadata), object(&request.rule_set));
        let schema = parser.parse_new(state, &given).map_err(RegistryError::invalid_schema)?;
        let definition = given.with_text(if normalize { schema.normalized() } else { schema.canonical() });
        Ok(Self { definition, schema })
    }

    /// The subject's newest visible version that holds this schema.
    pub fn find<'a>(
        &self,
        state: &'a State,
        parser: &Parser,
        subject: &str,
        visible: Visibility,
    ) -> Option<&'a Version> {
        let versions = || state.versions(subject, visible).rev();
        let exact = versions().find(|version| *version.definition == self.definition);
        exact.or_else(|| versions().find(|version| self.is_reprint_of(state, parser, &version.definition)))
    }

    fn is_reprint_of(&self, state: &State, parser: &Parser, stored: &Definition) -> bool {
        if !stored.same_apart_from_text(&self.definition) {
            return false;
        }
        if stored.canonical_guid.get().is_some_and(|guid| *guid != self.definition.guid()) {
            return false;
        }
        let Ok(schema) = parser.parse_stored(state, stored) else { return false };
        let reprinted = stored.with_text(schema.canonical());
        stored.canonical_guid.get_or_init(|| reprinted.guid());
        reprinted == self.definition
    }
}

/// What a registration comes to.
pub(crate) struct Outcome {
    pub registration: Registration,
    /// Whether the subject has a soft-deleted version with the same id, which [`super::delete::superseded`] removes.
    pub supersedes: bool,
}

pub(crate) fn register(
    state: &State,
    parser: &Parser,
    subject: &str,
    request: &SchemaRequest,
    normalize: bool,
) -> Result<Plan<Outcome>> {
    require_valid_subject(subject)?;
    let candidate = Candidate::new(state, parser, subject, request, normalize)?;
    let wanted_id = request.id.filter(|id| *id >= 0);
    let wanted_version = request.version.filter(|version| *version > 0);
    let existing = match wanted_version {
        Some(number) => state.version(subject, number).filter(|v| !v.deleted && *v.definition == candidate.definition),
        None => candidate.find(state, parser, subject, Visibility::Live),
    };
    if let Some(version) = existing.filter(|version| wanted_id.is_none_or(|id| id == version.id)) {
        let registration = Registration { id: version.id, version: version.number, guid: version.definition.guid() };
        return Ok(Plan::new(Vec::new(), Outcome { registration, supersedes: false }));
    }

    require_writable(state, Some(subject))?;
    require_live_references(state, &candidate.definition)?;
    let importing = state.mode(Some(subject)) == Mode::Import;
    let (id, version) = match (importing, wanted_id) {
        (false, None) => place_new(state, parser, subject, &candidate, wanted_version)?,
        (true, Some(id)) => place_imported(state, subject, &candidate.definition, existing, id, wanted_version)?,
        (false, Some(_)) => {
            return Err(
                Code::NotPermitted.because(format!("Subject {subject} is not in import mode, so 'id' is refused"))
            );
        }
        (true, None) => {
            return Err(Code::NotPermitted.because(format!("Subject {subject} is in import mode, so 'id' is required")));
        }
    };
    let definition = state.ids.binding(id).map_or(&candidate.definition, |binding| &binding.definition);
    let supersedes = state.versions(subject, Visibility::Deleted).any(|old| old.id == id && old.number < version);
    Ok(Plan {
        drafts: vec![Draft::schema(subject, version, id, definition, false)],
        id,
        reply: Outcome { registration: Registration { id, version, guid: definition.guid() }, supersedes },
    })
}

fn require_live_references(state: &State, definition: &Definition) -> Result<()> {
    let is_live = |r: &&Reference| state.version(&r.subject, r.version).is_some_and(|target| !target.deleted);
    match definition.references.iter().find(|reference| !is_live(reference)) {
        Some(reference) => Err(RegistryError::invalid_schema(parser::missing(reference))),
        None => Ok(()),
    }
}

/// The id and version of an ordinary registration.
fn place_new(
    state: &State,
    parser: &Parser,
    subject: &str,
    candidate: &Candidate,
    wanted_version: Option<i32>,
) -> Result<(i32, i32)> {
    let version = next_version(state, subject)?;
    if let Some(wanted) = wanted_version.filter(|wanted| *wanted != version) {
        return Err(RegistryError::invalid_schema(format!("the next version is {version}, not {wanted}")));
    }
    let problems = compatibility::with_subject(state, parser, subject, candidate);
    if !problems.is_empty() {
        return Err(Code::Incompatible.because(format!(
            "Schema being registered is incompatible with an earlier schema for subject \"{subject}\", details: [{}]",
            problems.join("; ")
        )));
    }
    let definition = &candidate.definition;
    let id = (candidate.find(state, parser, subject, Visibility::Deleted).map(|version| version.id))
        .or_else(|| state.ids.find(definition.guid(), |other| other == definition))
        .or_else(|| state.ids.highest.checked_add(1))
        .ok_or_else(|| Code::NotPermitted.because(format!("No id is left: {} has been used", i32::MAX)))?;
    Ok((id, version))
}

/// The id and version of an import, which may not change what either already stands for.
fn place_imported(
    state: &State,
    subject: &str,
    definition: &Definition,
    existing: Option<&Version>,
    id: i32,
    wanted_version: Option<i32>,
) -> Result<(i32, i32)> {
    if state.ids.binding(id).is_some_and(|binding| *binding.definition != *definition) {
        return Err(Code::NotPermitted.because(format!("Id {id} already stands for another schema")));
    }
    if let Some(existing) = existing {
        return Err(Code::IdMismatch.because(format!("The schema is registered with id {}, not {id}", existing.id)));
    }
    let version = wanted_version.map_or_else(|| next_version(state, subject), Ok)?;
    if state.version(subject, version).is_some_and(|taken| taken.id != id) {
        return Err(Code::NotPermitted.because(format!("Version {version} of subject {subject} holds another schema")));
    }
    Ok((id, version))
}

fn next_version(state: &State, subject: &str) -> Result<i32> {
    let highest = state.versions(subject, Visibility::All).next_back().map_or(0, |version| version.number);
    highest.checked_add(1).ok_or_else(|| Code::NotPermitted.because(format!("Subject {subject} has no version left")))
}
