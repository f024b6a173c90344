mod manual;
mod properties;
mod resolving;

use std::sync::Arc;

use super::{BrokerConfig, ConfigError, DynamicOverrides, Environment, Overrides, Settings};

const ONE_BROKER: Environment = Environment { brokers: 1, has_data_dir: false };

fn overrides(pairs: &[(&str, &str)]) -> Overrides {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

fn resolve(settings: &[(&str, &str)], dynamic: DynamicOverrides) -> Result<BrokerConfig, ConfigError> {
    BrokerConfig::resolve(Arc::new(Settings::new(overrides(settings))?), dynamic, ONE_BROKER)
}

fn broker(settings: &[(&str, &str)]) -> BrokerConfig {
    resolve(settings, DynamicOverrides::default()).unwrap()
}
