//! One broker's listener, and stopping and starting it.

use std::io;
use std::sync::Arc;

use lowmark_cluster::{AdminError, BrokerId};
use lowmark_net::accept_connections;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::server::Server;
use crate::{KafkaServer, Port, connection};

/// Why a broker could not be stopped, started or reset.
#[derive(Debug, thiserror::Error)]
pub enum ToggleError {
    #[error(transparent)]
    Cluster(#[from] AdminError),
    #[error("the broker's port cannot be opened again: {0}")]
    Listen(#[from] io::Error),
}

pub(crate) struct Node {
    pub port: Arc<Port>,
    extra_ports: Vec<Arc<Port>>,
    /// Ends the accept loop and every connection. `None` while the broker is stopped.
    running: Mutex<Option<CancellationToken>>,
    accepting: TaskTracker,
    connections: TaskTracker,
}

impl Node {
    pub fn new(port: Arc<Port>, extra_ports: Vec<Arc<Port>>) -> Self {
        let (accepting, connections) = (TaskTracker::new(), TaskTracker::new());
        // A closed tracker still takes tasks; closing only lets `wait` end when it is empty.
        accepting.close();
        connections.close();
        Self { port, extra_ports, running: Mutex::default(), accepting, connections }
    }

    fn ports(&self) -> impl Iterator<Item = &Port> {
        std::iter::once(&self.port).chain(&self.extra_ports).map(Arc::as_ref)
    }

    pub async fn open(&self, server: &Arc<Server>, broker: BrokerId) -> io::Result<()> {
        let mut running = self.running.lock().await;
        if running.is_none() {
            let listeners = self.ports().map(Port::listener).collect::<io::Result<Vec<_>>>()?;
            let stop = running.insert(server.cluster.shutdown_token());
            for listener in listeners {
                let accepting = accept(listener, server.clone(), broker, stop.clone());
                self.accepting.spawn(stop.clone().run_until_cancelled_owned(accepting));
            }
        }
        Ok(())
    }

    pub async fn close(&self) {
        let mut running = self.running.lock().await;
        if let Some(stop) = running.take() {
            stop.cancel();
            self.accepting.wait().await;
            self.connections.wait().await;
        }
    }

    pub fn open_connections(&self) -> usize {
        self.connections.len()
    }
}

fn reached_limit(server: &Server) -> Option<&'static str> {
    let open: usize = server.nodes.iter().map(Node::open_connections).sum();
    if open >= server.cluster.config().max_connections {
        Some("max.connections")
    } else {
        (open >= server.max_sockets).then_some("their share of the limit on open files (ulimit -n)")
    }
}

async fn accept(listener: TcpListener, server: Arc<Server>, broker: BrokerId, stop: CancellationToken) {
    let connections = &server.nodes[server.cluster.broker_index(broker)].connections;
    let serve = |socket, peer| {
        if let Some(limit) = reached_limit(&server) {
            return Err(format!("{limit} is reached"));
        }
        connection::spawn(socket, peer, &server, broker, connections, stop.clone());
        Ok(())
    };
    accept_connections(listener, serve).await;
}

impl KafkaServer {
    /// Closes the broker's connections and refuses new ones; its partitions and the coordinator move to a live broker.
    pub async fn stop_broker(&self, broker: BrokerId) -> Result<(), ToggleError> {
        let cluster = &self.0.cluster;
        cluster.check_broker(broker)?;
        let node = &self.0.nodes[cluster.broker_index(broker)];
        // The last broker must not answer that there is none. librdkafka believes it, and may never come back.
        if cluster.membership().live_brokers().eq([broker]) {
            node.close().await;
        }
        if let Err(error) = cluster.set_broker_up(broker, false).await {
            if cluster.is_up(broker) {
                node.open(&self.0, broker).await?;
            }
            return Err(error.into());
        }
        node.close().await;
        node.ports().for_each(Port::refuse_connections);
        Ok(())
    }

    pub async fn start_broker(&self, broker: BrokerId) -> Result<(), ToggleError> {
        let cluster = &self.0.cluster;
        cluster.check_broker(broker)?;
        let node = &self.0.nodes[cluster.broker_index(broker)];
        // Connections wait in the backlog until the cluster counts the broker as up.
        for port in node.ports() {
            port.listener()?;
        }
        cluster.set_broker_up(broker, true).await?;
        Ok(node.open(&self.0, broker).await?)
    }
}
