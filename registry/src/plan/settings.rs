//! Changing a config or a mode. `scope` is a subject, a context such as `:.staging:`, or `None` for the default context.

use serde_json::{Map, Value, json};

use super::{Plan, require_valid_scope, require_writable};
use crate::contract::Document;
use crate::error::{Code, RegistryError, Result};
use crate::model::{Config, Level, Mode, Visibility};
use crate::record::Draft;
use crate::state::{Setting, State};
use crate::{context, limits};

const LEVEL: &str = "compatibilityLevel";
const POLICY: &str = "compatibilityPolicy";

/// The settings that a request changes, by their stored names. `null` unsets one.
pub(crate) struct ConfigUpdate(Map<String, Value>);

impl ConfigUpdate {
    /// Refuses whatever the registry would not act on, since storing it would promise what it does not do.
    pub fn new(mut fields: Map<String, Value>) -> Result<Self> {
        if let Some(level) = fields.shift_remove("compatibility")
            && !(level.is_null() && fields.contains_key(LEVEL))
        {
            fields.insert(LEVEL.into(), level);
        }
        for name in [LEVEL, POLICY] {
            if let Some(Value::String(word)) = fields.get_mut(name) {
                word.make_ascii_uppercase();
            }
        }
        let level = fields.get(LEVEL).cloned().unwrap_or_default();
        if fields.is_empty() || serde_json::from_value::<Option<Level>>(level).is_err() {
            return Err(Code::InvalidLevel.because(
                "Invalid compatibility level: 'compatibility' takes NONE, BACKWARD, FORWARD, FULL, \
                 BACKWARD_TRANSITIVE, FORWARD_TRANSITIVE or FULL_TRANSITIVE",
            ));
        }
        let config = parse(fields.clone())?;
        let is_harmless = |name: &str, value: &Value| name == "validateRules" && *value == false;
        if let Some((name, _)) = config.foreign.iter().find(|(name, value)| !is_harmless(name, value)) {
            return Err(Code::Unprocessable.because(format!("The setting '{name:.100}' is not supported")));
        }
        if !matches!(config.compatibility_policy.as_deref(), None | Some("STRICT" | "LENIENT")) {
            return Err(Code::Unprocessable.because(format!("The setting '{POLICY}' takes STRICT or LENIENT")));
        }
        for (name, metadata) in
            [("defaultMetadata", config.default_metadata), ("overrideMetadata", config.override_metadata)]
        {
            metadata.map(|metadata| metadata.check(name)).transpose()?;
        }
        for (name, rules) in
            [("defaultRuleSet", config.default_rule_set), ("overrideRuleSet", config.override_rule_set)]
        {
            let Some(rules) = rules else { continue };
            rules.check(name)?;
            rules.fields().validate()?;
            fields.insert(name.into(), json!(Document::new(rules.fields().clone())));
        }
        Ok(Self(fields))
    }
}

fn parse(mut fields: Map<String, Value>) -> Result<Config> {
    fields.retain(|_, value| !value.is_null());
    serde_path_to_error::deserialize(Value::Object(fields))
        .map_err(|error| Code::BadRequest.because(format!("The request body is not valid: {error}")))
}

/// Settings that `update` does not name keep their values. The reply is the scope's own config.
pub(crate) fn put_config(state: &State, scope: Option<&str>, update: &ConfigUpdate) -> Result<Plan<Config>> {
    scope.map(require_valid_scope).transpose()?;
    require_writable(state, scope)?;
    let current = state.own_config(scope).map(|setting| &setting.value);
    let mut fields = json!(current).as_object().cloned().unwrap_or_default();
    fields.extend(update.0.clone());
    let config = parse(fields)?;
    if current == Some(&config) {
        return Ok(Plan::new(Vec::new(), config));
    }
    let draft = Draft::config(scope, &config);
    require_room(state, &draft)?;
    Ok(Plan::new(vec![draft], config))
}

pub(crate) fn delete_config(state: &State, scope: Option<&str>) -> Result<Plan<Config>> {
    let drafts = unset(state.own_config(scope), scope)?;
    require_writable(state, scope)?;
    Ok(Plan::new(drafts, state.config(scope)))
}

pub(crate) fn put_mode(state: &State, scope: Option<&str>, mode: Mode, force: bool) -> Result<Plan<()>> {
    scope.map(require_valid_scope).transpose()?;
    let mut drafts = Vec::new();
    if mode == Mode::Import && state.mode(scope) != Mode::Import && !force {
        let covered: Vec<_> = state.all_versions().filter(|(subject, _)| context::covers(scope, subject)).collect();
        if covered.iter().any(|(_, version)| !version.deleted) {
            return Err(Code::NotPermitted.because("Cannot import since found existing subjects; force=true overrides"));
        }
        require_no_outside_referrer(state, scope)?;
        if !covered.is_empty() {
            drafts.push(Draft::clear_subject(scope));
        }
    }
    if state.own_mode(scope).is_none_or(|setting| setting.value != mode) {
        let draft = Draft::mode(scope, mode);
        if state.own_mode(scope).is_none() {
            require_room(state, &draft)?;
        }
        drafts.push(draft);
    }
    Ok(Plan::new(drafts, ()))
}

/// Entering import mode erases the scope's soft-deleted versions, which must not leave a reference dangling.
fn require_no_outside_referrer(state: &State, scope: Option<&str>) -> Result<()> {
    for (subject, version) in state.all_versions().filter(|(subject, _)| !context::covers(scope, subject)) {
        let definition = &version.definition;
        let is_erased = |reference| {
            context::covers(scope, &state.referenced_subject(definition.context(), reference))
                && state.target(definition, reference).is_some()
        };
        if definition.references.iter().any(is_erased) {
            return Err(
                Code::Referenced.because(format!("Cannot import, since subject '{subject}' has a reference here"))
            );
        }
    }
    Ok(())
}

/// With `recursive`, a context takes the modes of its subjects with it.
pub(crate) fn delete_mode(state: &State, scope: Option<&str>, recursive: bool) -> Result<Plan<Mode>> {
    let setting = state.own_mode(scope);
    let mode = setting.map(|setting| setting.value).unwrap_or_default();
    let (context, "") = context::split(scope.unwrap_or_default()) else {
        return Ok(Plan::new(unset(setting, scope)?, mode));
    };
    if !recursive {
        return Ok(Plan::new(unset(setting, scope)?, mode));
    }
    let within = state.modes.iter().filter(|(name, _)| context::of(name.as_deref().unwrap_or_default()) == context);
    Ok(Plan::new(within.flat_map(|(_, setting)| setting.sources.tombstones()).collect(), mode))
}

pub(crate) fn delete_context(state: &State, name: &str) -> Result<Plan<()>> {
    if !state.subject_names(&format!(":{name}:"), Visibility::All).is_empty() {
        return Err(Code::ContextNotEmpty.because(format!("The context '{name}' is not empty")));
    }
    let record = state.context_records.get(&Some(name.to_owned()));
    Ok(Plan::new(record.into_iter().flat_map(|record| record.sources.tombstones()).collect(), ()))
}

fn unset<T>(setting: Option<&Setting<T>>, scope: Option<&str>) -> Result<Vec<Draft>> {
    match (setting, scope) {
        (Some(setting), _) => Ok(setting.sources.tombstones().collect()),
        (None, Some(subject)) => Err(RegistryError::subject_not_found(subject)),
        (None, None) => Ok(Vec::new()),
    }
}

fn require_room(state: &State, draft: &Draft) -> Result<()> {
    let configs = state.configs.values().map(|setting| setting.size_bytes);
    let modes = state.modes.values().map(|setting| setting.size_bytes);
    limits::SETTING_BYTES.check(configs.chain(modes).sum::<usize>() + draft.size_bytes())
}
