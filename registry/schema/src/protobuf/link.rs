//! Resolves a file's imports, from the dependencies and the bundled files and from nowhere else.

use std::collections::{HashMap, HashSet};

use prost_reflect::{DescriptorPool, FileDescriptor};

use super::source::Source;
use super::{bundled, verbatim};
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
    /// The imports that nothing defines, each with the error to report if a type turns out to need it.
    missing: Vec<(String, SchemaError)>,
}

impl<'a> Linker<'a> {
    pub(super) fn new(dependencies: &[Dependency<'a>]) -> Self {
        let dependencies = dependencies.iter().map(|dependency| (dependency.name, dependency.text)).collect();
        Self { dependencies, imports: DescriptorPool::new(), begun: HashSet::new(), missing: Vec::new() }
    }

    pub(super) fn link_root(&mut self, text: &str) -> Result<FileDescriptor, SchemaError> {
        let source = Source::read(text)?;
        let source = self.with_imports(source)?;
        let mut pool = self.imports.clone();
        let mut name = ROOT_NAME.to_owned();
        while pool.get_file_by_name(&name).is_some() {
            name.push('_');
        }
        source.add_to(&mut pool, &name).map_err(|error| self.blame_missing_import(error))?;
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
                (None, None) if name == verbatim::FILE => Source::read(&verbatim::declarations()),
                (None, None) => {
                    self.missing.push((name.to_owned(), SchemaError::unresolved("import", name)));
                    Source::read(&verbatim::stand_in())
                }
            },
        };
        source.and_then(|source| self.add(name, source)).map_err(|error| error.within(name))
    }

    fn add(&mut self, name: &str, source: Source) -> Result<(), SchemaError> {
        let missing_before = self.missing.len();
        let source = self.with_imports(source)?;
        for (_, error) in self.missing[missing_before..].iter_mut().filter(|(missing, _)| missing != name) {
            *error = error.clone().within(name);
        }
        source.add_to(&mut self.imports, name).map_err(|error| self.blame_missing_import(error))
    }

    /// Links what `source` imports. A missing file may supply options, as it may in Confluent, but no type.
    fn with_imports(&mut self, mut source: Source) -> Result<Source, SchemaError> {
        source.imports().iter().try_for_each(|import| self.import(import))?;
        if let Some((_, error)) = self.missing.iter().find(|(name, _)| source.imports().contains(name)) {
            // A compiled file holds its options by number, so they cannot be printed without their declarations.
            let descriptor = source.uncompiled().ok_or_else(|| error.clone())?;
            verbatim::wrap_unknown_options(descriptor, &self.imports);
        }
        Ok(source)
    }

    fn blame_missing_import(&self, error: SchemaError) -> SchemaError {
        match self.missing.first() {
            Some((_, missing)) if error.to_string().contains("is not defined") => {
                SchemaError::invalid(format!("{error}, and {missing}"))
            }
            _ => error,
        }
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
