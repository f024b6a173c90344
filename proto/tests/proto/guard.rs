use std::fmt::Debug;

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ApiKey, FetchRequest, JoinGroupRequest, MetadataRequest, ProduceRequest};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};
use lowmark_proto::guard::{MAX_ARRAY_ELEMENTS, WireError, decode_header, decode_request};

use crate::memory::peak_of;

const MIB: usize = 1 << 20;

fn encode(message: &impl Encodable, version: i16) -> Bytes {
    let mut bytes = BytesMut::new();
    message.encode(&mut bytes, version).unwrap();
    bytes.freeze()
}

fn assert_survives<M: Encodable + Decodable + PartialEq + Debug>(message: &M, version: i16) {
    let mut bytes = encode(message, version);
    assert!(decode_request::<M>(&mut bytes, version).unwrap() == *message, "version {version}");
    assert!(bytes.is_empty());
}

fn produce(record_sizes: &[usize], timeout_ms: i32) -> ProduceRequest {
    let partition = |&size| PartitionProduceData::default().with_records(Some(vec![0xff; size].into()));
    let topic = TopicProduceData::default().with_partition_data(record_sizes.iter().map(partition).collect());
    ProduceRequest::default()
        .with_timeout_ms(timeout_ms)
        .with_topic_data(vec![topic.with_name(StrBytes::from_static_str("t").into())])
}

fn fetch(partitions: i32) -> FetchRequest {
    let partition = |index| FetchPartition::default().with_partition(index).with_partition_max_bytes(1 << 20);
    let topic = FetchTopic::default()
        .with_topic(StrBytes::from_static_str("t").into())
        .with_partitions((0..partitions).map(partition).collect());
    FetchRequest::default().with_max_bytes(i32::MAX).with_topics(vec![topic])
}

#[test]
fn a_false_count_is_refused_without_reserving_for_it() {
    let classic = (1, i32::MAX.to_be_bytes().to_vec());
    let compact = (9, vec![0xff, 0xff, 0xff, 0xff, 0x07, 1, 0]);
    for (version, body) in [classic, compact] {
        let (outcome, peak) = peak_of(|| decode_request::<MetadataRequest>(&mut body.into(), version));
        assert_eq!(outcome.unwrap_err(), WireError::LengthTooLarge(i32::MAX as u64));
        assert!(peak < MIB, "{peak} bytes");
    }
}

#[test]
fn a_real_array_is_accepted_up_to_the_limit_and_no_further() {
    for (count, is_accepted) in [(MAX_ARRAY_ELEMENTS, true), (MAX_ARRAY_ELEMENTS + 1, false), (5_000_000, false)] {
        let mut body = (count as i32).to_be_bytes().to_vec();
        body.put_bytes(0, 2 * count);
        let (outcome, peak) = peak_of(|| decode_request::<MetadataRequest>(&mut body.into(), 1).map(drop));
        assert_eq!(outcome, if is_accepted { Ok(()) } else { Err(WireError::LengthTooLarge(count as u64)) });
        assert!(peak < 32 * MIB, "{peak} bytes for {count} topics");
    }
}

#[test]
fn many_small_arrays_and_tags_cannot_add_up_to_a_large_message() {
    let tagged = MetadataRequestTopic::default().with_unknown_tagged_field(9, Bytes::new());
    let mut body = encode(&MetadataRequest::default().with_topics(Some(vec![tagged; 100_000])), 9);
    let (outcome, peak) = peak_of(|| decode_request::<MetadataRequest>(&mut body, 9).map(drop));
    assert_eq!(outcome, Err(WireError::TooManyFields));
    assert!(peak < 64 * MIB, "{peak} bytes");
}

#[test]
fn large_numbers_that_are_not_counts_come_through_exactly() {
    for version in [3, 9] {
        for timeout_ms in [30_000, 300_000, i32::MAX] {
            assert_survives(&produce(&[300_000, 0, 126, 127, MIB], timeout_ms), version);
        }
    }
    assert_survives(&fetch(110_000), 12);
    for (tag, size) in [(10_000, 0), (i32::MAX, 0), (i32::MAX, 127), (1 << 20, 200), (7, 300_000)] {
        assert_survives(&produce(&[5], 1).with_unknown_tagged_field(tag, vec![1; size].into()), 9);
    }
}

#[test]
fn record_bytes_are_shared_with_the_frame() {
    let frame = encode(&produce(&[MIB], 30_000), 9);
    let request: ProduceRequest = decode_request(&mut frame.clone(), 9).unwrap();
    let records = request.topic_data[0].partition_data[0].records.as_ref().unwrap();
    assert!(frame.as_ptr_range().contains(&records.as_ptr()));
}

#[test]
fn a_header_is_read_at_any_version_and_refused_when_short_or_unknown() {
    let future_api_versions = b"\0\x12\x7f\xff\x7f\0\0\x01\0\x02me\0rest";
    let mut frame = Bytes::from_static(future_api_versions);
    let (api, header) = decode_header(&mut frame).unwrap();
    assert_eq!((api, header.request_api_version, header.correlation_id), (ApiKey::ApiVersions, i16::MAX, 0x7f00_0001));
    assert_eq!(frame, "rest");
    for length in 0..13 {
        assert!(decode_header(&mut Bytes::from_static(&future_api_versions[..length])).is_err());
    }
    assert_eq!(decode_header(&mut vec![0x70; 10].into()).unwrap_err(), WireError::UnknownApiKey(0x7070));
}

/// Damages `message` at random. Whatever the guard then accepts must be what an unguarded decoder reads.
fn damage<M: Encodable + Decodable + PartialEq + Debug>(rng: &mut fastrand::Rng, message: &M, version: i16) {
    let (sound, mut accepted) = (encode(message, version), 0);
    for _ in 0..3000 {
        let mut bytes = sound.to_vec();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..bytes.len().min(100));
            let noise: Vec<u8> =
                (0..rng.usize(1..6)).map(|_| [0, 1, 4, 0x7f, 0x80, 0xff, rng.u8(..)][rng.usize(..7)]).collect();
            bytes.splice(at..(at + rng.usize(..=noise.len())).min(bytes.len()), noise);
        }
        let bytes = Bytes::from(bytes);
        let (outcome, peak) = peak_of(|| decode_request::<M>(&mut bytes.clone(), version));
        assert!(peak < 80 * MIB, "{peak} bytes for {:?}", bytes.slice(..bytes.len().min(100)));
        if let Ok(guarded) = outcome {
            assert!(guarded == M::decode(&mut bytes.clone(), version).unwrap());
            accepted += 1;
        }
    }
    assert!((1..3000).contains(&accepted), "{accepted} accepted");
}

#[test]
fn damaged_requests_never_reserve_much_and_never_decode_differently() {
    let seed = std::env::var("LOWMARK_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("LOWMARK_SEED={seed}");
    let rng = &mut fastrand::Rng::with_seed(seed);
    let protocols = vec![
        JoinGroupRequestProtocol::default()
            .with_name(StrBytes::from_static_str("range"))
            .with_metadata("abc".into());
        2
    ];
    let topics = vec![MetadataRequestTopic::default().with_name(Some(StrBytes::from_static_str("topic").into())); 3];
    for flexible in [false, true] {
        let version = |classic, compact| if flexible { compact } else { classic };
        damage(rng, &produce(&[9, 300_000], 280_000), version(3, 9));
        damage(rng, &fetch(2), version(11, 12));
        damage(rng, &JoinGroupRequest::default().with_protocols(protocols.clone()), version(5, 9));
        damage(rng, &MetadataRequest::default().with_topics(Some(topics.clone())), version(8, 12));
    }
}
