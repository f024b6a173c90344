//! Appending batches of an exact shape.
//!
//! They pass the checks that a producer's would, so the log is one that Kafka could hold. All are built and checked
//! before the first is appended; only the log's own checks of epoch and sequence can stop a request midway.

mod json;
mod shape;

use std::collections::BTreeMap;
use std::sync::Arc;

use lowmark_cluster::{Access, Acks, Partition, Receipt};
use lowmark_records::{BatchBuilder, KafkaOffset, Marker, Outcome, Producer, ValidBatch};
use serde::Serialize;

pub use shape::{Batch, BatchProducer, BatchRecord, RecordValue, Transaction};

use crate::{Lab, LabError};

/// The records that one call may append.
const MAX_APPEND_RECORDS: usize = 1_000_000;
/// An append of more records waits for its turn, since a short request can ask for them.
const LARGE_APPEND_RECORDS: usize = 1000;

/// Where a batch landed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Appended {
    /// The offset of its first record, or of its marker if it has no records.
    pub base_offset: i64,
    /// The offset of its last record, or of its marker if it has no records.
    pub last_offset: i64,
    pub marker_offset: Option<i64>,
    /// After its records and its marker.
    pub next_offset: i64,
    pub producer_id: Option<i64>,
    pub producer_epoch: Option<i16>,
}

/// A producer as it will stand in the partition once the batches planned so far are appended.
#[derive(Clone, Copy, Default)]
struct ProducerState {
    epoch: i16,
    next_sequence: i32,
    coordinator_epoch: i32,
    is_open: bool,
}

struct Planner<'a> {
    lab: &'a Lab,
    partition: &'a Partition,
    producers: BTreeMap<i64, ProducerState>,
    next: KafkaOffset,
}

struct Planned {
    records: Option<ValidBatch>,
    producer: Option<Producer>,
    marker: Option<Marker>,
}

impl<'a> Planner<'a> {
    fn new(lab: &'a Lab, partition: &'a Partition) -> Self {
        let states = partition.producers().into_iter().map(|info| {
            let state = ProducerState {
                epoch: info.producer.epoch,
                next_sequence: info.last_sequence.wrapping_add(1) & i32::MAX,
                coordinator_epoch: info.coordinator_epoch.max(0),
                is_open: info.open_transaction_from.is_some(),
            };
            (info.producer.id, state)
        });
        Self { lab, partition, producers: states.collect(), next: partition.bounds().end }
    }

    async fn plan(&mut self, batch: &Batch) -> Result<Planned, LabError> {
        let outcome = match batch.transaction {
            Some(Transaction::Commit) => Some(Outcome::Commit),
            Some(Transaction::Abort) => Some(Outcome::Abort),
            Some(Transaction::Open) | None => None,
        };
        if batch.record_count() == 0 && outcome.is_none() {
            return Err(LabError::field(
                "records",
                "a batch needs at least one; give `records`, `values`, `keys` or `count`",
            ));
        }
        let mut builder = BatchBuilder::new(batch.codec);
        let mut planned = Planned { records: None, producer: None, marker: None };
        if batch.producer.is_some() || batch.transaction.is_some() {
            let (producer, sequence, coordinator_epoch) = self.advance_producer(batch).await?;
            builder = builder.producer(producer, sequence);
            planned.producer = Some(producer);
            planned.marker = outcome.map(|outcome| Marker { outcome, coordinator_epoch });
        }
        if batch.record_count() > 0 {
            let builder = if batch.transaction.is_some() { builder.transactional() } else { builder };
            // Wall time, as a producer would stamp: the log adds the clock's advance itself.
            let now_ms = self.lab.cluster().clock().now().wall_ms;
            let (shape, base) = (batch.clone(), self.next);
            let bytes = self.lab.cluster().computing(move || fill(builder, &shape, base, now_ms).finish()).await;
            let checked = self.partition.validate(&bytes).await;
            planned.records = Some(checked.map_err(|error| LabError::from(error).within("`records`"))?);
        }
        self.next = self.next + batch.record_count() as i64 + i64::from(planned.marker.is_some());
        Ok(planned)
    }

    /// Chooses the producer of `batch`, and returns it with the first sequence and its coordinator's epoch.
    async fn advance_producer(&mut self, batch: &Batch) -> Result<(Producer, i32, i32), LabError> {
        let wanted = batch.producer.unwrap_or_default();
        if [wanted.id, wanted.epoch.map(i64::from), wanted.sequence.map(i64::from)].iter().flatten().any(|&n| n < 0) {
            return Err(LabError::field("producer", "its id, epoch and sequence may not be negative"));
        }
        let id = match wanted.id {
            _ if batch.record_count() == 0 => self.open_producer(wanted.id)?,
            Some(id) => {
                self.lab.cluster().withhold_producer_id(id);
                id
            }
            None => self.unused_producer_id().await?,
        };
        let state = self.producers.entry(id).or_default();
        let epoch = wanted.epoch.unwrap_or(state.epoch);
        let sequence = wanted.sequence.unwrap_or(if epoch == state.epoch { state.next_sequence } else { 0 });
        state.epoch = epoch;
        state.next_sequence = sequence.wrapping_add(batch.record_count() as i32) & i32::MAX;
        state.is_open = batch.transaction == Some(Transaction::Open);
        Ok((Producer { id, epoch }, sequence, state.coordinator_epoch))
    }

    async fn unused_producer_id(&self) -> Result<i64, LabError> {
        loop {
            let id = self.lab.cluster().new_producer_id().await?;
            if !self.producers.contains_key(&id) {
                return Ok(id);
            }
        }
    }

    /// Finds the producer whose transaction a lone marker ends.
    fn open_producer(&self, wanted: Option<i64>) -> Result<i64, LabError> {
        let open = self.producers.iter().filter(|(_, state)| state.is_open).map(|(&id, _)| id);
        let cause = match open.filter(|&id| wanted.is_none_or(|wanted| wanted == id)).collect::<Vec<_>>()[..] {
            [id] => return Ok(id),
            [] => "`transaction`: a batch without records ends an open transaction, and there is no such one".into(),
            ref ids => format!("`producer`: say which of the open transactions to end: {ids:?}"),
        };
        Err(LabError::Conflict(cause))
    }
}

fn fill(mut builder: BatchBuilder, batch: &Batch, base: KafkaOffset, now_ms: i64) -> BatchBuilder {
    let plain = BatchRecord::default();
    let records = batch.records.iter().chain(std::iter::repeat_n(&plain, batch.count as usize));
    for (offset, record) in (base.0..).zip(records) {
        let offset_text = offset.to_string();
        let value = match &record.value {
            RecordValue::Offset => Some(offset_text.as_bytes()),
            RecordValue::Null => None,
            RecordValue::Bytes(bytes) => Some(&bytes[..]),
        };
        let timestamp_ms = record.timestamp_ms.or(batch.timestamp_ms).unwrap_or(now_ms);
        builder.push(timestamp_ms, record.key.as_deref(), value, &record.headers);
    }
    builder
}

impl Planned {
    /// Appends the records and then the marker. Returns where they landed, and the receipt of the last part.
    fn append(&self, partition: &Arc<Partition>) -> Result<(Appended, Receipt), LabError> {
        let append = |batch| partition.append(batch, Access::default(), Acks::Leader, None);
        let records = self.records.as_ref().map(append).transpose()?;
        let end = |(producer, marker)| partition.append_marker(producer, marker);
        let marker = self.producer.zip(self.marker).map(end).transpose()?;
        let (first, last) = (records.as_ref().or(marker.as_ref()), marker.as_ref().or(records.as_ref()));
        let (first, last) = first.zip(last).expect("a planned batch has records or a marker");
        let appended = Appended {
            base_offset: first.base.0,
            last_offset: first.next.0 - 1,
            marker_offset: marker.as_ref().map(|marker| marker.base.0),
            next_offset: last.next.0,
            producer_id: self.producer.map(|producer| producer.id),
            producer_epoch: self.producer.map(|producer| producer.epoch),
        };
        Ok((appended, last.clone()))
    }
}

impl Lab {
    /// Appends `batches` in order, and returns once they are durable. No rule fires, and the journal does not list it.
    pub async fn append(&self, topic: &str, partition: i32, batches: &[Batch]) -> Result<Vec<Appended>, LabError> {
        let partition = self.writable(topic, partition)?;
        if batches.is_empty() {
            return Err(LabError::field("batches", "there are none"));
        }
        let records = batches.iter().map(Batch::record_count).sum::<usize>();
        if records > MAX_APPEND_RECORDS {
            return Err(LabError::field("records", format!("one call may append at most {MAX_APPEND_RECORDS}")));
        }
        let place = |index: usize, error: LabError| match batches.len() {
            1 => error,
            _ => error.within(format!("`batches[{index}]`")),
        };
        let turn = if records > LARGE_APPEND_RECORDS { Some(self.build_turn().await) } else { None };
        let (mut planner, mut plan) = (Planner::new(self, &partition), Vec::new());
        for (index, batch) in batches.iter().enumerate() {
            plan.push(planner.plan(batch).await.map_err(|error| place(index, error))?);
        }
        let mut written = Vec::new();
        for (index, planned) in plan.iter().enumerate() {
            let failed = |error: LabError| match index {
                0 => error.within("`producer`"),
                _ => error.within(format!("`batches[{index}]` (those before it were appended): `producer`")),
            };
            written.push(planned.append(&partition).map_err(failed)?);
        }
        drop((planner, plan, turn));
        for (_, receipt) in &written {
            receipt.durable().await?;
        }
        Ok(written.into_iter().map(|(appended, _)| appended).collect())
    }
}
