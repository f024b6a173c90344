//! The Kafka server: what its connections share.

use std::io;
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;
use lowmark_cluster::{BrokerId, Cluster};
use lowmark_net::security::Security;

use crate::Port;
use crate::api::{CapError, FetchSessions, Versions};
use crate::connection::BufferPool;
use crate::group::Groups;
use crate::listener::Node;
use crate::share::ShareSessions;
use crate::transaction::Transactions;

/// The address that clients are told to use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advertise {
    pub host: String,
    /// Of the first broker; each further broker takes the next port. `None`: the ports that we listen on.
    pub port: Option<u16>,
}

impl FromStr for Advertise {
    type Err = String;

    /// `HOST`, `HOST:PORT`, `IPV6` or `[IPV6]:PORT`.
    fn from_str(text: &str) -> Result<Self, String> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                let port = port.parse().ok().filter(|&port| port != 0);
                (
                    host,
                    Some(port.ok_or_else(|| format!("{text:?} is not HOST or HOST:PORT with a port from 1 to 65535"))?),
                )
            }
            _ => (text, None),
        };
        let host = host.trim_start_matches('[').trim_end_matches(']');
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-._:".contains(c);
        if host.is_empty() || host.len() > 253 || !host.chars().all(allowed) {
            return Err(format!("{text:?} does not begin with a host name or an IP address"));
        }
        Ok(Self { host: host.into(), port })
    }
}

/// A further way in, for clients that know the brokers by another address: those beyond a port mapping, for one.
#[derive(Clone)]
pub struct ExtraListener {
    /// One for each broker, in order of id.
    pub ports: Vec<Arc<Port>>,
    pub advertise: Advertise,
    /// `None`: as the first listener.
    pub security: Option<Security>,
}

pub struct ServerOptions {
    /// One for each broker, in order of id.
    pub ports: Vec<Arc<Port>>,
    pub advertise: Option<Advertise>,
    pub extra_listeners: Vec<ExtraListener>,
    pub security: Security,
    /// How many file descriptors connections may take, so that a flood of them leaves some for the logs.
    pub max_sockets: usize,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct KafkaServer(pub(crate) Arc<Server>);

pub(crate) struct Server {
    pub cluster: Cluster,
    pub security: Security,
    pub max_sockets: usize,
    pub versions: Versions,
    pub nodes: Vec<Node>,
    pub buffers: BufferPool,
    pub fetch_sessions: Arc<FetchSessions>,
    pub groups: Groups,
    pub transactions: Transactions,
    pub share_sessions: Arc<ShareSessions>,
    advertise: Option<Advertise>,
    extra_listeners: Vec<ExtraListener>,
}

impl KafkaServer {
    /// Does no I/O; [`Self::listen`] opens it.
    pub fn new(cluster: Cluster, options: ServerOptions) -> Result<Self, CapError> {
        let config = cluster.config();
        let extra_ports = |broker: usize| options.extra_listeners.iter().map(|one| one.ports[broker].clone()).collect();
        let nodes = options.ports.into_iter().enumerate().map(|(broker, port)| Node::new(port, extra_ports(broker)));
        let groups = Groups::start(&cluster);
        Ok(Self(Arc::new(Server {
            versions: Versions::new(&config)?,
            security: options.security,
            fetch_sessions: Arc::default(),
            max_sockets: options.max_sockets,
            nodes: nodes.collect(),
            buffers: BufferPool::new(usize::try_from(config.queued_max_request_bytes).unwrap_or(usize::MAX)),
            transactions: Transactions::start(&cluster, &groups),
            share_sessions: ShareSessions::new(&cluster, &groups),
            groups,
            advertise: options.advertise,
            extra_listeners: options.extra_listeners,
            cluster,
        })))
    }

    /// Starts accepting on every broker's port, until the cluster shuts down.
    pub async fn listen(&self) -> io::Result<()> {
        for (broker, node) in self.0.cluster.broker_ids().zip(&self.0.nodes) {
            node.open(&self.0, broker).await?;
        }
        self.0.transactions.load().await;
        Ok(())
    }

    /// Closes every connection and stops accepting; the ports stay bound.
    pub async fn close(&self) {
        for node in &self.0.nodes {
            node.close().await;
        }
    }

    /// Closes every connection, resets the cluster and the coordinators, and starts every broker.
    pub async fn reset(&self) -> Result<(), crate::ToggleError> {
        self.close().await;
        let outcome = self.0.cluster.reset().await;
        self.listen().await?;
        Ok(outcome?)
    }

    pub fn cluster(&self) -> &Cluster {
        &self.0.cluster
    }

    pub fn groups(&self) -> &Groups {
        &self.0.groups
    }

    /// Where each broker listens, in order of id.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.0.nodes.iter().map(|node| node.port.address()).collect()
    }

    pub fn open_connections(&self) -> usize {
        self.0.nodes.iter().map(Node::open_connections).sum()
    }
}

impl Server {
    /// What is demanded of a client that reached us at `local`.
    pub fn security_at(&self, local: SocketAddr) -> &Security {
        let extra = self.extra_listeners.iter().find(|extra| extra.ports.iter().any(|port| port.accepts_at(local)));
        extra.and_then(|extra| extra.security.as_ref()).unwrap_or(&self.security)
    }

    /// Where a client that reached us at `local` should look for `broker`.
    pub fn endpoint(&self, broker: BrokerId, local: SocketAddr) -> (StrBytes, i32) {
        let index = self.cluster.broker_index(broker);
        let extra = self.extra_listeners.iter().find(|extra| extra.ports.iter().any(|port| port.accepts_at(local)));
        let (port, advertise) = match extra {
            Some(extra) => (&extra.ports[index], Some(&extra.advertise)),
            None => (&self.nodes[index].port, self.advertise.as_ref()),
        };
        let listening = port.address().port();
        match advertise {
            Some(Advertise { host, port }) => {
                (host.clone().into(), port.map_or(listening.into(), |first| i32::from(first) + index as i32))
            }
            None => (local.ip().to_canonical().to_string().into(), listening.into()),
        }
    }
}
