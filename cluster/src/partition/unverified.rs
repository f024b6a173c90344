//! Transactional writes that came before their partition was known to be in the transaction.
//!
//! If such a write fails, Kafka refuses the producer's later batches until that one is retried. So none overtakes it.

use std::collections::BTreeMap;

use lowmark_records::{BatchHeader, Producer};
use lowmark_storage::{AppendError, Log};

use super::Partition;
use crate::PartitionError;

/// Past this many producers, the one with the oldest id is forgotten.
const MAX_PRODUCERS: usize = 32;

/// By producer id, its newest epoch and the lowest sequence that it tried under that.
#[derive(Default)]
pub(super) struct UnverifiedWrites(BTreeMap<i64, (i16, i32)>);

impl UnverifiedWrites {
    fn note(&mut self, Producer { id, epoch }: Producer, sequence: i32) {
        let lowest = self.0.entry(id).or_insert((epoch, sequence));
        if epoch > lowest.0 || (epoch == lowest.0 && sequence < lowest.1) {
            *lowest = (epoch, sequence);
        }
        if self.0.len() > MAX_PRODUCERS {
            self.0.pop_first();
        }
    }

    pub fn check(&self, batch: &BatchHeader, log: &Log) -> Result<(), AppendError> {
        match self.0.get(&batch.producer_id) {
            Some(&(_, lowest)) if batch.base_sequence > lowest && !log.is_retry(batch) => {
                Err(AppendError::OutOfOrderSequence { expected: lowest, got: batch.base_sequence })
            }
            _ => Ok(()),
        }
    }

    /// A transactional batch or a marker has been appended.
    pub fn forget(&mut self, batch: &BatchHeader) {
        if batch.is_transactional() {
            self.0.remove(&batch.producer_id);
        }
    }
}

impl Partition {
    /// Call it before the coordinator is asked about a transactional batch. It refuses an epoch that the log knows to be old.
    pub fn begin_verification(&self, producer: Producer, sequence: i32) -> Result<(), PartitionError> {
        let mut state = self.state.lock();
        if let Some(current_epoch) = state.log.producer_epoch(producer.id).filter(|epoch| *epoch > producer.epoch) {
            return Err(PartitionError::Append(AppendError::FencedProducer { current_epoch }));
        }
        if !state.log.has_open_transaction(producer) {
            state.unverified.note(producer, sequence);
        }
        Ok(())
    }
}
