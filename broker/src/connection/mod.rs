//! One client connection.
//!
//! Requests are applied in arrival order and answered in that order, all on one task. Only produce requests overlap:
//! the next is applied while earlier replies wait for the disk. Any other request first waits for those replies, so it
//! sees what it would see on Kafka, which takes one request at a time.

mod frames;
mod login;
mod output;
#[cfg(target_os = "linux")]
mod sendfile;
mod stream;
mod watchdog;

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use kafka_protocol::messages::ApiKey;
use lowmark_cluster::{BrokerId, Client, Cluster, CutOff};
use lowmark_net::security::Security;
use lowmark_proto::guard::{WireError, decode_header};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use frames::Frames;
pub(crate) use frames::{BufferPool, Charge};
use login::Login;
use output::Output;
pub(crate) use output::Reply;
use stream::Stream;
use watchdog::Activity;

use crate::api::{self, Answer};
use crate::server::Server;
use crate::share::SessionOwner;

/// Produce replies that may wait for the disk on one connection before it stops reading.
const MAX_WAITING_REPLIES: usize = 1024;

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Closed {
    #[error("the client left")]
    ByClient,
    #[error("a fault rule closed it")]
    ByRule,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("malformed request: {0}")]
    Malformed(#[from] WireError),
    #[error("{0}")]
    Refused(String),
}

impl From<CutOff> for Closed {
    fn from(_: CutOff) -> Self {
        Self::ByRule
    }
}

/// What handlers know about their connection.
pub(crate) struct Session {
    /// The broker that the client connected to.
    pub broker: BrokerId,
    pub local: SocketAddr,
    pub peer: SocketAddr,
    /// The sender of the latest request. It is kept so that each request need not allocate it.
    pub client: Arc<Client>,
    /// What its listener demands.
    pub security: Security,
    /// Set once the connection has opened a share session.
    pub share_owner: Option<SessionOwner>,
    login: Login,
    cluster: Cluster,
}

/// A connection that is cancelled, as when its broker stops, is reported too.
impl Drop for Session {
    fn drop(&mut self) {
        self.cluster.connection_closed(&self.client);
    }
}

struct Connection<'a> {
    server: &'a Arc<Server>,
    stream: Stream,
    frames: Frames<'a>,
    output: Output,
    waiting: VecDeque<BoxFuture<'static, Result<Reply, Closed>>>,
    activity: &'a Activity,
    /// It comes last, so that the close is reported after the requests that were still waiting.
    session: Session,
}

/// Serves a connection on one of `tasks`, until it ends or `stop` is cancelled.
pub(crate) fn spawn(
    socket: TcpStream,
    peer: SocketAddr,
    server: &Arc<Server>,
    broker: BrokerId,
    tasks: &TaskTracker,
    stop: CancellationToken,
) {
    let activity = Activity::begin();
    let connection = tasks.spawn(Box::pin(serve(socket, peer, server.clone(), broker, activity.clone())));
    let max_idle_ms = server.cluster.config().connections_max_idle_ms;
    tokio::spawn(watchdog::watch(connection, peer, activity, max_idle_ms, stop));
}

async fn serve(socket: TcpStream, peer: SocketAddr, server: Arc<Server>, broker: BrokerId, activity: Arc<Activity>) {
    let config = server.cluster.config();
    let run = async {
        if let Some(throttle) = server.cluster.throttle_connection(broker, peer.ip().to_canonical()) {
            tokio::time::sleep(throttle).await;
            return Err(Closed::Refused("its address is over its connection_creation_rate".into()));
        }
        let local = socket.local_addr()?;
        let security = server.security_at(local).clone();
        let login = Login::new(&security);
        let max_frame_bytes = login.max_frame_bytes(config.max_request_bytes);
        let client = Arc::new(Client {
            host: Some(peer.ip().to_canonical()),
            connection: Some(server.cluster.new_connection_id()),
            broker: Some(broker),
            ..Client::anonymous("")
        });
        let mut session = Session {
            broker,
            local,
            peer,
            client,
            security,
            share_owner: None,
            login,
            cluster: server.cluster.clone(),
        };
        let stream = Stream::accept(socket, &session.security).await?;
        if let Some(certificate) = stream.peer_certificate()
            && session.security.mechanisms().is_empty()
        {
            let identity = session.security.identify_certificate(certificate).map_err(Closed::Refused)?;
            session.identify_as(&identity);
        }
        let mut connection = Connection {
            server: &server,
            session,
            stream,
            frames: Frames::new(&server.buffers, max_frame_bytes),
            output: Output::default(),
            waiting: VecDeque::new(),
            activity: &activity,
        };
        let outcome = connection.run().await;
        // The requests before the last were sound, and are owed their replies.
        if !matches!(outcome, Err(Closed::Io(_))) {
            let _ = connection.send_all().await;
        }
        outcome
    };
    let Err(closed) = run.await;
    match closed {
        Closed::Malformed(_) | Closed::Refused(_) => tracing::warn!("closed the connection from {peer}: {closed}"),
        _ => tracing::debug!("the connection from {peer} ended: {closed}"),
    }
}

impl Connection<'_> {
    async fn run(&mut self) -> Result<std::convert::Infallible, Closed> {
        loop {
            while let Some(frame) = self.frames.next()? {
                match self.session.login {
                    Login::Admitted { ends: None } => self.take_request(frame).await?,
                    _ => Box::pin(self.take_login_step(frame)).await?,
                }
                // A client that pipelines without pause must not starve the other connections of this worker.
                tokio::task::coop::consume_budget().await;
            }
            self.collect_ready()?;
            self.flush().await?;
            let (frames, stream) = (&mut self.frames, &mut self.stream);
            match self.waiting.front_mut() {
                None => frames.fill(stream).await?,
                Some(first) => tokio::select! {
                    biased;
                    reply = first => self.first_is_ready(reply)?,
                    filled = frames.fill(stream) => filled?,
                },
            }
            self.activity.touch();
        }
    }

    async fn take_login_step(&mut self, frame: Bytes) -> Result<(), Closed> {
        match self.session.answer_bare_token(&frame)? {
            Some(reply) => self.output.push(reply),
            None => self.take_request(frame).await?,
        }
        self.frames.max_frame_bytes =
            self.session.login.max_frame_bytes(self.server.cluster.config().max_request_bytes);
        self.session.login.check()
    }

    async fn take_request(&mut self, mut frame: Bytes) -> Result<(), Closed> {
        let (key, header) = decode_header(&mut frame)?;
        self.session.login.check_api(key)?;
        // A rule may park even a produce request, and must not park the replies before it.
        if key != ApiKey::Produce || self.server.cluster.hooks_armed() {
            self.send_all().await?;
        }
        let answering = api::dispatch(self.server, &mut self.session, key, header, frame);
        let answer = if key == ApiKey::Fetch {
            // A long poll changes nothing, so it can be dropped when its client goes.
            tokio::select! {
                biased;
                answer = answering => answer?,
                () = self.stream.hung_up() => return Err(Closed::ByClient),
            }
        } else {
            answering.await?
        };
        match answer {
            Answer::Now(reply) if self.waiting.is_empty() => self.output.push(reply),
            Answer::Now(reply) => self.waiting.push_back(Box::pin(std::future::ready(Ok(reply)))),
            Answer::Later(reply) => self.waiting.push_back(reply),
        }
        if self.waiting.len() >= MAX_WAITING_REPLIES || self.server.cluster.hooks_armed() {
            self.send_all().await?;
        } else if self.output.is_due() {
            self.flush().await?;
        }
        Ok(())
    }

    fn first_is_ready(&mut self, reply: Result<Reply, Closed>) -> Result<(), Closed> {
        self.waiting.pop_front();
        // No later reply may go out in place of one that was lost.
        self.output.push(reply.inspect_err(|_| self.waiting.clear())?);
        Ok(())
    }

    fn collect_ready(&mut self) -> Result<(), Closed> {
        while let Some(reply) = self.waiting.front_mut().and_then(|first| first.now_or_never()) {
            self.first_is_ready(reply)?;
        }
        Ok(())
    }

    /// Waits for every outstanding reply, sending each as soon as it is ready.
    async fn send_all(&mut self) -> Result<(), Closed> {
        loop {
            self.collect_ready()?;
            self.flush().await?;
            let Some(first) = self.waiting.front_mut() else { return Ok(()) };
            let reply = first.await;
            self.first_is_ready(reply)?;
        }
    }

    async fn flush(&mut self) -> Result<(), Closed> {
        let _held = self.server.buffers.hold_reply(self.output.held_bytes())?;
        let throttle = self.output.send(&mut self.stream).await?;
        if !throttle.is_zero() {
            tokio::time::sleep(throttle).await;
        }
        Ok(())
    }
}
