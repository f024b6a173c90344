//! The registry's view of a log: one trait, implemented over gRPC and over the Kafka protocol.
//!
//! Every topic here has one partition, and reads see only committed records.

mod kafka;
mod rpc;

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep, timeout};

use crate::config::LogEndpoint;

/// The topic that holds the registry's state.
pub const SCHEMAS_TOPIC: &str = "_schemas";
/// The topic that remembers the highest id ever used.
pub const ID_FLOOR_TOPIC: &str = "_schemas_id_floor";

/// How long one call to the log may take.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// How many times a call is repeated after failures that may pass, such as a lost connection or a leader change.
/// The pauses add up to about three seconds.
const MAX_RETRIES: u32 = 10;
/// How much one read asks for.
const PAGE_BYTES: i32 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Stored {
    pub offset: i64,
    pub timestamp_ms: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
}

impl Stored {
    /// The value, or `None` for a tombstone. In a backup made with Kafka's console tools, that has become `null`.
    pub fn content(&self) -> Option<&[u8]> {
        self.value.as_deref().filter(|value| *value != b"null")
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: Bytes,
    pub value: Option<Bytes>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub start: i64,
    /// The high watermark.
    pub end: i64,
}

/// What a peer does not say, or may not be asked, has its default.
#[derive(Debug, Default)]
pub(crate) struct TopicFacts {
    pub cluster_id: String,
    pub partitions: usize,
    /// Whether retention deletes its records.
    pub expires: bool,
}

#[derive(Debug)]
pub(crate) struct Page {
    /// None lies before the offset asked for.
    pub records: Vec<Stored>,
    /// Past any markers, aborted records and gaps that follow the records.
    pub next_offset: i64,
    /// `start` is too low if the peer does not report it.
    pub bounds: Bounds,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum LogError {
    #[error("the offset is out of range")]
    OutOfRange,
    #[error("the topic does not exist")]
    UnknownTopic,
    #[error("the record is larger than the topic's max.message.bytes")]
    TooLarge,
    #[error("no answer within {} seconds", CALL_TIMEOUT.as_secs())]
    TimedOut,
    /// It may pass. An append that fails so may have been applied.
    #[error("{0}")]
    Transient(String),
    #[error("{0}")]
    Failed(String),
}

pub(crate) type Call<'a, T> = BoxFuture<'a, Result<T, LogError>>;

/// Each call is made once, and may be dropped at any point.
pub(crate) trait LogTransport: Send + Sync {
    /// Creates a compacted topic, unless it exists.
    fn create_topic<'a>(&'a self, topic: &'a str) -> Call<'a, ()>;
    fn bounds<'a>(&'a self, topic: &'a str) -> Call<'a, Bounds>;
    fn describe<'a>(&'a self, topic: &'a str) -> Call<'a, TopicFacts>;
    /// Reads what is there, without waiting for more.
    fn read<'a>(&'a self, topic: &'a str, offset: i64) -> Call<'a, Page>;
    /// Appends one batch and tells whether it landed at `expected`, if that is given. A transport that can keeps it
    /// from landing anywhere else.
    fn append<'a>(&'a self, topic: &'a str, entries: &'a [Entry], expected: Option<i64>) -> Call<'a, bool>;
    /// Moves the start, whatever the cleanup policy.
    fn truncate<'a>(&'a self, topic: &'a str, before: i64) -> Call<'a, ()>;
}

/// A transport, with timeouts and with retries of the calls that are safe to repeat.
pub(crate) struct Log(Box<dyn LogTransport>);

impl Log {
    pub fn new(endpoint: LogEndpoint) -> Self {
        match endpoint {
            LogEndpoint::Rpc { address, security } => Self(Box::new(rpc::RpcLog::new(address, security))),
            LogEndpoint::Kafka { address, security } => Self(Box::new(kafka::KafkaLog::new(&address, security))),
        }
    }

    pub async fn bounds(&self, topic: &str) -> Result<Bounds, LogError> {
        retrying(|| self.0.bounds(topic)).await
    }

    /// A topic that does not exist has the default facts.
    pub async fn describe(&self, topic: &str) -> Result<TopicFacts, LogError> {
        match retrying(|| self.0.describe(topic)).await {
            Err(LogError::UnknownTopic) => Ok(TopicFacts::default()),
            facts => facts,
        }
    }

    /// The bounds of a topic, which is created if need be.
    pub async fn open(&self, topic: &str) -> Result<Bounds, LogError> {
        let mut backoff = Backoff::default();
        let mut outcome = self.bounds(topic).await;
        // A cluster's brokers learn of a new topic some time after its creation.
        while matches!(outcome, Err(LogError::UnknownTopic)) && backoff.pause().await {
            retrying(|| self.0.create_topic(topic)).await?;
            outcome = self.bounds(topic).await;
        }
        outcome
    }

    pub async fn read(&self, topic: &str, offset: i64) -> Result<Page, LogError> {
        retrying(|| self.0.read(topic, offset)).await
    }

    /// Not repeated: only the caller can tell whether that is safe.
    pub async fn append(&self, topic: &str, entries: &[Entry], expected: Option<i64>) -> Result<bool, LogError> {
        bounded(self.0.append(topic, entries, expected)).await
    }

    pub async fn truncate(&self, topic: &str, before: i64) -> Result<(), LogError> {
        retrying(|| self.0.truncate(topic, before)).await
    }
}

async fn bounded<T>(call: Call<'_, T>) -> Result<T, LogError> {
    timeout(CALL_TIMEOUT, call).await.unwrap_or(Err(LogError::TimedOut))
}

async fn retrying<'a, T>(call: impl Fn() -> Call<'a, T>) -> Result<T, LogError> {
    let mut backoff = Backoff::default();
    loop {
        match bounded(call()).await {
            Err(LogError::Transient(_)) if backoff.pause().await => {}
            outcome => return outcome,
        }
    }
}

/// Spaces out the attempts at something that may fail for a while.
pub(crate) struct Backoff {
    retries: u32,
    deadline: Instant,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { retries: 0, deadline: Instant::now() + CALL_TIMEOUT }
    }
}

impl Backoff {
    /// Waits before the next attempt (the first time, not at all), or returns false if it is time to give up.
    pub async fn pause(&mut self) -> bool {
        if self.retries == MAX_RETRIES || Instant::now() > self.deadline {
            return false;
        }
        if self.retries > 0 {
            sleep(Duration::from_millis(3 << self.retries)).await;
        }
        self.retries += 1;
        true
    }
}
