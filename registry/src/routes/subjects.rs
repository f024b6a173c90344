//! `/subjects` and `/compatibility`.

use axum::extract::State as Shared;
use serde_json::json;

use super::http::{Body, Params, Reply, reply, verbatim};
use super::schemas::{SchemaView, VersionView, answer};
use crate::Registry;
use crate::error::{Code, RegistryError, Result};
use crate::model::{Selector, Visibility};
use crate::parser::Parser;
use crate::plan::register::{Candidate, SchemaRequest};
use crate::plan::{self, compatibility};
use crate::state::{State, Version};
use crate::writer::IfCut;

pub(super) async fn list(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, _| {
        // Confluent's clients send this prefix for "every context".
        let prefix = params.text("subjectPrefix");
        params.page(state.subject_names(prefix.strip_prefix(":*:").unwrap_or(prefix), params.list_visibility()))
    })
    .await
}

pub(super) async fn versions(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, _| {
        let visible = params.list_visibility();
        state.require_subject(params.subject(), if visible == Visibility::Live { visible } else { Visibility::All })?;
        params.page(state.versions(params.subject(), visible).map(|version| version.number))
    })
    .await
}

pub(super) async fn version(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, parser| show(state, parser, named(state, &params)?, &params)).await
}

pub(super) async fn version_text(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, parser| {
        let view = SchemaView::new(state, parser, &named(state, &params)?.definition, &params)?;
        Ok(verbatim(view.schema.into_owned()))
    })
    .await
}

pub(super) async fn referenced_by(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, _| {
        let target = state.select(params.subject(), params.version()?, Visibility::All)?.number;
        params.page(state.referrers(params.subject(), |number| number == target, params.visibility()))
    })
    .await
}

pub(super) async fn latest_with_metadata(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, parser| {
        state.require_subject(params.subject(), params.visibility())?;
        let matches = |version: &&Version| {
            let mut wanted = params.values("key").zip(params.values("value"));
            wanted.all(|(key, value)| version.definition.property(key) == Some(value))
        };
        let found = state.versions(params.subject(), params.visibility()).rfind(matches);
        show(state, parser, found.ok_or_else(schema_not_found)?, &params)
    })
    .await
}

pub(super) async fn register(
    Shared(registry): Shared<Registry>,
    params: Params,
    Body(request): Body<SchemaRequest>,
) -> Reply {
    reply(registry.register_with(params.subject().to_owned(), request, params.flag("normalize")).await?)
}

pub(super) async fn look_up(
    Shared(registry): Shared<Registry>,
    params: Params,
    Body(request): Body<SchemaRequest>,
) -> Reply {
    answer(&registry, move |state, parser| {
        let (subject, visible) = (params.subject(), params.visibility());
        state.require_subject(subject, visible)?;
        let candidate = Candidate::new(state, parser, subject, &request, params.flag("normalize"))?;
        show(state, parser, candidate.find(state, parser, subject, visible).ok_or_else(schema_not_found)?, &params)
    })
    .await
}

pub(super) async fn delete(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    let session = registry.session();
    let deleted = session.write(IfCut::ObeyPolicy, move |replica, _| {
        plan::delete::subject(&replica.state, params.subject(), params.flag("permanent"))
    });
    reply(deleted.await?)
}

pub(super) async fn delete_version(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    let session = registry.session();
    let (mut selector, permanent) = (params.version()?, params.flag("permanent"));
    if permanent && selector == Selector::Latest {
        // Pinned now: tombstones apply even if they lose a race, and a second try would take the next version too.
        let subject = params.subject().to_owned();
        let last = session.read(move |replica, _| plan::delete::last_version(&replica.state, &subject));
        selector = Selector::Number(last.await?);
    }
    let deleted = session.write(IfCut::ObeyPolicy, move |replica, _| {
        plan::delete::version(&replica.state, params.subject(), selector, permanent)
    });
    reply(deleted.await?)
}

pub(super) async fn check_subject(
    Shared(registry): Shared<Registry>,
    params: Params,
    Body(request): Body<SchemaRequest>,
) -> Reply {
    answer(&registry, move |state, parser| {
        let candidate = Candidate::new(state, parser, params.subject(), &request, params.flag("normalize"));
        verdict(candidate.map(|new| compatibility::with_subject(state, parser, params.subject(), &new)), &params)
    })
    .await
}

pub(super) async fn check_version(
    Shared(registry): Shared<Registry>,
    params: Params,
    Body(request): Body<SchemaRequest>,
) -> Reply {
    answer(&registry, move |state, parser| {
        let (subject, selector) = (params.subject(), params.version()?);
        let old = state.select(subject, selector, Visibility::Live).ok();
        if let (None, Selector::Number(number)) = (old, selector) {
            return Err(RegistryError::version_not_found(number));
        }
        let level = state.config(Some(subject)).compatibility_level.unwrap_or_default();
        let problems = |new| old.map(|old| compatibility::with_version(state, parser, level, old, &new));
        let candidate = Candidate::new(state, parser, subject, &request, params.flag("normalize"));
        verdict(candidate.map(|new| problems(new).unwrap_or_default()), &params)
    })
    .await
}

/// A verbose check reports an invalid schema as one more problem.
fn verdict(problems: Result<Vec<String>>, params: &Params) -> Reply {
    if !params.flag("verbose") {
        return reply(json!({"is_compatible": problems?.is_empty()}));
    }
    let messages = problems.unwrap_or_else(|error| vec![error.to_string()]);
    reply(json!({"is_compatible": messages.is_empty(), "messages": messages}))
}

fn named<'a>(state: &'a State, params: &Params) -> Result<&'a Version> {
    state.select(params.subject(), params.version()?, params.visibility())
}

fn show(state: &State, parser: &Parser, version: &Version, params: &Params) -> Reply {
    reply(VersionView::new(params.subject(), version, SchemaView::new(state, parser, &version.definition, params)?))
}

fn schema_not_found() -> RegistryError {
    Code::SchemaNotFound.because("Schema not found")
}
