//! Which schema each id of each context stands for.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::context;
use crate::model::Definition;

/// For each context, the highest id known to have been used, whether or not it still is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HighestIds(BTreeMap<String, i32>);

impl HighestIds {
    pub fn of(&self, context: &str) -> i32 {
        self.0.get(context).copied().unwrap_or(0)
    }

    /// Returns whether `id` is higher than any before.
    pub fn raise(&mut self, context: &str, id: i32) -> bool {
        if id <= self.of(context) {
            return false;
        }
        match self.0.get_mut(context) {
            Some(highest) => *highest = id,
            None => _ = self.0.insert(context.to_owned(), id),
        }
        true
    }

    /// Returns whether any of them rose.
    pub fn raise_to(&mut self, other: &Self) -> bool {
        let mut rose = false;
        for (context, id) in other.iter() {
            rose |= self.raise(context, id);
        }
        rose
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, i32)> {
        self.0.iter().map(|(context, id)| (context.as_str(), *id))
    }
}

#[derive(Debug)]
pub(crate) struct Binding {
    pub definition: Arc<Definition>,
    /// How many versions have the id. It is forgotten with the last of them.
    pub uses: usize,
    /// The offset of the latest record that used the id.
    pub offset: i64,
}

/// The ids of one context.
#[derive(Debug, Default)]
struct Space {
    bindings: HashMap<i32, Binding>,
    /// Built on first use, so that replay hashes nothing. An import can give one schema several ids.
    by_guid: OnceLock<HashMap<Uuid, Vec<i32>>>,
}

#[derive(Debug, Default)]
pub(crate) struct Ids {
    spaces: BTreeMap<String, Space>,
    pub highest: HighestIds,
    /// How many versions there are in all.
    pub uses: usize,
    /// The size of the schemas, and of the subject's name for each use.
    pub bytes: usize,
}

impl Ids {
    /// Counts one more use of `id`, and returns the copy of the definition that its uses share.
    pub fn bind(&mut self, subject: &str, id: i32, definition: Arc<Definition>, offset: i64) -> Arc<Definition> {
        self.reserve(subject, id, &definition);
        let space = match self.spaces.get_mut(definition.context()) {
            Some(space) => space,
            None => self.spaces.entry(definition.context().to_owned()).or_default(),
        };
        let binding = space.bindings.entry(id).or_insert_with(|| {
            if let Some(index) = space.by_guid.get_mut() {
                add_to_index(index, id, &definition);
            }
            self.bytes += definition.size_bytes();
            Binding { definition, uses: 0, offset }
        });
        binding.uses += 1;
        binding.offset = offset;
        self.uses += 1;
        self.bytes += subject.len();
        Arc::clone(&binding.definition)
    }

    /// Keeps `id` from being issued.
    pub fn reserve(&mut self, subject: &str, id: i32, definition: &Definition) {
        self.highest.raise(definition.context(), id);
        // The two differ for a version from before contexts, whose subject must not get the id a second time.
        self.highest.raise(context::of(subject), id);
    }

    pub fn release(&mut self, subject: &str, id: i32, definition: &Definition) {
        let Some(space) = self.spaces.get_mut(definition.context()) else { return };
        let Entry::Occupied(mut binding) = space.bindings.entry(id) else { return };
        self.uses -= 1;
        self.bytes -= subject.len();
        binding.get_mut().uses -= 1;
        if binding.get().uses > 0 {
            return;
        }
        let definition = binding.remove().definition;
        self.bytes -= definition.size_bytes();
        let Some(index) = space.by_guid.get_mut() else { return };
        for guid in definition.guids() {
            if let Entry::Occupied(mut ids) = index.entry(guid) {
                ids.get_mut().retain(|other| *other != id);
                if ids.get().is_empty() {
                    ids.remove();
                }
            }
        }
    }

    pub fn binding(&self, context: &str, id: i32) -> Option<&Binding> {
        self.spaces.get(context)?.bindings.get(&id)
    }

    /// The contexts in which some version has an id.
    pub fn contexts_in_use(&self) -> impl Iterator<Item = &str> {
        self.spaces.iter().filter(|(_, space)| !space.bindings.is_empty()).map(|(name, _)| name.as_str())
    }

    /// The lowest id in the schema's context that stands for exactly this schema.
    pub fn find(&self, definition: &Definition) -> Option<i32> {
        let candidates = self.spaces.get(definition.context())?.with_guid(definition.content_guid());
        candidates.filter(|(_, other)| ***other == *definition).map(|(id, _)| id).min()
    }

    /// For each context that has a schema with this guid, its lowest id. The default context comes first.
    pub fn with_guid(&self, guid: Uuid) -> impl Iterator<Item = (i32, &Arc<Definition>)> {
        self.spaces.values().filter_map(move |space| space.with_guid(guid).min_by_key(|(id, _)| *id))
    }
}

impl Space {
    fn with_guid(&self, guid: Uuid) -> impl Iterator<Item = (i32, &Arc<Definition>)> {
        let index = self.by_guid.get_or_init(|| {
            let mut index = HashMap::with_capacity(self.bindings.len());
            for (id, binding) in &self.bindings {
                add_to_index(&mut index, *id, &binding.definition);
            }
            index
        });
        index.get(&guid).into_iter().flatten().map(|id| (*id, &self.bindings[id].definition))
    }
}

fn add_to_index(index: &mut HashMap<Uuid, Vec<i32>>, id: i32, definition: &Definition) {
    for guid in definition.guids() {
        index.entry(guid).or_default().push(id);
    }
}
