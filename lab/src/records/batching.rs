//! Sorts records into batches, and checks all of them before any is written.

use std::collections::BTreeMap;

use lowmark_records::{BatchBuilder, BatchError, Codec, ProduceRules, ValidBatch};

use super::{NewRecord, partition_of};
use crate::LabError;

/// A batch is closed at this size: well under Kafka's default limit of 1 MB.
const BATCH_BYTES: usize = 256 << 10;
/// More than the bytes that a batch's header takes, and than those that frame a record or one of its headers.
const BATCH_OVERHEAD: usize = 128;
const RECORD_OVERHEAD: usize = 32;

/// What a topic takes, and how its batches are to be made.
#[derive(Clone, Copy, Debug)]
pub struct BatchLimits {
    pub partitions: usize,
    /// Its `now_ms` stamps the records that have no timestamp.
    pub rules: ProduceRules,
    pub codec: Codec,
    pub max_records: usize,
}

/// A batch that its topic will take.
#[derive(Debug)]
pub struct PlannedBatch {
    pub partition: i32,
    /// The index of each of its records in the list that was given.
    pub records: Vec<usize>,
    /// The batch, without a producer id.
    pub valid: ValidBatch,
}

impl NewRecord {
    /// Adds the record to a batch.
    pub fn push_to(&self, builder: &mut BatchBuilder, now_ms: i64) {
        builder.push(self.timestamp_ms.unwrap_or(now_ms), self.key.as_bytes(), self.value.as_bytes(), &self.headers);
    }

    fn size_bound(&self) -> usize {
        let size = |key: Option<&[u8]>, value: Option<&[u8]>| {
            RECORD_OVERHEAD + key.unwrap_or_default().len() + value.unwrap_or_default().len()
        };
        let headers = self.headers.iter().map(|header| size(Some(&header.key), header.value.as_deref()));
        size(self.key.as_bytes(), self.value.as_bytes()) + headers.sum::<usize>()
    }

    fn choose_partition(&self, count: usize) -> Result<i32, String> {
        match (self.partition, self.key.as_bytes()) {
            (Some(partition), _) if usize::try_from(partition).is_ok_and(|index| index < count) => Ok(partition),
            (Some(partition), _) => {
                Err(format!("the topic has no partition {partition}; its partitions are 0 to {}", count - 1))
            }
            (None, Some(key)) => Ok(partition_of(key, count)),
            (None, None) => Ok(0),
        }
    }
}

/// Returns each partition's batches in order. An error names the record that the topic would refuse.
pub fn plan_batches(records: &[NewRecord], limits: &BatchLimits) -> Result<Vec<PlannedBatch>, LabError> {
    let max_bytes = BATCH_BYTES.min(limits.rules.max_batch_bytes.saturating_sub(BATCH_OVERHEAD));
    // For each partition, its batches and the size of the last one.
    let mut partitions: BTreeMap<i32, (Vec<Vec<usize>>, usize)> = BTreeMap::new();
    for (index, record) in records.iter().enumerate() {
        let partition = record.choose_partition(limits.partitions).map_err(|cause| record.blame(index, cause))?;
        if record.timestamp_ms.is_some_and(|ms| ms < -1) {
            return Err(record.blame(index, "`timestamp_ms` may not be negative, but for -1, which means none"));
        }
        let (batches, bytes) = partitions.entry(partition).or_default();
        *bytes += record.size_bound();
        match batches.last_mut() {
            Some(batch) if *bytes <= max_bytes && batch.len() < limits.max_records => batch.push(index),
            _ => {
                batches.push(vec![index]);
                *bytes = record.size_bound();
            }
        }
    }
    let mut planned = Vec::new();
    for (partition, (batches, _)) in partitions {
        for indexes in batches {
            planned.push(PlannedBatch { partition, valid: check(records, &indexes, limits)?, records: indexes });
        }
    }
    Ok(planned)
}

fn check(records: &[NewRecord], indexes: &[usize], limits: &BatchLimits) -> Result<ValidBatch, LabError> {
    let mut builder = BatchBuilder::new(limits.codec);
    for &index in indexes {
        records[index].push_to(&mut builder, limits.rules.now_ms);
    }
    ValidBatch::from_producer(&builder.finish(), &limits.rules).map_err(|error| {
        let (index, cause) = match error {
            BatchError::RefusedRecords(refused) => (indexes[refused[0].index as usize], refused[0].rule.to_string()),
            // Only a record that is alone in its batch can make it too large.
            other => (indexes[0], other.to_string()),
        };
        records[index].blame(index, cause)
    })
}
