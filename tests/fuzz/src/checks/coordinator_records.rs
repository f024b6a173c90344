//! A record of `__consumer_offsets` or `__transaction_state` is read or refused, and one that was read is written back
//! as a record that reads the same. The input is a key's length in one byte, the key, and the value.

use lowmark_groups::{DecodeError, Record, TransactionRecord};

/// The key types of Kafka's layouts, and of lowmark's own.
const KEY_TYPES: [i16; 13] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 1000, 1001, 1002, 1003];
const NEWEST_VALUE_VERSION: u8 = 3;

/// Values of every type and version, in which each array has no element, or one in the old layout or the flexible one.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for key_type in KEY_TYPES {
        let key = [&key_type.to_be_bytes()[..], b"\0\x01g\0\x01m", &[0; 17]].concat();
        let mut readable = Vec::new();
        for version in 0..=NEWEST_VALUE_VERSION {
            for pattern in [[0, 0, 0, 0], [0, 0, 0, 1], [1, 1, 1, 1], [2, 2, 2, 2], [1, 0, 1, 0], [2, 0, 2, 0]] {
                let value = [vec![0, version], pattern.repeat(32)].concat();
                let is_read = round_trip(&key, &value, None);
                if is_read {
                    readable.push([&[key.len() as u8], &key[..], &value].concat());
                }
            }
        }
        assert!(!readable.is_empty(), "no seed of key type {key_type} is read");
        seeds.extend(readable);
    }
    seeds
}

type Decode<R> = fn(&[u8], Option<&[u8]>, Option<&[u8]>) -> Result<R, DecodeError>;

fn read_back<R>(stored: lowmark_records::Record, decode: Decode<R>) -> R {
    let key = stored.key.as_deref().unwrap_or_default();
    let header = stored.headers.first().and_then(|header| header.value.as_deref());
    decode(key, stored.value.as_deref(), header).expect("what was written is read")
}

/// Returns whether either coordinator reads the record.
fn round_trip(key: &[u8], value: &[u8], header: Option<&[u8]>) -> bool {
    let of_group = Record::decode(key, Some(value), header);
    if let Ok(record) = &of_group {
        assert_eq!(read_back(record.encode(), Record::decode).encode(), record.encode());
    }
    let of_transaction = TransactionRecord::decode(key, Some(value), header);
    if let Ok(record) = &of_transaction {
        assert_eq!(read_back(record.encode(), TransactionRecord::decode).encode(), record.encode());
    }
    of_group.is_ok() || of_transaction.is_ok()
}

pub fn check(input: &[u8]) {
    let Some((&key_bytes, rest)) = input.split_first() else { return };
    let Some((key, value)) = rest.split_at_checked(key_bytes.into()) else { return };
    round_trip(key, value, None);
    round_trip(key, value, Some(value));
}
