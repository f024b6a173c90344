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
    /// An id of the default context.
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
    fn find(state: &State, key: SchemaKey) -> Result<Option<Self>> {
        let found = match key {
            SchemaKey::Id(id) => state.ids.binding(context::DEFAULT, id).map(|binding| (id, &binding.definition)),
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

    /// Finds a schema. One that is already in memory is returned without a read of the log, since ids never change.
    pub async fn schema(&self, key: SchemaKey) -> Result<Option<RegisteredSchema>> {
        let session = self.session();
        if let Some(replica) = session.replayed()
            && let Ok(replica) = replica.try_read()
            && let Ok(Some(schema)) = RegisteredSchema::find(&replica.state, key)
        {
            return Ok(Some(schema));
        }
        session.read(move |replica, _| RegisteredSchema::find(&replica.state, key)).await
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

    /// Lists every live version of the subjects that use schema `id`, by subject and then by version.
    pub async fn versions_beside(&self, id: i32) -> Result<Vec<SubjectVersion>> {
        self.session()
            .read(move |replica, _| {
                let mut found = Vec::new();
                for subject in replica.state.subject_names("", Visibility::Live) {
                    let versions = || replica.state.versions(subject, Visibility::Live);
                    if versions().any(|version| version.id == id) {
                        found.extend(versions().map(|version| SubjectVersion {
                            subject: subject.to_owned(),
                            version: version.number,
                            id: version.id,
                        }));
                    }
                }
                Ok(found)
            })
            .await
    }
}
