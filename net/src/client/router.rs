//! Finds the right broker for a call, and tries again while the failure may pass.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kafka_protocol::ResponseError;
use kafka_protocol::protocol::Request;
use lowmark_records::KafkaOffset;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::{ClientError, ClientOptions, Connection, Metadata, PartitionInfo, metadata};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// How long a broker may stay silent before the others are asked too.
const LONGEST_SILENCE: Duration = Duration::from_secs(1);
/// How many unused connections are kept for each broker.
const MAX_IDLE_CONNECTIONS: usize = 8;

/// Cheap to clone. Each call under way has a connection to itself, so a long poll delays nothing else, and a call may
/// be cancelled at any point.
#[derive(Clone, Debug)]
pub struct Client(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    bootstrap: Vec<String>,
    options: ClientOptions,
    known: Mutex<Known>,
}

#[derive(Debug, Default)]
struct Known {
    /// Addresses to ask for metadata, the one that answered last in front.
    brokers: Vec<String>,
    /// The leaders, by topic and partition.
    leaders: HashMap<String, HashMap<i32, Leader>>,
    /// The high watermarks as last seen, by topic and partition.
    high_watermarks: HashMap<(String, i32), KafkaOffset>,
    /// A broker reads no request from a client that is over its quota until then.
    throttled_until: Option<Instant>,
    idle: HashMap<String, Vec<Connection>>,
}

#[derive(Clone, Debug)]
struct Leader {
    address: String,
    /// `None` if the cluster is too old to say, or the call is not about a partition.
    epoch: Option<i32>,
}

#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    Controller,
    Leader(&'a str, i32),
    /// The leader of the topic's first partition that has one, else any broker.
    Topic(&'a str),
}

/// A request, the last version that it is written for, and how long the broker may hold it.
pub(super) struct Call<R> {
    pub(super) request: R,
    pub(super) cap: i16,
    pub(super) wait: Duration,
    /// Names the leader's epoch in the request, so that a broker that is behind or deposed refuses it.
    pub(super) set_epoch: fn(&mut R, i32),
}

impl<R> Call<R> {
    pub(super) fn new(request: R, cap: i16) -> Self {
        Self { request, cap, wait: Duration::ZERO, set_epoch: |_, _| {} }
    }
}

impl Client {
    /// `bootstrap` is `HOST:PORT[,HOST:PORT…]`. Nothing is connected yet, and calls wait for a cluster that is down.
    pub fn new(bootstrap: &str, options: ClientOptions) -> Self {
        let bootstrap = bootstrap.split(',').map(|address| address.trim().to_owned()).collect();
        Self(Arc::new(Shared { bootstrap, options, known: Mutex::default() }))
    }

    /// Like [`Client::new`], but fails at once unless a broker answers now.
    pub async fn connect(bootstrap: &str, options: ClientOptions) -> Result<Self, ClientError> {
        let client = Self::new(bootstrap, options);
        client.refresh(Some(&[])).await?;
        Ok(client)
    }

    /// A client of the same cluster that sends each request once.
    pub fn without_retries(&self) -> Self {
        Self::new(&self.0.bootstrap.join(","), ClientOptions { retries: false, ..self.0.options.clone() })
    }

    /// The epoch of the partition's leader when it was last looked up.
    pub fn leader_epoch(&self, topic: &str, partition: i32) -> Option<i32> {
        self.cached_leader(topic, partition)?.epoch
    }

    pub fn options(&self) -> &ClientOptions {
        &self.0.options
    }

    /// Fresh metadata of the named topics, or of all. It never creates one.
    pub async fn metadata(&self, topics: Option<&[&str]>) -> Result<Metadata, ClientError> {
        self.retry(|| self.refresh(topics)).await
    }

    /// Like [`Client::metadata`], but a topic that the cluster refuses to describe fails only itself.
    pub async fn metadata_of_each(&self, topics: Option<&[&str]>) -> Result<Metadata, ClientError> {
        self.retry(|| self.ask_any_broker(topics)).await
    }

    /// One call to the broker at `address`, at a version no higher than `cap`, without retries. `wait` is how long the
    /// request allows the broker to hold it.
    pub async fn call_broker<R: Request>(
        &self,
        address: &str,
        cap: i16,
        wait: Duration,
        request: &R,
    ) -> Result<R::Response, ClientError> {
        let idle = self.0.known.lock().idle.get_mut(address).and_then(Vec::pop);
        let mut connection = match idle {
            Some(connection) => connection,
            None => Connection::connect(address, &self.0.options).await?,
        };
        connection.set_timeout(self.0.options.timeout.saturating_add(wait));
        let reply = connection.call_up_to(cap, request).await;
        let mut known = self.0.known.lock();
        let idle = known.idle.entry(address.to_owned()).or_default();
        match reply {
            Ok(_) if idle.len() < MAX_IDLE_CONNECTIONS => idle.push(connection),
            // Whatever broke this connection has likely broken its siblings.
            Err(ClientError::Disconnected { .. } | ClientError::TimedOut { .. }) => idle.clear(),
            _ => {}
        }
        reply
    }

    /// Sends `call` to `target` until `interpret` accepts a reply, a failure is final, or the time is up.
    pub(super) async fn route<R: Request + Clone, T>(
        &self,
        target: Target<'_>,
        call: Call<R>,
        interpret: impl Fn(R::Response) -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        self.wait_out_throttle().await;
        self.retry(|| self.route_once(target, &call, &interpret)).await
    }

    pub(super) async fn route_once<R: Request + Clone, T>(
        &self,
        target: Target<'_>,
        call: &Call<R>,
        interpret: impl Fn(R::Response) -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        let leader = self.locate(target).await?;
        let mut request = call.request.clone();
        if let Some(epoch) = leader.epoch {
            (call.set_epoch)(&mut request, epoch);
        }
        let reply = self.call_broker(&leader.address, call.cap, call.wait, &request);
        let Target::Leader(topic, partition) = target else { return interpret(reply.await?) };
        let reply = tokio::select! {
            biased;
            reply = reply => reply,
            () = self.leader_moves(topic, partition, &leader.address, call.wait) => {
                return Err(ClientError::from(ResponseError::NotLeaderOrFollower));
            }
        };
        let outcome = reply.and_then(interpret);
        if outcome.is_err() {
            self.0.known.lock().leaders.remove(topic);
        }
        outcome
    }

    /// Resolves once the broker at `address` is late with its reply and the cluster names another leader.
    async fn leader_moves(&self, topic: &str, partition: i32, address: &str, wait: Duration) {
        sleep(wait).await;
        loop {
            sleep(self.silence()).await;
            // A failure here says nothing about the call, which has its own timeout.
            let _ = self.refresh(Some(&[topic])).await;
            if self.cached_leader(topic, partition).is_some_and(|leader| leader.address != address) {
                return;
            }
        }
    }

    fn silence(&self) -> Duration {
        LONGEST_SILENCE.min(self.0.options.timeout / 4)
    }

    /// Notes a reply's `throttle_time_ms`.
    pub(super) fn note_throttle(&self, throttle_ms: i32) {
        if let Ok(millis @ 1..) = u64::try_from(throttle_ms) {
            let mut known = self.0.known.lock();
            known.throttled_until = known.throttled_until.max(Some(Instant::now() + Duration::from_millis(millis)));
        }
    }

    /// The wait does not count against the timeout, since the cluster is well.
    pub(super) async fn wait_out_throttle(&self) {
        let until = self.0.known.lock().throttled_until;
        if let Some(until) = until.filter(|until| *until > Instant::now()) {
            sleep_until(until).await;
        }
    }

    pub(super) fn last_high_watermark(&self, topic: &str, partition: i32) -> Option<KafkaOffset> {
        self.0.known.lock().high_watermarks.get(&(topic.to_owned(), partition)).copied()
    }

    pub(super) fn note_high_watermark(&self, topic: &str, partition: i32, offset: KafkaOffset) {
        self.0.known.lock().high_watermarks.insert((topic.to_owned(), partition), offset);
    }

    pub(super) async fn retry<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, ClientError>
    where
        F: Future<Output = Result<T, ClientError>>,
    {
        let patience = if self.0.options.retries { self.0.options.timeout } else { Duration::ZERO };
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            match attempt().await {
                Err(error) if error.is_transient() && began.elapsed() + pause < patience => {
                    tracing::debug!("trying again in {pause:?}: {error}");
                    sleep(pause).await;
                    pause = (pause * 2).min(LONGEST_PAUSE);
                }
                outcome => return outcome,
            }
        }
    }

    fn cached_leader(&self, topic: &str, partition: i32) -> Option<Leader> {
        self.0.known.lock().leaders.get(topic)?.get(&partition).cloned()
    }

    async fn locate(&self, target: Target<'_>) -> Result<Leader, ClientError> {
        let at = |address: &str| Leader { address: address.to_owned(), epoch: None };
        match target {
            Target::Controller => {
                let metadata = self.refresh(Some(&[])).await?;
                let address = metadata.controller.and_then(|controller| metadata.address_of(controller));
                Ok(at(address.ok_or(ResponseError::NotController)?))
            }
            Target::Topic(topic) => {
                let metadata = self.refresh(Some(&[topic])).await?;
                let info = metadata.topic(topic).ok_or_else(|| ClientError::UnknownTopic(topic.to_owned()))?;
                let leader = info.partitions.iter().find_map(|partition| metadata.address_of(partition.leader?));
                let any = metadata.brokers.first().map(|broker| broker.address.as_str());
                Ok(at(leader.or(any).ok_or(ResponseError::LeaderNotAvailable)?))
            }
            Target::Leader(topic, partition) => {
                if let Some(leader) = self.cached_leader(topic, partition) {
                    return Ok(leader);
                }
                let metadata = self.refresh(Some(&[topic])).await?;
                let info = metadata.topic(topic).ok_or_else(|| ClientError::UnknownTopic(topic.to_owned()))?;
                let info = info.partitions.iter().find(|info| info.index == partition);
                let info = info.ok_or_else(|| ClientError::UnknownPartition { topic: topic.to_owned(), partition })?;
                Ok(leader_of(&metadata, info).ok_or(ResponseError::LeaderNotAvailable)?)
            }
        }
    }

    /// Fails if the cluster refuses to describe one of the topics.
    pub(super) async fn refresh(&self, topics: Option<&[&str]>) -> Result<Metadata, ClientError> {
        let metadata = self.ask_any_broker(topics).await?;
        match metadata.refused.first() {
            Some((topic, error)) => Err(ClientError::Broker { error: *error, message: Some(topic.clone()) }),
            None => Ok(metadata),
        }
    }

    /// Asks each known broker at most once. The next is asked when one fails or stays silent, and the first answer wins.
    async fn ask_any_broker(&self, topics: Option<&[&str]>) -> Result<Metadata, ClientError> {
        let mut addresses = self.0.known.lock().brokers.clone();
        for address in &self.0.bootstrap {
            if !addresses.contains(address) {
                addresses.push(address.clone());
            }
        }
        let request = &metadata::request(topics);
        let mut unasked = addresses.into_iter();
        let mut asked = FuturesUnordered::new();
        let mut failure = ClientError::malformed("there is no broker to ask");
        loop {
            if let Some(address) = unasked.next() {
                asked.push(async move {
                    let reply = self.call_broker(&address, 12, Duration::ZERO, request).await;
                    reply.map(|reply| (address, Metadata::from_reply(reply)))
                });
            }
            match tokio::time::timeout(self.silence(), asked.next()).await {
                Ok(Some(Ok((address, metadata)))) => {
                    self.remember(address, &metadata);
                    return Ok(metadata);
                }
                Ok(Some(Err(error))) => failure = error,
                Ok(None) => return Err(failure),
                Err(_silence) => {}
            }
        }
    }

    fn remember(&self, source: String, metadata: &Metadata) {
        let mut known = self.0.known.lock();
        let others = metadata.brokers.iter().map(|broker| broker.address.clone()).filter(|address| *address != source);
        known.brokers = std::iter::once(source.clone()).chain(others).collect();
        for topic in &metadata.topics {
            let leaders = topic
                .partitions
                .iter()
                .filter_map(|partition| Some((partition.index, leader_of(metadata, partition)?)));
            known.leaders.insert(topic.name.clone(), leaders.collect());
        }
    }
}

fn leader_of(metadata: &Metadata, partition: &PartitionInfo) -> Option<Leader> {
    let address = metadata.address_of(partition.leader?)?;
    Some(Leader { address: address.to_owned(), epoch: partition.leader_epoch })
}
