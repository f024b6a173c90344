//! The records of `__transaction_state`, in version 0 of Kafka's layout. The previous producer and the next producer id
//! go in the record's header.

use bytes::Bytes;
use lowmark_records::{Producer, Record as LogRecord};

use super::{Transaction, TransactionPartitions, TransactionState};
use crate::DecodeError;
use crate::record::{Decoded, Reader, Writer, log_record};

const VERSION: i16 = 0;

/// The whole state of one transactional id. `None` is a tombstone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionRecord {
    pub(super) id: String,
    pub(super) value: Option<Transaction>,
}

impl TransactionRecord {
    /// The record for the log.
    pub fn encode(&self) -> LogRecord {
        let key = Writer::plain(VERSION).string(&self.id).finish();
        log_record(key, self.value.as_ref().map(encode_value), self.value.as_ref().and_then(encode_header))
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(key: &[u8], value: Option<&[u8]>, header: Option<&[u8]>) -> Result<Self, DecodeError> {
        let mut key = Reader::plain(key);
        key.expect_version(VERSION)?;
        let mut value = value.map(decode_value).transpose()?;
        if let (Some(transaction), Some(header)) = (&mut value, header) {
            let mut reader = Reader::plain(header);
            reader.expect_version(VERSION)?;
            transaction.previous = Some(read_producer(&mut reader)?);
            transaction.next_producer_id = Some(reader.i64()?).filter(|id| *id >= 0);
        }
        Ok(Self { id: key.string()?, value })
    }
}

/// There is a next producer id only beside a previous producer.
fn encode_header(transaction: &Transaction) -> Option<Bytes> {
    let Producer { id, epoch } = transaction.previous?;
    Some(Writer::plain(VERSION).i64(id).i16(epoch).i64(transaction.next_producer_id.unwrap_or(-1)).finish())
}

fn encode_value(transaction: &Transaction) -> Bytes {
    let code = TransactionState::ALL.iter().take_while(|&&state| state != transaction.state).count();
    let mut writer = Writer::plain(VERSION);
    writer.i64(transaction.producer.id).i16(transaction.producer.epoch).i32(transaction.timeout_ms).i8(code as i8);
    if transaction.state == TransactionState::Empty {
        writer.i32(-1);
    } else {
        writer.array(&transaction.partitions, |writer, (topic, indexes)| {
            writer.string(topic).array(indexes.iter().copied(), Writer::i32)
        });
    }
    writer.i64(transaction.updated_ms).i64(transaction.started_ms.unwrap_or(-1)).finish()
}

fn decode_value(bytes: &[u8]) -> Decoded<Transaction> {
    let mut reader = Reader::plain(bytes);
    reader.expect_version(VERSION)?;
    let producer = read_producer(&mut reader)?;
    let timeout_ms = reader.i32()?;
    let state = *TransactionState::ALL.get(reader.i8()? as usize).ok_or(DecodeError::Malformed)?;
    let mut partitions = TransactionPartitions::new();
    for _ in 0..reader.i32()? {
        partitions.insert(reader.string()?, reader.array(Reader::i32)?);
    }
    let mut transaction =
        Transaction { state, partitions, ..Transaction::new(producer, None, timeout_ms, reader.i64()?) };
    transaction.started_ms = Some(reader.i64()?).filter(|ms| *ms >= 0);
    Ok(transaction)
}

fn read_producer(reader: &mut Reader) -> Decoded<Producer> {
    Ok(Producer { id: reader.i64()?, epoch: reader.i16()? })
}
