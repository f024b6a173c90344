//! `/subjects` and `/compatibility`.

use axum::extract::State as Shared;
use lowmark_schema::Format;
use serde::Serialize;
use serde_json::json;

use super::http::{Body, Params, Reply, reply, verbatim};
use super::schemas::{SchemaView, VersionView, answer};
use crate::Registry;
use crate::error::{Code, RegistryError, Result};
use crate::model::{Selector, Visibility};
use crate::parser::Parser;
use crate::plan::candidate::{self, Candidate, SchemaRequest};
use crate::plan::register::{Options, Outcome, Registration};
use crate::plan::{self, compatibility};
use crate::state::{State, Version};
use crate::writer::IfCut;

#[derive(Serialize)]
struct RegisteredView<'a> {
    id: i32,
    version: i32,
    #[serde(flatten)]
    schema: SchemaView<'a>,
}

pub(super) async fn list(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, _| params.page(state.subject_names(&params.prefix(":*:"), params.list_visibility())))
        .await
}

pub(super) async fn versions(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, _| {
        let (subject, visible) = (params.subject(state), params.list_visibility());
        state.require_subject(&subject, if visible == Visibility::Live { visible } else { Visibility::All })?;
        if params.flag("deletedAsNegative") {
            let signed = |version: &Version| if version.deleted { -version.number } else { version.number };
            return params.page(state.versions(&subject, Visibility::All).map(signed));
        }
        params.page(state.versions(&subject, visible).map(|version| version.number))
    })
    .await
}

pub(super) async fn version(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, parser| {
        let (subject, version) = find_version(state, &params, params.visibility())?;
        show(state, parser, &subject, version, &params)
    })
    .await
}

pub(super) async fn version_text(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, parser| {
        let (_, version) = find_version(state, &params, params.visibility())?;
        Ok(verbatim(SchemaView::new(state, parser, &version.definition, &params)?.schema.into_owned()))
    })
    .await
}

pub(super) async fn referenced_by(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, _| {
        let (subject, target) = find_version(state, &params, Visibility::All)?;
        params.page(state.referrers(&subject, Some(target.number), params.visibility()))
    })
    .await
}

pub(super) async fn latest_with_metadata(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, parser| {
        let subject = params.subject(state);
        state.require_subject(&subject, params.visibility())?;
        let matches = |version: &&Version| {
            let mut wanted = params.values("key").zip(params.values("value"));
            wanted.all(|(key, value)| version.definition.property(key) == Some(value))
        };
        let found = state.versions(&subject, params.visibility()).rfind(matches);
        show(state, parser, &subject, found.ok_or_else(|| Code::SchemaNotFound.because("Schema not found"))?, &params)
    })
    .await
}

pub(super) async fn register(
    Shared(registry): Shared<Registry>,
    params: Params,
    Body(request): Body<SchemaRequest>,
) -> Reply {
    let options = Options { normalize: params.flag("normalize"), force: params.flag("force") };
    let has_format = !params.format()?.is_empty();
    let descriptor = request.text().filter(|text| !text.contains([';', '{', '"'])).map(str::to_owned);
    let outcome = registry.register_with(params.qualified_subject(), request, options).await?;
    let Outcome { registration: Registration { id, version, .. }, definition, .. } = outcome;
    if has_format {
        return answer(&registry, move |state, parser| {
            reply(RegisteredView { id, version, schema: SchemaView::new(state, parser, &definition, &params)? })
        })
        .await;
    }
    let mut schema = SchemaView::stored(&definition);
    // Clients cache the reply's text by id, and one that sends a base64 descriptor can read no other form.
    if let (Format::Protobuf, Some(descriptor)) = (definition.format, descriptor) {
        schema.schema = descriptor.into();
    }
    reply(RegisteredView { id, version, schema })
}

pub(super) async fn look_up(
    Shared(registry): Shared<Registry>,
    params: Params,
    Body(request): Body<SchemaRequest>,
) -> Reply {
    answer(&registry, move |state, parser| {
        let (normalize, visible) = (params.flag("normalize"), params.visibility());
        let (subject, found) = candidate::look_up(state, parser, &params.subject(state), &request, normalize, visible)?;
        show(state, parser, &subject, found, &params)
    })
    .await
}

pub(super) async fn delete(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    let session = registry.session();
    let deleted = session.write(IfCut::ObeyPolicy, move |replica, _| {
        plan::delete::subject(&replica.state, &params.subject(&replica.state), params.flag("permanent"))
    });
    reply(deleted.await?)
}

pub(super) async fn delete_version(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    let session = registry.session();
    let (mut selector, permanent) = (params.version()?, params.flag("permanent"));
    if permanent && selector == Selector::Latest {
        // Pinned now: tombstones apply even if they lose a race, and a second try would take the next version too.
        let params = params.clone();
        let last =
            session.read(move |replica, _| plan::delete::last_version(&replica.state, &params.subject(&replica.state)));
        selector = Selector::Number(last.await?);
    }
    let deleted = session.write(IfCut::ObeyPolicy, move |replica, _| {
        plan::delete::version(&replica.state, &params.subject(&replica.state), selector, permanent)
    });
    reply(deleted.await?)
}

pub(super) async fn check_subject(
    Shared(registry): Shared<Registry>,
    params: Params,
    Body(request): Body<SchemaRequest>,
) -> Reply {
    answer(&registry, move |state, parser| {
        let subject = params.subject(state);
        let candidate = validated(state, parser, &subject, &request, &params);
        verdict(candidate.and_then(|new| compatibility::with_subject(&new)), &params)
    })
    .await
}

pub(super) async fn check_version(
    Shared(registry): Shared<Registry>,
    params: Params,
    Body(request): Body<SchemaRequest>,
) -> Reply {
    answer(&registry, move |state, parser| {
        let (subject, selector) = (params.subject(state), params.version()?);
        let old = state.select(&subject, selector, Visibility::Live).ok();
        if let (None, Selector::Number(number)) = (old, selector) {
            return Err(RegistryError::version_not_found(number));
        }
        let candidate = validated(state, parser, &subject, &request, &params);
        verdict(candidate.and_then(|new| compatibility::with_versions(&new, Vec::from_iter(old))), &params)
    })
    .await
}

/// The request's schema as a registration would see it, with the metadata that it would inherit.
fn validated<'a>(
    state: &'a State,
    parser: &'a Parser,
    subject: &'a str,
    request: &SchemaRequest,
    params: &Params,
) -> Result<Candidate<'a>> {
    let mut candidate = Candidate::new(state, parser, subject, request, None, params.flag("normalize"))?;
    candidate.validate()?;
    candidate.inherit();
    Ok(candidate)
}

/// A verbose check reports an invalid schema as one more problem.
fn verdict(problems: Result<Vec<String>>, params: &Params) -> Reply {
    if !params.flag("verbose") {
        return reply(json!({"is_compatible": problems?.is_empty()}));
    }
    let messages = match problems {
        Err(error) if error.code == Code::InvalidSchema => vec![error.to_string()],
        problems => problems?,
    };
    reply(json!({"is_compatible": messages.is_empty(), "messages": messages}))
}

/// The version in the path, and the subject in which it was found.
fn find_version<'a>(state: &'a State, params: &Params, visible: Visibility) -> Result<(String, &'a Version)> {
    let (subject, selector) = (params.subject(state), params.version()?);
    match state.select(&subject, selector, visible) {
        Ok(version) => Ok((subject, version)),
        Err(not_found) => {
            let select = |name: String| state.select(&name, selector, visible).ok().map(|version| (name, version));
            state.search_path(&subject).into_iter().find_map(select).ok_or(not_found)
        }
    }
}

fn show(state: &State, parser: &Parser, subject: &str, version: &Version, params: &Params) -> Reply {
    reply(VersionView::new(subject, version, SchemaView::new(state, parser, &version.definition, params)?))
}
