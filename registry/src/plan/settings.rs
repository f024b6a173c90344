//! Changing a config or a mode. `subject` is `None` for the global one.

use super::{Plan, require_valid_subject, require_writable};
use crate::error::{Code, RegistryError, Result};
use crate::model::{Config, Mode, Visibility};
use crate::record::Draft;
use crate::state::{Setting, State};

/// Fields that `update` leaves unset keep their values.
pub(crate) fn put_config(state: &State, subject: Option<&str>, update: &Config) -> Result<Plan<()>> {
    subject.map(require_valid_subject).transpose()?;
    require_writable(state, subject)?;
    let current = state.own_config(subject).map(|setting| &setting.value);
    let config = update.clone().or(current);
    let changed = current != Some(&config);
    Ok(Plan::new(changed.then(|| Draft::config(subject, &config)).into_iter().collect(), ()))
}

pub(crate) fn delete_config(state: &State, subject: Option<&str>) -> Result<Plan<Config>> {
    let drafts = unset(state.own_config(subject), subject)?;
    require_writable(state, subject)?;
    Ok(Plan::new(drafts, state.config(subject)))
}

pub(crate) fn put_mode(state: &State, subject: Option<&str>, mode: Mode, force: bool) -> Result<Plan<()>> {
    subject.map(require_valid_subject).transpose()?;
    let mut drafts = Vec::new();
    if mode == Mode::Import && state.mode(subject) != Mode::Import && !force {
        let has = |visible: Visibility| match subject {
            Some(subject) => state.versions(subject, visible).next().is_some(),
            None => state.all_versions().any(|(_, version)| visible.shows(version.deleted)),
        };
        if has(Visibility::Live) {
            return Err(Code::NotPermitted.because("Cannot import since found existing subjects; force=true overrides"));
        }
        if has(Visibility::Deleted) {
            drafts.push(Draft::clear_subject(subject));
        }
    }
    if state.own_mode(subject).is_none_or(|setting| setting.value != mode) {
        drafts.push(Draft::mode(subject, mode));
    }
    Ok(Plan::new(drafts, ()))
}

pub(crate) fn delete_mode(state: &State, subject: Option<&str>) -> Result<Plan<Mode>> {
    let setting = state.own_mode(subject);
    Ok(Plan::new(unset(setting, subject)?, setting.map(|setting| setting.value).unwrap_or_default()))
}

fn unset<T>(setting: Option<&Setting<T>>, subject: Option<&str>) -> Result<Vec<Draft>> {
    match (setting, subject) {
        (Some(setting), _) => Ok(setting.sources.tombstones().collect()),
        (None, Some(subject)) => Err(RegistryError::subject_not_found(subject)),
        (None, None) => Ok(Vec::new()),
    }
}
