//! Broker and topic configs, with Kafka's names, validation and order of precedence.
//!
//! A value comes from the first of these that has one: the topic, a broker's dynamic configs, the cluster's dynamic
//! configs, the static [`Settings`], the default of the Kafka version's [`Profile`]. Every value is checked and parsed
//! before it is kept, so reading one cannot fail.

mod broker;
mod definition;
mod describe;
mod error;
mod group;
mod profile;
mod properties;
mod settings;
mod table;
#[cfg(test)]
mod tests;
mod topic;
mod value;
mod variables;

use std::collections::BTreeMap;

pub use broker::{DynamicOverrides, Environment};
pub use definition::{Definition, Kind, MAX_VALUE_BYTES, list_items};
pub use describe::{Described, Synonym, source};
pub use error::{ConfigError, shortened};
pub use group::group_definition;
pub use profile::{Feature, FeatureLevel, Profile};
pub use properties::parse_properties;
pub use settings::{Emulation, Settings};
pub use table::{BrokerConfig, broker_definition, topic_definition};
pub use topic::TopicConfig;
pub use variables::parse_environment;

/// Config values by name, as they were given.
pub type Overrides = BTreeMap<String, String>;
