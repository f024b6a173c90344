//! Small durable pieces of cluster metadata, such as ACLs, whose types belong to other modules.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use crate::{AdminError, Cluster};

/// Every change to the cluster's metadata writes every section again, so each is kept small.
const MAX_SECTION_BYTES: usize = 16 << 20;

/// A value that is kept in `cluster.meta`. A reset puts it back to its default.
pub trait Section: Serialize + DeserializeOwned + Default + Clone + Send + Sync + 'static {
    /// The key under which the value is stored.
    const NAME: &str;
}

#[derive(Default)]
pub(crate) struct Sections {
    stored: BTreeMap<String, Arc<RawValue>>,
    parsed: BTreeMap<&'static str, Arc<dyn Any + Send + Sync>>,
}

impl Sections {
    pub fn new(stored: BTreeMap<String, Arc<RawValue>>) -> Self {
        Self { stored, parsed: BTreeMap::new() }
    }

    fn cached<T: Section>(&self) -> Option<Arc<T>> {
        self.parsed.get(T::NAME)?.clone().downcast().ok()
    }

    fn parse<T: Section>(&self) -> serde_json::Result<T> {
        self.stored.get(T::NAME).map_or_else(|| Ok(T::default()), |text| serde_json::from_str(text.get()))
    }
}

impl Cluster {
    /// Returns the section as it stands. It is cheap enough for every request.
    pub fn section<T: Section>(&self) -> Arc<T> {
        if let Some(value) = self.0.sections.read().cached() {
            return value;
        }
        let mut sections = self.0.sections.write();
        let value = Arc::new(sections.parse().unwrap_or_else(|error| {
            tracing::error!("the {} in cluster.meta cannot be read, and count as empty: {error}", T::NAME);
            T::default()
        }));
        sections.parsed.insert(T::NAME, value.clone());
        value
    }

    /// As [`Self::section`], but quicker if it was never stored.
    pub(crate) fn stored_section<T: Section>(&self) -> Option<Arc<T>> {
        let sections = self.0.sections.read();
        if !sections.stored.contains_key(T::NAME) {
            return None;
        }
        let cached = sections.cached();
        drop(sections);
        cached.or_else(|| Some(self.section()))
    }

    /// Edits a section while no other change can run. Nobody sees the new value before it is on disk, and an error
    /// changes nothing.
    pub async fn update_section<T: Section, R: Send + 'static>(
        &self,
        edit: impl FnOnce(&mut T) -> Result<R, AdminError> + Send + 'static,
    ) -> Result<R, AdminError> {
        let refusal = |cause: String| AdminError::InvalidRequest(format!("The {} cannot be stored: {cause}.", T::NAME));
        self.change_metadata(move |cluster, file| {
            let mut value: T = cluster.0.sections.read().parse().map_err(|error| refusal(error.to_string()))?;
            let outcome = edit(&mut value)?;
            let text: Arc<RawValue> = to_raw_value(&value).map_err(|error| refusal(error.to_string()))?.into();
            if text.get().len() > MAX_SECTION_BYTES {
                return Err(refusal(format!("they would take more than {MAX_SECTION_BYTES} bytes")));
            }
            cluster.save(file, |file| drop(file.sections.insert(T::NAME.into(), text.clone())))?;
            let mut sections = cluster.0.sections.write();
            sections.stored.insert(T::NAME.into(), text);
            sections.parsed.insert(T::NAME, Arc::new(value));
            Ok(outcome)
        })
        .await
    }
}
