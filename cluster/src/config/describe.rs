//! Configs as DescribeConfigs shows them: each value, where it came from, and what it overrides.

use std::collections::BTreeSet;

use super::definition::Update;
use super::topic::Values;
use super::{BrokerConfig, Feature, Kind, Overrides, Profile, TopicConfig, table};

const MIN_IN_SYNC: &str = "min.insync.replicas";

/// Where a value comes from, numbered as in DescribeConfigs.
pub mod source {
    pub const TOPIC: i8 = 1;
    pub const DYNAMIC_BROKER: i8 = 2;
    pub const DYNAMIC_CLUSTER: i8 = 3;
    pub const STATIC: i8 = 4;
    pub const DEFAULT: i8 = 5;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Described<'a> {
    pub name: &'a str,
    /// `None` if it has no value, or is sensitive.
    pub value: Option<String>,
    pub source: i8,
    pub read_only: bool,
    pub sensitive: bool,
    /// `None` for a member of a prefixed family whose type is unknown.
    pub kind: Option<Kind>,
    /// Every value that could apply, the strongest first.
    pub synonyms: Vec<Synonym>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synonym {
    pub name: String,
    pub value: Option<String>,
    pub source: i8,
}

fn strongest_source(synonyms: &[Synonym]) -> i8 {
    synonyms.first().map_or(source::DEFAULT, |synonym| synonym.source)
}

impl TopicConfig {
    /// Every topic config, in the order of their names.
    pub fn describe(&self, broker: &BrokerConfig) -> Vec<Described<'static>> {
        let values = Values { broker, overrides: &self.overrides };
        let per_broker: Vec<_> = broker.dynamic().brokers.values().collect();
        let is_listed = |row| broker.profile().adapt(row).is_some_and(|row| row.listed);
        let shown = table::topic_definitions().filter(|&row| is_listed(row) || self.overrides.contains_key(row.name));
        let described = shown.map(|definition| {
            let name = definition.name;
            let value = Some(definition.canonical(&values.text(name)));
            let inherited = table::broker_synonyms_of(name).first();
            let mut synonyms = inherited.map(|synonym| broker.synonyms(synonym, &per_broker)).unwrap_or_default();
            if self.overrides.contains_key(name) {
                synonyms.insert(0, Synonym { name: name.into(), value: value.clone(), source: source::TOPIC });
            }
            let (source, kind) = (strongest_source(&synonyms), Some(definition.kind));
            Described { name, value, source, read_only: false, sensitive: false, kind, synonyms }
        });
        let mut described: Vec<_> = described.collect();
        described.sort_unstable_by_key(|config| config.name);
        described
    }
}

impl BrokerConfig {
    /// Every config of one broker, in the order of their names.
    pub fn describe_broker(&self, broker: i32) -> Vec<Described<'_>> {
        let own = self.dynamic().brokers.get(&broker);
        let known = table::broker_definitions().filter_map(|row| self.profile().adapt(row));
        let listed = known.filter(|row| row.listed).map(|row| row.name);
        let dynamic = own.into_iter().chain([&self.dynamic().cluster]).flat_map(Overrides::keys).map(String::as_str);
        let names: BTreeSet<_> = dynamic.chain(self.settings().iter().map(|(name, _)| name)).chain(listed).collect();
        let describe = |name| described(self.profile(), name, self.synonyms(name, own.as_slice()));
        names.into_iter().map(describe).collect()
    }

    /// Only what is set dynamically for the whole cluster.
    pub fn describe_cluster(&self) -> Vec<Described<'_>> {
        let describe = |name| {
            let mut synonyms = self.synonyms(name, &[]);
            synonyms.retain(|synonym| synonym.source == source::DYNAMIC_CLUSTER);
            described(self.profile(), name, synonyms)
        };
        let mut names: BTreeSet<_> = self.dynamic().cluster.keys().map(String::as_str).collect();
        if self.cluster_wide(MIN_IN_SYNC).is_some() {
            names.insert(MIN_IN_SYNC);
        }
        names.into_iter().map(describe).collect()
    }

    /// With eligible leader replicas, Kafka copies the static `min.insync.replicas` into the cluster's dynamic configs.
    fn cluster_wide(&self, name: &str) -> Option<&str> {
        match self.dynamic().cluster.get(name) {
            Some(value) => Some(value),
            None if name == MIN_IN_SYNC && self.profile().level(Feature::EligibleLeaderReplicas) > 0 => {
                self.settings().get(name).or(self.layers.default_of(name))
            }
            None => None,
        }
    }

    pub(super) fn synonyms(&self, name: &str, per_broker: &[&Overrides]) -> Vec<Synonym> {
        let group = table::broker_synonym_group(name);
        let value_in = |source, name: &str| match source {
            source::DYNAMIC_BROKER => per_broker.iter().find_map(|layer| layer.get(name)).map(String::as_str),
            source::DYNAMIC_CLUSTER => self.cluster_wide(name),
            source::STATIC => self.settings().get(name),
            _ => self.layers.default_of(name),
        };
        let mut synonyms = Vec::new();
        for source in [source::DYNAMIC_BROKER, source::DYNAMIC_CLUSTER, source::STATIC, source::DEFAULT] {
            for &name in &group {
                let synonym = |value: &str| Synonym { name: name.into(), value: Some(value.into()), source };
                synonyms.extend(value_in(source, name).map(synonym));
            }
        }
        // Kafka starts the list at the config's own name. So `retention.ms` has the source "default" even when its
        // value comes from `log.retention.hours`.
        synonyms.into_iter().skip_while(|synonym| synonym.name != name).collect()
    }
}

fn described<'a>(profile: &Profile, name: &'a str, mut synonyms: Vec<Synonym>) -> Described<'a> {
    let definition = profile.broker_definition(name);
    // As in Kafka, a value of unknown type may be a secret.
    let sensitive = definition.is_none_or(|definition| definition.kind == Kind::Password);
    if sensitive {
        synonyms.iter_mut().for_each(|synonym| synonym.value = None);
    }
    let own = synonyms.iter().find(|synonym| synonym.name == name).and_then(|synonym| synonym.value.as_deref());
    Described {
        name,
        value: definition.zip(own).map(|(definition, value)| definition.canonical(value)),
        source: strongest_source(&synonyms),
        read_only: table::exact_broker_definition(name).is_none_or(|exact| exact.update == Update::ReadOnly),
        sensitive,
        kind: definition.map(|definition| definition.kind),
        synonyms,
    }
}
