//! The broker's configs in layers: the Kafka version's defaults, the static settings, and dynamic overrides.
//!
//! The brokers of one cluster share one log, so they share one effective value of each config: a per-broker override
//! counts for all of them, and the lowest broker id wins.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::definition::Update;
use super::error::shortened;
use super::settings::check_broker_config;
use super::topic::check_topic_config;
use super::{BrokerConfig, ConfigError, Overrides, Profile, Settings, TopicConfig, table};

/// Dynamic configs of one broker, or of the cluster. Only prefixed families can come near it.
const MAX_DYNAMIC_CONFIGS: usize = 1000;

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
                check_broker_config(&Profile::BLEND, name, value)?;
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

/// The text of every config, by where it comes from.
#[derive(Clone)]
pub(super) struct Layers {
    settings: Arc<Settings>,
    dynamic: DynamicOverrides,
    /// Defaults that depend on the [`Environment`] or the pace.
    local_defaults: Vec<(&'static str, String)>,
    /// The configs of a topic that has none of its own, as most have.
    pub plain_topic: Option<TopicConfig>,
}

impl Layers {
    pub fn default_of(&self, name: &str) -> Option<&str> {
        match self.local_defaults.iter().find(|(known, _)| *known == name) {
            Some((_, value)) => Some(value),
            None => {
                let row = table::exact_broker_definition(name)?;
                // A config that this version lacks still needs a value, since stored topics may depend on it.
                self.settings.emulation.profile.adapt(row).unwrap_or(*row).default
            }
        }
    }

    /// The value in force, if there is one.
    pub fn value(&self, name: &str) -> Option<&str> {
        let dynamic = self.dynamic.brokers.values().chain([&self.dynamic.cluster]).find_map(|layer| layer.get(name));
        dynamic.map(|value| value.trim()).or_else(|| self.settings.get(name)).or_else(|| self.default_of(name))
    }

    pub fn parse<T>(&self, name: &str, parser: fn(Option<&str>) -> Option<T>) -> Result<T, ConfigError> {
        let text = self.value(name);
        parser(text).ok_or_else(|| ConfigError::invalid(name, text.unwrap_or_default(), "Value is out of range"))
    }
}

impl BrokerConfig {
    /// `dynamic` may have been stored under another Kafka version, so it need only be valid in some version.
    pub fn resolve(
        settings: Arc<Settings>,
        dynamic: DynamicOverrides,
        environment: Environment,
    ) -> Result<Self, ConfigError> {
        check_dynamic(&dynamic.cluster, false)?;
        dynamic.brokers.values().try_for_each(|overrides| check_dynamic(overrides, true))?;
        let mut local_defaults = vec![
            ("default.replication.factor", environment.brokers.to_string()),
            ("fsync", if environment.has_data_dir { "always" } else { "never" }.to_owned()),
        ];
        if settings.emulation.kafka_pace {
            local_defaults.push(("group.initial.rebalance.delay.ms", "3000".to_owned()));
        } else {
            local_defaults.push(("group.consumer.assignment.interval.ms", "0".to_owned()));
        }
        let mut config = Self::parse(Layers { settings, dynamic, local_defaults, plain_topic: None })?;
        // Defaults that conflict would fail every topic's creation; say so now.
        config.layers.plain_topic = Some(TopicConfig::resolve(&config, Overrides::new())?);
        Ok(config)
    }

    /// The facts of the Kafka version that is being played.
    pub fn profile(&self) -> &'static Profile {
        self.layers.settings.emulation.profile
    }

    /// Whether to play the waits and passing errors of a real broker.
    pub fn kafka_pace(&self) -> bool {
        self.layers.settings.emulation.kafka_pace
    }

    pub fn settings(&self) -> &Arc<Settings> {
        &self.layers.settings
    }

    pub fn dynamic(&self) -> &DynamicOverrides {
        &self.layers.dynamic
    }

    /// Checks that this Kafka version takes the topic configs that differ from the `stored` ones.
    pub fn check_topic_change(&self, stored: &Overrides, wanted: &Overrides) -> Result<(), ConfigError> {
        changed(stored, wanted).try_for_each(|(name, value)| check_topic_config(self.profile(), name, value))
    }

    /// Checks that this Kafka version takes the broker configs that differ from the `stored` ones.
    pub fn check_broker_change(&self, stored: &Overrides, wanted: &Overrides) -> Result<(), ConfigError> {
        changed(stored, wanted).try_for_each(|(name, value)| check_broker_config(self.profile(), name, value))
    }
}

fn changed<'a>(stored: &'a Overrides, wanted: &'a Overrides) -> impl Iterator<Item = (&'a String, &'a String)> {
    wanted.iter().filter(|&(name, value)| stored.get(name) != Some(value))
}
