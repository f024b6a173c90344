//! Registering a schema.

use std::sync::Arc;

use serde::Serialize;
use uuid::Uuid;

use super::candidate::{Candidate, SchemaRequest};
use super::{Plan, compatibility, require_valid_subject, require_writable};
use crate::contract::Document;
use crate::error::{Code, RegistryError, Result};
use crate::model::{Definition, Mode, Visibility};
use crate::parser::{self, Parser};
use crate::record::Draft;
use crate::state::{State, Version};
use crate::{context, limits};

/// The version that a request gives to mean "the next, unless the latest holds the schema".
const NEXT_VERSION: i32 = -1;

/// Where a schema stands in its subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Registration {
    pub id: i32,
    pub version: i32,
    pub guid: Uuid,
}

/// A registration's query parameters.
#[derive(Clone, Copy, Default)]
pub(crate) struct Options {
    pub normalize: bool,
    /// Skips the compatibility check.
    pub force: bool,
}

/// What a registration comes to.
pub(crate) struct Outcome {
    /// The subject, after any alias.
    pub subject: String,
    pub registration: Registration,
    pub definition: Arc<Definition>,
    /// Whether the subject has a soft-deleted version with the same id, which [`super::delete::superseded`] removes.
    pub supersedes: bool,
}

pub(crate) fn register(
    state: &State,
    parser: &Parser,
    name: &str,
    request: &SchemaRequest,
    options: Options,
) -> Result<Plan<Outcome>> {
    let subject = &state.subject_named(name);
    require_valid_subject(subject)?;
    let importing = state.mode(Some(subject)) == Mode::Import;
    let previous = if request.has_contract() && !importing { state.latest(subject) } else { None };
    let mut candidate = Candidate::new(state, parser, subject, request, previous, options.normalize)?;
    if let Some(rule_set) = &candidate.definition.rule_set {
        rule_set.fields().validate()?;
    }
    let outcome = |id, version, definition: Arc<Definition>| Outcome {
        subject: subject.clone(),
        registration: Registration { id, version, guid: definition.guid() },
        definition,
        supersedes: false,
    };
    let wanted_id = request.id.filter(|id| *id >= 0);
    let existing = find_repeated(&mut candidate, request, importing)?;
    if let Some(version) = existing.filter(|version| wanted_id.is_none_or(|id| id == version.id)) {
        return Ok(Plan::new(Vec::new(), outcome(version.id, version.number, Arc::clone(&version.definition))));
    }

    require_writable(state, Some(subject))?;
    let (id, version) = match (importing, wanted_id) {
        (false, None) => place_new(&mut candidate, request.version.unwrap_or(0), options.force)?,
        (true, Some(id)) => place_imported(&candidate, existing, id, request.version.filter(|number| *number > 0))?,
        (false, Some(_)) => {
            return Err(
                Code::NotPermitted.because(format!("Subject {subject} is not in import mode, so 'id' is refused"))
            );
        }
        (true, None) => {
            return Err(Code::NotPermitted.because(format!("Subject {subject} is in import mode, so 'id' is required")));
        }
    };
    require_room(state, subject, &candidate.definition)?;
    let context = context::of(subject);
    let definition = match state.ids.binding(context, id) {
        Some(binding) => Arc::clone(&binding.definition),
        None => Arc::new(candidate.definition),
    };
    let mut drafts = Vec::new();
    if context != context::DEFAULT && !state.context_records.contains_key(&Some(context.to_owned())) {
        drafts.push(Draft::context(context));
    }
    drafts.push(Draft::schema(subject, version, id, &definition, false));
    let supersedes = state.versions(subject, Visibility::Deleted).any(|old| old.id == id && old.number < version);
    let reply = Outcome { supersedes, ..outcome(id, version, definition) };
    Ok(Plan { drafts, id: Some((context.to_owned(), id)), reply })
}

/// The live version that the request only repeats. If there is none, the candidate has inherited what it should.
fn find_repeated<'a>(
    candidate: &mut Candidate<'a>,
    request: &SchemaRequest,
    importing: bool,
) -> Result<Option<&'a Version>> {
    let live = candidate.state.versions(candidate.subject, Visibility::Live).rev();
    let versions: Vec<_> = match request.version {
        Some(number @ 1..) => live.filter(|version| version.number == number).collect(),
        Some(NEXT_VERSION) => live.take(1).collect(),
        _ => live.collect(),
    };
    if importing {
        // An import may have given one schema several ids.
        let (same_id, others) = versions.into_iter().partition(|version| Some(version.id) == request.id);
        return match candidate.find_among(same_id)? {
            None => candidate.find_among(others),
            found => Ok(found),
        };
    }
    // A body with no text is an edit, and the config's defaults and overrides apply even to a known text.
    let searches_as_given = request.text().is_some() && !candidate.config.adds_to_schemas();
    if searches_as_given && let Some(found) = candidate.find_among(versions.clone())? {
        return Ok(Some(found));
    }
    if candidate.inherit() || !searches_as_given { candidate.find_among(versions) } else { Ok(None) }
}

/// The id and version of an ordinary registration. `wanted_version` is 0 if the request names none.
fn place_new(candidate: &mut Candidate, wanted_version: i32, force: bool) -> Result<(i32, i32)> {
    let (state, subject) = (candidate.state, candidate.subject);
    candidate.validate()?;
    for reference in &candidate.definition.references {
        if state.target(&candidate.definition, reference).is_none_or(|target| target.deleted) {
            return Err(parser::missing(reference));
        }
    }
    let version = next_version(state, subject)?;
    if wanted_version > 0 && wanted_version != version {
        return Err(RegistryError::invalid_schema(format!("the next version is {version}, not {wanted_version}")));
    }
    let metadata = candidate.definition.metadata.as_ref().map(|given| given.fields().clone()).unwrap_or_default();
    if wanted_version != 0 || metadata.version().is_some() {
        let numbered = Document::new(metadata.with_version(Some(version)));
        candidate.definition =
            candidate.definition.with_contract(Some(numbered), candidate.definition.rule_set.clone());
    }
    let problems = if force { Vec::new() } else { compatibility::with_subject(candidate)? };
    if !problems.is_empty() {
        return Err(Code::Incompatible.because(format!(
            "Schema being registered is incompatible with an earlier schema for subject \"{subject}\", details: [{}]",
            problems.join("; ")
        )));
    }
    let definition = &candidate.definition;
    let revivable = state.versions(subject, Visibility::Deleted).rev().filter(|old| {
        old.definition.context() == definition.context() && old.definition.same_apart_from_text(definition)
    });
    let id = (candidate.find_among(revivable.collect())?.map(|version| version.id))
        .or_else(|| state.ids.find(definition))
        .or_else(|| state.ids.highest.of(definition.context()).checked_add(1))
        .ok_or_else(|| Code::NotPermitted.because(format!("No id is left: {} has been used", i32::MAX)))?;
    Ok((id, version))
}

/// The id and version of an import, which may not change what either already stands for.
fn place_imported(
    candidate: &Candidate,
    existing: Option<&Version>,
    id: i32,
    wanted_version: Option<i32>,
) -> Result<(i32, i32)> {
    let Candidate { state, subject, definition, .. } = candidate;
    if let Some(bound) = state.ids.binding(definition.context(), id).map(|binding| &*binding.definition)
        && !(bound.same_apart_from_text(definition) && (bound.text == definition.text || candidate.means(bound)?))
    {
        return Err(Code::NotPermitted.because(format!("Id {id} already stands for another schema")));
    }
    if let Some(existing) = existing.filter(|existing| *existing.definition == *definition) {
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

fn require_room(state: &State, subject: &str, definition: &Definition) -> Result<()> {
    if !state.subjects.contains_key(subject) {
        limits::SUBJECTS.check(state.subjects.len() + 1)?;
        let contexts = state.contexts();
        if !contexts.contains(definition.context()) {
            limits::CONTEXTS.check(contexts.len() + 1)?;
        }
    }
    limits::VERSIONS.check(state.ids.uses + 1)?;
    limits::SCHEMA_BYTES.check(state.ids.bytes + subject.len() + definition.size_bytes())
}
