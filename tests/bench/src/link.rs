//! A blocking Kafka connection that replays prepared bytes, so that the client costs as little as it can.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    ApiVersionsRequest, CreateTopicsRequest, DeleteRecordsRequest, DeleteTopicsRequest, FetchRequest,
    ListOffsetsRequest, MetadataRequest, ProduceRequest, RequestHeader,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use lowmark_net::client::{ClientError, text};
use lowmark_records::{BatchBuilder, Codec, batches};

use crate::contender::keep_trying;

/// These versions, and the others below, are ones that every peer serves, and none is flexible.
const PRODUCE_VERSION: i16 = 7;
const FETCH_VERSION: i16 = 11;
const FETCH_BYTES: i32 = 1 << 20;
const CORRELATION_ID_BYTES: usize = 4;

pub struct Link {
    socket: TcpStream,
    buffer: Vec<u8>,
    /// The part of `buffer` that has been read from the socket and not yet handed out.
    unread: std::ops::Range<usize>,
}

pub fn now_ms() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}

/// Fails unless there is an error code, and it is 0.
pub fn check(code: impl Into<Option<i16>>) -> Result<()> {
    Ok(ClientError::check(code.into().context("the reply is empty")?, None)?)
}

/// One batch of `count` records, with keys drawn from `keys` if there are any.
pub fn batch(count: usize, value_bytes: usize, keys: Option<u32>) -> Bytes {
    let (mut builder, mut value) = (BatchBuilder::new(Codec::None), vec![0; value_bytes]);
    for _ in 0..count {
        fastrand::fill(&mut value);
        let key = keys.map(|keys| fastrand::u32(..keys).to_be_bytes());
        builder.push(now_ms(), key.as_ref().map(|key| &key[..]), Some(&value), &[]);
    }
    builder.finish()
}

fn frame<R: Request>(version: i16, request: &R) -> Result<Vec<u8>> {
    let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
    let mut bytes = vec![0; 4];
    header.with_client_id(Some("bench".into())).encode(&mut bytes, R::header_version(version))?;
    request.encode(&mut bytes, version)?;
    let size = bytes.len() as u32 - 4;
    bytes[..4].copy_from_slice(&size.to_be_bytes());
    Ok(bytes)
}

/// A produce request with acks=all, ready to be sent any number of times.
pub struct Prepared {
    pub frame: Vec<u8>,
    /// Where its reply has the partition's error code.
    error_at: usize,
}

impl Prepared {
    pub fn new(topic: &str, partition: i32, records: Bytes) -> Result<Self> {
        let data = PartitionProduceData::default().with_index(partition).with_records(Some(records));
        let data = TopicProduceData::default().with_name(text(topic)).with_partition_data(vec![data]);
        let request = ProduceRequest::default().with_acks(-1).with_timeout_ms(60_000).with_topic_data(vec![data]);
        // A count of topics, the name, a count of partitions, and the partition's index.
        Ok(Self { frame: frame(PRODUCE_VERSION, &request)?, error_at: 4 + 2 + topic.len() + 4 + 4 })
    }
}

impl Link {
    pub fn connect(address: SocketAddr) -> Result<Self> {
        let socket = TcpStream::connect(address)?;
        ensure!(socket.local_addr()? != address, "the connection reached itself");
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(Duration::from_secs(120)))?;
        Ok(Self { socket, buffer: vec![0; 4096], unread: 0..0 })
    }

    pub fn send(&mut self, frame: &[u8]) -> Result<()> {
        Ok(self.socket.write_all(frame)?)
    }

    fn fill(&mut self, count: usize) -> Result<()> {
        if self.unread.len() < count {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
            self.buffer.resize(self.buffer.len().max(count), 0);
        }
        while self.unread.len() < count {
            let read = self.socket.read(&mut self.buffer[self.unread.end..])?;
            ensure!(read > 0, "the broker closed the connection");
            self.unread.end += read;
        }
        Ok(())
    }

    /// The next reply, after its correlation id.
    pub fn receive(&mut self) -> Result<&[u8]> {
        self.fill(4)?;
        let size = 4 + u32::from_be_bytes(self.buffer[self.unread.start..][..4].try_into()?) as usize;
        self.fill(size)?;
        let start = self.unread.start;
        self.unread.start += size;
        self.buffer[start..start + size].get(4 + CORRELATION_ID_BYTES..).context("the reply is too short")
    }

    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response> {
        self.ask(version, request)?;
        self.reply::<R>(version)
    }

    /// Sends a request whose reply is to be read later.
    pub fn ask<R: Request>(&mut self, version: i16, request: &R) -> Result<()> {
        self.send(&frame(version, request)?)
    }

    pub fn reply<R: Request>(&mut self, version: i16) -> Result<R::Response> {
        // A flexible header ends in a count of tagged fields, which is 0.
        let header_rest = usize::from(R::Response::header_version(version) > 0);
        let mut body = self.receive()?.get(header_rest..).context("the reply is too short")?;
        R::Response::decode(&mut body, version)
    }

    fn acknowledgement(&mut self, request: &Prepared) -> Result<()> {
        let code =
            self.receive()?.get(request.error_at..).and_then(<[u8]>::first_chunk).context("the reply is too short")?;
        Ok(ClientError::check(i16::from_be_bytes(*code), None)?)
    }

    /// Sends `request` `count` times, with up to `in_flight` unanswered.
    pub fn produce(&mut self, request: &Prepared, count: usize, in_flight: usize) -> Result<()> {
        for sent in 0..count + in_flight {
            if sent >= in_flight {
                self.acknowledgement(request)?;
            }
            if sent < count {
                self.send(&request.frame)?;
            }
        }
        Ok(())
    }

    /// Sends `request` one at a time until `done`, and returns each round trip in microseconds.
    pub fn round_trips(&mut self, request: &Prepared, mut done: impl FnMut(usize) -> bool) -> Result<Vec<f64>> {
        let mut trips = Vec::new();
        while !done(trips.len()) {
            let began = Instant::now();
            self.produce(request, 1, 1)?;
            trips.push(began.elapsed().as_secs_f64() * 1e6);
        }
        Ok(trips)
    }

    /// Fetches up to `max_bytes` from `offset` of partition 0, and returns the batches as they came.
    pub fn fetch(&mut self, topic: &str, offset: i64, max_bytes: i32) -> Result<&[u8]> {
        let partition = FetchPartition::default().with_fetch_offset(offset).with_partition_max_bytes(max_bytes);
        let wanted = FetchTopic::default().with_topic(text(topic)).with_partitions(vec![partition]);
        self.send(&frame(
            FETCH_VERSION,
            &FetchRequest::default().with_max_bytes(max_bytes).with_topics(vec![wanted]),
        )?)?;
        // The envelope is stepped over by hand, since decoding would copy the records.
        let error_at = 4 + 2 + 4 + 4 + 2 + topic.len() + 4 + 4;
        let answer = self.receive()?.get(error_at..).context("the reply is too short")?;
        let (head, records) =
            answer.split_first_chunk::<{ 2 + 3 * 8 + 4 + 4 + 4 }>().context("the reply is too short")?;
        ClientError::check(i16::from_be_bytes([head[0], head[1]]), None)?;
        Ok(records)
    }

    /// Reads partition 0 up to `end`, handing each reply's batches to `visit`.
    pub fn drain(&mut self, topic: &str, end: i64, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut offset = 0;
        while offset < end {
            let records = self.fetch(topic, offset, FETCH_BYTES)?;
            offset = batches(records).last().context("a fetch below the end gave no batch")??.header.next_offset().0;
            visit(records)?;
        }
        Ok(())
    }

    /// Asks for the topic until its first partition has a leader, which creates it on a broker that auto-creates.
    pub fn await_topic(&mut self, topic: &str) -> Result<()> {
        let apis = self.call(0, &ApiVersionsRequest::default())?.api_keys;
        let newest = apis.iter().find(|api| api.api_key == MetadataRequest::KEY).context("it serves no Metadata")?;
        // kfake creates nothing below version 4, and an older mock does not serve that.
        let version = newest.max_version.min(4);
        let request = MetadataRequest::default()
            .with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(text(topic)))]));
        keep_trying(|| {
            let reply = self.call(version, &request)?;
            let led =
                reply.topics.iter().flat_map(|topic| &topic.partitions).any(|partition| partition.leader_id.0 >= 0);
            ensure!(led, "{topic} has no leader");
            Ok(())
        })
    }

    pub fn create_topic(&mut self, topic: &str, partitions: i32, configs: &[(&str, &str)]) -> Result<()> {
        let configs = configs
            .iter()
            .map(|(key, value)| CreatableTopicConfig::default().with_name(text(key)).with_value(Some(text(value))));
        let new =
            CreatableTopic::default().with_name(text(topic)).with_num_partitions(partitions).with_replication_factor(1);
        let request = CreateTopicsRequest::default()
            .with_timeout_ms(60_000)
            .with_topics(vec![new.with_configs(configs.collect())]);
        self.call(4, &request)?.topics.iter().try_for_each(|topic| ClientError::check(topic.error_code, None))?;
        // A broker may announce a partition before it serves it.
        keep_trying(|| self.offset_at(topic, partitions - 1, -1).and(self.offset_at(topic, 0, -1))).map(drop)
    }

    pub fn delete_topic(&mut self, topic: &str) -> Result<()> {
        let reply =
            self.call(3, &DeleteTopicsRequest::default().with_timeout_ms(60_000).with_topic_names(vec![text(topic)]))?;
        Ok(reply.responses.iter().try_for_each(|topic| ClientError::check(topic.error_code, None))?)
    }

    pub fn offset_at(&mut self, topic: &str, partition: i32, timestamp: i64) -> Result<i64> {
        let partition = ListOffsetsPartition::default().with_partition_index(partition).with_timestamp(timestamp);
        let asked = ListOffsetsTopic::default().with_name(text(topic)).with_partitions(vec![partition]);
        let reply =
            self.call(2, &ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![asked]))?;
        let found = reply.topics.iter().flat_map(|topic| &topic.partitions).next().context("the reply is empty")?;
        ClientError::check(found.error_code, None)?;
        Ok(found.offset)
    }

    pub fn delete_records(&mut self, topic: &str, before: i64) -> Result<()> {
        let asked = DeleteRecordsTopic::default().with_name(text(topic));
        let asked = asked.with_partitions(vec![DeleteRecordsPartition::default().with_offset(before)]);
        let reply = self.call(1, &DeleteRecordsRequest::default().with_timeout_ms(60_000).with_topics(vec![asked]))?;
        let mut results = reply.topics.iter().flat_map(|topic| &topic.partitions);
        Ok(results.try_for_each(|partition| ClientError::check(partition.error_code, None))?)
    }
}
