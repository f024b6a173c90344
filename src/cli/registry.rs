//! `lowmark registry`.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::{ArgGroup, Args};
use lowmark_cluster::config::parse_properties;
use lowmark_net::http::{self, ALLOWED_HOSTS_SETTING, ServeOptions};
use lowmark_net::security::{ClientSecurity, Security};
use lowmark_registry::{LogEndpoint, Registry, RegistryConfig};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::Outcome;
use super::broker_flags::{key_value, listen_address, raise_open_file_limit, read_user_file};
use super::signals::StopSignals;

/// Marks a security setting as the registry's own listener's, since a client's settings share some of the names.
const LISTENER_PREFIX: &str = "listener.name.registry.";

#[derive(Args)]
#[command(group = ArgGroup::new("log_address").required(true), after_help = "Examples:
  lowmark registry --bootstrap kafka1:9092,kafka2:9092
  lowmark registry --listen 127.0.0.1:8082 --rpc 127.0.0.1:50051 --set schema.registry.on.truncation=refuse")]
pub struct ServeRegistry {
    /// Where the registry is served
    #[arg(long, value_name = "ADDR", value_parser = listen_address, default_value = "127.0.0.1:8081")]
    listen: SocketAddr,
    /// Keep the schemas in the Kafka cluster with these bootstrap servers
    #[arg(long, value_name = "ADDR", group = "log_address", value_parser = host_and_port_list)]
    bootstrap: Option<String>,
    /// Keep the schemas in the lowmark with this gRPC address
    #[arg(long, value_name = "ADDR", group = "log_address", value_parser = host_and_port)]
    rpc: Option<String>,
    /// Set schema.registry.*, or a client's security setting such as sasl.username; repeatable, and wins over --config
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_value)]
    settings: Vec<(String, String)>,
    /// Read settings from a .properties file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Once the listener accepts, print its address as one line of JSON
    #[arg(long)]
    json: bool,
}

fn host_and_port(text: &str) -> Result<String, String> {
    match text.trim().rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(text.trim().to_owned()),
        _ => Err(format!("{text:?} is not HOST:PORT")),
    }
}

fn host_and_port_list(text: &str) -> Result<String, String> {
    Ok(text.split(',').map(host_and_port).collect::<Result<Vec<_>, _>>()?.join(","))
}

fn is_for_listener(key: &str) -> bool {
    key.starts_with(LISTENER_PREFIX) && Security::reads(key)
}

fn check_known(key: &str) -> Outcome<()> {
    let known = [lowmark_registry::SETTINGS, &[ALLOWED_HOSTS_SETTING], ClientSecurity::SETTINGS].concat();
    if !known.contains(&key) && !is_for_listener(key) {
        bail!("unknown setting {key:?}; the settings are {} and {LISTENER_PREFIX}*", known.join(", "));
    }
    Ok(())
}

impl ServeRegistry {
    /// In order, so that a later one wins.
    fn settings(&self) -> Outcome<Vec<(String, String)>> {
        let mut settings = match &self.config {
            Some(path) => parse_properties(&read_user_file(path)?).with_context(|| path.display().to_string())?,
            None => Vec::new(),
        };
        settings.extend(self.settings.iter().cloned());
        settings.iter().try_for_each(|(key, _)| check_known(key))?;
        Ok(settings)
    }

    pub fn run(self) -> Outcome {
        let settings = self.settings()?;
        let lookup = |name: &str| settings.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.clone());
        let config = RegistryConfig::from_settings(&lookup)?;
        let (for_listener, for_client): (Vec<_>, _) =
            settings.iter().cloned().partition(|(key, _)| is_for_listener(key));
        let security = ClientSecurity::from_settings(for_client)?;
        let endpoint = match self.rpc {
            Some(address) => LogEndpoint::Rpc { address, security },
            None => LogEndpoint::Kafka { address: self.bootstrap.unwrap_or_default(), security },
        };
        let hosts = lookup(ALLOWED_HOSTS_SETTING).unwrap_or_default();
        let options = ServeOptions {
            security: Security::from_settings(for_listener)?,
            allowed_hosts: hosts.split(',').map(str::trim).filter(|host| !host.is_empty()).map(String::from).collect(),
            ..ServeOptions::default()
        };

        raise_open_file_limit();
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let mut signals = StopSignals::catch(&runtime)?;
        runtime.block_on(async {
            let advice = || format!("cannot listen on {} (choose another address with --listen)", self.listen);
            let listener = TcpListener::bind(self.listen).await.with_context(advice)?;
            let url = format!("{}://{}", options.security.http_scheme(), listener.local_addr()?);
            let router = Registry::new(config, endpoint).router();
            if self.json {
                writeln!(io::stdout(), "{}", serde_json::json!({ "registry": url }))?;
            }
            tracing::info!("ready: registry {url}");
            // Nothing needs flushing: what was acknowledged is in the log.
            tokio::select! {
                () = http::serve(listener, || router, options, CancellationToken::new()) => {}
                _ = signals.next() => {}
            }
            Ok(ExitCode::SUCCESS)
        })
    }
}
