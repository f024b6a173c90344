//! One run of a broker: the cluster and every listener on it, on a runtime of their own.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use lowmark_broker::{Advertise, ExtraListener, FollowOptions, KafkaServer, Port, ServerOptions};
use lowmark_cluster::config::Settings;
use lowmark_cluster::{Cluster, ClusterOptions, Hooks, NewTopic};
use lowmark_lab::{Faults, Lab, ListenerAddresses, NewRecord};
use lowmark_net::http::{self, Protocol, ServeOptions};
use lowmark_net::security::Security;
use lowmark_registry::{LogEndpoint, Registry, RegistryConfig, Transport};
use tokio::runtime::{Handle, Runtime};

pub(crate) use crate::folder::Folder;
use crate::{Error, Fault};

const MAX_WORKERS: usize = 4;
/// Bounds the syncs, cold reads and cleanings that run at once.
const MAX_BLOCKING_THREADS: usize = 32;
const BLOCKING_THREAD_LINGER: Duration = Duration::from_secs(1);
const MAX_OPEN_SEGMENT_FILES: usize = 4096;
/// File descriptors left for listeners, HTTP and gRPC connections, and files in passing use.
const SPARE_FILES: usize = 64;

pub(crate) struct Ports {
    pub kafka: Vec<Arc<Port>>,
    pub extra: Vec<ExtraListener>,
    pub rpc: Arc<Port>,
    pub registry: Arc<Port>,
    pub admin: Arc<Port>,
}

/// What stays the same across restarts.
pub(crate) struct Plan {
    pub ports: Ports,
    pub folder: Folder,
    pub settings: Arc<Settings>,
    pub security: Security,
    pub registry: RegistryConfig,
    pub advertise: Option<Advertise>,
    pub topics: Vec<NewTopic>,
    pub faults: Vec<Fault>,
    pub seeds: Vec<(String, Vec<NewRecord>)>,
    pub follow: Option<FollowOptions>,
}

pub(crate) struct Stack {
    pub lab: Lab,
    runtime: OwnRuntime,
}

/// A runtime that can be dropped from inside another.
struct OwnRuntime(Option<Runtime>, Handle);

impl Drop for OwnRuntime {
    fn drop(&mut self) {
        let runtime = self.0.take();
        // Dropping joins the threads, which tokio refuses to do on a thread that runs async code.
        if Handle::try_current().is_ok() {
            let _ = std::thread::spawn(move || drop(runtime)).join();
        }
    }
}

/// An address at which this machine can reach `port`, also when it listens on every interface.
pub(crate) fn reachable(port: &Port) -> SocketAddr {
    let address = port.address();
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, address.port()).into(),
        _ => address,
    }
}

/// Runs `work` on `runtime` and waits for it, from any thread but that runtime's own.
pub(crate) fn wait_on<T: Send + 'static>(
    runtime: &Handle,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, Error> {
    let (sender, receiver) = mpsc::sync_channel(1);
    runtime.spawn(async move { sender.send(work.await).is_ok() });
    receiver.recv().map_err(|_| Error::Stopped)
}

/// How the process's limit on open files is shared out.
pub(crate) struct FileBudget {
    pub segments: usize,
    sockets: usize,
}

pub(crate) fn file_budget() -> FileBudget {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    let limit = limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
    let segments = (limit / 4).min(MAX_OPEN_SEGMENT_FILES);
    FileBudget { segments, sockets: (limit - segments).saturating_sub(SPARE_FILES).max(limit / 4) }
}

fn new_runtime() -> Result<OwnRuntime, Error> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_name("lowmark")
        .worker_threads(std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS))
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .thread_keep_alive(BLOCKING_THREAD_LINGER)
        .enable_all()
        .build()?;
    let handle = runtime.handle().clone();
    Ok(OwnRuntime(Some(runtime), handle))
}

impl Plan {
    fn open_cluster(&self, hooks: Arc<dyn Hooks>) -> Result<Cluster, Error> {
        let options = ClusterOptions {
            data_dir: self.folder.location().to_owned(),
            durable: matches!(self.folder, Folder::Kept(_)),
            brokers: self.ports.kafka.len(),
            settings: self.settings.clone(),
            // A follower's topics take their shape from the leader's.
            topics: if self.follow.is_some() { Vec::new() } else { self.topics.clone() },
            follower: self.follow.is_some(),
            disk: self.folder.disk(),
            hooks,
        };
        Cluster::open(options).map_err(|error| Error::from_open(error, self.folder.location().to_owned()))
    }

    fn registry_endpoint(&self) -> LogEndpoint {
        let security = self.security.internal_client();
        match self.registry.transport {
            Transport::Rpc => LogEndpoint::Rpc { address: reachable(&self.ports.rpc).to_string(), security },
            Transport::Kafka => LogEndpoint::Kafka { address: self.bootstrap_servers(), security },
        }
    }

    pub fn bootstrap_servers(&self) -> String {
        self.ports.kafka.iter().map(|port| reachable(port).to_string()).collect::<Vec<_>>().join(",")
    }

    /// Serves on `port` until the cluster shuts down.
    fn serve(
        &self,
        cluster: &Cluster,
        port: &Port,
        protocol: Protocol,
        router: impl FnOnce() -> axum::Router + Send + 'static,
    ) -> Result<(), Error> {
        let hosts = self.settings.get(http::ALLOWED_HOSTS_SETTING).unwrap_or_default().split(',').map(str::trim);
        let advertised = self.advertise.iter().chain(self.ports.extra.iter().map(|extra| &extra.advertise));
        let advertised = advertised.map(|advertise| advertise.host.as_str());
        let allowed_hosts = hosts.chain(advertised).filter(|host| !host.is_empty()).map(String::from).collect();
        let options = ServeOptions { protocol, security: self.security.clone(), allowed_hosts, ..Default::default() };
        let (listener, shutdown) = (port.listener()?, cluster.shutdown_token());
        cluster.spawn(http::serve(listener, router, options, shutdown));
        Ok(())
    }
}

impl Stack {
    pub fn start(plan: &Plan) -> Result<Self, Error> {
        let runtime = new_runtime()?;
        let entered = runtime.1.enter();
        let faults = Arc::new(Faults::default());
        let cluster = plan.open_cluster(faults.clone())?;
        plan.folder.serve_spill_requests(&cluster)?;
        let options = ServerOptions {
            ports: plan.ports.kafka.clone(),
            advertise: plan.advertise.clone(),
            extra_listeners: plan.ports.extra.clone(),
            security: plan.security.clone(),
            max_sockets: file_budget().sockets,
        };
        let kafka = KafkaServer::new(cluster.clone(), options).map_err(Error::invalid)?;
        let registry = Registry::new(plan.registry, plan.registry_endpoint());
        let lab = Lab::new(kafka.clone(), faults, registry);
        for fault in &plan.faults {
            fault.clone().add_by(|rule| lab.add_starting_fault(rule))?;
        }
        if !plan.seeds.is_empty() {
            let (lab, seeds) = (lab.clone(), plan.seeds.clone());
            wait_on(&runtime.1, async move { lab.set_seeds(seeds).await })?.map_err(Error::from_lab)?;
        }
        wait_on(&runtime.1, async move { kafka.listen().await })??;

        let admin = lab.clone();
        let listeners = ListenerAddresses { rpc: plan.ports.rpc.address(), registry: plan.ports.registry.address() };
        let listeners = axum::Extension(listeners);
        let registry = lab.clone();
        let rpc_cluster = cluster.clone();
        plan.serve(&cluster, &plan.ports.rpc, Protocol::Grpc, move || lowmark_rpc::router(rpc_cluster))?;
        plan.serve(&cluster, &plan.ports.registry, Protocol::Http, move || registry.registry_router())?;
        plan.serve(&cluster, &plan.ports.admin, Protocol::Http, move || admin.router().layer(listeners))?;
        if let Some(options) = &plan.follow {
            lowmark_broker::follow(&cluster, options.clone());
        }
        drop(entered);
        Ok(Self { lab, runtime })
    }

    pub fn runtime(&self) -> &Handle {
        &self.runtime.1
    }

    /// Closes every connection and ends every task. With `flush`, the logs are then synced and closed.
    pub fn stop(self, flush: bool) -> Result<(), Error> {
        let Self { lab, runtime } = self;
        let cluster = lab.cluster().clone();
        wait_on(&runtime.1, async move {
            lab.kafka().close().await;
            lab.cluster().stop().await;
            // Removing the rules reports those that never fired.
            lab.faults().clear();
        })?;
        drop(runtime);
        if flush { cluster.close().map_err(|error| Error::Storage(error.to_string())) } else { Ok(()) }
    }
}
