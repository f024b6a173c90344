//! Finding the schema by which a record is to be encoded or decoded.

use std::collections::HashSet;

use lowmark_schema::{Codec, Dependency, Format, SchemaError};
use serde::Serialize;
use uuid::Uuid;

use crate::config::{LogEndpoint, RegistryConfig};
use crate::error::Result;
use crate::model::{Definition, Visibility};
use crate::state::State;
use crate::{Registry, context, parser};

/// How a record names its schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaKey {
    Id(i32),
    Guid(Uuid),
}

/// A schema with the texts of everything that it refers to.
#[derive(Clone, Debug)]
pub struct RegisteredSchema {
    pub id: i32,
    pub format: Format,
    pub text: String,
    /// Each dependency's name and text.
    pub dependencies: Vec<(String, String)>,
}

/// One live version of a subject.
#[derive(Clone, Debug, Serialize)]
pub struct SubjectVersion {
    pub subject: String,
    pub version: i32,
    pub id: i32,
}

impl RegisteredSchema {
    fn find(state: &State, key: SchemaKey, subject: &str) -> Result<Option<Self>> {
        let found = match key {
            SchemaKey::Id(id) => state.identify(id, &state.subject_named(subject)).map(|found| (id, found.definition)),
            SchemaKey::Guid(guid) => state.ids.with_guid(guid).next(),
        };
        found.map(|(id, definition)| Self::new(state, id, definition)).transpose()
    }

    fn new(state: &State, id: i32, definition: &Definition) -> Result<Self> {
        let mut dependencies = Vec::new();
        parser::resolve(state, definition, &mut HashSet::new(), &mut dependencies)?;
        let dependencies = dependencies.iter().map(|found| (found.name.into(), found.text.into())).collect();
        Ok(Self { id, format: definition.format, text: definition.text.clone(), dependencies })
    }

    /// Parses the schema. This is CPU-bound.
    pub fn codec(&self) -> Result<Codec, SchemaError> {
        let dependencies: Vec<_> = self.dependencies.iter().map(|(name, text)| Dependency { name, text }).collect();
        Codec::new(self.format, &self.text, &dependencies)
    }
}

impl Registry {
    /// Makes a registry for lookups in a log that another registry owns. It leaves the id floor alone.
    pub fn for_lookups(log: LogEndpoint) -> Self {
        let registry = Self::new(RegistryConfig { replay_on_startup: false, ..RegistryConfig::default() }, log);
        registry.session().leave_floor_alone();
        registry
    }

    /// Runs `job` on what the registry has read so far, if anything. It never reads the log, so no fault delays it.
    async fn look_in_memory<T>(&self, job: impl FnOnce(&State) -> Option<T>) -> Option<T> {
        let replica = self.session().replayed()?;
        job(&replica.read().await.state)
    }

    /// Finds a schema as a deserializer of `subject` would, among those that the registry has read so far.
    pub async fn known_schema(&self, key: SchemaKey, subject: &str) -> Option<RegisteredSchema> {
        self.look_in_memory(|state| RegisteredSchema::find(state, key, subject).ok()?).await
    }

    /// Returns the id of the latest live version of `subject` that the registry has read so far.
    pub async fn known_latest_id(&self, subject: &str) -> Option<i32> {
        self.look_in_memory(|state| Some(state.latest(&state.subject_named(subject))?.id)).await
    }

    /// Counts the versions that the registry has read so far.
    pub async fn known_version_count(&self) -> Option<usize> {
        self.look_in_memory(|state| Some(state.ids.uses)).await
    }

    /// Finds schema `id` as [`Self::known_schema`] does, and lists the live versions of the subjects that use it.
    pub async fn known_versions_beside(&self, id: i32, subject: &str) -> Vec<SubjectVersion> {
        let list = |state: &State| {
            let home = state.identify(id, &state.subject_named(subject))?.definition.context();
            let mut found = Vec::new();
            for subject in state.subject_names(":*:", Visibility::Live) {
                let versions = || state.versions(subject, Visibility::Live);
                if context::of(subject) == home && versions().any(|version| version.id == id) {
                    found.extend(versions().map(|version| SubjectVersion {
                        subject: subject.to_owned(),
                        version: version.number,
                        id: version.id,
                    }));
                }
            }
            Some(found)
        };
        self.look_in_memory(list).await.unwrap_or_default()
    }

    /// Finds a schema as a deserializer of `subject` would. While there is only one context an id never changes, so a
    /// schema that is already in memory is returned without a read of the log.
    pub async fn schema(&self, key: SchemaKey, subject: &str) -> Result<Option<RegisteredSchema>> {
        if self.look_in_memory(|state| Some(state.contexts().len())).await == Some(1)
            && let Some(schema) = self.known_schema(key, subject).await
        {
            return Ok(Some(schema));
        }
        let subject = subject.to_owned();
        self.session().read(move |replica, _| RegisteredSchema::find(&replica.state, key, &subject)).await
    }

    /// Finds the schema of the latest live version of `subject`.
    pub async fn latest_schema(&self, subject: &str) -> Result<Option<RegisteredSchema>> {
        let subject = subject.to_owned();
        self.session()
            .read(move |replica, _| {
                let state = &replica.state;
                let latest = state.latest(&state.subject_named(&subject));
                latest.map(|latest| RegisteredSchema::new(state, latest.id, &latest.definition)).transpose()
            })
            .await
    }
}
