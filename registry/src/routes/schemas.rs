//! `/schemas`, and how a schema is shown.

use std::borrow::Cow;

use axum::extract::State as Shared;
use lowmark_schema::Format;
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::http::{Params, Reply, reply, verbatim};
use crate::Registry;
use crate::error::{Code, RegistryError, Result};
use crate::model::{Definition, Reference};
use crate::parser::Parser;
use crate::state::{State, Version};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SchemaView<'a> {
    guid: Uuid,
    schema_type: &'static str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    references: &'a [Reference],
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule_set: Option<&'a Value>,
    pub schema: Cow<'a, str>,
}

impl<'a> SchemaView<'a> {
    fn stored(definition: &'a Definition) -> Self {
        Self {
            guid: definition.guid(),
            schema_type: definition.format.name(),
            references: &definition.references,
            metadata: definition.metadata.as_deref(),
            rule_set: definition.rule_set.as_deref(),
            schema: Cow::Borrowed(&definition.text),
        }
    }

    /// With its text in the `format` that the request asks for.
    pub fn new(state: &State, parser: &Parser, definition: &'a Definition, params: &Params) -> Result<Self> {
        let mut view = Self::stored(definition);
        if definition.format == Format::Protobuf && params.text("format").eq_ignore_ascii_case("serialized") {
            let schema = parser.parse_stored(state, definition).map_err(RegistryError::invalid_schema)?;
            view.schema = schema.serialized().map_or(view.schema, Cow::Owned);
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
}

impl<'a> VersionView<'a> {
    pub fn new(subject: &'a str, version: &Version, schema: SchemaView<'a>) -> Self {
        Self { subject, version: version.number, id: version.id, schema, deleted: version.deleted }
    }
}

/// Answers from the current state.
pub(super) async fn answer(registry: &Registry, job: impl FnOnce(&State, &Parser) -> Reply + Send + 'static) -> Reply {
    registry.session().read(|replica, parser| job(&replica.state, parser)).await
}

pub(super) async fn list(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, _| {
        let (visible, latest_only) = (params.visibility(), params.flag("latestOnly"));
        let subjects = state.subject_names(params.text("subjectPrefix"), visible);
        params.page(subjects.into_iter().flat_map(|subject| {
            let older = if latest_only { state.versions(subject, visible).count() - 1 } else { 0 };
            let versions = state.versions(subject, visible).skip(older);
            versions.map(move |version| VersionView::new(subject, version, SchemaView::stored(&version.definition)))
        }))
    })
    .await
}

pub(super) async fn by_id(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, parser| reply(SchemaView::new(state, parser, named(state, &params)?.1, &params)?))
        .await
}

pub(super) async fn text(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, parser| {
        Ok(verbatim(SchemaView::new(state, parser, named(state, &params)?.1, &params)?.schema.into_owned()))
    })
    .await
}

pub(super) async fn by_guid(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, parser| {
        let guid = params.segment("guid").unwrap_or_default();
        let id = guid.parse().ok().and_then(|guid| state.ids.find(guid, |_| true));
        let binding = id.and_then(|id| state.ids.binding(id)).ok_or_else(|| not_found(guid))?;
        reply(SchemaView::new(state, parser, &binding.definition, &params)?)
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

/// The id in the path, and its schema.
fn named<'a>(state: &'a State, params: &Params) -> Result<(i32, &'a Definition)> {
    let text = params.segment("id").unwrap_or_default();
    text.parse().ok().and_then(|id| Some((id, &*state.ids.binding(id)?.definition))).ok_or_else(|| not_found(text))
}

/// The visible subjects and versions that have the id in the path, sorted.
fn uses<'a>(state: &'a State, params: &Params) -> Result<Vec<(&'a str, i32)>> {
    let (id, visible) = (named(state, params)?.0, params.visibility());
    let matching = state.all_versions().filter(|(_, version)| version.id == id && visible.shows(version.deleted));
    let mut uses: Vec<_> = matching.map(|(subject, version)| (subject, version.number)).collect();
    uses.sort_unstable();
    Ok(uses)
}

fn not_found(name: &str) -> RegistryError {
    Code::SchemaNotFound.because(format!("Schema {name} not found"))
}
