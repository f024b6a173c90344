//! What a cleaning keeps of each batch, by the rules of Kafka's log cleaner.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;

use lowmark_records::{Batch, BatchError, BatchHeader, KafkaOffset, Marker, RecordView, retain_records};

use crate::producers::Producers;
use crate::segment::Aborted;

/// The newest offset of each key. A key is known by 128 bits of keyed hash, whatever its length.
#[derive(Debug)]
pub(super) struct KeyMap {
    hashers: [RandomState; 2],
    newest: HashMap<[u64; 2], KafkaOffset>,
    max_keys: usize,
}

impl KeyMap {
    pub fn new(max_keys: usize) -> Self {
        Self { hashers: Default::default(), newest: HashMap::new(), max_keys }
    }

    fn hash(&self, key: &[u8]) -> [u64; 2] {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(key))
    }

    /// False if the key is new and there is no room.
    pub fn insert(&mut self, key: &[u8], offset: KafkaOffset) -> bool {
        let hash = self.hash(key);
        let fits = self.newest.len() < self.max_keys || self.newest.contains_key(&hash);
        if fits {
            self.newest.insert(hash, offset);
        }
        fits
    }

    fn is_superseded(&self, key: &[u8], offset: KafkaOffset) -> bool {
        self.newest.get(&self.hash(key)).is_some_and(|&newest| newest > offset)
    }
}

/// Follows transactions through batches that it is shown in order.
#[derive(Debug)]
pub(super) struct Transactions {
    /// For each producer, from first offset to marker, in order.
    aborted: HashMap<i64, VecDeque<Range<KafkaOffset>>>,
    /// The producers with a batch since their last marker.
    with_batches: HashSet<i64>,
}

impl Transactions {
    pub fn new(lists: &[Arc<Vec<Aborted>>]) -> Self {
        let mut aborted: HashMap<_, VecDeque<_>> = HashMap::new();
        for Aborted { transaction: one, marker_offset, .. } in lists.iter().flat_map(|list| list.iter()) {
            aborted.entry(one.producer_id).or_default().push_back(one.first_offset..*marker_offset);
        }
        Self { aborted, with_batches: HashSet::new() }
    }

    pub fn is_aborted(&mut self, batch: &BatchHeader) -> bool {
        if !batch.is_transactional() {
            return false;
        }
        self.with_batches.insert(batch.producer_id);
        let Some(spans) = self.aborted.get_mut(&batch.producer_id) else { return false };
        while spans.pop_front_if(|span| span.end < batch.base_offset).is_some() {}
        spans.front().is_some_and(|span| span.start <= batch.last_offset())
    }

    pub fn has_batches(&self, producer_id: i64) -> bool {
        self.with_batches.contains(&producer_id)
    }
}

#[derive(Debug)]
pub(super) struct Filter<'a> {
    pub keys: KeyMap,
    /// The offsets whose keys are in the map. Below them the log was clean already; above them nothing is touched.
    pub mapped: Range<KafkaOffset>,
    /// The batch that ends here is kept, even empty, so that a reader can reach the end.
    pub round_end: KafkaOffset,
    pub transactions: Transactions,
    pub producers: &'a Producers,
    pub now_ms: i64,
    pub delete_retention_ms: i64,
    /// The earliest horizon among the kept batches that have something to drop at it.
    pub next_horizon_ms: i64,
}

impl Filter<'_> {
    /// What is left of `batch`, if anything.
    pub fn apply<'b>(
        &mut self,
        batch: &Batch<'b>,
        marker: Option<Marker>,
    ) -> Result<Option<Cow<'b, [u8]>>, BatchError> {
        let header = &batch.header;
        let expired = header.delete_horizon_ms().is_some_and(|horizon_ms| horizon_ms <= self.now_ms);
        let needless_marker = marker.is_some() && !self.transactions.with_batches.remove(&header.producer_id);
        // A horizon copied from a leader says nothing of this log, where the marker's batches may be left.
        let discard =
            if header.is_control() { needless_marker && expired } else { self.transactions.is_aborted(header) };
        let keep = |record: &RecordView<'_>| match record.key {
            _ if discard => false,
            _ if header.is_control() || record.offset >= self.mapped.end => true,
            None => false,
            Some(key) => {
                let dead_tombstone = record.value.is_none() && expired && record.offset < self.mapped.start;
                !dead_tombstone && !self.keys.is_superseded(key, record.offset)
            }
        };

        let (mut kept, mut tombstones) = (0, false);
        batch.for_each_record(|record| {
            if keep(&record) {
                kept += 1;
                tombstones |= record.value.is_none();
            }
        })?;
        if kept == 0 && header.next_offset() != self.round_end && !self.producers.is_last_batch(header) {
            return Ok(None);
        }
        let horizon_ms = (tombstones || needless_marker).then(|| self.now_ms.saturating_add(self.delete_retention_ms));
        if kept > 0
            && let Some(horizon_ms) = horizon_ms
        {
            self.next_horizon_ms = self.next_horizon_ms.min(header.delete_horizon_ms().unwrap_or(horizon_ms));
        }
        if kept == header.record_count && (horizon_ms.is_none() || header.delete_horizon_ms().is_some()) {
            return Ok(Some(Cow::Borrowed(batch.bytes)));
        }
        Ok(Some(Cow::Owned(retain_records(batch, horizon_ms, keep)?.into())))
    }
}
