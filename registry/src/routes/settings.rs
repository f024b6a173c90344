//! `/config` and `/mode`, each with or without a subject, and `/contexts`.

use axum::extract::State as Shared;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::http::{Body, Params, Reply, reply};
use super::schemas::answer;
use crate::error::Code;
use crate::model::{Config, Mode};
use crate::plan::settings::{self, ConfigUpdate};
use crate::writer::IfCut;
use crate::{Registry, context, limits};

#[derive(Deserialize)]
pub(super) struct ModeUpdate {
    mode: Option<String>,
}

/// Whether a scope that has no setting of its own answers with the one in force.
fn falls_back(params: &Params, scope: Option<&str>) -> bool {
    params.flag("defaultToGlobal") || scope.is_none_or(|scope| context::of(scope) == context::GLOBAL)
}

pub(super) async fn get_config(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, _| {
        let scope = params.scope();
        let in_force = state.config(scope.as_deref());
        if falls_back(&params, scope.as_deref()) {
            return reply(in_force);
        }
        let own = state.own_config(scope.as_deref()).ok_or_else(|| {
            let subject = scope.as_deref().unwrap_or_default();
            Code::ConfigNotSet.because(format!("Subject '{subject}' has no compatibility level of its own"))
        })?;
        reply(Config { compatibility_level: in_force.compatibility_level, ..own.value.clone() })
    })
    .await
}

pub(super) async fn put_config(
    Shared(registry): Shared<Registry>,
    params: Params,
    Body(body): Body<Box<RawValue>>,
) -> Reply {
    if body.get().len() > limits::CONFIG_BYTES {
        return Err(Code::BodyTooLarge.because(format!("A config is at most {} bytes", limits::CONFIG_BYTES)));
    }
    let session = registry.session();
    // The body is decoded in the writer's turn, so that requests that wait hold only its text.
    let written = session.write(IfCut::ObeyPolicy, move |replica, _| {
        let fields = serde_json::from_str(body.get()).map_err(|error| Code::BadRequest.because(error.to_string()))?;
        settings::put_config(&replica.state, params.scope().as_deref(), &ConfigUpdate::new(fields)?)
    });
    let mut config = written.await?;
    // The level has another name here than in the reply to GET.
    if let Some(level) = config.compatibility_level.take() {
        config.foreign.insert("compatibility".into(), json!(level));
    }
    reply(config)
}

pub(super) async fn delete_config(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    let session = registry.session();
    let removed = session
        .write(IfCut::ObeyPolicy, move |replica, _| settings::delete_config(&replica.state, params.scope().as_deref()));
    reply(removed.await?)
}

pub(super) async fn get_mode(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, _| {
        let scope = params.scope();
        if state.own_mode(scope.as_deref()).is_none() && !falls_back(&params, scope.as_deref()) {
            let subject = scope.unwrap_or_default();
            return Err(Code::ModeNotSet.because(format!("Subject '{subject}' has no mode of its own")));
        }
        reply(json!({"mode": state.mode(scope.as_deref())}))
    })
    .await
}

pub(super) async fn put_mode(
    Shared(registry): Shared<Registry>,
    params: Params,
    Body(update): Body<ModeUpdate>,
) -> Reply {
    let word = update.mode.unwrap_or_default().to_ascii_uppercase();
    let mode: Mode = serde_json::from_value(word.into()).map_err(|_| {
        Code::InvalidMode.because("Invalid mode: 'mode' takes READWRITE, READONLY, READONLY_OVERRIDE or IMPORT")
    })?;
    let session = registry.session();
    let written = session.write(IfCut::ObeyPolicy, move |replica, _| {
        settings::put_mode(&replica.state, params.scope().as_deref(), mode, params.flag("force"))
    });
    written.await?;
    reply(json!({"mode": mode}))
}

pub(super) async fn delete_mode(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    let session = registry.session();
    let removed = session.write(IfCut::ObeyPolicy, move |replica, _| {
        settings::delete_mode(&replica.state, params.scope().as_deref(), params.flag("recursive"))
    });
    reply(json!({"mode": removed.await?}))
}

pub(super) async fn list_contexts(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, _| {
        params.page(state.contexts().into_iter().filter(|name| name.starts_with(params.text("contextPrefix"))))
    })
    .await
}

pub(super) async fn delete_context(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    let session = registry.session();
    let deleted =
        session.write(IfCut::ObeyPolicy, move |replica, _| settings::delete_context(&replica.state, params.context()));
    deleted.await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}
