use bytes::Bytes;
use lowmark_records::*;

const TIMES: [i64; 3] = [1000, 3000, 2000];

fn sample(codec: Codec) -> Bytes {
    let mut builder = BatchBuilder::new(codec).producer(Producer { id: 7, epoch: 1 }, 5);
    let repeated = [Header { key: "h".into(), value: None }, Header { key: "h".into(), value: Some("v".into()) }];
    builder.push(TIMES[0], Some(b"a"), Some(&[1; 200_000]), &repeated);
    builder.push(TIMES[1], Some(b"b"), None, &[]);
    builder.push(TIMES[2], None, Some(b""), &[]);
    builder.finish()
}

fn records(bytes: &Bytes) -> Vec<Record> {
    let mut records = Vec::new();
    Batch::parse(bytes).unwrap().for_each_record(|record| records.push(record.to_record(bytes))).unwrap();
    records
}

/// The batch with another header or body, and a CRC that matches.
fn forge(bytes: &[u8], body: Option<&[u8]>, edit: impl FnOnce(&mut BatchHeader)) -> Bytes {
    let batch = Batch::parse(bytes).unwrap();
    let (mut header, body) = (batch.header, body.unwrap_or(batch.body()));
    edit(&mut header);
    header.size_bytes = HEADER_BYTES + body.len();
    header.crc = crc_fast::crc32_iscsi(&[&header.encode()[21..], body].concat());
    [&header.encode(), body].concat().into()
}

fn validate(bytes: &Bytes) -> Result<ValidBatch, BatchError> {
    ValidBatch::from_producer(bytes, &ProduceRules::default())
}

#[test]
fn every_codec_gives_back_the_same_records_and_is_stored_untouched() {
    let plain = records(&sample(Codec::None));
    assert_eq!(plain.iter().map(|record| record.timestamp_ms).collect::<Vec<_>>(), TIMES);
    assert_eq!((plain[0].headers.len(), &plain[1].value, &plain[2].value), (2, &None, &Some(Bytes::new())));
    for codec in Codec::ALL {
        let bytes = sample(codec);
        assert_eq!(records(&bytes), plain, "{codec}");
        let valid = validate(&bytes).unwrap();
        assert_eq!([&valid.header().encode()[..], valid.body()].concat(), bytes, "{codec}");
    }
}

#[test]
fn snappy_is_read_as_one_raw_block_too() {
    let plain = sample(Codec::None);
    let raw = snap::raw::Encoder::new().compress_vec(&plain[HEADER_BYTES..]).unwrap();
    assert_eq!(records(&forge(&plain, Some(&raw), |header| header.attributes = Codec::Snappy as i16)), records(&plain));
}

#[test]
fn a_false_record_count_is_refused_under_every_codec() {
    for (codec, count) in Codec::ALL.into_iter().flat_map(|codec| [2, 4, i32::MAX].map(|count| (codec, count))) {
        let forged =
            forge(&sample(codec), None, |header| (header.record_count, header.last_offset_delta) = (count, count - 1));
        assert!(matches!(validate(&forged), Err(BatchError::InvalidRecord { .. })), "{codec} {count}");
    }
}

#[test]
fn offset_deltas_must_count_up_from_zero() {
    let thinned =
        retain_records(&Batch::parse(&sample(Codec::None)).unwrap(), None, |record| record.offset.0 != 1).unwrap();
    let forged = forge(&thinned, None, |header| header.last_offset_delta = 1);
    assert!(matches!(validate(&forged), Err(BatchError::InvalidRecord { index: 1, .. })));
}

#[test]
fn a_compression_bomb_is_refused() {
    let mut builder = BatchBuilder::new(Codec::Zstd);
    builder.push(0, None, Some(&vec![0; MAX_DECOMPRESSED_BYTES]), &[]);
    assert!(matches!(validate(&builder.finish()), Err(BatchError::DecompressesTooLarge { .. })));

    let claims_four_gigabytes = [0xff, 0xff, 0xff, 0xff, 0x0f, 0];
    let forged = forge(&sample(Codec::Snappy), Some(&claims_four_gigabytes), |_| {});
    assert!(matches!(validate(&forged), Err(BatchError::BadCompression { .. })));
}

#[test]
fn a_wrong_greatest_timestamp_is_corrected_and_append_time_is_stamped() {
    let reread = |valid: ValidBatch| {
        let bytes = Bytes::from([&valid.header().encode()[..], valid.body()].concat());
        Batch::parse(&bytes).unwrap().verify_checksum().unwrap();
        (valid.header().max_timestamp_ms, records(&bytes)[0].timestamp_ms)
    };
    let forged = forge(&sample(Codec::Gzip), None, |header| header.max_timestamp_ms = 1);
    assert_eq!(reread(validate(&forged).unwrap()), (3000, 1000));
    let rules = ProduceRules { timestamp_type: TimestampType::LogAppendTime, now_ms: 9000, ..ProduceRules::default() };
    assert_eq!(reread(ValidBatch::from_producer(&forged, &rules).unwrap()), (9000, 9000));
}

#[test]
fn a_producer_that_claims_append_time_is_treated_as_kafka_treats_it() {
    const APPEND_TIME_BIT: i16 = 1 << 3;
    let claim = |stated_ms, timestamp_type| {
        let forged = forge(&sample(Codec::Lz4), None, |header| {
            header.attributes |= APPEND_TIME_BIT;
            header.max_timestamp_ms = stated_ms;
        });
        let valid = ValidBatch::from_producer(&forged, &ProduceRules { timestamp_type, ..ProduceRules::default() });
        valid.map(|valid| (valid.header().timestamp_type(), valid.header().max_timestamp_ms))
    };
    assert_eq!(claim(5000, TimestampType::CreateTime), Ok((TimestampType::CreateTime, 5000)));
    assert_eq!(claim(-1, TimestampType::CreateTime), Err(BatchError::ProducerSetAppendTime));
    assert_eq!(claim(5000, TimestampType::LogAppendTime), Err(BatchError::ProducerSetAppendTime));
}

#[test]
fn compaction_keeps_the_span_and_the_producer_of_a_short_or_empty_batch() {
    for codec in Codec::ALL {
        let bytes = sample(codec);
        let batch = Batch::parse(&bytes).unwrap();
        let short = retain_records(&batch, Some(99_000), |record| record.offset.0 == 1).unwrap();
        assert_eq!(records(&short), records(&bytes)[1..2]);
        assert_eq!(Batch::parse(&short).unwrap().header.delete_horizon_ms(), Some(99_000));
        for left in [short, retain_records(&batch, None, |_| false).unwrap()] {
            let left = Batch::parse(&left).unwrap();
            left.verify_checksum().unwrap();
            let header = left.header;
            assert_eq!(
                (header.last_offset().0, header.producer(), header.last_sequence()),
                (2, batch.header.producer(), 7)
            );
        }
    }
}

#[test]
fn a_marker_reads_back() {
    let marker = Marker { outcome: Outcome::Commit, coordinator_epoch: 3 };
    let valid = marker_batch(Producer { id: 1, epoch: 0 }, marker, 5);
    let bytes = Bytes::from([&valid.header().encode()[..], valid.body()].concat());
    assert_eq!(Batch::parse(&bytes).unwrap().marker(), Ok(Some(marker)));
    assert!(matches!(validate(&bytes), Err(BatchError::InvalidBatch(_))), "clients may not write one");
}
