//! Resolves a file's imports, from the dependencies and the bundled files and from nowhere else.

use std::collections::{HashMap, HashSet};

use prost_reflect::{DescriptorPool, FileDescriptor};

use super::bundled;
use super::source::Source;
use crate::error::brief;
use crate::{Dependency, SchemaError};

/// The file name that Confluent gives to the schema itself.
const ROOT_NAME: &str = "default";

pub(super) struct Linker<'a> {
    dependencies: HashMap<&'a str, &'a str>,
    /// The files imported so far. The root is never among them, so it can be linked twice.
    imports: DescriptorPool,
    /// Files whose linking has begun. One that is here and not in `imports` is importing itself.
    begun: HashSet<String>,
}

impl<'a> Linker<'a> {
    pub(super) fn new(dependencies: &[Dependency<'a>]) -> Self {
        let dependencies = dependencies.iter().map(|dependency| (dependency.name, dependency.text)).collect();
        Self { dependencies, imports: DescriptorPool::new(), begun: HashSet::new() }
    }

    pub(super) fn link_root(&mut self, text: &str) -> Result<FileDescriptor, SchemaError> {
        let source = Source::read(text)?;
        source.imports().iter().try_for_each(|import| self.import(import))?;
        let mut pool = self.imports.clone();
        let mut name = ROOT_NAME.to_owned();
        while pool.get_file_by_name(&name).is_some() {
            name.push('_');
        }
        source.add_to(&mut pool, &name)?;
        check_map_entries(&pool)?;
        pool.get_file_by_name(&name).ok_or_else(|| SchemaError::Internal("the linked file is missing".to_owned()))
    }

    fn import(&mut self, name: &str) -> Result<(), SchemaError> {
        if self.imports.get_file_by_name(name).is_some() {
            return Ok(());
        }
        if !self.begun.insert(name.to_owned()) {
            return Err(SchemaError::invalid(format!("the import {:?} is part of a cycle", brief(name))));
        }
        // Options are read against the library's own descriptor.proto, so no reference may replace that family.
        let source = match bundled::well_known(name) {
            Some(descriptor) => Ok(Source::from_descriptor(descriptor)),
            None => match (self.dependencies.get(name), bundled::text(name)) {
                (Some(text), _) => Source::read(text),
                (None, Some(text)) => Source::read(&text),
                (None, None) => return Err(SchemaError::unresolved("import", name)),
            },
        };
        source.and_then(|source| self.add(name, source)).map_err(|error| error.within(name))
    }

    fn add(&mut self, name: &str, source: Source) -> Result<(), SchemaError> {
        source.imports().iter().try_for_each(|import| self.import(import))?;
        source.add_to(&mut self.imports, name)
    }
}

/// The library links a malformed map entry, and panics when asked for its key or value.
fn check_map_entries(pool: &DescriptorPool) -> Result<(), SchemaError> {
    let mut entries = pool.all_messages().filter(|message| message.is_map_entry());
    match entries.find(|entry| !entry.fields().map(|field| field.number()).eq([1, 2])) {
        Some(entry) => {
            let name = brief(entry.full_name());
            Err(SchemaError::invalid(format!("the map entry {name:?} must have exactly the fields 1 and 2")))
        }
        None => Ok(()),
    }
}
