//! Finding the broker that a command is meant for, and saying what to do when it refuses.
//!
//! A broker has two addresses here, Kafka's and the admin API's. Whichever the user named more directly (a flag, then a
//! variable, then the default) decides which broker is meant, so no command acts on another that has the default port.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use lowmark_cluster::check_topic_name;
use lowmark_cluster::config::parse_properties;
use lowmark_lab::{SchemaCodecs, near_name};
use lowmark_net::client::{Client, ClientError, ClientOptions, OffsetSpec, TopicInfo};
use lowmark_net::http::{HttpClient, HttpError};
use lowmark_net::security::ClientSecurity;
use lowmark_records::KafkaOffset;
use lowmark_registry::{LogEndpoint, Registry, SCHEMAS_TOPIC};

use crate::cli::Outcome;
use crate::cli::broker_flags::{key_value, read_user_file};

const CLIENT_ID: &str = "lowmark-cli";
const SECURITY_ADVICE: &str = "pass client settings with -X, such as -X ssl.ca.location=FILE -X sasl.username=NAME";

#[derive(Args)]
#[command(next_help_heading = "Finding the broker")]
pub struct Remote {
    /// Kafka's address [default: $KAFKA_BOOTSTRAP_SERVERS, else 127.0.0.1:9092]
    #[arg(long, short, global = true, value_name = "ADDR", visible_alias = "kafka")]
    #[arg(aliases = ["bootstrap-server", "bootstrap-servers"])]
    bootstrap: Option<String>,
    /// The admin API's address [default: $LOWMARK_ADMIN, else 127.0.0.1:9644]
    #[arg(long, global = true, value_name = "URL")]
    admin: Option<String>,
    /// Set a client's security setting, such as sasl.username=alice; repeatable, and wins over --client-config
    #[arg(long, short = 'X', global = true, value_name = "KEY=VALUE", value_parser = key_value)]
    client_set: Vec<(String, String)>,
    /// Read security settings from a client's .properties file; its other settings are ignored
    #[arg(long, global = true, value_name = "FILE", alias = "command-config")]
    client_config: Option<PathBuf>,
    /// How long one request may take, retries included
    #[arg(long, global = true, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    pub timeout: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum NamedBy {
    Default,
    Variable,
    Flag,
}

/// A connection to the admin API.
pub struct Admin {
    pub http: HttpClient,
    pub address: String,
}

/// A connection to a Kafka cluster.
pub struct Kafka {
    pub client: Client,
    pub address: String,
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok().filter(|&seconds| seconds > 0.0 && seconds < 1e9);
    seconds.map(Duration::from_secs_f64).ok_or_else(|| "give a number of seconds above 0, such as 2.5".into())
}

/// The address or addresses, with a missing host or port filled in.
fn choose(flag: Option<&String>, variable: &str, default_port: u16) -> (String, NamedBy) {
    let from_variable = || std::env::var(variable).ok().filter(|value| !value.trim().is_empty());
    let named = flag.map(|flag| (flag.clone(), NamedBy::Flag)).or_else(|| Some((from_variable()?, NamedBy::Variable)));
    let (address, named_by) = named.unwrap_or((default_port.to_string(), NamedBy::Default));
    let complete = |one: &str| match one.trim_start_matches(':').parse::<u16>() {
        Ok(port) => format!("127.0.0.1:{port}"),
        Err(_) if without_scheme(one).contains(':') => one.to_owned(),
        Err(_) => format!("{}:{default_port}", one.trim_end_matches('/')),
    };
    (address.split(',').map(str::trim).map(complete).collect::<Vec<_>>().join(","), named_by)
}

fn without_scheme(address: &str) -> &str {
    address.split_once("://").map_or(address, |(_, rest)| rest)
}

impl Remote {
    fn named_bootstrap(&self) -> (String, NamedBy) {
        choose(self.bootstrap.as_ref(), "KAFKA_BOOTSTRAP_SERVERS", 9092)
    }

    fn named_admin(&self) -> (String, NamedBy) {
        choose(self.admin.as_ref(), "LOWMARK_ADMIN", 9644)
    }

    /// Whether the user chose the broker by its admin API.
    pub fn is_named_by_admin(&self) -> bool {
        self.named_admin().1 > self.named_bootstrap().1
    }

    /// Whether the user chose the broker by its Kafka address.
    pub fn is_named_by_bootstrap(&self) -> bool {
        self.named_bootstrap().1 > self.named_admin().1
    }

    pub fn security(&self) -> Outcome<ClientSecurity> {
        let mut settings = match &self.client_config {
            Some(path) => parse_properties(&read_user_file(path)?).with_context(|| path.display().to_string())?,
            None => Vec::new(),
        };
        for (key, value) in &self.client_set {
            let known = ClientSecurity::SETTINGS;
            ensure!(
                known.contains(&key.as_str()),
                "unknown client setting {key:?}; the settings are {}",
                known.join(", ")
            );
            settings.push((key.clone(), value.clone()));
        }
        Ok(ClientSecurity::from_settings(settings)?)
    }

    fn admin_unchecked(&self) -> Outcome<Admin> {
        let address = self.named_admin().0;
        Ok(Admin { http: HttpClient::new(&address, self.security()?).with_timeout(self.timeout), address })
    }

    pub async fn admin(&self) -> Outcome<Admin> {
        let admin = self.admin_unchecked()?;
        if self.is_named_by_bootstrap() {
            let kafka = self.kafka().await?;
            let wanted = kafka.client.metadata(Some(&[])).await?.cluster_id;
            let found = admin.http.get("/v1/cluster").await.unwrap_or_default();
            ensure!(
                wanted.is_some() && found["cluster_id"].as_str() == wanted.as_deref(),
                "this needs the admin API of the broker at {}, and that is not at {}. Name it with --admin URL",
                kafka.address,
                admin.address
            );
        }
        Ok(admin)
    }

    pub async fn kafka(&self) -> Outcome<Kafka> {
        let address = if self.is_named_by_admin() {
            self.admin_unchecked()?.bootstrap_servers().await?
        } else {
            self.named_bootstrap().0.split(',').map(without_scheme).collect::<Vec<_>>().join(",")
        };
        let (security, timeout) = (self.security()?, self.timeout);
        let options = ClientOptions { client_id: CLIENT_ID.into(), timeout, security, ..ClientOptions::default() };
        let advice = |error: &ClientError| match error {
            ClientError::Connect { .. } if error.is_transient() => {
                "Start a broker with `lowmark serve`, or name one with --bootstrap HOST:PORT".to_owned()
            }
            ClientError::Authentication(_) => "Check sasl.username, sasl.password and sasl.mechanism".to_owned(),
            _ => format!("Check that this is Kafka's HOST:PORT; if it uses TLS or SASL, {SECURITY_ADVICE}"),
        };
        let client =
            Client::connect(&address, options).await.map_err(|error| anyhow!("{error}. {}", advice(&error)))?;
        Ok(Kafka { client, address })
    }
}

impl Admin {
    pub fn explain(&self, error: HttpError) -> anyhow::Error {
        match error {
            HttpError::Refused { status: 401, .. } => anyhow!("{error}; {SECURITY_ADVICE}"),
            HttpError::Refused { .. } => error.into(),
            HttpError::Transport { .. } if self.address.starts_with("https://") => {
                anyhow!("{error}. Check that the broker runs, and {SECURITY_ADVICE}")
            }
            HttpError::Transport { .. } | HttpError::NotJson(_) => {
                anyhow!("{error}. Start a broker with `lowmark serve`, or name its admin API with --admin URL")
            }
        }
    }

    async fn bootstrap_servers(&self) -> Outcome<String> {
        let cluster = self.http.get("/v1/cluster").await.map_err(|error| self.explain(error))?;
        let own_host = without_scheme(&self.address).rsplit_once(':').map_or("127.0.0.1", |(host, _)| host);
        let brokers = cluster["brokers"].as_array().into_iter().flatten();
        let addresses = brokers
            .filter_map(|broker| broker["address"].as_str()?.parse::<SocketAddr>().ok())
            .map(|at| if at.ip().is_unspecified() { format!("{own_host}:{}", at.port()) } else { at.to_string() });
        let addresses: Vec<_> = addresses.collect();
        ensure!(!addresses.is_empty(), "{} is not lowmark's admin API; name that with --admin URL", self.address);
        Ok(addresses.join(","))
    }
}

impl Kafka {
    pub async fn topic(&self, name: &str) -> Outcome<TopicInfo> {
        check_topic_name(name)?;
        match self.client.metadata(Some(&[name])).await?.topics.pop() {
            Some(topic) => Ok(topic),
            None => Err(self.unknown_topic(name).await),
        }
    }

    /// The partitions that a command is about: `only` that one, or else all of the topic's.
    pub async fn partitions(&self, topic: &str, only: Option<i32>) -> Outcome<Vec<i32>> {
        let count = self.topic(topic).await?.partitions.len() as i32;
        match only {
            None => Ok((0..count).collect()),
            Some(partition) if (0..count).contains(&partition) => Ok(vec![partition]),
            Some(partition) => bail!("topic {topic:?} has no partition {partition}; choose from 0 to {}", count - 1),
        }
    }

    async fn unknown_topic(&self, name: &str) -> anyhow::Error {
        let topics = self.client.metadata(None).await.map(|all| all.topics).unwrap_or_default();
        match near_name(name, topics.iter().map(|topic| topic.name.as_str())) {
            Some(near) => anyhow!("there is no topic {name:?} at {}. Did you mean {near:?}?", self.address),
            None => anyhow!(
                "there is no topic {name:?} at {}. `lowmark topics` lists them, and `lowmark topics create` makes one",
                self.address
            ),
        }
    }

    /// Reads schemas from the cluster's own registry topic, so that no command needs the registry's address.
    pub async fn schema_codecs(&self) -> Outcome<SchemaCodecs> {
        if self.client.metadata(Some(&[SCHEMAS_TOPIC])).await?.topics.is_empty() {
            return Ok(SchemaCodecs::new(None));
        }
        let log =
            LogEndpoint::Kafka { address: self.address.clone(), security: self.client.options().security.clone() };
        Ok(SchemaCodecs::new(Some(Registry::for_lookups(log))))
    }

    /// The log start and the high watermark.
    pub async fn range(&self, topic: &str, partition: i32) -> Result<(KafkaOffset, KafkaOffset), ClientError> {
        let start = self.client.list_offset(topic, partition, OffsetSpec::Earliest).await?;
        Ok((start, self.client.list_offset(topic, partition, OffsetSpec::Latest).await?))
    }

    /// Adds what Kafka's error code leaves out: the valid range, or the topic that was probably meant.
    pub async fn explain(&self, error: ClientError) -> anyhow::Error {
        match &error {
            ClientError::UnknownTopic(name) => self.unknown_topic(name).await,
            ClientError::OffsetOutOfRange { topic, partition, .. } => match self.range(topic, *partition).await {
                Ok((start, end)) => anyhow!("{error}; the valid range is {start} to {end}"),
                Err(_) => error.into(),
            },
            ClientError::Connect { .. } => {
                anyhow!("{error}. The cluster at {} advertises that address; see `serve --advertise`", self.address)
            }
            _ => error.into(),
        }
    }
}
