//! Writing inputs to the log, in the shapes that the faults need.

use std::collections::BTreeMap;

use bytes::Bytes;
use lowmark_lab::{Batch, BatchRecord, RecordValue, Transaction, partition_of};
use lowmark_records::{BatchBuilder, Codec, KafkaOffset, batches, retain_records};

use super::inputs::{Debt, Input, Token, TopicPartition, tokens_in};
use super::run::Run;
use super::{CheckError, InputTopic};

/// Well below `max.message.bytes`.
const BATCH_BYTES: usize = 256 << 10;
/// The offsets that each record takes up in a batch with gaps.
const GAP_STRIDE: i64 = 3;

/// An input that is not in the log yet.
#[derive(Clone, Debug)]
pub(super) struct Draft {
    pub token: Token,
    pub place: TopicPartition,
    pub record: BatchRecord,
    pub debt: Debt,
}

impl Draft {
    fn size_bytes(&self) -> usize {
        let key = self.record.key.as_ref().map_or(0, Bytes::len);
        let headers = self.record.headers.iter().map(|header| header.value.as_ref().map_or(0, Bytes::len));
        key + self.value().map_or(0, <[u8]>::len) + headers.sum::<usize>()
    }

    fn value(&self) -> Option<&[u8]> {
        match &self.record.value {
            RecordValue::Bytes(bytes) => Some(bytes),
            RecordValue::Null | RecordValue::Offset => None,
        }
    }

    fn at(self, offset: i64) -> Input {
        Input { token: self.token, place: self.place, offset, key: self.record.key, debt: self.debt }
    }
}

/// Splits drafts into batches, each for one partition, and keeps their order there.
fn into_batches(drafts: Vec<Draft>) -> Vec<Vec<Draft>> {
    let mut full = Vec::new();
    let mut open: BTreeMap<TopicPartition, (usize, Vec<Draft>)> = BTreeMap::new();
    for draft in drafts {
        let (size, batch) = open.entry(draft.place.clone()).or_default();
        if !batch.is_empty() && *size + draft.size_bytes() > BATCH_BYTES {
            full.push(std::mem::take(batch));
            *size = 0;
        }
        *size += draft.size_bytes();
        batch.push(draft);
    }
    full.extend(open.into_values().map(|(_, batch)| batch));
    full
}

impl Run<'_> {
    async fn draft_topic(&self, topic: &InputTopic, first: usize, debt: Debt) -> Result<Vec<Draft>, CheckError> {
        let samples = topic.round().zip(first..).map(|(sample, number)| sample.record(Token(number)));
        let mut records = samples.collect::<Result<Vec<_>, _>>()?;
        if topic.key_schema.is_some() || topic.value_schema.is_some() {
            let encoded = self.lab().encode(&topic.name, records).await;
            records = encoded.map_err(|error| CheckError(format!("a sample of {}: {error}", topic.name)))?;
        }
        let mut in_turn = (0..topic.partitions).cycle();
        let mut drafts = Vec::new();
        for (sample, number) in records.into_iter().zip(first..) {
            let key = sample.key.into_bytes();
            // A key that comes again belongs in one partition. Other inputs are spread, so that none stays empty.
            let partition = match (sample.partition, &key) {
                (Some(partition), _) => partition,
                (None, Some(key)) if tokens_in(key).next().is_none() => partition_of(key, topic.partitions as usize),
                (None, _) => in_turn.next().unwrap_or(0),
            };
            let record = BatchRecord {
                key,
                value: sample.value.into_bytes().map_or(RecordValue::Null, RecordValue::Bytes),
                headers: sample.headers,
                // The same time in every run, so that windows are the same too.
                timestamp_ms: sample.timestamp_ms.or(Some(self.check.began_ms)),
            };
            drafts.push(Draft { token: Token(number), place: (topic.name.clone(), partition), record, debt });
        }
        Ok(drafts)
    }

    async fn draft(&self, round: usize, debt: Debt) -> Result<Vec<Draft>, CheckError> {
        let mut drafts = Vec::new();
        for topic in &self.check.options.inputs {
            let first = round * self.check.round_size + drafts.len();
            drafts.extend(self.draft_topic(topic, first, debt).await?);
        }
        Ok(drafts)
    }

    /// The next round of the inputs that the clean run had.
    pub async fn next_round(&mut self) -> Result<Vec<Draft>, CheckError> {
        self.rounds_drafted += 1;
        self.draft(self.rounds_drafted - 1, Debt::Owed).await
    }

    /// A round of inputs that the clean run did not have.
    pub async fn spare_round(&mut self, debt: Debt) -> Result<Vec<Draft>, CheckError> {
        self.spare_rounds_drafted += 1;
        self.draft(self.check.rounds + self.spare_rounds_drafted - 1, debt).await
    }

    pub async fn feed_round(&mut self) -> Result<(), CheckError> {
        let drafts = self.next_round().await?;
        self.feed(drafts, None).await
    }

    /// Appends `drafts`, each batch in a transaction of its own if there is to be one.
    pub async fn feed(&mut self, drafts: Vec<Draft>, transaction: Option<Transaction>) -> Result<(), CheckError> {
        let before = self.inputs.len();
        for drafts in into_batches(drafts) {
            let (topic, partition) = &drafts[0].place;
            let records = drafts.iter().map(|draft| draft.record.clone()).collect();
            let batch = Batch { records, transaction, ..Batch::default() };
            let base = self.lab().append(topic, *partition, &[batch]).await?[0].base_offset;
            self.inputs.extend(drafts.into_iter().zip(base..).map(|(draft, offset)| draft.at(offset)));
        }
        self.note_fed(before);
        Ok(())
    }

    /// Appends `drafts` as compaction would leave them: with offsets missing between them and after the last.
    pub async fn feed_with_gaps(&mut self, drafts: Vec<Draft>) -> Result<(), CheckError> {
        let before = self.inputs.len();
        for drafts in into_batches(drafts) {
            let log = self.lab().partition(&drafts[0].place.0, drafts[0].place.1)?;
            let base = log.bounds().end;
            let batch =
                compacted_batch(&drafts, base, log.leader().epoch).map_err(|error| CheckError(error.to_string()))?;
            log.append_replica(batch).await.map_err(|error| CheckError(error.to_string()))?;
            let offsets = (base.0..).step_by(GAP_STRIDE as usize);
            self.inputs.extend(drafts.into_iter().zip(offsets).map(|(draft, offset)| draft.at(offset)));
        }
        self.note_fed(before);
        Ok(())
    }

    fn note_fed(&mut self, before: usize) {
        let tokens = self.inputs[before..].iter().map(|input| input.token);
        if let (Some(first), Some(last)) = (tokens.clone().min(), tokens.max()) {
            let text = if first == last { format!("fed {first}") } else { format!("fed {first} to {last}") };
            self.timeline.action(text);
        }
        self.outputs.expect_change();
    }
}

fn compacted_batch(drafts: &[Draft], base: KafkaOffset, epoch: i32) -> Result<Bytes, lowmark_records::BatchError> {
    let mut builder = BatchBuilder::new(Codec::None);
    for draft in drafts {
        let timestamp_ms = draft.record.timestamp_ms.unwrap_or_default();
        builder.push(timestamp_ms, draft.record.key.as_deref(), draft.value(), &draft.record.headers);
        for _ in 1..GAP_STRIDE {
            builder.push(timestamp_ms, None, None, &[]);
        }
    }
    let whole = builder.finish();
    let mut batch = batches(&whole).next().expect("the builder made one batch")?;
    batch.header.base_offset = base;
    batch.header.leader_epoch = epoch;
    retain_records(&batch, None, |record| (record.offset.0 - base.0) % GAP_STRIDE == 0)
}
