//! A registry's copy of `_schemas`: the state, how far it has read, and whether it has missed anything.

use std::collections::{BTreeMap, BTreeSet};

use crate::context;
use crate::log::{SCHEMAS_TOPIC, Stored};
use crate::record::{self, Change, Decoded, Malformed};
use crate::sequence::Sequencer;
use crate::state::{Origin, State};

/// Malformed records beyond this many are counted but not logged, so that a topic full of them cannot flood the log.
const MAX_MALFORMED_WARNINGS: u64 = 20;

/// How far the log has been read, and its bounds as last seen.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cursor {
    /// The next offset to read.
    pub position: i64,
    pub start: i64,
    pub end: i64,
    /// The last record read. Finding another in its place shows that the log was rewritten.
    pub anchor: Option<Stored>,
}

#[derive(Debug, Default)]
pub(crate) struct Replica {
    pub state: State,
    pub cursor: Cursor,
    /// No record at or after this offset was truncated away unread.
    unbroken_from: i64,
    /// The records from this offset on add up to the whole state: 0, or where the last complete checkpoint begins.
    base: i64,
    /// Records of key types that only other registries know, which a checkpoint carries over.
    pub foreign: BTreeMap<Box<[u8]>, Box<[u8]>>,
    /// How many times offsets were skipped. Each gap may hide an id that only the id floor remembers.
    pub gaps: u64,
    /// The value of `gaps` when the id floor was last read.
    pub gaps_at_floor_check: Option<u64>,
    /// Whether compaction may have taken a tombstone before it was read, which leaves a deleted entry in the state.
    pub may_have_missed_tombstones: bool,
    pub malformed: u64,
    /// The offsets of the malformed records that no later record has replaced, by key.
    skipped: BTreeMap<Box<[u8]>, i64>,
    /// Records that lost a race.
    pub void: u64,
    /// The subjects that only void records name. A writer that loses a race tries again, so these suggest a backup that
    /// was restored behind other records.
    pub void_subjects: BTreeSet<String>,
    pub sequencer: Sequencer,
    /// The `seq` and the offset of the last marker that began a checkpoint. They differ in a copy.
    last_begin: Option<(i64, i64)>,
}

/// Records that have been decoded, which takes most of a replay's time and needs no access to the replica.
pub(crate) struct Prepared<'a>(Vec<(&'a Stored, Result<Decoded<'a>, Malformed>)>);

impl<'a> Prepared<'a> {
    pub fn new(records: &'a [Stored]) -> Self {
        let decode = |record: &'a Stored| {
            let key = record.key.as_deref().ok_or(Malformed::Content("it has no key"))?;
            record::decode(key, record.content())
        };
        Self(records.iter().map(|record| (record, decode(record))).collect())
    }
}

impl Replica {
    /// Whether this registry has seen everything that makes up the state.
    pub fn is_whole(&self) -> bool {
        self.base >= self.unbroken_from
    }

    /// Whether a registry that started now would.
    pub fn log_is_whole(&self) -> bool {
        self.base >= self.cursor.start
    }

    /// The offset at which the last complete checkpoint begins.
    pub fn checkpoint(&self) -> Option<i64> {
        (self.base > 0).then_some(self.base)
    }

    /// The offsets of the malformed records that the log still holds, in order.
    pub fn skipped_offsets(&self) -> Vec<i64> {
        let mut offsets: Vec<_> = self.skipped.values().copied().filter(|at| *at >= self.cursor.start).collect();
        offsets.sort_unstable();
        offsets
    }

    /// Moves on to a log start that has overtaken the reader.
    pub fn skip_to(&mut self, start: i64) {
        if start > self.cursor.position {
            self.unbroken_from = start;
            self.cursor.position = start;
            self.gaps += 1;
        }
    }

    /// Applies the records between the current position and `cursor`'s.
    pub fn advance(&mut self, Prepared(records): Prepared, cursor: Cursor) {
        if cursor.position - self.cursor.position > records.len() as i64 {
            self.gaps += 1;
            self.may_have_missed_tombstones = true;
        }
        for (record, decoded) in records {
            self.skipped.remove(record.key.as_deref().unwrap_or_default());
            if let Err(cause) = decoded.and_then(|decoded| self.apply(record, decoded)) {
                self.skip(record, &cause);
            }
        }
        self.cursor = cursor;
    }

    fn skip(&mut self, record: &Stored, cause: &Malformed) {
        let (offset, key) = (record.offset, record.key.as_deref().unwrap_or_default());
        if let Some(value) = record.content() {
            self.skipped.insert(key.into(), offset);
            // Records in other topics may carry its id.
            if let Some((subject, id)) = record::salvage_id(key, value) {
                self.state.ids.highest.raise(context::of(&subject), id);
            }
        }
        self.malformed += 1;
        if self.malformed <= MAX_MALFORMED_WARNINGS {
            let cause = format!("{:.200}", cause.to_string());
            tracing::warn!("skipped the malformed record at offset {offset} of {SCHEMAS_TOPIC}: {cause:?}");
        }
    }

    fn apply(&mut self, record: &Stored, Decoded { stamp, change }: Decoded) -> Result<(), Malformed> {
        let (offset, key, value) = (record.offset, record.key.as_deref().unwrap_or_default(), record.content());
        if let (Some(stamp), Some(_)) = (stamp, value)
            && !self.sequencer.accepts(offset, stamp, matches!(change, Some(Change::CopyEnd)))
        {
            self.note_void(change);
            return Ok(());
        }
        let Some(mut change) = change else {
            let key = if stamp.is_some() { record::without_stamp(key) } else { key.to_vec() };
            match value {
                Some(value) => self.foreign.insert(key.into(), value.into()),
                None => self.foreign.remove(&key[..]),
            };
            return Ok(());
        };
        let seq = stamp.map(|stamp| stamp.seq);
        match &mut change {
            Change::Schema { subject, value: Some(_), .. } => _ = self.void_subjects.remove(&**subject),
            Change::CheckpointBegin { .. } => self.last_begin = seq.map(|seq| (seq, offset)),
            // An end marker counts only if nothing came between it and its begin marker.
            Change::CheckpointEnd { begin } => {
                match self.last_begin {
                    Some((begin_seq, begin_offset)) if begin_seq == *begin => *begin = begin_offset,
                    // The copy was made after a truncation had taken the begin marker.
                    _ if seq != Some(offset) => return Ok(()),
                    _ => {}
                }
                if !(0..offset).contains(begin) {
                    return Err(Malformed::Content("it ends a checkpoint that does not begin before it"));
                }
                if *begin >= self.unbroken_from {
                    self.base = *begin;
                    self.void_subjects.clear();
                }
            }
            _ => {}
        }
        let size_bytes = key.len() + value.map_or(0, <[u8]>::len);
        self.state.apply(change, Origin { offset, key, seq, size_bytes }, self.unbroken_from)
    }

    fn note_void(&mut self, change: Option<Change>) {
        self.void += 1;
        if let Some(Change::Schema { subject, value: Some(lost), .. }) = change {
            // If the record is part of a backup after all, records in other topics carry its id.
            self.state.ids.reserve(&subject, lost.id, &lost.definition);
            if !self.state.subjects.contains_key(&*subject) {
                self.void_subjects.insert(subject.into_owned());
            }
        }
    }
}
