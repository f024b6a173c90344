//! The plain model: every entry that was ever kept, in one list. Each answer is worked out from scratch.

use std::collections::BTreeMap;

use lowmark_records::{AbortedTransaction, Batch, KafkaOffset, Outcome, Producer};
use lowmark_storage::{Bounds, Event, ProducerInfo};

pub enum Entry {
    Batch(Vec<u8>),
    Internal { before: i64, event: Event },
}

pub struct Model {
    pub entries: Vec<Entry>,
    pub start: i64,
    pub end: i64,
    pub held: Option<i64>,
}

pub struct Transaction {
    pub producer_id: i64,
    pub first: i64,
    pub ended: Option<(i64, Outcome)>,
}

impl Model {
    pub fn empty_at(start: i64) -> Self {
        Self { entries: Vec::new(), start, end: start, held: None }
    }

    pub fn batches(&self) -> impl Iterator<Item = Batch<'_>> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Batch(bytes) => Some(Batch::parse(bytes).unwrap()),
            Entry::Internal { .. } => None,
        })
    }

    fn events(&self) -> impl DoubleEndedIterator<Item = (i64, Event)> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Internal { before, event } => Some((*before, *event)),
            Entry::Batch(_) => None,
        })
    }

    pub fn note(&mut self, event: Event) {
        self.entries.push(Entry::Internal { before: self.end, event });
    }

    pub fn enter_epoch(&mut self, epoch: i32) {
        let in_force = self.events().rev().find_map(|(_, event)| match event {
            Event::LeaderEpoch(epoch) => Some(epoch),
            Event::SuffixTruncation { .. } => Some(-1),
            Event::PrefixTruncation { .. } => None,
        });
        if in_force != Some(epoch) {
            self.note(Event::LeaderEpoch(epoch));
        }
    }

    pub fn push(&mut self, bytes: Vec<u8>) {
        let header = Batch::parse(&bytes).unwrap().header;
        self.enter_epoch(header.leader_epoch);
        self.end = header.next_offset().0;
        self.entries.push(Entry::Batch(bytes));
    }

    /// The first `sheltered` internal entries lie in segments before the cut, and stay even if no batch follows them.
    pub fn truncate_suffix(&mut self, from: i64, sheltered: i64) {
        let from = from.max(self.start);
        if from >= self.end {
            return;
        }
        let cut = self.batches().find(|batch| batch.header.next_offset().0 > from);
        let end = cut.map_or(from, |batch| batch.header.base_offset.0.clamp(self.start, from));
        let mut internal = 0;
        let goes = |entry: &Entry| match entry {
            Entry::Batch(bytes) => Batch::parse(bytes).unwrap().header.next_offset().0 > end,
            Entry::Internal { before, .. } => {
                internal += 1;
                *before >= end && internal > sheltered
            }
        };
        self.entries.truncate(self.entries.iter().position(goes).unwrap());
        (self.end, self.held) = (end, self.held.map(|held| held.min(end)));
        self.note(Event::SuffixTruncation { start: KafkaOffset(self.start) });
    }

    pub fn transactions(&self) -> Vec<Transaction> {
        let mut all: Vec<Transaction> = Vec::new();
        for batch in self.batches().filter(|batch| batch.header.is_transactional()) {
            let (producer_id, offset) = (batch.header.producer_id, batch.header.base_offset.0);
            let open = all.iter_mut().find(|one| one.producer_id == producer_id && one.ended.is_none());
            match (open, batch.marker().unwrap()) {
                (Some(open), Some(marker)) => open.ended = Some((offset, marker.outcome)),
                (None, None) => all.push(Transaction { producer_id, first: offset, ended: None }),
                _ => {}
            }
        }
        all
    }

    /// Each with the offset of its marker.
    pub fn aborted(&self) -> Vec<(AbortedTransaction, KafkaOffset)> {
        let describe = |one: Transaction| {
            let (last, _) = one.ended.filter(|(_, outcome)| *outcome == Outcome::Abort)?;
            let first_offset = KafkaOffset(one.first);
            Some((AbortedTransaction { producer_id: one.producer_id, first_offset }, KafkaOffset(last)))
        };
        self.transactions().into_iter().filter_map(describe).collect()
    }

    pub fn bounds(&self) -> Bounds {
        let visible = self.held.unwrap_or(self.end);
        let undecided = self.transactions().into_iter().filter(|one| one.ended.is_none_or(|(at, _)| at >= visible));
        let stable = undecided.map(|one| one.first).fold(visible, i64::min).max(self.start);
        let [start, last_stable, high_watermark, end] = [self.start, stable, visible, self.end].map(KafkaOffset);
        Bounds { start, last_stable, high_watermark, end }
    }

    pub fn producers(&self) -> Vec<ProducerInfo> {
        let mut all = BTreeMap::new();
        for batch in self.batches() {
            let Some(producer @ Producer { id, .. }) = batch.header.producer() else { continue };
            let old: Option<ProducerInfo> = all.get(&id).copied();
            let mut new = ProducerInfo {
                producer,
                last_sequence: batch.header.last_sequence(),
                last_timestamp_ms: batch.header.max_timestamp_ms,
                coordinator_epoch: old.map_or(-1, |old| old.coordinator_epoch),
                open_transaction_from: None,
            };
            if let Some(marker) = batch.marker().unwrap() {
                new.coordinator_epoch = marker.coordinator_epoch;
                new.last_sequence = old.filter(|old| old.producer == producer).map_or(-1, |old| old.last_sequence);
            } else if batch.header.is_transactional() {
                new.open_transaction_from =
                    old.and_then(|old| old.open_transaction_from).or(Some(batch.header.base_offset));
            }
            all.insert(id, new);
        }
        all.into_values().collect()
    }

    /// Each epoch with its first offset, which is never below the start.
    pub fn epochs(&self) -> Vec<(i32, i64)> {
        let mut all: Vec<(i32, i64)> = Vec::new();
        for (before, event) in self.events() {
            match event {
                Event::LeaderEpoch(epoch) if all.last().is_none_or(|last| last.0 != epoch) => all.push((epoch, before)),
                Event::SuffixTruncation { start } => all.retain(|(_, first)| (*first).max(start.0) < before),
                _ => {}
            }
        }
        let raised: Vec<_> = all.iter().map(|&(epoch, first)| (epoch, first.max(self.start))).collect();
        raised.chunk_by(|one, other| one.1 == other.1).map(|same| same[same.len() - 1]).collect()
    }
}
