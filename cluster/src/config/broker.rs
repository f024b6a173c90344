//! The broker's configs: static settings, dynamic overrides, and the values that result.
//!
//! The brokers of one cluster share one log, so they share one effective value of each config: a per-broker override
//! counts for all of them, and the lowest broker id wins.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use lowmark_storage::Fsync;
use serde::{Deserialize, Serialize};

use super::definition::{MAX_VALUE_BYTES, Update, parse_flag};
use super::error::shortened;
use super::table::{self, broker_definition, parse_max_versions};
use super::{ConfigError, Overrides, TopicConfig};

/// Dynamic configs of one broker, or of the cluster. Only prefixed families can come near it.
const MAX_DYNAMIC_CONFIGS: usize = 1000;

/// The static settings, each with a known name and a valid value.
#[derive(Clone, Default)]
pub struct Settings(Overrides);

impl Settings {
    /// Of two pairs with one name, the later wins.
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Result<Self, ConfigError> {
        let trimmed = pairs.into_iter().map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
        let mut settings = Overrides::new();
        settings.extend(trimmed);
        settings.iter().try_for_each(|(name, value)| check(name, value))?;
        Ok(Self(settings))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

/// Names only: some values are passwords.
impl fmt::Debug for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

fn check(name: &str, value: &str) -> Result<(), ConfigError> {
    if name.len().max(value.len()) > MAX_VALUE_BYTES {
        let name = shortened(name);
        return Err(ConfigError::NotAllowed(format!("The config {name:?} is longer than {MAX_VALUE_BYTES} bytes.")));
    }
    match broker_definition(name) {
        Some(definition) => definition.check(value),
        None if table::is_in_open_family(name) => Ok(()),
        None => Err(ConfigError::unknown_for_broker(name)),
    }
}

/// What AlterConfigs has set, for the whole cluster and for single brokers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DynamicOverrides {
    pub cluster: Overrides,
    pub brokers: BTreeMap<i32, Overrides>,
}

fn check_dynamic(overrides: &Overrides, per_broker: bool) -> Result<(), ConfigError> {
    if overrides.len() > MAX_DYNAMIC_CONFIGS {
        return Err(ConfigError::NotAllowed(format!("At most {MAX_DYNAMIC_CONFIGS} dynamic configs can be set.")));
    }
    for (name, value) in overrides {
        let refusal = match table::update_mode(name) {
            Update::ReadOnly => "Cannot update these configs dynamically",
            Update::PerListener => {
                "These security configs can be dynamically updated only per-listener using the listener prefix"
            }
            Update::PerBroker if !per_broker => {
                "Cannot update these configs at default cluster level, broker id must be specified"
            }
            Update::PerBroker | Update::ClusterWide => {
                check(name, value)?;
                continue;
            }
        };
        return Err(ConfigError::NotAllowed(format!("{refusal}: {}", shortened(name).escape_debug())));
    }
    Ok(())
}

/// The facts about a cluster that some defaults depend on.
#[derive(Clone, Copy, Debug)]
pub struct Environment {
    pub brokers: i32,
    pub has_data_dir: bool,
}

#[derive(Clone)]
pub struct BrokerConfig {
    pub fsync: Fsync,
    /// Whether an out-of-range fetch reports the log's bounds, where Kafka reports -1.
    pub real_error_bounds: bool,
    pub max_request_bytes: usize,
    pub max_fetch_bytes: usize,
    /// `api.max.versions`, parsed. The API names are not checked here.
    pub max_versions: Vec<(String, i16)>,
    settings: Arc<Settings>,
    dynamic: DynamicOverrides,
    /// Defaults that depend on the [`Environment`].
    local_defaults: [(&'static str, String); 2],
}

impl BrokerConfig {
    pub fn resolve(
        settings: Arc<Settings>,
        dynamic: DynamicOverrides,
        environment: Environment,
    ) -> Result<Self, ConfigError> {
        check_dynamic(&dynamic.cluster, false)?;
        dynamic.brokers.values().try_for_each(|overrides| check_dynamic(overrides, true))?;
        let local_defaults = [
            ("default.replication.factor", environment.brokers.to_string()),
            ("fsync", if environment.has_data_dir { "always" } else { "never" }.to_owned()),
        ];
        let layers = Self {
            fsync: Fsync::Never,
            real_error_bounds: false,
            max_request_bytes: 0,
            max_fetch_bytes: 0,
            max_versions: Vec::new(),
            settings,
            dynamic,
            local_defaults,
        };
        let config = Self {
            fsync: match layers.text("fsync") {
                "always" => Fsync::Always,
                "interval" => Fsync::Interval,
                _ => Fsync::Never,
            },
            real_error_bounds: layers.text("fetch.error.bounds") == "real",
            max_request_bytes: layers.int("socket.request.max.bytes") as usize,
            max_fetch_bytes: layers.int("fetch.max.bytes") as usize,
            max_versions: parse_max_versions(layers.text("api.max.versions")).map_err(ConfigError::NotAllowed)?,
            ..layers
        };
        // Defaults that conflict would fail every topic's creation; say so now.
        TopicConfig::resolve(&config, Overrides::new())?;
        Ok(config)
    }

    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    pub fn dynamic(&self) -> &DynamicOverrides {
        &self.dynamic
    }

    pub(super) fn default_of(&self, name: &str) -> Option<&str> {
        let local = self.local_defaults.iter().find(|(known, _)| *known == name);
        local.map(|(_, value)| value.as_str()).or_else(|| table::exact_broker_definition(name)?.default)
    }

    /// The value in force, if there is one.
    pub(super) fn value(&self, name: &str) -> Option<&str> {
        let dynamic = self.dynamic.brokers.values().chain([&self.dynamic.cluster]).find_map(|layer| layer.get(name));
        dynamic.map(|value| value.trim()).or_else(|| self.settings.get(name)).or_else(|| self.default_of(name))
    }

    /// The value in force, or `""` if there is none. `name` must be in the table.
    pub fn text(&self, name: &str) -> &str {
        debug_assert!(broker_definition(name).is_some(), "{name} is not in the config table");
        self.value(name).unwrap_or_default()
    }

    /// `name` must be an integer config that has a default.
    pub fn int(&self, name: &str) -> i64 {
        self.text(name).parse().unwrap_or_else(|_| panic!("{name} is not an integer config with a default"))
    }

    /// `name` must be a boolean config that has a default.
    pub fn flag(&self, name: &str) -> bool {
        parse_flag(self.text(name)).unwrap_or_else(|| panic!("{name} is not a boolean config with a default"))
    }
}
