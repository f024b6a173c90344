//! Order, framing and bad input on one Kafka connection.

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse, RequestHeader};
use kafka_protocol::protocol::{Decodable, Encodable};
use lowmark::Broker;
use lowmark_records::{BatchBuilder, Codec, KafkaOffset};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

const PRODUCE_VERSION: i16 = 7;

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

fn request_frame(key: i16, version: i16, correlation_id: i32, body: &[u8]) -> Vec<u8> {
    let header = RequestHeader::default().with_request_api_key(key).with_request_api_version(version);
    let mut bytes = Vec::new();
    header.with_correlation_id(correlation_id).encode(&mut bytes, 1).unwrap();
    bytes.put_slice(body);
    framed(&bytes)
}

fn produce_frame(correlation_id: i32, request: &ProduceRequest) -> Vec<u8> {
    let mut body = Vec::new();
    request.encode(&mut body, PRODUCE_VERSION).unwrap();
    request_frame(0, PRODUCE_VERSION, correlation_id, &body)
}

/// A batch of one record whose key is `number`.
fn numbered(number: i32, value_bytes: usize) -> ProduceRequest {
    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(now_ms(), Some(&number.to_be_bytes()), Some(&vec![7; value_bytes]), &[]);
    produce_request("t", builder.finish())
}

/// The correlation id and base offset of the next reply.
async fn produced(socket: &mut (impl AsyncReadExt + Unpin)) -> (i32, i64) {
    let mut frame = vec![0; socket.read_u32().await.unwrap() as usize - 4];
    let correlation_id = socket.read_i32().await.unwrap();
    socket.read_exact(&mut frame).await.unwrap();
    let reply = ProduceResponse::decode(&mut Bytes::from(frame), PRODUCE_VERSION).unwrap();
    (correlation_id, reply.responses[0].partition_responses[0].base_offset)
}

async fn pipeline(broker: &Broker, value_bytes: &[usize]) {
    let (reader, mut writer) = TcpStream::connect(broker.kafka_addr()).await.unwrap().into_split();
    let frames: Vec<u8> = (0..).zip(value_bytes).flat_map(|(n, &size)| produce_frame(n, &numbered(n, size))).collect();
    let replies = async {
        let mut reader = tokio::io::BufReader::new(reader);
        for number in 0..value_bytes.len() as i32 {
            assert_eq!(produced(&mut reader).await, (number, number.into()));
        }
    };
    tokio::join!(replies, writer.write_all(&frames)).1.unwrap();

    let (client, mut next) = (client(broker), KafkaOffset(0));
    while next.0 < value_bytes.len() as i64 {
        let records;
        (records, next) = client.fetch("t", 0, next, Default::default()).await.unwrap().records().unwrap();
        for record in records {
            assert_eq!(record.key.unwrap(), (record.offset.0 as i32).to_be_bytes()[..]);
            assert_eq!(record.value.unwrap().len(), value_bytes[record.offset.0 as usize]);
        }
    }
}

#[tokio::test]
async fn five_thousand_pipelined_requests_land_in_order_while_waiting_for_the_disk() {
    let broker = Broker::builder().topic("t", 1).set("fsync", "always").start().unwrap();
    pipeline(&broker, &(0..5000).map(|number| number % 7 * 500).collect::<Vec<_>>()).await;
}

#[tokio::test]
async fn pipelined_frames_of_any_size_arrive_whole() {
    let broker = Broker::builder().topic("t", 1).set("message.max.bytes", 20 << 20).start().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let sizes = (0..120).map(|_| {
        let bits = random.u32(1..22);
        random.usize(..1 << bits)
    });
    pipeline(&broker, &sizes.chain([6 << 20, 1, 5 << 20]).collect::<Vec<_>>()).await;
}

#[tokio::test]
async fn a_request_sees_the_unacknowledged_produce_before_it() {
    let broker = Broker::builder().topic("t", 1).set("fsync", "always").start().unwrap();
    let mut link = connect(&broker).await;
    link.send(PRODUCE_VERSION, &produce_request("t", batch(3)).with_acks(0)).await.unwrap();
    assert_eq!(spans(&fetch(&mut link, &fetch_request("t", 0)).await), [(0, 2)]);
}

#[tokio::test]
async fn a_bad_request_closes_only_its_own_connection_after_the_replies_owed() {
    let broker = Broker::builder().topic("t", 1).set("fsync", "always").start().unwrap();
    let mut bystander = connect(&broker).await;
    let bad_requests = [
        ("a false array count", request_frame(3, 1, 1, &i32::MAX.to_be_bytes())),
        ("an unknown API", request_frame(999, 0, 1, &[])),
        ("Produce v2, which is listed but refused", request_frame(0, 2, 1, &[])),
        ("a cut-off body", request_frame(1, 11, 1, &[0, 0])),
        ("a frame too short for a header", framed(&[0])),
        ("a huge frame", i32::MAX.to_be_bytes().to_vec()),
        ("a negative size", vec![0xff; 4]),
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n".to_vec()),
        ("a failed produce with acks=0", produce_frame(1, &produce_request("absent", batch(1)).with_acks(0))),
    ];
    for (number, (what, bad)) in (0..).zip(bad_requests) {
        let mut socket = TcpStream::connect(broker.kafka_addr()).await.unwrap();
        socket.write_all(&[produce_frame(0, &numbered(0, 1)), bad].concat()).await.unwrap();
        assert_eq!(produced(&mut socket).await, (0, number), "{what}");
        assert_eq!(socket.read(&mut [0]).await.unwrap_or(0), 0, "{what}");
        assert_eq!(fetch(&mut bystander, &fetch_request("t", 0)).await.high_watermark, number + 1);
    }
}

#[tokio::test]
async fn an_idle_connection_is_closed() {
    let broker = Broker::builder().set("connections.max.idle.ms", 1).start().unwrap();
    let mut socket = TcpStream::connect(broker.kafka_addr()).await.unwrap();
    assert_eq!(socket.read(&mut [0]).await.unwrap(), 0);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn records_that_have_left_the_page_cache_arrive_whole_through_a_full_socket() {
    let folder = tempfile::tempdir().unwrap();
    let broker = Broker::builder().data_dir(folder.path()).topic("t", 1).start().unwrap();
    let mut link = connect(&broker).await;
    for number in 0..48 {
        link.call_at(9, &numbered(number, 250_000)).await.unwrap();
    }
    let mut request = fetch_request("t", 0).with_max_bytes(i32::MAX);
    request.topics[0].partitions[0].partition_max_bytes = i32::MAX;
    let cached = fetch(&mut link, &request).await;
    assert_eq!(spans(&cached).len(), 48);

    // The kernel keeps the pages that a socket still refers to.
    drop(link);
    broker.restart().unwrap();
    for partition in lowmark_cluster::stored_partitions(folder.path()).unwrap() {
        for file in std::fs::read_dir(partition.folder).unwrap() {
            let file = std::fs::File::open(file.unwrap().path()).unwrap();
            rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
        }
    }
    assert!(fetch(&mut connect(&broker).await, &request).await.records == cached.records);
}
