//! The log over the Kafka protocol, on any cluster.

use std::time::SystemTime;

use kafka_protocol::ResponseError;
use lowmark_net::REGISTRY_CLIENT_ID;
use lowmark_net::client::{Client, ClientError, ClientOptions, FetchOptions, NewTopic, OffsetSpec};
use lowmark_net::security::ClientSecurity;
use lowmark_records::{BatchBuilder, Codec, KafkaOffset, Record};

use super::{Backoff, Bounds, CALL_TIMEOUT, Call, Entry, LogError, LogTransport, PAGE_BYTES, Page, Stored, TopicFacts};

const POLICY: &str = "cleanup.policy";
const RETENTION: [&str; 2] = ["retention.ms", "retention.bytes"];
/// How many replicas a new topic gets, if the cluster has as many brokers.
const REPLICAS: usize = 3;

pub(super) struct KafkaLog(Client);

impl KafkaLog {
    pub fn new(bootstrap: &str, security: ClientSecurity) -> Self {
        // A batch that the client resent by itself would repeat its keys, and compaction would keep the void copy.
        let options =
            ClientOptions { client_id: REGISTRY_CLIENT_ID.into(), timeout: CALL_TIMEOUT, security, retries: false };
        Self(Client::new(bootstrap, options))
    }

    async fn offset(&self, topic: &str, spec: OffsetSpec) -> Result<i64, ClientError> {
        Ok(self.0.list_offset(topic, 0, spec).await?.0)
    }

    /// A new policy reaches the partition's leader some time after the controller has accepted it.
    async fn delete_once_allowed(&self, topic: &str, before: i64) -> Result<(), ClientError> {
        let mut backoff = Backoff::default();
        loop {
            match self.0.delete_records(topic, 0, KafkaOffset(before)).await {
                Err(error) if error.code() == Some(ResponseError::PolicyViolation) && backoff.pause().await => {}
                outcome => return outcome.map(drop),
            }
        }
    }
}

impl From<ClientError> for LogError {
    fn from(error: ClientError) -> Self {
        match (&error, error.code()) {
            (ClientError::UnknownTopic(_), _) => Self::UnknownTopic,
            (ClientError::TimedOut { .. }, _) => Self::TimedOut,
            (_, Some(ResponseError::OffsetOutOfRange)) => Self::OutOfRange,
            (_, Some(ResponseError::MessageTooLarge | ResponseError::RecordListTooLarge)) => Self::TooLarge,
            _ if error.is_transient() => Self::Transient(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl LogTransport for KafkaLog {
    fn create_topic<'a>(&'a self, topic: &'a str) -> Call<'a, ()> {
        Box::pin(async move {
            let brokers = self.0.metadata(Some(&[])).await?.brokers.len();
            let replication_factor = Some(brokers.min(REPLICAS) as i16);
            let wanted = NewTopic { replication_factor, ..NewTopic::new(topic, 1) };
            self.0.create_topic(&wanted.config(POLICY, "compact")).await?;
            Ok(())
        })
    }

    fn bounds<'a>(&'a self, topic: &'a str) -> Call<'a, Bounds> {
        Box::pin(async move {
            let start = self.offset(topic, OffsetSpec::Earliest).await?;
            Ok(Bounds { start, end: self.offset(topic, OffsetSpec::Latest).await? })
        })
    }

    fn describe<'a>(&'a self, topic: &'a str) -> Call<'a, TopicFacts> {
        Box::pin(async move {
            let metadata = self.0.metadata(Some(&[topic])).await?;
            let partitions = metadata.topic(topic).ok_or(LogError::UnknownTopic)?.partitions.len();
            let configs = match self.0.describe_topic_configs(topic).await {
                Err(ClientError::Unsupported { .. }) => Vec::new(),
                Err(error) if error.code() == Some(ResponseError::TopicAuthorizationFailed) => Vec::new(),
                // The broker that was asked has yet to learn of a new topic.
                Err(error) if error.code() == Some(ResponseError::UnknownTopicOrPartition) => Vec::new(),
                configs => configs?,
            };
            let value = |name: &str| configs.iter().find(|config| config.name == name)?.value.as_deref();
            let expires = value(POLICY).is_some_and(|policy| policy.contains("delete"))
                && RETENTION.into_iter().any(|name| value(name).is_some_and(|limit| !limit.starts_with('-')));
            Ok(TopicFacts { cluster_id: metadata.cluster_id.unwrap_or_default(), partitions, expires })
        })
    }

    fn read<'a>(&'a self, topic: &'a str, offset: i64) -> Call<'a, Page> {
        Box::pin(async move {
            // Only ListOffsets refuses to answer while a new leader's high watermark lags behind what was acknowledged.
            // The client holds the fetch to its answer.
            self.offset(topic, OffsetSpec::Latest).await?;
            let options = FetchOptions { max_bytes: PAGE_BYTES, read_committed: true, ..FetchOptions::default() };
            let fetched = self.0.fetch(topic, 0, KafkaOffset(offset), options).await?;
            // A batch that was damaged on its way may be sound when it is read again.
            let (records, next) = fetched.records().map_err(|error| LogError::Transient(error.to_string()))?;
            let stored = |record: Record| {
                let Record { offset, timestamp_ms, key, value, .. } = record;
                Stored { offset: offset.0, timestamp_ms, key, value }
            };
            let start = fetched.start_offset.map_or(0, |start| start.0);
            Ok(Page {
                records: records.into_iter().map(stored).collect(),
                next_offset: next.0,
                bounds: Bounds { start, end: fetched.high_watermark.0 },
            })
        })
    }

    fn append<'a>(&'a self, topic: &'a str, entries: &'a [Entry], expected: Option<i64>) -> Call<'a, bool> {
        Box::pin(async move {
            let now_ms = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64);
            let mut batch = BatchBuilder::new(Codec::None);
            entries.iter().for_each(|entry| batch.push(now_ms, Some(&entry.key), entry.value.as_deref(), &[]));
            let base = self.0.produce(topic, 0, batch.finish()).await?;
            Ok(expected.is_none_or(|expected| expected == base.0))
        })
    }

    /// Kafka refuses to truncate a topic whose policy lacks `delete`. Retention is lifted along with the change of
    /// policy, so nothing expires even if we are killed before putting both back.
    fn truncate<'a>(&'a self, topic: &'a str, before: i64) -> Call<'a, ()> {
        Box::pin(async move {
            let configs = self.0.describe_topic_configs(topic).await?;
            let own = |name| configs.iter().find(|c| c.name == name && c.is_set_on_topic)?.value.as_deref();
            let [time, size] = RETENTION;
            let lifted = [(POLICY, Some("compact,delete")), (time, Some("-1")), (size, Some("-1"))];
            self.0.alter_topic_configs(topic, &lifted).await?;
            let deleted = self.delete_once_allowed(topic, before).await;
            self.0
                .alter_topic_configs(topic, &[(POLICY, Some("compact")), (time, own(time)), (size, own(size))])
                .await?;
            Ok(deleted?)
        })
    }
}
