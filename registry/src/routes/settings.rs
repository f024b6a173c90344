//! `/config` and `/mode`, each with or without a subject.

use axum::extract::State as Shared;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::http::{Body, Params, Reply, reply};
use super::schemas::answer;
use crate::Registry;
use crate::error::Code;
use crate::model::{Config, Mode};
use crate::plan::settings;
use crate::writer::IfCut;

/// Confluent's settings that this registry does not act on. Storing one would promise what it does not do.
const UNSUPPORTED: [&str; 5] = ["alias", "defaultMetadata", "overrideMetadata", "defaultRuleSet", "overrideRuleSet"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ConfigUpdate {
    compatibility: Option<String>,
    normalize: Option<bool>,
    compatibility_group: Option<String>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Deserialize)]
pub(super) struct ModeUpdate {
    mode: Option<String>,
}

pub(super) async fn get_config(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, _| match params.segment("subject") {
        Some(subject) if state.own_config(Some(subject)).is_none() && !params.flag("defaultToGlobal") => {
            Err(Code::ConfigNotSet.because(format!("Subject '{subject}' has no compatibility level of its own")))
        }
        subject => reply(state.config(subject)),
    })
    .await
}

pub(super) async fn put_config(
    Shared(registry): Shared<Registry>,
    params: Params,
    Body(update): Body<ConfigUpdate>,
) -> Reply {
    if let Some(name) = UNSUPPORTED.iter().find(|name| update.other.get(**name).is_some_and(|value| !value.is_null())) {
        return Err(Code::Unprocessable.because(format!("The setting '{name}' is not supported")));
    }
    let invalid = || {
        Code::InvalidLevel.because(
            "Invalid compatibility level: 'compatibility' takes NONE, BACKWARD, FORWARD, FULL, BACKWARD_TRANSITIVE, \
             FORWARD_TRANSITIVE or FULL_TRANSITIVE",
        )
    };
    let config = Config {
        compatibility_level: update.compatibility.map(|name| keyword(&name).ok_or_else(invalid)).transpose()?,
        normalize: update.normalize,
        compatibility_group: update.compatibility_group,
        foreign: Map::new(),
    };
    if config == Config::default() {
        return Err(invalid());
    }
    let mut echo = json!({
        "compatibility": config.compatibility_level,
        "normalize": config.normalize,
        "compatibilityGroup": config.compatibility_group,
    });
    if let Some(fields) = echo.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    let session = registry.session();
    let written = session.write(IfCut::ObeyPolicy, move |replica, _| {
        settings::put_config(&replica.state, params.segment("subject"), &config)
    });
    written.await?;
    reply(echo)
}

pub(super) async fn delete_config(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    let session = registry.session();
    let removed = session
        .write(IfCut::ObeyPolicy, move |replica, _| settings::delete_config(&replica.state, params.segment("subject")));
    reply(removed.await?)
}

pub(super) async fn get_mode(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    answer(&registry, move |state, _| match params.segment("subject") {
        Some(subject) if state.own_mode(Some(subject)).is_none() && !params.flag("defaultToGlobal") => {
            Err(Code::ModeNotSet.because(format!("Subject '{subject}' has no mode of its own")))
        }
        subject => reply(json!({"mode": state.mode(subject)})),
    })
    .await
}

pub(super) async fn put_mode(
    Shared(registry): Shared<Registry>,
    params: Params,
    Body(update): Body<ModeUpdate>,
) -> Reply {
    let mode: Mode = update.mode.as_deref().and_then(keyword).ok_or_else(|| {
        Code::InvalidMode.because("Invalid mode: 'mode' takes READWRITE, READONLY, READONLY_OVERRIDE or IMPORT")
    })?;
    let session = registry.session();
    let written = session.write(IfCut::ObeyPolicy, move |replica, _| {
        settings::put_mode(&replica.state, params.segment("subject"), mode, params.flag("force"))
    });
    written.await?;
    reply(json!({"mode": mode}))
}

pub(super) async fn delete_mode(Shared(registry): Shared<Registry>, params: Params) -> Reply {
    let session = registry.session();
    let removed = session
        .write(IfCut::ObeyPolicy, move |replica, _| settings::delete_mode(&replica.state, params.segment("subject")));
    reply(json!({"mode": removed.await?}))
}

/// A level or a mode, in any case.
fn keyword<T: DeserializeOwned>(name: &str) -> Option<T> {
    serde_json::from_value(name.to_ascii_uppercase().into()).ok()
}
