//! The questions that requests ask of the state.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::context;
use crate::error::{RegistryError, Result};
use crate::model::{Config, Definition, Mode, Reference, Selector, Visibility};
use crate::record::Scope;
use crate::state::{Setting, State, Subject, Version};

/// The schema behind an id, and the version through which a request found it.
pub(crate) struct Identified<'a> {
    pub definition: &'a Arc<Definition>,
    pub found_in: Option<(String, i32)>,
}

impl State {
    /// The subject that a request means by `name`, following an alias once.
    pub fn subject_named(&self, name: &str) -> String {
        let subject = self.stored_name(context::DEFAULT, name);
        let alias = self.own_config(Some(&subject)).and_then(|setting| setting.value.alias.as_deref());
        match alias {
            None | Some("") => subject,
            Some(alias) => self.stored_name(context::of(&subject), alias),
        }
    }

    /// A log from before contexts may hold a name that is spelled out, such as `:.:orders`.
    fn stored_name(&self, context: &str, name: &str) -> String {
        if context == context::DEFAULT && self.subjects.contains_key(name) {
            name.to_owned()
        } else {
            context::qualify(context, name).into_owned()
        }
    }

    /// Where a read looks for `subject`. One in the default context is looked for in every other after that.
    pub fn search_path(&self, subject: &str) -> Vec<String> {
        if context::of(subject) != context::DEFAULT {
            return vec![subject.to_owned()];
        }
        self.contexts().into_iter().map(|context| context::join(context, subject).into_owned()).collect()
    }

    /// The names of the contexts, sorted, and so with the default one first.
    pub fn contexts(&self) -> BTreeSet<&str> {
        let recorded = self.context_records.keys().flatten().map(String::as_str);
        recorded.chain(self.ids.contexts_in_use()).chain([context::DEFAULT]).collect()
    }

    /// The schema that a client means by `id`, when it gives this subject, this context, or an empty name.
    pub fn identify(&self, id: i32, subject: &str) -> Option<Identified<'_>> {
        let (context, name) = context::split(subject);
        if !name.is_empty() {
            for subject in self.search_path(subject) {
                if let Some(version) = self.versions(&subject, Visibility::All).rfind(|version| version.id == id) {
                    let found_in = Some((subject, version.number));
                    return Some(Identified { definition: &version.definition, found_in });
                }
            }
            if context != context::DEFAULT {
                return None;
            }
        }
        Some(Identified { definition: &self.ids.binding(context, id)?.definition, found_in: None })
    }

    /// A version, live or soft-deleted.
    pub fn version(&self, subject: &str, number: i32) -> Option<&Version> {
        let subject = self.subjects.get(subject)?;
        subject.versions.get(subject.position(number).ok()?)
    }

    /// The subject that a reference names, when it is made from `context`.
    pub fn referenced_subject(&self, context: &str, reference: &Reference) -> String {
        self.stored_name(context, &reference.subject)
    }

    /// The version that one of `referrer`'s references names, live or soft-deleted.
    pub fn target(&self, referrer: &Definition, reference: &Reference) -> Option<&Version> {
        self.version(&self.referenced_subject(referrer.context(), reference), reference.version)
    }

    /// A subject's versions, oldest first.
    pub fn versions(&self, subject: &str, visible: Visibility) -> impl DoubleEndedIterator<Item = &Version> + use<'_> {
        let all = self.subjects.get(subject).into_iter().flat_map(|subject| &subject.versions);
        all.filter(move |version| visible.shows(version.deleted))
    }

    pub fn latest(&self, subject: &str) -> Option<&Version> {
        self.versions(subject, Visibility::Live).next_back()
    }

    /// Every version of every subject, in no order.
    pub fn all_versions(&self) -> impl Iterator<Item = (&str, &Version)> {
        self.subjects.iter().flat_map(|(name, subject)| subject.versions.iter().map(move |version| (&**name, version)))
    }

    /// The names of the subjects that have a visible version, sorted.
    pub fn subject_names(&self, prefix: &str, visible: Visibility) -> Vec<&str> {
        let shown = |subject: &Subject| match visible {
            Visibility::Deleted => subject.versions.iter().all(|version| version.deleted),
            _ => subject.versions.iter().rev().any(|version| visible.shows(version.deleted)),
        };
        let matches = |name: &str| {
            context::has_prefix(name, prefix) || (name.starts_with(prefix) && self.home(name) == context::DEFAULT)
        };
        let matching = self.subjects.iter().filter(|(name, subject)| matches(name) && shown(subject));
        let mut names: Vec<_> = matching.map(|(name, _)| &**name).collect();
        names.sort_unstable();
        names
    }

    /// The context whose listings and settings cover `subject`. One from before contexts stays in the default one.
    fn home<'a>(&'a self, subject: &'a str) -> &'a str {
        let first = self.versions(subject, Visibility::All).next();
        first.map_or(context::of(subject), |version| version.definition.context())
    }

    pub fn require_subject(&self, subject: &str, visible: Visibility) -> Result<()> {
        self.versions(subject, visible).next_back().map(drop).ok_or_else(|| RegistryError::subject_not_found(subject))
    }

    pub fn select(&self, subject: &str, selector: Selector, visible: Visibility) -> Result<&Version> {
        self.require_subject(subject, visible)?;
        match selector {
            Selector::Latest => [Visibility::Live, visible]
                .into_iter()
                .find_map(|visible| self.versions(subject, visible).next_back())
                .ok_or_else(|| RegistryError::version_not_found("latest")),
            Selector::Number(number) => self
                .version(subject, number)
                .filter(|version| visible.shows(version.deleted))
                .ok_or_else(|| RegistryError::version_not_found(number)),
        }
    }

    /// The sorted ids of the visible schemas that refer to a version of `subject`. With no `version`, any will do, but
    /// the subject's references to itself are left out.
    pub fn referrers(&self, subject: &str, version: Option<i32>, visible: Visibility) -> Vec<i32> {
        let refers = |definition: &Definition| {
            definition.references.iter().any(|reference| {
                version.is_none_or(|number| number == reference.version)
                    && self.referenced_subject(definition.context(), reference) == subject
            })
        };
        let referrers = self.all_versions().filter(|(name, referrer)| {
            (version.is_some() || *name != subject) && visible.shows(referrer.deleted) && refers(&referrer.definition)
        });
        let ids: BTreeSet<_> = referrers.map(|(_, referrer)| referrer.id).collect();
        ids.into_iter().collect()
    }

    pub fn own_config(&self, scope: Option<&str>) -> Option<&Setting<Config>> {
        self.configs.get(&scope.map(str::to_owned))
    }

    pub fn own_mode(&self, scope: Option<&str>) -> Option<&Setting<Mode>> {
        self.modes.get(&scope.map(str::to_owned))
    }

    /// Where the settings of `scope` are looked for: in itself, in its context, and in the global context.
    fn fallbacks(&self, scope: Option<&str>) -> [Scope; 3] {
        let of_context = |name| (name != context::DEFAULT).then(|| context::join(name, "").into_owned());
        [scope.map(str::to_owned), scope.and_then(|name| of_context(self.home(name))), of_context(context::GLOBAL)]
    }

    /// The settings in force.
    pub fn config(&self, scope: Option<&str>) -> Config {
        let mut found = self.fallbacks(scope).into_iter().filter_map(|scope| self.configs.get(&scope));
        let mut config = found.next().map(|setting| setting.value.clone()).unwrap_or_default();
        for fallback in found {
            config.inherit(&fallback.value);
        }
        config.compatibility_level.get_or_insert_default();
        config
    }

    /// The mode in force.
    pub fn mode(&self, scope: Option<&str>) -> Mode {
        let modes = self.fallbacks(scope).map(|scope| self.modes.get(&scope).map(|setting| setting.value));
        if modes.contains(&Some(Mode::ReadOnlyOverride)) {
            return Mode::ReadOnlyOverride;
        }
        modes.into_iter().flatten().next().unwrap_or_default()
    }
}
