//! Group configs: their names, checks and description. The group coordinator stores them.
//!
//! Most take their default from the broker config of the same name under `group.`, and their bounds from those with
//! `min.` and `max.` after the group type.

use super::describe::{Described, Synonym, source};
use super::{BrokerConfig, ConfigError, Definition, Kind, MAX_VALUE_BYTES, Overrides, shortened};

/// The source that DescribeConfigs gives for a config that was set on the group.
const GROUP_SOURCE: i8 = 8;

const fn int(name: &'static str, default: &'static str, least: i64) -> Definition {
    Definition::new(name, Kind::Int, default).at_least(least)
}

/// In the order of their names.
const DEFINITIONS: &[Definition] = &[
    int("consumer.assignment.interval.ms", "1000", 0),
    int("consumer.heartbeat.interval.ms", "5000", 1),
    int("consumer.session.timeout.ms", "45000", 1),
    Definition::new("errors.deadletterqueue.copy.record.enable", Kind::Boolean, "false"),
    Definition::new("errors.deadletterqueue.topic.name", Kind::String, "").checked_by(no_dead_letter_queue),
    int("share.assignment.interval.ms", "1000", 0),
    Definition::new("share.auto.offset.reset", Kind::String, "latest"),
    int("share.delivery.count.limit", "5", 2),
    int("share.heartbeat.interval.ms", "5000", 1),
    Definition::new("share.isolation.level", Kind::String, "read_uncommitted")
        .one_of(&["read_committed", "read_uncommitted"]),
    int("share.partition.max.record.locks", "2000", 100),
    int("share.record.lock.duration.ms", "30000", 1000),
    Definition::new("share.renew.acknowledge.enable", Kind::Boolean, "true"),
    int("share.session.timeout.ms", "45000", 1),
    int("streams.assignment.interval.ms", "1000", 0),
    Definition::unset("streams.assignor.name", Kind::String),
    int("streams.heartbeat.interval.ms", "5000", 1),
    int("streams.initial.rebalance.delay.ms", "3000", 0),
    int("streams.num.standby.replicas", "0", 0),
    Definition::new("streams.rack.aware.assignment.tags", Kind::List, ""),
    int("streams.session.timeout.ms", "45000", 1),
];

fn no_dead_letter_queue(topic: &str) -> Result<(), String> {
    if topic.is_empty() { Ok(()) } else { Err("lowmark has no dead-letter queues".into()) }
}

pub fn group_definition(name: &str) -> Option<&'static Definition> {
    DEFINITIONS.iter().find(|definition| definition.name == name)
}

impl BrokerConfig {
    /// Checks the configs that a group is to have.
    pub fn check_group_configs(&self, configs: &Overrides) -> Result<(), ConfigError> {
        for (name, value) in configs {
            let unknown = || ConfigError::NotAllowed(format!("Unknown group config name: {}", shortened(name)));
            let definition = group_definition(name).ok_or_else(unknown)?;
            if value.len() > MAX_VALUE_BYTES {
                return Err(ConfigError::invalid(name, value, format!("It is over {MAX_VALUE_BYTES} bytes long")));
            }
            definition.check(value)?;
            self.check_bounds(name, value)?;
        }
        for group_type in ["consumer", "share", "streams"] {
            let names = ["session.timeout.ms", "heartbeat.interval.ms"].map(|name| format!("{group_type}.{name}"));
            let [session, heartbeat] = names.each_ref().map(|name| self.group_number(configs, name));
            if names.iter().any(|name| configs.contains_key(name)) && session <= heartbeat {
                return Err(ConfigError::NotAllowed(format!("{} must be greater than {}", names[0], names[1])));
            }
        }
        Ok(())
    }

    fn check_bounds(&self, name: &str, value: &str) -> Result<(), ConfigError> {
        let (Some((group_type, rest)), Ok(number)) = (name.split_once('.'), value.trim().parse::<i64>()) else {
            return Ok(());
        };
        for (end, outside) in [("min", std::cmp::Ordering::Less), ("max", std::cmp::Ordering::Greater)] {
            let bound_name = format!("group.{group_type}.{end}.{rest}");
            if let Some(bound) = self.layers.value(&bound_name).and_then(|bound| bound.parse::<i64>().ok())
                && number.cmp(&bound) == outside
            {
                return Err(ConfigError::invalid(name, value, format!("The broker's {bound_name} is {bound}")));
            }
        }
        Ok(())
    }

    fn group_value<'a>(&'a self, configs: &'a Overrides, name: &str) -> Option<&'a str> {
        let own = configs.get(name).map(|value| value.trim());
        own.or_else(|| self.layers.value(&format!("group.{name}"))).or_else(|| group_definition(name)?.default)
    }

    fn group_number(&self, configs: &Overrides, name: &str) -> Option<i64> {
        self.group_value(configs, name)?.parse().ok()
    }

    /// Every config of a group that has `configs` of its own, in the order of their names.
    pub fn describe_group(&self, configs: &Overrides) -> Vec<Described<'static>> {
        let per_broker: Vec<_> = self.dynamic().brokers.values().collect();
        let described = DEFINITIONS.iter().map(|definition| {
            let name = definition.name;
            let value = self.group_value(configs, name).map(|value| definition.canonical(value));
            let mut synonyms = self.synonyms(&format!("group.{name}"), &per_broker);
            if configs.contains_key(name) {
                synonyms.insert(0, Synonym { name: name.into(), value: value.clone(), source: GROUP_SOURCE });
            }
            let source = synonyms.first().map_or(source::DEFAULT, |synonym| synonym.source);
            Described { name, value, source, read_only: false, sensitive: false, kind: Some(definition.kind), synonyms }
        });
        described.collect()
    }
}
