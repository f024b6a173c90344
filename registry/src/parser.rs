//! Parses schemas on demand, with their references resolved inside the registry and nowhere else.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lowmark_schema::{Dependency, Format, Schema};
use parking_lot::Mutex;

use crate::error::{RegistryError, Result};
use crate::model::{Definition, Reference};
use crate::state::State;

/// How many schemas one schema may refer to, directly or not.
const MAX_DEPENDENCIES: usize = 1000;
/// How much schema text each of the cache's two generations may stand for.
const GENERATION_BYTES: usize = 4 << 20;
/// What an entry costs beyond its text.
const ENTRY_BYTES: usize = 256;

/// Everything that a parse depends on, so that no entry can go stale.
#[derive(PartialEq, Eq, Hash)]
struct Source {
    format: Format,
    stored: bool,
    /// The schema's text, then each dependency's name and text.
    parts: Vec<String>,
}

/// An entry that is used moves to the young generation; when that is full, the old one is dropped.
#[derive(Default)]
struct Cache {
    young: HashMap<Source, Arc<Schema>>,
    young_bytes: usize,
    old: HashMap<Source, Arc<Schema>>,
}

#[derive(Default)]
pub(crate) struct Parser(Mutex<Cache>);

impl Parser {
    /// Parses a request's schema. The error says what is wrong with it or its references.
    pub fn parse_new(&self, state: &State, definition: &Definition) -> Result<Arc<Schema>> {
        self.parse(state, definition, false)
    }

    /// Parses a schema from the log, which a more lenient registry may have accepted.
    pub fn parse_stored(&self, state: &State, definition: &Definition) -> Result<Arc<Schema>> {
        self.parse(state, definition, true)
    }

    fn parse(&self, state: &State, definition: &Definition, stored: bool) -> Result<Arc<Schema>> {
        let mut dependencies = Vec::new();
        resolve(state, definition, &mut HashSet::new(), &mut dependencies)?;
        let parts = dependencies.iter().flat_map(|dependency| [dependency.name, dependency.text]);
        let parts = [definition.text.as_str()].into_iter().chain(parts).map(str::to_owned).collect();
        let source = Source { format: definition.format, stored, parts };

        let aged = {
            let mut cache = self.0.lock();
            if let Some(schema) = cache.young.get(&source) {
                return Ok(Arc::clone(schema));
            }
            cache.old.remove(&source)
        };
        let parse = if stored { Schema::parse_stored } else { Schema::parse };
        let schema = match aged {
            Some(schema) => schema,
            None => Arc::new(parse(definition.format, &definition.text, &dependencies)?),
        };
        self.0.lock().insert(source, Arc::clone(&schema));
        Ok(schema)
    }
}

impl Cache {
    fn insert(&mut self, source: Source, schema: Arc<Schema>) {
        let bytes = ENTRY_BYTES + source.parts.iter().map(String::len).sum::<usize>();
        if self.young_bytes + bytes > GENERATION_BYTES {
            self.old = std::mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young_bytes += bytes;
        self.young.insert(source, schema);
    }
}

/// Lists each dependency after its own. A name is resolved once, which also ends cycles.
pub(crate) fn resolve<'a>(
    state: &'a State,
    referrer: &'a Definition,
    seen: &mut HashSet<&'a str>,
    dependencies: &mut Vec<Dependency<'a>>,
) -> Result<()> {
    for reference in &referrer.references {
        if !seen.insert(&reference.name) {
            continue;
        }
        if seen.len() > MAX_DEPENDENCIES {
            return Err(RegistryError::invalid_schema(format!("it refers to more than {MAX_DEPENDENCIES} schemas")));
        }
        let target = &state.target(referrer, reference).ok_or_else(|| missing(reference))?.definition;
        resolve(state, target, seen, dependencies)?;
        dependencies.push(Dependency { name: &reference.name, text: &target.text });
    }
    Ok(())
}

pub(crate) fn missing(reference: &Reference) -> RegistryError {
    let Reference { name, subject, version } = reference;
    RegistryError::invalid_schema(format!(
        "the reference '{name}' names version {version} of subject '{subject}', which was not found"
    ))
}
