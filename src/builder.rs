//! Choosing how a broker runs, and turning those choices into ports, a folder and checked settings.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use lowmark_broker::{ExtraListener, FollowOptions, Port};
use lowmark_cluster::config::{Emulation, Settings, shortened};
use lowmark_cluster::{NewTopic, check_topic_name};
use lowmark_lab::{NewRecord, parse_records};
use lowmark_net::security::{ClientSecurity, Security, SecurityError};
use lowmark_registry::RegistryConfig;

use crate::stack::{Folder, Plan, Ports};
use crate::{Broker, Error, Fault, KafkaVersion, Pace};

/// Each simulated broker takes a port and a replica slot in every partition.
const MAX_BROKERS: usize = 64;
const ANY_LOOPBACK_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// The options of `lowmark serve`, except that every port is a free one on loopback unless it is named.
///
/// ```
/// let broker = lowmark::Broker::builder()
///     .brokers(3)
///     .topic("orders", 6)
///     .set("auto.create.topics.enable", "false")
///     .start()?;
/// assert_eq!(broker.kafka_addrs().len(), 3);
/// # Ok::<(), lowmark::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until `start`"]
pub struct Builder {
    kafka: SocketAddr,
    rpc: SocketAddr,
    registry: SocketAddr,
    admin: SocketAddr,
    advertise: Option<String>,
    extra_listeners: Vec<(SocketAddr, String)>,
    data_dir: Option<PathBuf>,
    disk: Option<Arc<dyn lowmark_storage::Disk>>,
    brokers: usize,
    emulation: Emulation,
    topics: Vec<NewTopic>,
    faults: Vec<Fault>,
    /// Each seeded topic, with the text of its record file.
    seeds: Vec<(String, String)>,
    settings: Vec<(String, String)>,
    /// Weaker than `settings`, and may have unknown names.
    properties: Vec<(String, String)>,
    leader: Option<String>,
    leader_settings: Vec<(String, String)>,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            kafka: ANY_LOOPBACK_PORT,
            rpc: ANY_LOOPBACK_PORT,
            registry: ANY_LOOPBACK_PORT,
            admin: ANY_LOOPBACK_PORT,
            advertise: None,
            extra_listeners: Vec::new(),
            data_dir: None,
            disk: None,
            brokers: 1,
            emulation: Emulation::default(),
            topics: Vec::new(),
            faults: Vec::new(),
            seeds: Vec::new(),
            settings: Vec::new(),
            properties: Vec::new(),
            leader: None,
            leader_settings: Vec::new(),
        }
    }
}

fn bind(listener: &'static str, address: SocketAddr) -> Result<Arc<Port>, Error> {
    Port::bind(address).map(Arc::new).map_err(|source| Error::Listen { listener, address, source })
}

impl Builder {
    /// Where the first broker listens for Kafka clients. Unless the port is 0, each further broker takes the next one.
    pub fn kafka(self, address: SocketAddr) -> Self {
        Self { kafka: address, ..self }
    }

    /// Where gRPC is served.
    pub fn rpc(self, address: SocketAddr) -> Self {
        Self { rpc: address, ..self }
    }

    /// Where the schema registry listens.
    pub fn registry(self, address: SocketAddr) -> Self {
        Self { registry: address, ..self }
    }

    /// Where the admin API, the metrics and the web page are served.
    pub fn admin(self, address: SocketAddr) -> Self {
        Self { admin: address, ..self }
    }

    /// The `HOST` or `HOST:PORT` that Kafka clients are told to use. By default it is the address on which each reached us.
    pub fn advertise(self, address: impl Into<String>) -> Self {
        Self { advertise: Some(address.into()), ..self }
    }

    /// Serves Kafka on `address` as well, and tells the clients that arrive there to use `advertise`, a `HOST` or
    /// `HOST:PORT`. So clients on both sides of a port mapping each get an address that they can reach. Further brokers
    /// take the next ports of both. The last value given for an address wins, unless its port is 0.
    pub fn listener(mut self, address: SocketAddr, advertise: impl Into<String>) -> Self {
        self.extra_listeners.retain(|(earlier, _)| *earlier != address || address.port() == 0);
        self.extra_listeners.push((address, advertise.into()));
        self
    }

    /// Keeps the data in this folder, and makes `fsync` default to `always`. By default the folder is a temporary one.
    pub fn data_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { data_dir: Some(folder.into()), ..self }
    }

    /// Puts [`Self::data_dir`] on a simulated disk, for lowmark's own tests.
    #[doc(hidden)]
    pub fn disk(self, disk: Arc<dyn lowmark_storage::Disk>) -> Self {
        Self { disk: Some(disk), ..self }
    }

    /// Plays this many brokers, from 1 to 64.
    pub fn brokers(self, count: usize) -> Self {
        Self { brokers: count, ..self }
    }

    /// Counts the brokers' ids from `id`, and not from 0.
    pub fn first_broker_id(mut self, id: i32) -> Self {
        self.emulation.first_broker_id = id;
        self
    }

    /// Answers as this version of Kafka does. By default the broker is a lenient blend of 3.9 and 4.
    pub fn kafka_version(mut self, version: KafkaVersion) -> Self {
        self.emulation.profile = version.profile();
        self
    }

    /// Chooses whether to play the waits and passing errors of a real broker.
    pub fn pace(mut self, pace: Pace) -> Self {
        self.emulation.kafka_pace = pace == Pace::Kafka;
        self
    }

    /// Creates a topic at start, if it is absent.
    pub fn topic(self, name: impl Into<String>, partitions: i32) -> Self {
        self.topic_with(name, partitions, None::<(String, String)>)
    }

    /// As [`Self::topic`], with Kafka's topic configs such as `("cleanup.policy", "compact")`.
    pub fn topic_with(
        mut self,
        name: impl Into<String>,
        partitions: i32,
        configs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let configs = configs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        self.topics.push(NewTopic { configs, ..NewTopic::new(name, Some(partitions)) });
        self
    }

    /// As [`Self::topic`], with as many partitions as `num.partitions` says.
    pub fn default_topic(mut self, name: impl Into<String>) -> Self {
        self.topics.push(NewTopic::new(name, None));
        self
    }

    /// Sets a fault rule before the first request arrives, and again after every restart and reset.
    pub fn fault(mut self, fault: Fault) -> Self {
        self.faults.push(fault);
        self
    }

    /// Loads `records`, the text of a record file, into `topic` if that is empty: at start, and again after every
    /// reset. Each line is an object of `key`, `value`, `headers`, `partition` and `timestamp_ms`.
    pub fn seed(mut self, topic: impl Into<String>, records: impl Into<String>) -> Self {
        self.seeds.push((topic.into(), records.into()));
        self
    }

    fn parse_seeds(&self) -> Result<Vec<(String, Vec<NewRecord>)>, Error> {
        let parse = |(topic, text): &(String, String)| match parse_records(text) {
            Ok(records) => Ok((topic.clone(), records)),
            Err(error) => Err(Error::Invalid(format!("the seed of topic {topic:?}: {error}"))),
        };
        self.seeds.iter().map(parse).collect()
    }

    /// Sets a broker config, by Kafka's name wherever Kafka has one. The last value given for a key wins.
    pub fn set(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.settings.push((key.into(), value.to_string()));
        self
    }

    /// Sets broker configs that were written for Kafka. As there, unknown names are ignored; one warning lists them.
    /// [`Self::set`] wins over these.
    pub fn properties(mut self, configs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        self.properties.extend(configs.into_iter().map(|(key, value)| (key.into(), value.into())));
        self
    }

    /// Makes this broker a read-only replica of the Kafka cluster at `bootstrap`. It copies the topics named with
    /// [`Self::topic`], or else all of them, at their own offsets.
    pub fn follow(self, bootstrap: impl Into<String>) -> Self {
        Self { leader: Some(bootstrap.into()), ..self }
    }

    /// Sets a client config for the connection to the followed cluster, such as `security.protocol`.
    pub fn follow_set(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.leader_settings.push((key.into(), value.to_string()));
        self
    }

    fn checked_settings(&self) -> Result<Settings, Error> {
        let is_known = |(name, _): &&(String, String)| self.emulation.profile.knows_broker_config(name.trim());
        let (known, unknown): (Vec<_>, Vec<_>) = self.properties.iter().partition(is_known);
        if !unknown.is_empty() {
            let names: BTreeSet<_> = unknown.iter().map(|(name, _)| shortened(name)).collect();
            tracing::warn!("ignoring unknown configs, as Kafka does: {:?}", Vec::from_iter(names));
        }
        Settings::emulating(self.emulation, known.into_iter().chain(&self.settings).cloned()).map_err(Error::invalid)
    }

    fn follow_options(&self) -> Result<Option<FollowOptions>, Error> {
        let Some(bootstrap) = self.leader.clone() else { return Ok(None) };
        let has_port =
            |address: &str| address.rsplit_once(':').is_some_and(|(_, port)| port.trim().parse::<u16>().is_ok());
        if !bootstrap.split(',').all(has_port) {
            return Err(Error::Invalid(format!("cannot follow {bootstrap:?}: give HOST:PORT[,HOST:PORT…]")));
        }
        self.topics.iter().try_for_each(|topic| check_topic_name(&topic.name)).map_err(Error::invalid)?;
        let security = ClientSecurity::from_settings(self.leader_settings.iter().cloned()).map_err(Error::invalid)?;
        Ok(Some(FollowOptions {
            bootstrap,
            security,
            topics: self.topics.iter().map(|topic| topic.name.clone()).collect(),
        }))
    }

    /// A port for each broker, from `first` on.
    fn bind_brokers(&self, listener: &'static str, first: SocketAddr) -> Result<Vec<Arc<Port>>, Error> {
        let no_room = || Error::Invalid(format!("{first} leaves no room for {} brokers' ports", self.brokers));
        let ports = (0..self.brokers as u16).map(|broker| {
            let step = if first.port() == 0 { 0 } else { broker };
            bind(listener, SocketAddr::new(first.ip(), first.port().checked_add(step).ok_or_else(no_room)?))
        });
        ports.collect()
    }

    fn bind_ports(&self) -> Result<Ports, Error> {
        let extra = self.extra_listeners.iter().map(|(address, advertise)| {
            let advertise = advertise.parse().map_err(Error::Invalid)?;
            Ok(ExtraListener { ports: self.bind_brokers("listener", *address)?, advertise, security: None })
        });
        Ok(Ports {
            kafka: self.bind_brokers("kafka", self.kafka)?,
            extra: extra.collect::<Result<_, Error>>()?,
            rpc: bind("rpc", self.rpc)?,
            registry: bind("registry", self.registry)?,
            admin: bind("admin", self.admin)?,
        })
    }

    /// Gives each further listener its security, and returns that of the first, which gRPC and HTTP share.
    fn secure(&self, settings: &Settings, ports: &mut Ports) -> Result<Security, SecurityError> {
        if !self.emulation.profile.has_listener_security {
            return Security::from_settings(settings.iter());
        }
        let firsts = std::iter::once(&ports.kafka[0]).chain(ports.extra.iter().map(|extra| &extra.ports[0]));
        let numbers: Vec<_> = firsts.map(|port| port.address().port()).collect();
        let mut each = Security::for_each_listener(settings.iter(), &numbers)?;
        for (extra, security) in ports.extra.iter_mut().zip(each.drain(1..)) {
            extra.security = Some(security);
        }
        Ok(each.remove(0))
    }

    /// Starts the broker, and returns once every listener accepts. It blocks for a millisecond or so, and may be
    /// called from sync and async code alike.
    pub fn start(self) -> Result<Broker, Error> {
        if !(1..=MAX_BROKERS).contains(&self.brokers) {
            return Err(Error::Invalid(format!("brokers is {}; it must be from 1 to {MAX_BROKERS}", self.brokers)));
        }
        let (first_id, highest) = (self.emulation.first_broker_id, i32::MAX - self.brokers as i32);
        if !(0..=highest).contains(&first_id) {
            return Err(Error::Invalid(format!("the first broker id is {first_id}; it must be from 0 to {highest}")));
        }
        let settings = self.checked_settings()?;
        let lookup = |key: &str| settings.get(key).map(String::from);
        let mut ports = self.bind_ports()?;
        let security = self.secure(&settings, &mut ports).map_err(Error::invalid)?;
        Broker::launch(Plan {
            security,
            registry: RegistryConfig::from_settings(&lookup).map_err(Error::invalid)?,
            advertise: self.advertise.as_deref().map(str::parse).transpose().map_err(Error::Invalid)?,
            follow: self.follow_options()?,
            seeds: self.parse_seeds()?,
            ports,
            folder: match self.data_dir {
                Some(folder) => Folder::kept(folder, self.disk),
                None => Folder::temporary()?,
            },
            settings: Arc::new(settings),
            topics: self.topics,
            faults: self.faults,
        })
    }
}
