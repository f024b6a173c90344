//! The log over `lowmark.v1.Log`.

use std::sync::OnceLock;

use lowmark_net::REGISTRY_CLIENT_ID;
use lowmark_net::http::{GrpcChannel, grpc_channel};
use lowmark_net::security::ClientSecurity;
use lowmark_proto::grpc::log_client::LogClient;
use lowmark_proto::grpc::{
    ConsumeRequest, ConsumeResponse, CreateTopicRequest, DeleteRecordsRequest, GetOffsetsRequest, GetOffsetsResponse,
    OutOfRange, ProduceRequest, Record,
};
use tonic::metadata::MetadataValue;
use tonic::{Code, Request, Status};

use super::{Bounds, Call, Entry, LogError, LogTransport, PAGE_BYTES, Page, Stored, TopicFacts};

/// The largest reply that is read. A reply holds at least one record, however large.
const MAX_REPLY_BYTES: usize = 256 << 20;

pub(super) struct RpcLog {
    address: String,
    security: ClientSecurity,
    channel: OnceLock<Result<GrpcChannel, String>>,
}

impl RpcLog {
    pub fn new(address: String, security: ClientSecurity) -> Self {
        Self { address, security, channel: OnceLock::new() }
    }

    fn client(&self) -> Result<LogClient<GrpcChannel>, LogError> {
        let connect = || grpc_channel(&self.address, &self.security).map_err(|error| error.to_string());
        let channel = self.channel.get_or_init(connect).clone().map_err(LogError::Failed)?;
        Ok(LogClient::new(channel).max_decoding_message_size(MAX_REPLY_BYTES))
    }

    async fn consume(
        &self,
        topic: &str,
        offset: i64,
        max_bytes: i32,
    ) -> Result<Result<ConsumeResponse, Status>, LogError> {
        let wanted =
            ConsumeRequest { topic: topic.into(), offset, max_bytes, read_committed: true, ..Default::default() };
        Ok(self.client()?.consume(request(wanted)).await.map(tonic::Response::into_inner))
    }

    async fn get_offsets(&self, topic: &str) -> Result<GetOffsetsResponse, LogError> {
        let reply = self.client()?.get_offsets(request(GetOffsetsRequest { topic: topic.into(), partition: 0 })).await;
        Ok(reply.map_err(|status| self.failure(&status))?.into_inner())
    }

    /// For a peer that does not report the start: the lowest offset that can be read. Its refusal may name that.
    async fn probe_start(&self, topic: &str, end: i64) -> Result<i64, LogError> {
        let (mut lowest_possible, mut readable, mut probe) = (0, end, 0);
        while lowest_possible < readable {
            match self.consume(topic, probe, 1).await? {
                Ok(_) => readable = probe,
                Err(status) if status.code() == Code::OutOfRange => match OutOfRange::from_status(&status) {
                    Some(range) => return Ok(range.start.0),
                    None => lowest_possible = probe + 1,
                },
                Err(status) => return Err(self.failure(&status)),
            }
            probe = lowest_possible.midpoint(readable);
        }
        Ok(readable)
    }

    fn failure(&self, status: &Status) -> LogError {
        let text = format!("{} ({:?} from {})", status.message(), status.code(), self.address);
        // A status with a source was made on this side, from a broken connection.
        let connection_broke = std::error::Error::source(status).is_some();
        match status.code() {
            Code::OutOfRange => LogError::OutOfRange,
            Code::NotFound => LogError::UnknownTopic,
            Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled => LogError::Transient(text),
            _ if connection_broke => LogError::Transient(text),
            _ => LogError::Failed(text),
        }
    }
}

fn request<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("client-id", MetadataValue::from_static(REGISTRY_CLIENT_ID));
    request
}

impl LogTransport for RpcLog {
    fn create_topic<'a>(&'a self, topic: &'a str) -> Call<'a, ()> {
        Box::pin(async move {
            let configs = [("cleanup.policy".into(), "compact".into())].into();
            let wanted = CreateTopicRequest { topic: topic.into(), partitions: 1, configs };
            match self.client()?.create_topic(request(wanted)).await {
                Err(status) if status.code() != Code::AlreadyExists => Err(self.failure(&status)),
                _ => Ok(()),
            }
        })
    }

    fn bounds<'a>(&'a self, topic: &'a str) -> Call<'a, Bounds> {
        Box::pin(async move {
            let reply = self.get_offsets(topic).await?;
            let start = match reply.start_offset {
                Some(start) => start,
                None => self.probe_start(topic, reply.high_watermark).await?,
            };
            Ok(Bounds { start, end: reply.high_watermark.max(start) })
        })
    }

    fn describe<'a>(&'a self, topic: &'a str) -> Call<'a, TopicFacts> {
        Box::pin(async move {
            let GetOffsetsResponse { cluster_id, partitions, expires, .. } = self.get_offsets(topic).await?;
            Ok(TopicFacts { cluster_id, partitions: partitions as usize, expires })
        })
    }

    fn read<'a>(&'a self, topic: &'a str, offset: i64) -> Call<'a, Page> {
        Box::pin(async move {
            let reply = self.consume(topic, offset, PAGE_BYTES).await?.map_err(|status| self.failure(&status))?;
            let stored = |Record { offset, timestamp_ms, key, value, .. }| Stored { offset, timestamp_ms, key, value };
            Ok(Page {
                records: reply.records.into_iter().map(stored).collect(),
                next_offset: reply.next_offset,
                bounds: Bounds { start: reply.start_offset.unwrap_or(0), end: reply.high_watermark },
            })
        })
    }

    fn append<'a>(&'a self, topic: &'a str, entries: &'a [Entry], expected: Option<i64>) -> Call<'a, bool> {
        Box::pin(async move {
            let record = |Entry { key, value }| Record { key: Some(key), value, ..Record::default() };
            let records = entries.iter().cloned().map(record).collect();
            let wanted = ProduceRequest { topic: topic.into(), partition: 0, records, expected_offset: expected };
            match self.client()?.produce(request(wanted)).await {
                Ok(reply) => Ok(expected.is_none_or(|expected| expected == reply.get_ref().base_offset)),
                Err(status) if status.code() == Code::Aborted && expected.is_some() => Ok(false),
                Err(status) if is_too_large(&status) => Err(LogError::TooLarge),
                Err(status) => Err(self.failure(&status)),
            }
        })
    }

    fn truncate<'a>(&'a self, topic: &'a str, before: i64) -> Call<'a, ()> {
        Box::pin(async move {
            let wanted = DeleteRecordsRequest { topic: topic.into(), partition: 0, before_offset: before, force: true };
            self.client()?.delete_records(request(wanted)).await.map(drop).map_err(|status| self.failure(&status))
        })
    }
}

/// tonic refuses a message beyond its own limit with `OUT_OF_RANGE`, which has no other meaning for an append.
fn is_too_large(status: &Status) -> bool {
    matches!(status.code(), Code::ResourceExhausted | Code::OutOfRange) && std::error::Error::source(status).is_none()
}
