//! Soft and permanent deletion.

use super::{Plan, require_writable};
use crate::error::{Code, RegistryError, Result};
use crate::model::{Selector, Visibility};
use crate::record::Draft;
use crate::state::State;

pub(crate) fn subject(state: &State, subject: &str, permanent: bool) -> Result<Plan<Vec<i32>>> {
    state.require_subject(subject, Visibility::All)?;
    require_writable(state, Some(subject))?;
    let live: Vec<_> = state.versions(subject, Visibility::Live).map(|version| version.number).collect();
    match (permanent, live.last()) {
        (false, Some(&latest)) => {
            require_unreferenced(state, subject, None, Visibility::Live)?;
            Ok(Plan::new(vec![Draft::delete_subject(subject, latest)], live))
        }
        (false, None) => Err(Code::SubjectSoftDeleted
            .because(format!("Subject '{subject}' was soft deleted. Set permanent=true to delete it permanently"))),
        (true, Some(_)) => Err(Code::SubjectNotSoftDeleted
            .because(format!("Subject '{subject}' must be soft deleted before it is deleted permanently"))),
        (true, None) => {
            require_unreferenced(state, subject, None, Visibility::All)?;
            let versions = || state.versions(subject, Visibility::All);
            let drafts = versions().flat_map(|v| v.sources.tombstones()).chain(leftovers(state, subject)).collect();
            Ok(Plan::new(drafts, versions().map(|version| version.number).collect()))
        }
    }
}

pub(crate) fn version(state: &State, subject: &str, selector: Selector, permanent: bool) -> Result<Plan<i32>> {
    let visible = if selector == Selector::Latest { Visibility::Live } else { Visibility::All };
    let version = state.select(subject, selector, visible)?;
    require_writable(state, Some(subject))?;
    let number = version.number;
    let drafts = match (permanent, version.deleted) {
        (false, false) => {
            require_unreferenced(state, subject, Some(number), Visibility::Live)?;
            vec![Draft::schema(subject, number, version.id, &version.definition, true)]
        }
        (false, true) => {
            return Err(Code::VersionSoftDeleted.because(format!(
                "Subject '{subject}' version {number} was soft deleted. Set permanent=true to delete it permanently"
            )));
        }
        (true, false) => {
            return Err(Code::VersionNotSoftDeleted.because(format!(
                "Subject '{subject}' version {number} must be soft deleted before it is deleted permanently"
            )));
        }
        (true, true) => {
            require_unreferenced(state, subject, Some(number), Visibility::All)?;
            let mut drafts: Vec<_> = version.sources.tombstones().collect();
            if state.versions(subject, Visibility::All).nth(1).is_none() {
                drafts.extend(leftovers(state, subject));
            }
            drafts
        }
    };
    Ok(Plan::new(drafts, number))
}

/// The number of a subject's last version, soft-deleted or not.
pub(crate) fn last_version(state: &State, subject: &str) -> Result<i32> {
    let last = state.versions(subject, Visibility::All).next_back();
    last.map(|version| version.number).ok_or_else(|| RegistryError::subject_not_found(subject))
}

/// Removes the soft-deleted versions of a schema that was registered again as `version`, unless they are referenced.
pub(crate) fn superseded(state: &State, subject: &str, version: i32) -> Plan<()> {
    let id = state.version(subject, version).map(|version| version.id);
    let drafts = state
        .versions(subject, Visibility::Deleted)
        .filter(|old| Some(old.id) == id && old.number < version)
        .filter(|old| require_unreferenced(state, subject, Some(old.number), Visibility::All).is_ok())
        .flat_map(|old| old.sources.tombstones());
    Plan::new(drafts.collect(), ())
}

/// Tombstones for what goes with a subject's last version: its deletion records, its config and its mode.
fn leftovers<'a>(state: &'a State, subject: &str) -> impl Iterator<Item = Draft> + use<'a> {
    let deletions = state.subjects.get(subject).and_then(|subject| subject.deletions.as_deref());
    let config = state.own_config(Some(subject)).map(|setting| &setting.sources);
    let mode = state.own_mode(Some(subject)).map(|setting| &setting.sources);
    [deletions, config, mode].into_iter().flatten().flat_map(|sources| sources.tombstones())
}

/// `version` is `None` for all of the subject's.
fn require_unreferenced(state: &State, subject: &str, version: Option<i32>, by: Visibility) -> Result<()> {
    let referrers = state.referrers(subject, version, by);
    let Some(first) = referrers.first() else { return Ok(()) };
    let target = version.map_or(String::new(), |number| format!("version {number} of "));
    Err(Code::Referenced.because(format!(
        "One or more references exist to {target}subject '{subject}', such as from the schema with id {first}"
    )))
}
