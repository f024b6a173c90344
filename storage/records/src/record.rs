//! The records inside a batch.

use std::io::Read;

use bytes::Bytes;

use crate::{Batch, BatchError, BatchHeader, Codec, KafkaOffset, MAX_DECOMPRESSED_BYTES, TimestampType, varint};

const DECOMPRESS_STEP_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// Kafka calls it a string, but stores any bytes.
    pub key: Bytes,
    pub value: Option<Bytes>,
}

/// A record that owns its bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub offset: KafkaOffset,
    pub timestamp_ms: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<Header>,
}

/// A well-formed record, borrowed from its batch or from the decompression window.
#[derive(Clone, Copy, Debug)]
pub struct RecordView<'a> {
    pub offset: KafkaOffset,
    /// As a consumer sees it: the batch's append time under `LogAppendTime`.
    pub timestamp_ms: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub(crate) offset_delta: i64,
    pub(crate) timestamp_delta: i64,
    /// Everything after the offset delta: key, value and headers.
    pub(crate) payload: &'a [u8],
    header_bytes: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Abort = 0,
    Commit = 1,
}

/// The control record that ends a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    pub outcome: Outcome,
    pub coordinator_epoch: i32,
}

/// A length-prefixed field; the inner `None` is null.
#[inline]
fn take_field<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let Ok(length) = usize::try_from(varint::take(input)?) else { return Some(None) };
    input.split_off(..length).map(Some)
}

fn take_header<'a>(input: &mut &'a [u8]) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    Some((take_field(input)??, take_field(input)?))
}

impl<'a> RecordView<'a> {
    #[inline(always)]
    fn parse(batch: &BatchHeader, body: &'a [u8]) -> Option<Self> {
        let mut rest = body.get(1..)?;
        let timestamp_delta = varint::take(&mut rest)?;
        let offset_delta = varint::take(&mut rest)?;
        let payload = rest;
        let (key, value) = (take_field(&mut rest)?, take_field(&mut rest)?);
        let header_count = u32::try_from(varint::take(&mut rest)?).ok()?;
        let header_bytes = rest;
        for _ in 0..header_count {
            take_header(&mut rest)?;
        }
        let timestamp_ms = match batch.timestamp_type() {
            TimestampType::CreateTime => batch.base_timestamp_ms.wrapping_add(timestamp_delta),
            TimestampType::LogAppendTime => batch.max_timestamp_ms,
        };
        let offset = batch.base_offset + offset_delta;
        rest.is_empty().then_some(Self {
            offset,
            timestamp_ms,
            key,
            value,
            offset_delta,
            timestamp_delta,
            payload,
            header_bytes,
        })
    }

    pub fn headers(&self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + use<'a> {
        let mut rest = self.header_bytes;
        std::iter::from_fn(move || take_header(&mut rest))
    }

    /// An owned record. Fields that lie inside `source` share its memory; decompressed ones are copied.
    pub fn to_record(&self, source: &Bytes) -> Record {
        let own = |field: &[u8]| {
            if source.as_ptr_range().contains(&field.as_ptr()) {
                source.slice_ref(field)
            } else {
                Bytes::copy_from_slice(field)
            }
        };
        Record {
            offset: self.offset,
            timestamp_ms: self.timestamp_ms,
            key: self.key.map(own),
            value: self.value.map(own),
            headers: self.headers().map(|(key, value)| Header { key: own(key), value: value.map(own) }).collect(),
        }
    }
}

/// Hands each whole record at the front of `bytes` to `visit`, and returns how many bytes they took.
#[inline]
fn visit_whole_records(
    header: &BatchHeader,
    bytes: &[u8],
    seen: &mut i32,
    visit: &mut impl FnMut(RecordView<'_>) -> Result<(), BatchError>,
) -> Result<usize, BatchError> {
    let mut unread = bytes;
    loop {
        let invalid = |cause| BatchError::InvalidRecord { index: *seen, cause };
        let mut rest = unread;
        let length = match varint::take(&mut rest) {
            Some(length) => usize::try_from(length).map_err(|_| invalid("its length is negative"))?,
            None if unread.len() >= varint::MAX_BYTES => return Err(invalid("its length is not a varint")),
            None => break,
        };
        let Some(body) = rest.split_off(..length) else { break };
        if *seen >= header.record_count {
            return Err(invalid("the batch states fewer records than it holds"));
        }
        visit(RecordView::parse(header, body).ok_or_else(|| invalid("its fields do not fill its stated length"))?)?;
        *seen += 1;
        unread = rest;
    }
    Ok(bytes.len() - unread.len())
}

impl Batch<'_> {
    /// Visits every record in order, decompressing as it goes. Fails unless they match the stated count exactly.
    pub fn for_each_record(&self, mut visit: impl FnMut(RecordView<'_>)) -> Result<(), BatchError> {
        self.try_for_each_record(MAX_DECOMPRESSED_BYTES, |record| {
            visit(record);
            Ok(())
        })
    }

    pub(crate) fn try_for_each_record(
        &self,
        max_decompressed_bytes: usize,
        mut visit: impl FnMut(RecordView<'_>) -> Result<(), BatchError>,
    ) -> Result<(), BatchError> {
        let (codec, body, mut seen) = (self.header.codec()?, self.body(), 0);
        let left_over = if codec == Codec::None || body.is_empty() {
            body.len() - visit_whole_records(&self.header, body, &mut seen, &mut visit)?
        } else {
            let mut decoder = codec.decoder(body).map_err(|error| codec.failure(&error))?;
            let (mut window, mut total) = (Vec::with_capacity(DECOMPRESS_STEP_BYTES as usize), 0);
            loop {
                let step = decoder.by_ref().take(DECOMPRESS_STEP_BYTES).read_to_end(&mut window);
                match step.map_err(|error| codec.failure(&error))? {
                    0 => break window.len(),
                    count => total += count,
                }
                let claimed = varint::take(&mut &window[..]).unwrap_or(0);
                if total > max_decompressed_bytes || claimed > max_decompressed_bytes as i64 {
                    return Err(BatchError::DecompressesTooLarge { limit: max_decompressed_bytes });
                }
                let used = visit_whole_records(&self.header, &window, &mut seen, &mut visit)?;
                window.drain(..used);
            }
        };
        match (left_over, seen == self.header.record_count) {
            (0, true) => Ok(()),
            (0, false) => Err(BatchError::InvalidRecord { index: seen, cause: "the batch ends before it" }),
            _ => Err(BatchError::InvalidRecord { index: seen, cause: "it is cut short" }),
        }
    }

    /// The marker in a control batch; `None` for data, for other control records, and once compaction has emptied it.
    pub fn marker(&self) -> Result<Option<Marker>, BatchError> {
        let mut marker = None;
        if self.header.is_control() {
            self.for_each_record(|record| {
                let outcome = match record.key {
                    Some([_, _, 0, 0, ..]) => Outcome::Abort,
                    Some([_, _, 0, 1, ..]) => Outcome::Commit,
                    _ => return,
                };
                let epoch = record.value.and_then(|value| value.get(2..)?.first_chunk().copied());
                marker = Some(Marker { outcome, coordinator_epoch: epoch.map_or(-1, i32::from_be_bytes) });
            })?;
        }
        Ok(marker)
    }
}
