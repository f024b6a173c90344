//! The flags that `serve` and `run` share, and starting a broker from them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use clap::Args;
use lowmark::{Broker, Builder, Error, Fault, KafkaVersion, Pace};
use lowmark_cluster::config::{parse_environment, parse_properties};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::Outcome;

/// The most that a file of settings or rules may hold.
const MAX_USER_FILE_BYTES: u64 = 16 << 20;

// The flags that choose which Kafka is played. A doc comment here would become the help of each command that has them.
#[derive(Args, Clone, Copy)]
pub struct EmulationFlags {
    /// Answer as this Apache Kafka does: 3.9 or 4.4 [default: a lenient blend of the two]
    #[arg(long, env = "LOWMARK_KAFKA_VERSION", value_name = "VERSION")]
    pub kafka_version: Option<KafkaVersion>,
    /// fast, or kafka to play the waits and passing errors of a real broker too
    #[arg(long, default_value_t)]
    pub pace: Pace,
    /// Count the brokers' ids from N
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub first_broker_id: i32,
}

impl EmulationFlags {
    pub fn apply(self, builder: Builder) -> Builder {
        let builder = builder.pace(self.pace).first_broker_id(self.first_broker_id);
        match self.kafka_version {
            Some(version) => builder.kafka_version(version),
            None => builder,
        }
    }
}

// The last of a repeated flag wins, so that `docker run` can override those of the image.
#[derive(Args)]
#[command(args_override_self = true)]
pub struct BrokerFlags {
    /// Where Kafka clients connect; further brokers take the next ports [default: 127.0.0.1:9092]
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    kafka: Option<SocketAddr>,
    /// Where gRPC is served [default: 127.0.0.1:50051]
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    rpc: Option<SocketAddr>,
    /// Where the schema registry is served [default: 127.0.0.1:8081]
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    registry: Option<SocketAddr>,
    /// Where the lab API, /metrics and the web page are served [default: 127.0.0.1:9644]
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    admin: Option<SocketAddr>,
    /// Pick a free port for every listener that is not named
    #[arg(long)]
    pub free_ports: bool,
    /// Keep the data here, synced to disk [default: a temporary folder, removed at exit]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The address that Kafka clients are told to use [default: the one on which each reached us]
    #[arg(long, value_name = "HOST[:PORT]")]
    advertise: Option<String>,
    /// Serve Kafka on ADDR too, and tell the clients that arrive there to use HOST[:PORT]; repeatable
    #[arg(long = "listener", value_name = "ADDR=HOST[:PORT]", value_parser = listener)]
    listeners: Vec<(SocketAddr, String)>,
    /// Create this topic at start if it is absent; repeatable
    #[arg(long = "topic", value_name = "NAME[:PARTITIONS]", value_parser = topic)]
    topics: Vec<(String, Option<i32>)>,
    /// Play this many brokers
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub brokers: usize,
    #[command(flatten)]
    pub emulation: EmulationFlags,
    /// Be a read-only replica of that Kafka cluster's topics: those in --topic, else all
    #[arg(long, value_name = "ADDR")]
    follow: Option<String>,
    /// Set a client config for the followed cluster, such as security.protocol=SSL; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value, requires = "follow")]
    follow_set: Vec<(String, String)>,
    /// Set a broker config, by Kafka's name where it has one; repeatable, and wins over --config
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_value)]
    settings: Vec<(String, String)>,
    /// Read broker configs from a .properties file, such as Kafka's server.properties
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Read broker configs from KAFKA_* variables, as Kafka's container images do; wins over --config
    #[arg(long, env = "LOWMARK_CONFIG_FROM_ENV", value_parser = clap::builder::BoolishValueParser::new())]
    config_from_env: bool,
    /// Set the fault rules in this JSON file at start: one rule, an array, or one on each line
    #[arg(long, value_name = "FILE")]
    faults: Option<PathBuf>,
    /// Load this file of JSON Lines into the topic if it is empty, at start and after a reset; repeatable
    #[arg(long = "seed", value_name = "TOPIC=FILE", value_parser = key_value)]
    seeds: Vec<(String, String)>,
    /// Once every listener accepts, print their addresses as one line of JSON
    #[arg(long)]
    pub json: bool,
}

/// `HOST:PORT`, or a bare port on loopback.
pub fn listen_address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text.to_socket_addrs().map_err(|error| format!("{error}; give HOST:PORT, such as 127.0.0.1:9092"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".into())
}

pub fn key_value(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("give KEY=VALUE")?;
    Ok((key.trim().into(), value.trim().into()))
}

fn listener(text: &str) -> Result<(SocketAddr, String), String> {
    let (address, advertise) =
        text.split_once('=').ok_or("give ADDR=HOST[:PORT], such as 0.0.0.0:19092=localhost:9092")?;
    Ok((listen_address(address)?, advertise.into()))
}

pub fn topic(text: &str) -> Result<(String, Option<i32>), String> {
    let Some((name, count)) = text.split_once(':') else { return Ok((text.into(), None)) };
    let count = count.parse().ok().filter(|&count| count > 0);
    Ok((name.into(), Some(count.ok_or("the number of partitions after ':' must be 1 or more")?)))
}

/// The bytes of a file that a user wrote.
pub fn read_user_file(path: &Path) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = |file| io::Read::read_to_end(&mut io::Read::take(file, MAX_USER_FILE_BYTES + 1), &mut bytes);
    let size = std::fs::File::open(path).and_then(read).with_context(|| format!("cannot read {}", path.display()))?;
    anyhow::ensure!(
        size as u64 <= MAX_USER_FILE_BYTES,
        "{} is larger than {MAX_USER_FILE_BYTES} bytes",
        path.display()
    );
    Ok(bytes)
}

/// The text of a file that a user wrote: UTF-8, or UTF-16 with a byte-order mark, as Windows tools save it.
pub fn read_user_text(path: &Path) -> Outcome<String> {
    let bytes = read_user_file(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    anyhow::ensure!(!is_malformed, "{} is not UTF-8 text; save it as UTF-8", path.display());
    Ok(text.into_owned())
}

fn read_variables() -> Vec<(String, String)> {
    let configs = parse_environment(std::env::vars_os());
    if configs.iter().any(|(name, _)| name == "listeners" || name == "advertised.listeners") {
        tracing::warn!("the variables for listeners choose no address here; use --kafka, --listener and --advertise");
    }
    configs
}

fn read_properties(path: &Path) -> Outcome<Vec<(String, String)>> {
    let properties = parse_properties(&read_user_file(path)?).with_context(|| path.display().to_string())?;
    for (name, value) in &properties {
        if value.contains(char::REPLACEMENT_CHARACTER) {
            tracing::warn!("the value of {name:?} in {} is not UTF-8 text; save the file as UTF-8", path.display());
        }
    }
    Ok(properties)
}

/// Shells often set a soft limit of 1,024 or 256 open files, far below what the system allows.
pub fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(maximum.unwrap_or(10_240).min(65_536)), maximum });
    // Once threads run, each doubling of Linux's descriptor table stalls the process for milliseconds.
    let _ = rustix::io::fcntl_dupfd_cloexec(io::stderr(), 1024);
}

fn with_advice(error: Error) -> anyhow::Error {
    match &error {
        Error::Listen { listener, source, .. } if source.kind() == io::ErrorKind::AddrInUse => {
            anyhow!("{error}. Stop what uses that port, choose another with --{listener} ADDR, or pass --free-ports")
        }
        Error::Locked { .. } => anyhow!("{error}. Stop that broker, or choose another folder with --data-dir"),
        _ => anyhow!("{error}"),
    }
}

impl BrokerFlags {
    /// Whether a listener's address is given, so that two such brokers cannot run at once.
    pub fn has_fixed_address(&self) -> bool {
        let named = [self.kafka, self.rpc, self.registry, self.admin].into_iter().flatten();
        named.chain(self.listeners.iter().map(|(address, _)| *address)).any(|address| address.port() != 0)
    }

    /// Whether the broker would start with data that is not its own.
    pub fn keeps_data(&self) -> bool {
        self.data_dir.is_some() || self.follow.is_some()
    }

    /// A builder with the flags, over the broker configs in `defaults`.
    pub fn builder_over(&self, defaults: &[(&str, &str)]) -> Outcome<Builder> {
        let address = |named: Option<SocketAddr>, port: u16| {
            named.unwrap_or((Ipv4Addr::LOCALHOST, if self.free_ports { 0 } else { port }).into())
        };
        let mut builder = Broker::builder()
            .kafka(address(self.kafka, 9092))
            .rpc(address(self.rpc, 50051))
            .registry(address(self.registry, 8081))
            .admin(address(self.admin, 9644))
            .brokers(self.brokers);
        builder = self.emulation.apply(builder).properties(defaults.iter().copied());
        if let Some(folder) = &self.data_dir {
            builder = builder.data_dir(folder);
        }
        if let Some(address) = &self.advertise {
            builder = builder.advertise(address);
        }
        for (address, advertise) in &self.listeners {
            builder = builder.listener(*address, advertise);
        }
        if let Some(leader) = &self.follow {
            builder = self
                .follow_set
                .iter()
                .fold(builder.follow(leader), |builder, (key, value)| builder.follow_set(key, value));
        }
        for (name, partitions) in &self.topics {
            builder = match *partitions {
                Some(count) => builder.topic(name, count),
                None => builder.default_topic(name),
            };
        }
        if let Some(path) = &self.faults {
            let faults = Fault::parse_all(&read_user_text(path)?).with_context(|| path.display().to_string())?;
            builder = faults.into_iter().fold(builder, Builder::fault);
        }
        for (topic, path) in &self.seeds {
            builder = builder.seed(topic, super::client::record_file::read_text(Path::new(path))?);
        }
        if let Some(path) = &self.config {
            builder = builder.properties(read_properties(path)?);
        }
        if self.config_from_env {
            builder = builder.properties(read_variables());
        }
        Ok(self.settings.iter().fold(builder, |builder, (key, value)| builder.set(key, value)))
    }

    pub fn start(&self) -> Outcome<Broker> {
        raise_open_file_limit();
        let broker = self.builder_over(&[])?.start().map_err(with_advice)?;
        if self.json {
            let mut addresses = serde_json::json!({
                "kafka": broker.bootstrap_servers(),
                "rpc": broker.rpc_addr(),
                "registry": broker.registry_url(),
                "admin": broker.admin_url(),
            });
            if !self.listeners.is_empty() {
                addresses["listeners"] = serde_json::json!(broker.listener_addrs());
            }
            io::Write::write_all(&mut io::stdout(), format!("{addresses}\n").as_bytes())?;
        }
        Ok(broker)
    }
}
