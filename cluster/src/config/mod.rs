//! Broker and topic configs, with Kafka's names, validation and order of precedence.
//!
//! A value comes from the first of these that has one: the topic, a broker's dynamic configs, the cluster's dynamic
//! configs, the static [`Settings`], the default. Every value is checked before it is kept, so reading one cannot fail.

mod broker;
mod definition;
mod describe;
mod error;
mod properties;
mod table;
#[cfg(test)]
mod tests;
mod topic;

use std::collections::BTreeMap;

pub use broker::{BrokerConfig, DynamicOverrides, Environment, Settings};
pub use definition::{Definition, Kind, MAX_VALUE_BYTES, list_items};
pub use describe::{Described, Synonym, source};
pub use error::{ConfigError, shortened};
pub use properties::parse_properties;
pub use table::{broker_definition, topic_definition};
pub use topic::TopicConfig;

/// Config values by name, as they were given.
pub type Overrides = BTreeMap<String, String>;
