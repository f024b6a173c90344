//! Which schema each id stands for.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, OnceLock};

use uuid::Uuid;

use crate::model::Definition;

#[derive(Debug)]
pub(crate) struct Binding {
    pub definition: Arc<Definition>,
    /// How many versions have the id. It is forgotten with the last of them.
    pub uses: usize,
    /// The offset of the latest record that used the id.
    pub offset: i64,
}

#[derive(Debug, Default)]
pub(crate) struct Ids {
    bindings: HashMap<i32, Binding>,
    /// Built on first use, so that replay hashes nothing. An import can give one schema several ids.
    by_guid: OnceLock<HashMap<Uuid, Vec<i32>>>,
    /// The highest id known to have been used, whether or not it still is.
    pub highest: i32,
}

impl Ids {
    /// Counts one more use of `id`, and returns the copy of the definition that its uses share.
    pub fn bind(&mut self, id: i32, definition: Arc<Definition>, offset: i64) -> Arc<Definition> {
        self.highest = self.highest.max(id);
        let binding = self.bindings.entry(id).or_insert_with(|| {
            if let Some(index) = self.by_guid.get_mut() {
                index.entry(definition.guid()).or_default().push(id);
            }
            Binding { definition, uses: 0, offset }
        });
        binding.uses += 1;
        binding.offset = offset;
        Arc::clone(&binding.definition)
    }

    pub fn release(&mut self, id: i32) {
        let Entry::Occupied(mut binding) = self.bindings.entry(id) else { return };
        binding.get_mut().uses -= 1;
        if binding.get().uses > 0 {
            return;
        }
        let definition = binding.remove().definition;
        if let Some(Entry::Occupied(mut ids)) = self.by_guid.get_mut().map(|index| index.entry(definition.guid())) {
            ids.get_mut().retain(|other| *other != id);
            if ids.get().is_empty() {
                ids.remove();
            }
        }
    }

    pub fn binding(&self, id: i32) -> Option<&Binding> {
        self.bindings.get(&id)
    }

    /// The lowest id of a schema that has this guid and that `matches`.
    pub fn find(&self, guid: Uuid, matches: impl Fn(&Definition) -> bool) -> Option<i32> {
        let index = self.by_guid.get_or_init(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::with_capacity(self.bindings.len());
            for (id, binding) in &self.bindings {
                index.entry(binding.definition.guid()).or_default().push(*id);
            }
            index
        });
        index.get(&guid)?.iter().copied().filter(|id| matches(&self.bindings[id].definition)).min()
    }
}
