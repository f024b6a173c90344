//! What the log remembers of each producer: its epoch, its last batches and its open transaction.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bytes::{Buf, BufMut};
use lowmark_records::{BatchHeader, KafkaOffset, Marker, Producer};

use crate::block::{BlockError, put_list, put_option, take_list, take_offset, take_option};
use crate::{AppendError, Appended};

/// A retry is recognised among this many of a producer's batches, as in Kafka.
const REMEMBERED_BATCHES: usize = 5;
/// No producer's encoded state is larger.
const MAX_STATE_BYTES: u64 = 203;
/// A header lists every producer if there are no more than this many.
const FEW_PRODUCERS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerInfo {
    pub producer: Producer,
    pub last_sequence: i32,
    pub last_timestamp_ms: i64,
    pub coordinator_epoch: i32,
    pub open_transaction_from: Option<KafkaOffset>,
}

#[derive(Clone, Copy, Debug)]
struct Written {
    first_sequence: i32,
    last_sequence: i32,
    base: KafkaOffset,
    next: KafkaOffset,
    max_timestamp_ms: i64,
}

#[derive(Clone, Debug)]
struct State {
    epoch: i16,
    coordinator_epoch: i32,
    last_timestamp_ms: i64,
    /// When it last wrote, by the lab's clock.
    active_ms: i64,
    open_from: Option<KafkaOffset>,
    batches: VecDeque<Written>,
}

impl State {
    fn last_sequence(&self) -> i32 {
        self.batches.back().map_or(-1, |batch| batch.last_sequence)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Producers {
    states: BTreeMap<i64, State>,
    /// The first offset and producer of each open transaction.
    open: BTreeSet<(KafkaOffset, i64)>,
    /// No producer that could expire has been idle since before this.
    idle_since_ms: Option<i64>,
}

impl Producers {
    /// Kafka's checks, in its order. A retry gives what the original got.
    pub fn check(&self, batch: &BatchHeader, marker: Option<Marker>) -> Result<Option<Appended>, AppendError> {
        let Some(state) = self.states.get(&batch.producer_id) else { return Ok(None) };
        if batch.producer_epoch < state.epoch {
            return Err(AppendError::FencedProducer { current_epoch: state.epoch });
        }
        if marker.is_some_and(|marker| marker.coordinator_epoch < state.coordinator_epoch) {
            return Err(AppendError::FencedCoordinator { current_epoch: state.coordinator_epoch });
        }
        if batch.base_sequence >= 0 {
            let mut expected = 0;
            if batch.producer_epoch == state.epoch {
                let sequences = (batch.base_sequence, batch.last_sequence());
                let original = state.batches.iter().find(|old| (old.first_sequence, old.last_sequence) == sequences);
                if let Some(&Written { base, next, max_timestamp_ms, .. }) = original {
                    return Ok(Some(Appended { base, next, max_timestamp_ms, duplicate: true }));
                }
                expected = state.last_sequence().wrapping_add(1) & i32::MAX;
            }
            if batch.base_sequence != expected {
                return Err(AppendError::OutOfOrderSequence { expected, got: batch.base_sequence });
            }
        }
        match state.open_from {
            Some(first) if !batch.is_transactional() => Err(AppendError::InvalidTransactionState(first)),
            _ => Ok(None),
        }
    }

    /// Takes in a batch that is in the log. If it ends a transaction, returns that transaction's first offset.
    pub fn apply(&mut self, batch: &BatchHeader, marker: Option<Marker>, now_ms: i64) -> Option<KafkaOffset> {
        if batch.is_control() && marker.is_none() {
            return None;
        }
        let producer = batch.producer()?;
        let state = self.states.entry(producer.id).or_insert_with(|| State {
            epoch: producer.epoch,
            coordinator_epoch: -1,
            last_timestamp_ms: -1,
            active_ms: now_ms,
            open_from: None,
            batches: VecDeque::new(),
        });
        if state.epoch != producer.epoch {
            state.batches.clear();
        }
        (state.epoch, state.last_timestamp_ms, state.active_ms) = (producer.epoch, batch.max_timestamp_ms, now_ms);
        self.idle_since_ms.get_or_insert(now_ms);
        if let Some(marker) = marker {
            state.coordinator_epoch = marker.coordinator_epoch;
            let first = state.open_from.take()?;
            self.open.remove(&(first, producer.id));
            return Some(first);
        }
        if state.batches.len() >= REMEMBERED_BATCHES {
            state.batches.pop_front();
        }
        state.batches.push_back(Written {
            first_sequence: batch.base_sequence,
            last_sequence: batch.last_sequence(),
            base: batch.base_offset,
            next: batch.next_offset(),
            max_timestamp_ms: batch.max_timestamp_ms,
        });
        if batch.is_transactional() && state.open_from.is_none() {
            state.open_from = Some(batch.base_offset);
            self.open.insert((batch.base_offset, producer.id));
        }
        None
    }

    pub fn first_open_offset(&self) -> Option<KafkaOffset> {
        self.open.first().map(|&(first, _)| first)
    }

    pub fn epoch_of(&self, id: i64) -> Option<i16> {
        self.states.get(&id).map(|state| state.epoch)
    }

    pub fn has_open_transaction(&self, producer: Producer) -> bool {
        self.states.get(&producer.id).is_some_and(|state| state.epoch == producer.epoch && state.open_from.is_some())
    }

    /// Forgets the open transactions of the producers that `keep` refuses.
    pub fn retain_open(&mut self, keep: impl Fn(i64) -> bool) {
        self.open.retain(|&(_, id)| keep(id));
        self.states.iter_mut().filter(|(id, _)| !keep(**id)).for_each(|(_, state)| state.open_from = None);
    }

    /// Whether a header should list every producer, `batch_bytes` after the last one that did. The lists then take at
    /// most half as much space as the batches.
    pub fn is_snapshot_due(&self, batch_bytes: u64) -> bool {
        let idle = self.states.len() - self.open.len();
        idle <= FEW_PRODUCERS || 2 * MAX_STATE_BYTES * idle as u64 <= batch_bytes
    }

    /// Returns the producers that have a transaction open.
    pub fn only_open(&self) -> Self {
        let states = self.open.iter().filter_map(|(_, id)| Some((*id, self.states.get(id)?.clone()))).collect();
        Self { states, open: self.open.clone(), idle_since_ms: None }
    }

    /// Takes in the list of a header that inherits. It alone says which transactions are open.
    pub fn overlay(&mut self, listed: Self) {
        for (_, id) in std::mem::replace(&mut self.open, listed.open) {
            self.states.entry(id).and_modify(|state| state.open_from = None);
        }
        self.states.extend(listed.states);
    }

    /// Whether `batch` is the one that carries its producer's last sequence or, failing that, its epoch.
    pub fn is_last_batch(&self, batch: &BatchHeader) -> bool {
        self.states.get(&batch.producer_id).is_some_and(|state| match state.batches.back() {
            Some(last) => last.next == batch.next_offset(),
            None => batch.is_control() && batch.producer_epoch == state.epoch,
        })
    }

    pub fn next_expiry_ms(&self, expiry_ms: i64) -> Option<i64> {
        self.idle_since_ms?.checked_add(expiry_ms)
    }

    pub fn expire(&mut self, now_ms: i64, expiry_ms: i64) {
        if self.next_expiry_ms(expiry_ms).is_some_and(|due_ms| due_ms <= now_ms) {
            self.states
                .retain(|_, state| state.open_from.is_some() || state.active_ms.saturating_add(expiry_ms) > now_ms);
            self.find_most_idle();
        }
    }

    fn find_most_idle(&mut self) {
        let expirable = self.states.values().filter(|state| state.open_from.is_none());
        self.idle_since_ms = expirable.map(|state| state.active_ms).min();
    }

    pub fn describe(&self) -> Vec<ProducerInfo> {
        let describe = |(&id, state): (&i64, &State)| ProducerInfo {
            producer: Producer { id, epoch: state.epoch },
            last_sequence: state.last_sequence(),
            last_timestamp_ms: state.last_timestamp_ms,
            coordinator_epoch: state.coordinator_epoch,
            open_transaction_from: state.open_from,
        };
        self.states.iter().map(describe).collect()
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_list(out, self.states.iter(), |out, (&id, state)| {
            out.put_i64(id);
            out.put_i16(state.epoch);
            out.put_i32(state.coordinator_epoch);
            out.put_i64(state.last_timestamp_ms);
            out.put_i64(state.active_ms);
            put_option(out, state.open_from, |out, first| out.put_i64(first.0));
            put_list(out, state.batches.iter(), |out, batch| {
                out.put_i32(batch.first_sequence);
                out.put_i32(batch.last_sequence);
                out.put_i64(batch.base.0);
                out.put_i64(batch.next.0);
                out.put_i64(batch.max_timestamp_ms);
            });
        });
    }

    pub fn decode(input: &mut &[u8]) -> Result<Self, BlockError> {
        let take_batch = |input: &mut &[u8]| {
            Ok(Written {
                first_sequence: input.try_get_i32()?,
                last_sequence: input.try_get_i32()?,
                base: take_offset(input)?,
                next: take_offset(input)?,
                max_timestamp_ms: input.try_get_i64()?,
            })
        };
        let states: BTreeMap<_, _> = take_list(input, |input| {
            let id = input.try_get_i64()?;
            let state = State {
                epoch: input.try_get_i16()?,
                coordinator_epoch: input.try_get_i32()?,
                last_timestamp_ms: input.try_get_i64()?,
                active_ms: input.try_get_i64()?,
                open_from: take_option(input, take_offset)?,
                batches: take_list(input, take_batch)?,
            };
            Ok((id, state))
        })?;
        let open = states.iter().filter_map(|(&id, state)| Some((state.open_from?, id))).collect();
        let mut producers = Self { states, open, idle_since_ms: None };
        producers.find_most_idle();
        Ok(producers)
    }
}
