//! `/schemas`, and how a schema is shown.

use std::borrow::Cow;
use std::collections::BTreeMap;

use axum::extract::State as Shared;
use lowmark_schema::Format;
use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use super::http::{Params, Reply, reply, verbatim};
use crate::contract::{Document, Metadata, RuleSet};
use crate::error::{Code, RegistryError, Result};
use crate::model::{Definition, Reference};
use crate::parser::Parser;
use crate::query::Identified;
use crate::state::{State, Version};
use crate::{Registry, context};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SchemaView<'a> {
    guid: Uuid,
    schema_type: &'static str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    references: Cow<'a, [Reference]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<&'a Document<Metadata>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule_set: Option<&'a Document<RuleSet>>,
    pub schema: Cow<'a, str>,
}

impl<'a> SchemaView<'a> {
    pub fn stored(definition: &'a Definition) -> Self {
        Self {
            guid: definition.guid(),
            schema_type: definition.format.name(),
            references: Cow::Borrowed(&definition.references),
            metadata: definition.metadata.as_ref(),
            rule_set: definition.rule_set.as_ref(),
            schema: Cow::Borrowed(&definition.text),
        }
    }

    /// Shows the schema in the `format` and the `referenceFormat` that the request asks for. As in Confluent, a format
    /// that belongs to another schema type changes nothing.
    pub fn new(state: &State, parser: &Parser, definition: &'a Definition, params: &Params) -> Result<Self> {
        params.refuse(&["findTags"])?;
        let mut view = Self::stored(definition);
        let formatted = match (definition.format, params.format()?.as_str()) {
            (Format::Protobuf, "serialized") => parser.parse_stored(state, definition)?.serialized(),
            (Format::Avro, "resolved") => parser.parse_stored(state, definition)?.resolved()?,
            _ => None,
        };
        view.schema = formatted.map_or(view.schema, Cow::Owned);
        if params.text("referenceFormat") == "qualified" {
            for reference in view.references.to_mut() {
                reference.subject = state.referenced_subject(definition.context(), reference);
            }
        }
        Ok(view)
    }
}

#[derive(Serialize)]
pub(super) struct VersionView<'a> {
    subject: &'a str,
    version: i32,
    id: i32,
    #[serde(flatten)]
    schema: SchemaView<'a>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    deleted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    aliases: Option<&'a Vec<&'a str>>,
}

impl<'a> VersionView<'a> {
    pub fn new(subject: &'a str, version: &Version, schema: SchemaView<'a>) -> Self {
        Self { subject, version: version.number, id: version.id, schema, deleted: version.deleted, aliases: None }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct IdView<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<i32>,
    #[serde(flatten)]
    schema: SchemaView<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_id: Option<i32>,
}

/// Answers from the current state.
pub(super) async fn answer(registry: &Registry, job: impl FnOnce(&State, &Parser) -> Reply + Send + 'static) -> Reply {
    registry.session().read(|replica, parser| job(&replica.state, parser)).await
}

pub(super) async fn list(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    params.refuse(&["resourceType", "associationType", "lifecycle"])?;
    answer(&registry, move |state, _| {
        let (visible, prefix, rule_type) = (params.visibility(), params.prefix(""), params.text("ruleType"));
        let aliases = if params.flag("aliases") { aliases(state, &prefix) } else { BTreeMap::new() };
        let mut subjects = state.subject_names(&prefix, visible);
        subjects.extend(aliases.keys().map(String::as_str));
        subjects.sort_unstable();
        subjects.dedup();
        let versions = subjects.into_iter().flat_map(|subject| {
            let count = state.versions(subject, visible).count();
            let older = if params.flag("latestOnly") { count.saturating_sub(1) } else { 0 };
            state.versions(subject, visible).skip(older).map(move |version| (subject, version))
        });
        let wanted = versions.filter(|(_, version)| {
            let rules = version.definition.rule_set.as_ref();
            rule_type.is_empty() || rules.is_some_and(|rules| rules.fields().has_type(rule_type))
        });
        params.page(wanted.map(|(subject, version)| VersionView {
            aliases: aliases.get(subject),
            ..VersionView::new(subject, version, SchemaView::stored(&version.definition))
        }))
    })
    .await
}

/// The aliases that have `prefix`, by the subject that they stand for.
fn aliases<'a>(state: &'a State, prefix: &str) -> BTreeMap<String, Vec<&'a str>> {
    let mut aliases: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for name in state.configs.keys().flatten().filter(|name| context::has_prefix(name, prefix)) {
        let subject = state.subject_named(name);
        if subject != *name {
            aliases.entry(subject).or_default().push(name.as_str());
        }
    }
    aliases
}

pub(super) async fn by_id(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, parser| {
        let Identified { definition, found_in } = identify(state, &params)?.1;
        let (subject, version) = found_in.unzip();
        let max_id = params.flag("fetchMaxId").then(|| state.ids.highest.of(definition.context()));
        reply(IdView { subject, version, schema: SchemaView::new(state, parser, definition, &params)?, max_id })
    })
    .await
}

pub(super) async fn text(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, parser| {
        let definition = identify(state, &params)?.1.definition;
        Ok(verbatim(SchemaView::new(state, parser, definition, &params)?.schema.into_owned()))
    })
    .await
}

pub(super) async fn by_guid(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, parser| {
        let guid = params.segment("guid").unwrap_or_default();
        let found = guid.parse().ok().and_then(|guid| state.ids.with_guid(guid).next());
        let (_, definition) = found.ok_or_else(|| not_found(guid))?;
        reply(SchemaView::new(state, parser, definition, &params)?)
    })
    .await
}

pub(super) async fn ids_of_guid(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, _| {
        let guid = params.segment("guid").and_then(|guid| guid.parse().ok());
        let found = guid.into_iter().flat_map(|guid| state.ids.with_guid(guid));
        params.page(found.map(|(id, definition)| json!({"context": definition.context(), "id": id})))
    })
    .await
}

pub(super) async fn subjects(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, _| {
        let mut subjects: Vec<_> = uses(state, &params)?.into_iter().map(|(subject, _)| subject).collect();
        subjects.dedup();
        params.page(subjects)
    })
    .await
}

pub(super) async fn versions(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, _| {
        let uses = uses(state, &params)?.into_iter();
        params.page(uses.map(|(subject, version)| json!({"subject": subject, "version": version})))
    })
    .await
}

/// The id in the path, and its schema in the context that the request names.
fn identify<'a>(state: &'a State, params: &Params) -> Result<(i32, Identified<'a>)> {
    let text = params.segment("id").unwrap_or_default();
    let subject = state.subject_named(&context::qualify(params.context(), params.text("subject")));
    text.parse().ok().and_then(|id| Some((id, state.identify(id, &subject)?))).ok_or_else(|| not_found(text))
}

/// The visible subjects and versions that have the id in the path, sorted.
fn uses<'a>(state: &'a State, params: &Params) -> Result<Vec<(&'a str, i32)>> {
    let (id, Identified { definition, .. }) = identify(state, params)?;
    let visible = params.visibility();
    let matching = state.all_versions().filter(|(_, version)| {
        version.id == id && version.definition.context() == definition.context() && visible.shows(version.deleted)
    });
    let mut uses: Vec<_> = matching.map(|(subject, version)| (subject, version.number)).collect();
    uses.sort_unstable();
    Ok(uses)
}

fn not_found(name: &str) -> RegistryError {
    Code::SchemaNotFound.because(format!("Schema {name} not found"))
}
