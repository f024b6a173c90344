use std::collections::BTreeSet;
use std::sync::Arc;

use lowmark_storage::{Fsync, LogConfig};

use super::{broker, overrides, resolve};
use crate::config::{BrokerConfig, DynamicOverrides, Environment, Settings, TopicConfig, source, table};

fn topic(settings: &[(&str, &str)], own: &[(&str, &str)]) -> TopicConfig {
    TopicConfig::resolve(&broker(settings), overrides(own)).unwrap()
}

fn topic_refusal(own: &[(&str, &str)]) -> String {
    TopicConfig::resolve(&broker(&[]), overrides(own)).unwrap_err().to_string()
}

fn setting_refusal(name: &str, value: &str) -> String {
    resolve(&[(name, value)], DynamicOverrides::default()).err().expect(name).to_string()
}

fn cluster_wide(pairs: &[(&str, &str)]) -> DynamicOverrides {
    DynamicOverrides { cluster: overrides(pairs), ..DynamicOverrides::default() }
}

#[test]
fn names_are_unique_and_defaults_pass_their_own_checks() {
    for rows in [table::broker_definitions().collect::<Vec<_>>(), table::topic_definitions().collect()] {
        let mut seen = BTreeSet::new();
        for row in rows {
            assert!(seen.insert(row.name), "{} is defined twice", row.name);
            assert_eq!(row.default.map_or(Ok(()), |default| row.check(default)), Ok(()));
        }
    }
}

#[test]
fn a_topic_inherits_the_default_that_its_own_row_states() {
    for described in topic(&[], &[]).describe(&broker(&[])) {
        let row = table::topic_definition(described.name).unwrap();
        assert_eq!((described.value.as_deref(), described.source), (row.default, source::DEFAULT), "{}", row.name);
        assert!(table::broker_synonyms_of(row.name).iter().all(|name| table::broker_definition(name).is_some()));
    }
    assert_eq!(topic(&[], &[]).log, LogConfig { fsync: Fsync::Never, ..LogConfig::default() });
}

#[test]
fn the_finest_unit_wins_and_the_topic_overrides_it() {
    let (hours, minutes) = (("log.retention.hours", "2"), ("log.retention.minutes", "3"));
    assert_eq!(topic(&[hours], &[]).log.retention_ms, Some(7_200_000));
    assert_eq!(topic(&[hours, minutes], &[]).log.retention_ms, Some(180_000));
    assert_eq!(topic(&[hours, minutes, ("log.retention.ms", "4")], &[]).log.retention_ms, Some(4));
    assert_eq!(topic(&[hours], &[("retention.ms", " 5 ")]).log.retention_ms, Some(5));
    assert_eq!(topic(&[("log.retention.hours", "-1")], &[]).log.retention_ms, None);
    assert_eq!(topic(&[("log.roll.hours", "1")], &[]).log.segment_ms, 3_600_000);
}

#[test]
fn the_older_timestamp_limit_fills_in_for_the_newer_ones() {
    let own = [("message.timestamp.difference.max.ms", "7"), ("message.timestamp.after.max.ms", "9")];
    let config = topic(&[], &own);
    assert_eq!((config.timestamp_before_max_ms, config.timestamp_after_max_ms), (7, 9));
}

#[test]
fn a_broker_overrides_the_cluster_which_overrides_the_settings() {
    let name = "max.partitions";
    let mut dynamic = cluster_wide(&[(name, "2")]);
    let limit = |dynamic| resolve(&[(name, "1")], dynamic).unwrap().max_partitions;
    assert_eq!(limit(dynamic.clone()), 2);
    dynamic.brokers.insert(0, overrides(&[(name, "3")]));
    assert_eq!(limit(dynamic), 3);
}

#[test]
fn two_defaults_follow_the_environment() {
    let environment = Environment { brokers: 3, has_data_dir: true };
    let config = BrokerConfig::resolve(Arc::default(), DynamicOverrides::default(), environment).unwrap();
    assert_eq!((config.fsync, config.default_replication_factor), (Fsync::Always, 3));
    assert_eq!(broker(&[]).fsync, Fsync::Never);
}

#[test]
fn only_the_last_value_of_a_setting_counts() {
    let pairs = ["junk", "4"].map(|value| ("num.partitions".to_owned(), value.to_owned()));
    assert_eq!(Settings::new(pairs).unwrap().get("num.partitions"), Some("4"));
}

#[test]
fn a_misspelt_name_is_refused_with_the_nearest() {
    assert!(topic_refusal(&[("retenton.ms", "1")]).ends_with(" retention.ms."));
    assert!(topic_refusal(&[("log.retention.bytes", "1")]).ends_with(" retention.bytes."));
    assert!(setting_refusal("segment.ms", "1").ends_with(" log.roll.ms."));
    assert!(setting_refusal("num.partition", "1").ends_with(" num.partitions."));
    assert!(setting_refusal("KAFKA_AUTO_CREATE_TOPICS_ENABLE", "true").ends_with(" auto.create.topics.enable."));
    assert!(setting_refusal(&"x".repeat(30_000), "1").len() < 400);
}

#[test]
fn a_bad_value_is_refused_with_the_cause() {
    for (name, value, cause) in [
        ("retention.ms", "7d", "Not a number of type LONG"),
        ("retention.ms", "", "Invalid value (empty) for"),
        ("retention.ms", "\"1\n\"", r#"Invalid value "1\n" for"#),
        ("retention.ms", "-2", "at least -1"),
        ("segment.bytes", "2147483648", "Not a number of type INT"),
        ("segment.bytes", "13", "at least 14"),
        ("min.cleanable.dirty.ratio", "1.01", "no more than 1"),
        ("min.cleanable.dirty.ratio", "NaN", "Not a number"),
        ("cleanup.policy", "compact,remove", "one of: compact, delete"),
        ("preallocate", "yes", "true or false"),
        ("compression.gzip.level", "0", "between 1 and 9"),
        ("leader.replication.throttled.replicas", "0-1", "[partitionId]:[brokerId]"),
        ("remote.storage.enable", "true", "Tiered Storage"),
    ] {
        let refusal = topic_refusal(&[(name, value)]);
        assert!(refusal.contains(name) && refusal.contains(cause), "{refusal}");
    }
    assert!(topic_refusal(&[("min.compaction.lag.ms", "2"), ("max.compaction.lag.ms", "1")]).contains("is above"));
    assert!(setting_refusal("api.max.versions", "Fetch=11").contains("API:VERSION"));
    assert!(setting_refusal("log.retention.hours", "0").contains("unlimited"));
    assert!(setting_refusal("listener.name.a.max.connections", "many").contains("Not a number"));
    assert!(!setting_refusal("sasl.users", &"secret".repeat(6000)).contains("secret"));
}

#[test]
fn the_migration_policy_may_be_in_either_case() {
    let name = "group.consumer.migration.policy";
    assert_eq!(broker(&[(name, "UPGRADE")]).group_consumer_migration_policy, "UPGRADE");
    assert!(setting_refusal(name, "sideways").contains("bidirectional"));
}

#[test]
fn version_caps_are_parsed() {
    let config = broker(&[("api.max.versions", "Fetch:11, Produce : 7")]);
    assert_eq!(config.max_versions, [("Fetch".to_owned(), 11), ("Produce".to_owned(), 7)]);
}

#[test]
fn only_dynamic_configs_change_at_run_time() {
    for (name, cause) in [
        ("num.partitions", "Cannot update these configs dynamically"),
        ("listener.name.a.plain.sasl.jaas.config", "Cannot update these configs dynamically"),
        ("ssl.key.password", "only per-listener"),
        ("sasl.kerberos.service.name", "broker id must be specified"),
        ("listener.name.a.ssl.key.password", "broker id must be specified"),
    ] {
        let refusal = resolve(&[], cluster_wide(&[(name, "1")])).err().expect(name).to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn secrets_and_values_of_unknown_type_are_never_described() {
    let names = ["sasl.users", "listener.name.a.plain.sasl.jaas.config", "confluent.license"];
    let config = broker(&names.map(|name| (name, "hunter2")));
    let described = config.describe_broker(0);
    assert_eq!(described.iter().filter(|row| names.contains(&row.name) && row.sensitive).count(), names.len());
    assert!(!format!("{described:?} {:?}", config.settings()).contains("hunter2"));
}

#[test]
fn values_are_described_as_kafka_prints_them() {
    let own = [
        ("cleanup.policy", " compact , delete", "compact,delete"),
        ("min.cleanable.dirty.ratio", "0.0001", "1.0E-4"),
        ("preallocate", "TRUE", "true"),
        ("retention.ms", "+007", "7"),
    ];
    let described = topic(&[], &own.map(|(name, given, _)| (name, given))).describe(&broker(&[]));
    let set = described.iter().filter(|row| row.source == source::TOPIC);
    assert_eq!(set.map(|row| row.value.as_deref().unwrap()).collect::<Vec<_>>(), own.map(|(.., printed)| printed));
}

#[test]
fn settings_of_a_kafka_4_3_broker_are_accepted() {
    let settings = [
        ("controller.quorum.fetch.max.bytes", "1048576"),
        ("group.consumer.max.assignment.interval.ms", "15000"),
        ("group.coordinator.append.linger.ms", "-1"),
        ("group.coordinator.rebalance.protocols", "classic,consumer,streams"),
        ("group.share.max.delivery.count.limit", "10"),
        ("remote.log.index.file.cache.ttl.ms", "900000"),
    ];
    assert_eq!(resolve(&settings, DynamicOverrides::default()).err().map(|error| error.to_string()), None);
}
