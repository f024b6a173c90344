//! What a consumer makes of fetched batches: the one place that drops early records, markers and aborted records.

use std::collections::HashSet;
use std::ops::ControlFlow;

use bytes::Bytes;

use crate::{BatchError, KafkaOffset, Outcome, Record, RecordView, batches};

/// An entry of a fetch reply's list of aborted transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AbortedTransaction {
    pub producer_id: i64,
    pub first_offset: KafkaOffset,
}

/// Checks each batch's CRC and shows `visit` the records that a consumer at `from` would be given. Pass no `aborted`
/// list to read uncommitted.
///
/// Returns the offset to read next. It lies past every whole batch, even one that compaction has emptied or shortened.
/// If `visit` breaks, the record that it was shown counts as unread, and the result is that record's offset.
pub fn visit_fetched(
    bytes: &[u8],
    from: KafkaOffset,
    aborted: &[AbortedTransaction],
    mut visit: impl FnMut(RecordView<'_>) -> ControlFlow<()>,
) -> Result<KafkaOffset, BatchError> {
    let mut not_begun = aborted.to_vec();
    not_begun.sort_unstable_by_key(|transaction| std::cmp::Reverse(transaction.first_offset));
    let mut aborting = HashSet::new();
    let mut next = from;
    for batch in batches(bytes) {
        let batch = batch?;
        batch.verify_checksum()?;
        let header = &batch.header;
        while let Some(begun) = not_begun.pop_if(|transaction| transaction.first_offset <= header.last_offset()) {
            aborting.insert(begun.producer_id);
        }
        if header.is_control() {
            if batch.marker()?.is_some_and(|marker| marker.outcome == Outcome::Abort) {
                aborting.remove(&header.producer_id);
            }
        } else if !(header.is_transactional() && aborting.contains(&header.producer_id)) {
            let mut stopped_at = None;
            let visited = batch.try_for_each_record(crate::MAX_DECOMPRESSED_BYTES, |record| {
                if record.offset >= from && visit(record).is_break() {
                    stopped_at = Some(record.offset);
                    // Any error ends the decompression early; this one is never reported.
                    return Err(BatchError::BadLength(0));
                }
                Ok(())
            });
            match stopped_at {
                Some(offset) => return Ok(offset),
                None => visited?,
            }
        }
        next = next.max(header.next_offset());
    }
    Ok(next)
}

/// All the records that [`visit_fetched`] would show, and the offset to read next.
pub fn read_fetched(
    bytes: &Bytes,
    from: KafkaOffset,
    aborted: &[AbortedTransaction],
) -> Result<(Vec<Record>, KafkaOffset), BatchError> {
    let mut records = Vec::new();
    let next = visit_fetched(bytes, from, aborted, |record| {
        records.push(record.to_record(bytes));
        ControlFlow::Continue(())
    })?;
    Ok((records, next))
}
