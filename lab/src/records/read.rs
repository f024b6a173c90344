//! Reading a topic's records. Every batch's checksum is verified.

use std::collections::HashSet;
use std::fmt;
use std::ops::ControlFlow;
use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;
use lowmark_cluster::{Isolation, Partition, PartitionError, Topic};
use lowmark_records::{AbortedTransaction, BatchError, KafkaOffset, batches, visit_fetched};
use serde::Serialize;

use super::topic_record::Stored;
use super::{RecordFilter, SchemaCodecs, TopicRecord};
use crate::fields::excerpt;
use crate::{Lab, LabError, did_you_mean};

/// How much of the log one step reads, and how much of it, decompressed, the step takes in.
const READ_BYTES: usize = 1 << 20;
const STEP_BYTES: usize = 8 << 20;
/// A page that has a limit also ends once it holds this much.
const PAGE_BYTES: usize = 16 << 20;

/// The place of a record in its topic. As text it is `PARTITION:OFFSET`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Position {
    pub partition: i32,
    pub offset: i64,
}

/// Which of a log's records a read sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visibility {
    /// Those that a `read_committed` consumer is given.
    #[default]
    Committed,
    /// Also aborted records, and those of open transactions.
    Uncommitted,
    /// Also markers, and records above the high watermark.
    Stored,
}

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// By default the partitions are read one after another.
    pub partition: Option<i32>,
    /// Where to go on from. An offset below the log start stands for the start.
    pub from: Option<Position>,
    pub visibility: Visibility,
    pub decode: bool,
    pub filter: RecordFilter,
    /// The most records on the page. With `None`, the page holds them all.
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct RecordPage {
    pub records: Vec<TopicRecord>,
    /// Where the next page begins, unless this one is the last.
    pub next: Option<Position>,
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.partition, self.offset)
    }
}

impl FromStr for Position {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |(partition, offset): (&str, &str)| {
            Some(Self { partition: partition.parse().ok()?, offset: offset.parse().ok()? })
        };
        text.split_once(':').and_then(parse).ok_or_else(|| format!("{:?} is not PARTITION:OFFSET", excerpt(text)))
    }
}

impl Visibility {
    fn isolation(self) -> Isolation {
        match self {
            Self::Committed => Isolation::Committed,
            Self::Uncommitted => Isolation::Uncommitted,
            Self::Stored => Isolation::Replica,
        }
    }
}

/// The records that one step has taken from one read of the log.
struct Step {
    topic: Arc<str>,
    partition: i32,
    bytes: Bytes,
    aborted: Vec<AbortedTransaction>,
    max_records: usize,
    records: Vec<TopicRecord>,
    size_bytes: usize,
}

impl Step {
    fn is_full(&self) -> bool {
        self.records.len() >= self.max_records || self.size_bytes >= STEP_BYTES
    }

    fn push(&mut self, record: lowmark_records::Record, stored: Option<Stored>) {
        let record = TopicRecord { stored, ..TopicRecord::new(self.topic.clone(), self.partition, record) };
        self.size_bytes += record.size_bytes();
        self.records.push(record);
    }

    /// Takes what a consumer would be given, and returns the offset to read next.
    fn take_consumed(&mut self, from: KafkaOffset) -> Result<KafkaOffset, BatchError> {
        let (bytes, aborted) = (self.bytes.clone(), self.aborted.clone());
        visit_fetched(&bytes, from, &aborted, |record| {
            if self.is_full() {
                return ControlFlow::Break(());
            }
            self.push(record.to_record(&bytes), None);
            ControlFlow::Continue(())
        })
    }

    /// Takes every record, and returns the offset to read next.
    fn take_stored(&mut self, from: KafkaOffset) -> Result<KafkaOffset, BatchError> {
        let bytes = self.bytes.clone();
        let mut next = from;
        for batch in batches(&bytes) {
            let batch = batch?;
            batch.verify_checksum()?;
            let marker = batch.marker()?.map(|marker| marker.outcome);
            let stored = Stored { batch: batch.header, marker, is_aborted: false };
            batch.for_each_record(|record| {
                if record.offset >= next && !self.is_full() {
                    self.push(record.to_record(&bytes), Some(stored));
                    next = record.offset + 1;
                }
            })?;
            if self.is_full() {
                break;
            }
            next = next.max(batch.header.next_offset());
        }
        if !self.aborted.is_empty() {
            self.mark_aborted(from, next)?;
        }
        Ok(next)
    }

    /// A record is aborted if a `read_committed` consumer would not be given it.
    fn mark_aborted(&mut self, from: KafkaOffset, next: KafkaOffset) -> Result<(), BatchError> {
        let mut committed = HashSet::new();
        visit_fetched(&self.bytes, from, &self.aborted, |record| {
            committed.insert(record.offset.0);
            if record.offset < next { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        for record in &mut self.records {
            if let Some(stored) = &mut record.stored {
                stored.is_aborted = stored.marker.is_none() && !committed.contains(&record.offset);
            }
        }
        Ok(())
    }
}

/// Reads partitions step by step, and keeps the schemas that it meets.
pub(crate) struct Reader<'a> {
    lab: &'a Lab,
    options: &'a ReadOptions,
    codecs: SchemaCodecs,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(lab: &'a Lab, options: &'a ReadOptions) -> Self {
        Self::with_codecs(lab, options, lab.schema_codecs())
    }

    pub(crate) fn with_codecs(lab: &'a Lab, options: &'a ReadOptions, codecs: SchemaCodecs) -> Self {
        Self { lab, options, codecs }
    }

    /// Reads on from `next`, and moves it on. Returns the records that pass the filter: `wanted` of them at most,
    /// unless the filter is set. Returns `None` once `next` has reached `end`, or the end of the log.
    pub(crate) async fn step(
        &mut self,
        partition: &Partition,
        next: &mut KafkaOffset,
        end: KafkaOffset,
        wanted: usize,
    ) -> Result<Option<Vec<TopicRecord>>, LabError> {
        let ReadOptions { visibility, decode, ref filter, .. } = *self.options;
        let bounds = partition.bounds();
        let from = bounds.start.max(*next);
        if from >= end.min(bounds.limit(visibility.isolation())) {
            return Ok(None);
        }
        // Only a committed read says which transactions were aborted.
        let isolation = match visibility {
            Visibility::Stored if from < bounds.last_stable => Isolation::Committed,
            _ => visibility.isolation(),
        };
        let served = match self.lab.cluster().read(partition, from, READ_BYTES, isolation).await {
            // The log was truncated meanwhile. The next step looks at its bounds again.
            Err(PartitionError::OutOfRange(_)) => return Ok(Some(Vec::new())),
            served => served?,
        };
        let mut step = Step {
            topic: partition.topic().clone(),
            partition: partition.index(),
            bytes: served.records.load().map_err(PartitionError::from)?,
            aborted: served.aborted,
            max_records: if filter.is_empty() { wanted } else { usize::MAX },
            records: Vec::new(),
            size_bytes: 0,
        };
        let take = move || {
            let next = if visibility == Visibility::Stored { step.take_stored(from) } else { step.take_consumed(from) };
            next.map(|next| (step.records, next))
        };
        let (mut records, reached) = self.lab.cluster().computing(take).await.map_err(|error| {
            LabError::Failed(format!("partition {} cannot be read from offset {from}: {error}", partition.index()))
        })?;
        if reached == from {
            return Ok(None);
        }
        *next = reached.min(end);
        records.retain(|record| record.offset < end.0);
        if decode {
            let mut pending = records;
            records = self.codecs.decode_some(&mut pending).await?;
            if let Some(undecoded) = pending.first() {
                *next = KafkaOffset(undecoded.offset);
            }
        }
        records.retain(|record| filter.passes(record));
        Ok(Some(records))
    }
}

impl ReadOptions {
    /// The partitions to read, each with the offset to begin at.
    pub(crate) fn starts(&self, topic: &Topic) -> Result<Vec<(Arc<Partition>, KafkaOffset)>, LabError> {
        let from = self.from.unwrap_or_default();
        if let Some(partition) = self.partition.filter(|&index| topic.partition(index).is_none()) {
            let partitions = Some(topic.partitions.len());
            return Err(LabError::UnknownPartition { topic: topic.name.to_string(), partition, partitions });
        }
        let mut starts = Vec::new();
        for partition in &topic.partitions {
            let index = partition.index();
            if index >= from.partition && self.partition.is_none_or(|only| only == index) {
                starts.push((partition.clone(), KafkaOffset(if index == from.partition { from.offset } else { 0 })));
            }
        }
        Ok(starts)
    }
}

impl Lab {
    pub(crate) fn existing_topic(&self, name: &str) -> Result<Arc<Topic>, LabError> {
        self.cluster().topic(name).ok_or_else(|| {
            let hint = did_you_mean(name, self.user_topics().iter().map(|topic| &*topic.name));
            LabError::NotFound(format!("there is no topic {:?}{hint}", excerpt(name)))
        })
    }

    /// Reads a topic's records whole, by partition and then by offset. No rule fires, and the journal does not list it.
    pub async fn read_topic(&self, topic: &str, options: &ReadOptions) -> Result<RecordPage, LabError> {
        let (limit, max_bytes) = options.limit.map_or((usize::MAX, usize::MAX), |limit| (limit, PAGE_BYTES));
        let _turn = self.build_turn().await;
        let mut reader = Reader::new(self, options);
        let mut page = RecordPage::default();
        let mut size_bytes = 0;
        for (partition, mut next) in options.starts(&*self.existing_topic(topic)?)? {
            // What is written meanwhile is left out, so that a busy producer cannot keep the read from ending.
            let end = partition.bounds().end;
            // One record more than fits shows that there is another page.
            while let Some(records) =
                reader.step(&partition, &mut next, end, (limit - page.records.len()).saturating_add(1)).await?
            {
                for record in records {
                    if page.records.len() == limit || size_bytes >= max_bytes {
                        page.next = Some(Position { partition: record.partition, offset: record.offset });
                        return Ok(page);
                    }
                    size_bytes += record.size_bytes();
                    page.records.push(record);
                }
            }
        }
        Ok(page)
    }
}
