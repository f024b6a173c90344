//! What the records of `_schemas` add up to. [`State::apply`] is the only way to change it.
//!
//! Applying has no preconditions (a deletion may come without its registration, a referrer before its target), parses
//! no schema, and gives the same result whether or not the log has been compacted.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use crate::context;
use crate::ids::Ids;
use crate::model::{Config, Definition, Mode, Visibility};
use crate::record::{Change, Draft, Malformed, Registered, Scope};

/// Where a record stands in the log.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub offset: i64,
    pub key: &'a [u8],
    pub seq: Option<i64>,
    /// The size of its key and value.
    pub size_bytes: usize,
}

/// The records that have set one entry. Sequenced writes each have a key of their own, and a deletion must leave a
/// tombstone for every one, or compaction would bring an older value back.
#[derive(Debug)]
pub(crate) struct Sources {
    /// The offset of the record that gave the entry its value.
    pub offset: i64,
    key: Box<[u8]>,
    seq: Option<i64>,
    earlier: Vec<(i64, Box<[u8]>)>,
}

impl Sources {
    fn new(origin: Origin) -> Self {
        Self { offset: origin.offset, key: origin.key.into(), seq: origin.seq, earlier: Vec::new() }
    }

    fn add(&mut self, origin: Origin) {
        let previous = std::mem::replace(self, Self::new(origin));
        self.earlier = previous.earlier;
        if previous.key != self.key {
            self.earlier.push((previous.offset, previous.key));
        }
    }

    /// A tombstone for an earlier write does not remove a later one, just as compaction would not.
    fn yields_to(&self, tombstone: Origin) -> bool {
        let (Some(own), Some(seq)) = (self.seq, tombstone.seq) else { return true };
        // The key of a restored record may have a higher `seq` than those that were written after it.
        let is_for_restored_record = seq > tombstone.offset && own == self.offset;
        seq >= own && !is_for_restored_record
    }

    /// Forgets the records before `offset`, and tells whether the entry outlives them.
    fn keep_from(&mut self, offset: i64) -> bool {
        self.earlier.retain(|(at, _)| *at >= offset);
        self.offset >= offset
    }

    /// The current key comes last, so a deletion that is cut short leaves the entry as it was.
    pub fn tombstones(&self) -> impl Iterator<Item = Draft> {
        self.earlier.iter().map(|(_, key)| key).chain([&self.key]).map(|key| Draft::verbatim(key, None))
    }
}

#[derive(Debug)]
pub(crate) struct Version {
    pub number: i32,
    pub id: i32,
    pub definition: Arc<Definition>,
    pub deleted: bool,
    pub sources: Sources,
}

#[derive(Debug, Default)]
pub(crate) struct Subject {
    /// In rising order, and never empty.
    pub versions: VecDeque<Version>,
    /// How many versions were seen to be deleted for good.
    pub erased: usize,
    /// The `DELETE_SUBJECT` records.
    pub deletions: Option<Box<Sources>>,
}

impl Subject {
    pub fn position(&self, number: i32) -> Result<usize, usize> {
        self.versions.binary_search_by_key(&number, |version| version.number)
    }
}

#[derive(Debug)]
pub(crate) struct Setting<T> {
    pub value: T,
    pub sources: Sources,
    /// The size of the record that gave it its value.
    pub size_bytes: usize,
}

#[derive(Debug, Default)]
pub(crate) struct State {
    pub subjects: HashMap<Box<str>, Subject>,
    pub ids: Ids,
    pub configs: BTreeMap<Scope, Setting<Config>>,
    pub modes: BTreeMap<Scope, Setting<Mode>>,
    /// By the context's name. A context that has such a record exists even while it is empty.
    pub context_records: BTreeMap<Scope, Setting<()>>,
}

impl State {
    /// `unbroken_from` is the offset since which no record has been missed.
    pub fn apply(&mut self, change: Change, origin: Origin, unbroken_from: i64) -> Result<(), Malformed> {
        match change {
            Change::Schema { subject, version, value: Some(value) } => {
                self.free_id(&subject, version, &value, unbroken_from)?;
                self.put_version(&subject, version, value, origin);
            }
            Change::Schema { subject, version, value: None } => {
                if self.version(&subject, version).is_some_and(|version| version.sources.yields_to(origin)) {
                    self.erase_version(&subject, version);
                }
            }
            Change::Config { scope, value } => put_setting(&mut self.configs, scope, value, origin),
            Change::Mode { scope, value } => put_setting(&mut self.modes, scope, value, origin),
            Change::DeleteSubject { subject, up_to_version } => self.soft_delete(&subject, up_to_version, origin),
            Change::ClearSubject { scope: Some(subject) } if !context::split(&subject).1.is_empty() => {
                let deleted: Vec<_> = self.versions(&subject, Visibility::Deleted).map(|v| v.number).collect();
                deleted.into_iter().for_each(|number| self.erase_version(&subject, number));
            }
            Change::ClearSubject { scope } => {
                self.retain_versions(|name, version| !(version.deleted && context::covers(scope.as_deref(), name)));
            }
            Change::Context { name, exists } => {
                put_setting(&mut self.context_records, Some(name), exists.then_some(()), origin);
            }
            Change::CheckpointBegin { highest_ids } => _ = self.ids.highest.raise_to(&highest_ids),
            Change::CheckpointEnd { begin } if begin >= unbroken_from => self.keep_from(begin),
            Change::CheckpointEnd { .. } | Change::CopyEnd | Change::Nothing => {}
        }
        Ok(())
    }

    /// Makes sure that the record's id stands for no other schema.
    fn free_id(&mut self, subject: &str, number: i32, new: &Registered, unbroken_from: i64) -> Result<(), Malformed> {
        let context = new.definition.context();
        let has_id = |version: &Version| version.id == new.id && version.definition.context() == context;
        let Some(bound) = self.ids.binding(context, new.id).filter(|bound| bound.definition != new.definition) else {
            return Ok(());
        };
        let overwrites_only_use = bound.uses == 1 && self.version(subject, number).is_some_and(has_id);
        if overwrites_only_use {
            return Ok(());
        }
        if bound.offset >= unbroken_from {
            return Err(Malformed::IdTaken(new.id));
        }
        // The old schema's deletion was among the missed records.
        self.retain_versions(|_, version| !has_id(version));
        Ok(())
    }

    fn put_version(&mut self, name: &str, number: i32, new: Registered, origin: Origin) {
        let Registered { id, definition, deleted } = new;
        let ids = &mut self.ids;
        let fresh = |ids: &mut Ids, definition| {
            let definition = ids.bind(name, id, definition, origin.offset);
            Version { number, id, definition, deleted, sources: Sources::new(origin) }
        };
        let Some(subject) = self.subjects.get_mut(name) else {
            let versions = VecDeque::from([fresh(ids, definition)]);
            self.subjects.insert(name.into(), Subject { versions, ..Subject::default() });
            return;
        };
        match subject.position(number) {
            Err(index) => subject.versions.insert(index, fresh(ids, definition)),
            Ok(index) => {
                let version = &mut subject.versions[index];
                ids.release(name, version.id, &version.definition);
                version.definition = ids.bind(name, id, definition, origin.offset);
                version.id = id;
                version.deleted = deleted;
                version.sources.add(origin);
            }
        }
    }

    fn erase_version(&mut self, name: &str, number: i32) {
        let Some(subject) = self.subjects.get_mut(name) else { return };
        let Some(version) = subject.position(number).ok().and_then(|i| subject.versions.remove(i)) else { return };
        self.ids.release(name, version.id, &version.definition);
        subject.erased += 1;
        if subject.versions.is_empty() {
            self.subjects.remove(name);
        }
    }

    fn soft_delete(&mut self, name: &str, up_to_version: i32, origin: Origin) {
        let Some(subject) = self.subjects.get_mut(name) else { return };
        subject.versions.iter_mut().take_while(|v| v.number <= up_to_version).for_each(|v| v.deleted = true);
        match &mut subject.deletions {
            Some(sources) => sources.add(origin),
            None => subject.deletions = Some(Box::new(Sources::new(origin))),
        }
    }

    fn retain_versions(&mut self, mut keep: impl FnMut(&str, &mut Version) -> bool) {
        self.subjects.retain(|name, subject| {
            subject.versions.retain_mut(|version| {
                let kept = keep(name, version);
                if !kept {
                    self.ids.release(name, version.id, &version.definition);
                    subject.erased += 1;
                }
                kept
            });
            !subject.versions.is_empty()
        });
    }

    /// A complete checkpoint began at `offset`, so whatever it did not rewrite is gone.
    fn keep_from(&mut self, offset: i64) {
        self.retain_versions(|_, version| version.sources.keep_from(offset));
        self.configs.retain(|_, setting| setting.sources.keep_from(offset));
        self.modes.retain(|_, setting| setting.sources.keep_from(offset));
        self.context_records.retain(|_, record| record.sources.keep_from(offset));
        for subject in self.subjects.values_mut() {
            subject.deletions = None;
            subject.erased = subject.versions.back().map_or(0, |last| last.number as usize - subject.versions.len());
        }
    }
}

fn put_setting<T>(settings: &mut BTreeMap<Scope, Setting<T>>, scope: Scope, value: Option<T>, origin: Origin) {
    match (settings.get_mut(&scope), value) {
        (Some(setting), Some(value)) => {
            setting.value = value;
            setting.size_bytes = origin.size_bytes;
            setting.sources.add(origin);
        }
        (None, Some(value)) => {
            _ = settings.insert(scope, Setting { value, sources: Sources::new(origin), size_bytes: origin.size_bytes })
        }
        (Some(setting), None) if setting.sources.yields_to(origin) => _ = settings.remove(&scope),
        (_, None) => {}
    }
}
