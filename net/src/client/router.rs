//! Finds the right broker for a call, and tries again while the failure may pass.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::Request;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{ClientError, ClientOptions, Connection, Metadata, metadata};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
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
    /// The leaders' addresses, by topic and partition.
    leaders: HashMap<String, HashMap<i32, String>>,
    idle: HashMap<String, Vec<Connection>>,
}

#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    Controller,
    Leader(&'a str, i32),
}

/// A request, the last version that it is written for, and how long the broker may hold it.
pub(super) struct Call<R> {
    pub(super) request: R,
    pub(super) cap: i16,
    pub(super) wait: Duration,
}

impl<R> Call<R> {
    pub(super) fn new(request: R, cap: i16) -> Self {
        Self { request, cap, wait: Duration::ZERO }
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

    pub fn options(&self) -> &ClientOptions {
        &self.0.options
    }

    /// Fresh metadata of the named topics, or of all. It never creates one.
    pub async fn metadata(&self, topics: Option<&[&str]>) -> Result<Metadata, ClientError> {
        self.retry(|| self.refresh(topics)).await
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
            Err(ClientError::Disconnected { .. }) => idle.clear(),
            _ => {}
        }
        reply
    }

    /// Sends `call` to `target` until `interpret` accepts a reply, a failure is final, or the time is up.
    pub(super) async fn route<R: Request, T>(
        &self,
        target: Target<'_>,
        call: Call<R>,
        interpret: impl Fn(R::Response) -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        self.retry(|| async {
            let address = self.locate(target).await?;
            let outcome = self.call_broker(&address, call.cap, call.wait, &call.request).await.and_then(&interpret);
            if let (Err(_), Target::Leader(topic, _)) = (&outcome, target) {
                self.0.known.lock().leaders.remove(topic);
            }
            outcome
        })
        .await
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

    async fn locate(&self, target: Target<'_>) -> Result<String, ClientError> {
        let unavailable = |error| ClientError::Broker { error, message: None };
        let Target::Leader(topic, partition) = target else {
            let metadata = self.refresh(Some(&[])).await?;
            let address = metadata.controller.and_then(|controller| metadata.address_of(controller));
            return address.map(str::to_owned).ok_or(unavailable(ResponseError::NotController));
        };
        let cached = self.0.known.lock().leaders.get(topic).and_then(|leaders| leaders.get(&partition).cloned());
        if let Some(address) = cached {
            return Ok(address);
        }
        let metadata = self.refresh(Some(&[topic])).await?;
        let info = metadata.topic(topic).ok_or_else(|| ClientError::UnknownTopic(topic.to_owned()))?;
        let info = info.partitions.iter().find(|info| info.index == partition);
        let info = info.ok_or_else(|| ClientError::UnknownPartition { topic: topic.to_owned(), partition })?;
        let address = info.leader.and_then(|leader| metadata.address_of(leader));
        address.map(str::to_owned).ok_or(unavailable(ResponseError::LeaderNotAvailable))
    }

    /// Asks each known broker in turn, once.
    pub(super) async fn refresh(&self, topics: Option<&[&str]>) -> Result<Metadata, ClientError> {
        let mut addresses = self.0.known.lock().brokers.clone();
        for address in &self.0.bootstrap {
            if !addresses.contains(address) {
                addresses.push(address.clone());
            }
        }
        let request = metadata::request(topics);
        let mut failure = ClientError::malformed("there is no broker to ask");
        for address in addresses {
            match self.call_broker(&address, 12, Duration::ZERO, &request).await {
                Ok(reply) => return Metadata::from_reply(reply).inspect(|metadata| self.remember(address, metadata)),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn remember(&self, source: String, metadata: &Metadata) {
        let mut known = self.0.known.lock();
        let others = metadata.brokers.iter().map(|broker| broker.address.clone()).filter(|address| *address != source);
        known.brokers = std::iter::once(source.clone()).chain(others).collect();
        for topic in &metadata.topics {
            let leaders = topic
                .partitions
                .iter()
                .filter_map(|partition| Some((partition.index, metadata.address_of(partition.leader?)?.to_owned())));
            known.leaders.insert(topic.name.clone(), leaders.collect());
        }
    }
}
