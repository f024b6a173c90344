//! Changing the records that a read found. The log itself is left alone.

use lowmark_cluster::{Records, Resource, Served};
use lowmark_records::{Batch, batches};

/// The last byte of a batch's greatest timestamp, which its checksum covers.
const MAX_TIMESTAMP_LOW_BYTE: usize = 42;

/// Records that cannot be loaded stay as they are, and the listener meets the same failure when it sends them.
fn reshape(resource: &mut Resource, change: impl FnOnce(&mut Served, &[u8]) -> Option<Vec<u8>>) {
    if let Some(served) = &mut resource.served
        && let Ok(bytes) = served.records.load()
        && let Some(changed) = change(served, &bytes)
    {
        served.records = Records::Loaded(changed.into());
    }
}

/// Keeps the first batch, and with `partial` the first half of the second.
pub(super) fn one_batch(resource: &mut Resource, partial: bool) {
    reshape(resource, |served, bytes| {
        let mut batches = batches(bytes).flatten();
        let first = batches.next()?;
        let piece = match batches.next() {
            Some(second) if partial => second.bytes.len() / 2,
            _ => 0,
        };
        served.next = first.header.next_offset();
        served.aborted.retain(|aborted| aborted.first_offset <= first.header.last_offset());
        Some(bytes[..first.bytes.len() + piece].to_vec())
    });
}

/// Flips one bit in the first batch.
pub(super) fn corrupt(resource: &mut Resource) {
    let from = resource.offset.unwrap_or(0);
    reshape(resource, |_, bytes| {
        let position = weak_spot(&batches(bytes).next()?.ok()?, from);
        let mut changed = bytes.to_vec();
        changed[position] ^= 1;
        Some(changed)
    });
}

/// A value's last byte where there is one, so that a client that skips the checksum delivers wrong data.
fn weak_spot(batch: &Batch<'_>, from: i64) -> usize {
    let mut in_value = None;
    if !batch.header.is_compressed() {
        let _ = batch.for_each_record(|record| {
            if record.offset.0 < from {
                return;
            }
            let last_byte = record.value.and_then(<[u8]>::last);
            in_value = in_value.or_else(|| batch.bytes.element_offset(last_byte?));
        });
    }
    in_value.unwrap_or(match batch.body().len() {
        0 => MAX_TIMESTAMP_LOW_BYTE,
        body_bytes => batch.bytes.len() - body_bytes.div_ceil(2),
    })
}
