//! Every config that has a name here, in static tables. `docs/configuration.md` follows them, and a test says so.

mod checks;
mod effective;
mod inert;
mod topic;

use super::definition::Update;
use super::{Definition, Kind};
pub(super) use checks::parse_max_versions;
pub use effective::BrokerConfig;

const LISTENER_PREFIX: &str = "listener.name.";

/// Prefixes under which plug-ins and vendors choose their own names, so any name is accepted.
pub(super) const OPEN_FAMILIES: &[&str] = &[
    LISTENER_PREFIX,
    "config.providers.",
    "confluent.",
    "cruise.control.",
    "kafka.csv.metrics.",
    "metrics.context.",
    "metrics.jmx.",
    "remote.log.metadata.",
    "rlmm.config.",
    "rsm.config.",
    "strimzi.",
];

/// Configs that a listener may set for each SASL mechanism, as `listener.name.LISTENER.MECHANISM.NAME`.
const PER_MECHANISM: &[&str] = &[
    "connections.max.reauth.ms",
    "sasl.jaas.config",
    "sasl.login.callback.handler.class",
    "sasl.login.class",
    "sasl.server.callback.handler.class",
];

/// The topic configs that have an effect, and then those that have none.
pub(super) const TOPIC_TABLES: [&[Definition]; 2] = [topic::EFFECTIVE, topic::INERT];

pub(super) fn effective_broker_definitions() -> impl Iterator<Item = &'static Definition> {
    effective::TYPED.iter().chain(effective::HANDED_ON)
}

pub(super) fn broker_definitions() -> impl Iterator<Item = &'static Definition> {
    effective_broker_definitions().chain(inert::BROKER)
}

pub(super) fn topic_definitions() -> impl Iterator<Item = &'static Definition> {
    TOPIC_TABLES.into_iter().flatten()
}

pub fn topic_definition(name: &str) -> Option<&'static Definition> {
    topic_definitions().find(|definition| definition.name == name)
}

pub(super) fn exact_broker_definition(name: &str) -> Option<&'static Definition> {
    broker_definitions().find(|definition| definition.name == name)
}

/// The definition of `name`, or of the config that it sets for one listener.
pub fn broker_definition(name: &str) -> Option<&'static Definition> {
    exact_broker_definition(without_listener(name).unwrap_or(name))
}

fn without_listener(name: &str) -> Option<&str> {
    let (_listener, rest) = name.strip_prefix(LISTENER_PREFIX)?.split_once('.')?;
    Some(PER_MECHANISM.iter().copied().find(|base| rest.ends_with(base)).unwrap_or(rest))
}

pub(super) fn is_in_open_family(name: &str) -> bool {
    OPEN_FAMILIES.iter().any(|prefix| name.starts_with(prefix))
}

pub(super) fn update_mode(name: &str) -> Update {
    match without_listener(name) {
        None => exact_broker_definition(name).map_or(Update::ClusterWide, |definition| definition.update),
        Some("max.connections" | "max.connection.creation.rate" | "num.network.threads") => Update::ClusterWide,
        Some(base) if effective_broker_definitions().any(|row| row.name == base && row.update == Update::ReadOnly) => {
            Update::ReadOnly
        }
        Some(_) => Update::PerBroker,
    }
}

/// The broker configs that give a topic config its default, the strongest first.
pub(super) fn broker_synonyms_of(topic_config: &str) -> &'static [&'static str] {
    topic::SYNONYMS.iter().find(|(name, _)| *name == topic_config).map_or(&[], |(_, synonyms)| synonyms)
}

/// The topic config that a broker config gives the default of.
pub(super) fn topic_synonym_of(broker_config: &str) -> Option<&'static str> {
    topic::SYNONYMS.iter().find(|(_, synonyms)| synonyms.contains(&broker_config)).map(|(name, _)| *name)
}

/// The broker configs that mean the same as `name`, itself included, the strongest first.
pub(super) fn broker_synonym_group(name: &str) -> Vec<&str> {
    match topic::SYNONYMS.iter().find(|(_, group)| group.contains(&name)) {
        // Kafka falls back on the scheduler's interval, but does not count it as the same config.
        Some((_, group)) if name != "log.flush.scheduler.interval.ms" => group.to_vec(),
        _ => [name].into_iter().chain(without_listener(name)).collect(),
    }
}

/// What a broker config's value is multiplied by to be in the unit of its topic config.
pub(super) fn unit_factor(name: &str) -> i64 {
    match name.rsplit('.').next() {
        Some("hours") => 3_600_000,
        Some("minutes") => 60_000,
        _ => 1,
    }
}

const INT_MAX: &str = "2147483647";
const LONG_MAX: &str = "9223372036854775807";

const fn flag(name: &'static str, default: &'static str) -> Definition {
    Definition::new(name, Kind::Boolean, default)
}

const fn short(name: &'static str, default: &'static str) -> Definition {
    Definition::new(name, Kind::Short, default)
}

const fn int(name: &'static str, default: &'static str) -> Definition {
    Definition::new(name, Kind::Int, default)
}

const fn long(name: &'static str, default: &'static str) -> Definition {
    Definition::new(name, Kind::Long, default)
}

const fn double(name: &'static str, default: &'static str) -> Definition {
    Definition::new(name, Kind::Double, default)
}

const fn text(name: &'static str, default: &'static str) -> Definition {
    Definition::new(name, Kind::String, default)
}

const fn list(name: &'static str, default: &'static str) -> Definition {
    Definition::new(name, Kind::List, default)
}

const fn unset(name: &'static str, kind: Kind) -> Definition {
    Definition::unset(name, kind)
}
