//! The broker configs that govern groups. None of them can change while the broker runs.

use lowmark_cluster::config::{BrokerConfig, list_items};
use lowmark_groups::{Assignor, Config};

pub(super) fn read(config: &BrokerConfig) -> Config {
    let millis = |name| config.int(name) as i32;
    let size = |name| usize::try_from(config.int(name)).unwrap_or(0);
    let migration = &*config.text("group.consumer.migration.policy").to_ascii_lowercase();
    Config {
        initial_rebalance_delay_ms: millis("group.initial.rebalance.delay.ms"),
        min_session_timeout_ms: millis("group.min.session.timeout.ms"),
        max_session_timeout_ms: millis("group.max.session.timeout.ms"),
        classic_max_size: size("group.max.size"),
        consumer_max_size: size("group.consumer.max.size"),
        consumer_session_timeout_ms: millis("group.consumer.session.timeout.ms"),
        consumer_heartbeat_interval_ms: millis("group.consumer.heartbeat.interval.ms"),
        assignors: list_items(config.text("group.consumer.assignors")).filter_map(assignor).collect(),
        upgrades_groups: matches!(migration, "bidirectional" | "upgrade"),
        downgrades_groups: matches!(migration, "bidirectional" | "downgrade"),
        offset_metadata_max_bytes: size("offset.metadata.max.bytes"),
        offsets_retention_ms: config.int("offsets.retention.minutes") * 60_000,
        retention_check_interval_ms: config.int("offsets.retention.check.interval.ms"),
    }
}

/// Whether the KIP-848 APIs are switched on.
pub(crate) fn serves_consumer_protocol(config: &BrokerConfig) -> bool {
    list_items(config.text("group.coordinator.rebalance.protocols")).any(|name| name.eq_ignore_ascii_case("consumer"))
}

fn assignor(entry: &str) -> Option<Assignor> {
    let assignor = Assignor::from_config(entry);
    if assignor.is_none() {
        tracing::warn!("group.consumer.assignors names {entry:?}, but only uniform and range exist here");
    }
    assignor
}
