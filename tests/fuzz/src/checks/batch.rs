//! A batch that a producer may append reads back whole, and compaction keeps exactly the records that it is told to.
//! The input is one byte of choices and a batch, whose length and CRC are repaired.

use std::ops::ControlFlow;

use bytes::Bytes;
use lowmark_records::{
    AbortedTransaction, Batch, BatchBuilder, BatchError, BatchHeader, Codec, HEADER_BYTES, Header, KafkaOffset, Marker,
    Outcome, ProduceRules, Producer, Record, TimestampType, ValidBatch, marker_batch, read_fetched, retain_records,
    visit_fetched,
};

/// Keeps compression bombs, which have their own tests, from slowing the run.
const MAX_DECOMPRESSED_BYTES: usize = 256 << 10;
const PRODUCER: Producer = Producer { id: 7, epoch: 0 };
const START: KafkaOffset = KafkaOffset(0);

pub fn seeds() -> Vec<Vec<u8>> {
    let headers = [Header { key: "h".into(), value: Some("v".into()) }, Header::default()];
    let filled = |mut builder: BatchBuilder| {
        builder.push(1000, Some(b"key"), Some(&[b'v'; 40]), &headers);
        builder.push(900, Some(b"tombstone"), None, &[]);
        builder.push(1100, None, Some(b""), &[]);
        builder.finish()
    };
    let marker = marker_batch(PRODUCER, Marker { outcome: Outcome::Abort, coordinator_epoch: 0 }, 0);
    let plain = Codec::ALL.map(|codec| filled(BatchBuilder::new(codec)));
    let transactional = filled(BatchBuilder::new(Codec::None).producer(PRODUCER, 0).transactional());
    plain.iter().chain([&transactional, &stored(&marker)]).map(|batch| [&[0b0101_0000], &batch[..]].concat()).collect()
}

pub fn check(input: &[u8]) {
    let Some((&choices, sent)) = input.split_first() else { return };
    let rules = ProduceRules {
        max_decompressed_bytes: MAX_DECOMPRESSED_BYTES,
        require_keys: choices & 1 != 0,
        timestamp_type: if choices & 2 == 0 { TimestampType::CreateTime } else { TimestampType::LogAppendTime },
        now_ms: 5000,
        ..ProduceRules::default()
    };
    let sent = repaired(sent).unwrap_or_else(|| Bytes::copy_from_slice(sent));
    match ValidBatch::from_producer(&sent, &rules) {
        Ok(valid) => {
            let batch = stored(&valid);
            let records = check_accepted(&batch, &rules);
            // Like Kafka, the broker trusts the greatest timestamp of a producer that claims LogAppendTime.
            let stated = BatchHeader::parse(&sent).expect("an accepted batch has a header");
            let newest_ms = match stated.timestamp_type() {
                TimestampType::CreateTime => records.iter().map(|record| record.timestamp_ms).fold(-1, i64::max),
                TimestampType::LogAppendTime => stated.max_timestamp_ms.max(-1),
            };
            assert_eq!(newest_ms, valid.header().max_timestamp_ms);
            check_compaction(&batch, &records, choices >> 4, (choices & 4 != 0).then_some(9000));
        }
        Err(_) => check_fetched(&sent),
    }
}

fn repaired(sent: &[u8]) -> Option<Bytes> {
    let mut header = BatchHeader { size_bytes: sent.len(), ..BatchHeader::parse(sent).ok()? };
    let with = |header: BatchHeader| Bytes::from([&header.encode(), &sent[HEADER_BYTES..]].concat());
    if let Err(BatchError::BadChecksum { computed, .. }) = Batch::parse(&with(header)).ok()?.verify_checksum() {
        header.crc = computed;
    }
    Some(with(header))
}

fn stored(valid: &ValidBatch) -> Bytes {
    [&valid.header().encode(), &valid.body()[..]].concat().into()
}

fn check_accepted(batch: &Bytes, rules: &ProduceRules) -> Vec<Record> {
    let header = BatchHeader::parse(batch).expect("an accepted batch has a header");
    let (records, next) = read_fetched(batch, START, &[]).expect("an accepted batch can be read");
    assert_eq!(next.0, i64::from(header.record_count));
    assert!(records.iter().map(|record| record.offset.0).eq(0..next.0), "offsets have gaps");
    assert!(!rules.require_keys || records.iter().all(|record| record.key.is_some()));
    assert_eq!(read_fetched(batch, START + 1, &[]), Ok((records[1..].to_vec(), next)));

    let aborted = [AbortedTransaction { producer_id: header.producer_id, first_offset: START }];
    let committed = if header.is_transactional() { Vec::new() } else { records.clone() };
    assert_eq!(read_fetched(batch, START, &aborted), Ok((committed, next)));
    records
}

/// The low four bits of `pattern` say which of every four records stay.
fn check_compaction(batch: &Bytes, records: &[Record], pattern: u8, delete_horizon_ms: Option<i64>) {
    let stays = |offset: KafkaOffset| pattern >> (offset.0 % 4) & 1 == 1;
    let before = Batch::parse(batch).expect("an accepted batch is whole");
    let compacted = retain_records(&before, delete_horizon_ms, |record| stays(record.offset)).expect("it compacts");
    let kept: Vec<_> = records.iter().filter(|record| stays(record.offset)).cloned().collect();

    let after = BatchHeader::parse(&compacted).expect("a compacted batch has a header");
    assert_eq!((after.producer(), after.last_sequence()), (before.header.producer(), before.header.last_sequence()));
    assert_eq!(
        after.delete_horizon_ms().is_some(),
        !kept.is_empty() && { delete_horizon_ms.or(before.header.delete_horizon_ms()).is_some() }
    );
    assert_eq!(read_fetched(&compacted, START, &[]), Ok((kept, before.header.next_offset())));
}

/// Another broker may send anything: reading it must not panic, or go back before the offset asked for.
fn check_fetched(bytes: &[u8]) {
    let (from, mut shown) = (START + 1, 0);
    let aborted = [AbortedTransaction { producer_id: PRODUCER.id, first_offset: START + 2 }];
    let next = visit_fetched(bytes, from, &aborted, |record| {
        assert!(record.offset >= from);
        shown += 1 + record.headers().count();
        if shown < 100 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    assert!(next.ok().is_none_or(|next| next >= from));
}
