//! The records of `__transaction_state`, in version 0 of Kafka's own layout.

use bytes::{Buf, BufMut, Bytes};
use lowmark_records::Producer;

use super::state::{Partitions, Phase, Transaction};

const VERSION: i16 = 0;
/// A string's length is an `i16`.
pub(super) const MAX_ID_BYTES: usize = i16::MAX as usize;

fn put_string(out: &mut Vec<u8>, text: &str) {
    out.put_i16(text.len() as i16);
    out.put_slice(text.as_bytes());
}

fn take_string(input: &mut &[u8]) -> Option<String> {
    let length = usize::try_from(input.try_get_i16().ok()?).ok()?;
    String::from_utf8(input.split_off(..length)?.to_vec()).ok()
}

fn take_version(input: &mut &[u8]) -> Option<()> {
    (input.try_get_i16().ok()? == VERSION).then_some(())
}

pub(super) fn encode_key(id: &str) -> Bytes {
    let mut out = VERSION.to_be_bytes().to_vec();
    put_string(&mut out, id);
    out.into()
}

pub(super) fn decode_key(mut input: &[u8]) -> Option<String> {
    take_version(&mut input)?;
    take_string(&mut input)
}

pub(super) fn encode_value(transaction: &Transaction) -> Bytes {
    let mut out = VERSION.to_be_bytes().to_vec();
    out.put_i64(transaction.producer.id);
    out.put_i16(transaction.producer.epoch);
    out.put_i32(transaction.timeout_ms);
    out.put_i8(Phase::ALL.iter().take_while(|&&phase| phase != transaction.phase).count() as i8);
    out.put_i32(if transaction.phase == Phase::Empty { -1 } else { transaction.partitions.len() as i32 });
    for (topic, indexes) in &transaction.partitions {
        put_string(&mut out, topic);
        out.put_i32(indexes.len() as i32);
        indexes.iter().for_each(|&index| out.put_i32(index));
    }
    out.put_i64(transaction.updated_ms);
    out.put_i64(transaction.started_ms.unwrap_or(-1));
    out.into()
}

pub(super) fn decode_value(mut input: &[u8]) -> Option<Transaction> {
    take_version(&mut input)?;
    let producer = Producer { id: input.try_get_i64().ok()?, epoch: input.try_get_i16().ok()? };
    let timeout_ms = input.try_get_i32().ok()?;
    let phase = *Phase::ALL.get(usize::from(input.try_get_u8().ok()?))?;
    let mut partitions = Partitions::new();
    for _ in 0..input.try_get_i32().ok()? {
        let indexes = partitions.entry(take_string(&mut input)?).or_default();
        for _ in 0..input.try_get_i32().ok()? {
            indexes.insert(input.try_get_i32().ok()?);
        }
    }
    let (updated_ms, started_ms) = (input.try_get_i64().ok()?, input.try_get_i64().ok()?);
    let started_ms = (started_ms >= 0).then_some(started_ms);
    Some(Transaction { producer, previous: None, timeout_ms, phase, partitions, updated_ms, started_ms })
}
