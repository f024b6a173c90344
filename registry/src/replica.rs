//! A registry's copy of `_schemas`: the state, how far it has read, and whether it has missed anything.

use std::collections::BTreeMap;

use crate::log::{SCHEMAS_TOPIC, Stored};
use crate::record::{self, Change, Decoded, Malformed};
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
    /// Records that lost a race.
    pub void: u64,
}

/// Records that have been decoded, which takes most of a replay's time and needs no access to the replica.
pub(crate) struct Prepared<'a>(Vec<(&'a Stored, Result<Decoded<'a>, Malformed>)>);

impl<'a> Prepared<'a> {
    pub fn new(records: &'a [Stored]) -> Self {
        let decode = |record: &'a Stored| {
            let key = record.key.as_deref().ok_or(Malformed::Content("it has no key"))?;
            record::decode(key, record.value.as_deref())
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
            if let Err(cause) = decoded.and_then(|decoded| self.apply(record, decoded)) {
                self.malformed += 1;
                if self.malformed <= MAX_MALFORMED_WARNINGS {
                    let (offset, cause) = (record.offset, format!("{:.200}", cause.to_string()));
                    tracing::warn!("skipped the malformed record at offset {offset} of {SCHEMAS_TOPIC}: {cause:?}");
                }
            }
        }
        self.cursor = cursor;
    }

    fn apply(&mut self, record: &Stored, Decoded { seq, change }: Decoded) -> Result<(), Malformed> {
        let (offset, key, value) = (record.offset, record.key.as_deref().unwrap_or_default(), record.value.as_deref());
        if value.is_some() && seq.is_some_and(|seq| seq != offset) {
            self.void += 1;
            return Ok(());
        }
        let Some(change) = change else {
            match value {
                Some(value) if seq.is_none() => self.foreign.insert(key.into(), value.into()),
                _ => self.foreign.remove(key),
            };
            return Ok(());
        };
        // An end marker lands at its `seq` only if nothing came between it and its begin marker.
        if let Change::CheckpointEnd { begin } = change {
            if !(0..offset).contains(&begin) {
                return Err(Malformed::Content("it ends a checkpoint that does not begin before it"));
            }
            if begin >= self.unbroken_from {
                self.base = begin;
            }
        }
        self.state.apply(change, Origin { offset, key, seq }, self.unbroken_from)
    }
}
