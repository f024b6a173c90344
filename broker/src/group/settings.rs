//! The broker configs that govern groups. They are read when the coordinator loads.

use lowmark_cluster::config::BrokerConfig;
use lowmark_groups::{Assignor, Config, ShareConfig};

pub(super) fn read(config: &BrokerConfig) -> Config {
    let migration = &*config.group_consumer_migration_policy.to_ascii_lowercase();
    let profile = config.profile();
    Config {
        initial_rebalance_delay_ms: config.group_initial_rebalance_delay_ms,
        min_session_timeout_ms: config.group_min_session_timeout_ms,
        max_session_timeout_ms: config.group_max_session_timeout_ms,
        classic_max_size: config.group_max_size,
        consumer_max_size: config.group_consumer_max_size,
        consumer_session_timeout_ms: config.group_consumer_session_timeout_ms,
        consumer_heartbeat_interval_ms: config.group_consumer_heartbeat_interval_ms,
        consumer_assignment_interval_ms: config.group_consumer_assignment_interval_ms,
        assignors: config.group_consumer_assignors.iter().filter_map(|entry| assignor(entry)).collect(),
        upgrades_groups: matches!(migration, "bidirectional" | "upgrade"),
        downgrades_groups: matches!(migration, "bidirectional" | "downgrade"),
        initial_group_epoch: profile.groups.initial_epoch,
        accepts_earlier_epochs: profile.groups.accepts_earlier_epochs,
        static_members_rejoin: profile.groups.static_members_rejoin,
        share: ShareConfig {
            max_size: config.group_share_max_size,
            session_timeout_ms: config.group_share_session_timeout_ms,
            heartbeat_interval_ms: config.group_share_heartbeat_interval_ms,
            lock_duration_ms: config.group_share_record_lock_duration_ms,
            delivery_count_limit: config.group_share_delivery_count_limit.try_into().unwrap_or(i16::MAX),
            max_record_locks: config.group_share_partition_max_record_locks,
            assigns_new_partitions_later: config.kafka_pace(),
            ..ShareConfig::default()
        },
        offset_metadata_max_bytes: config.offset_metadata_max_bytes.try_into().unwrap_or(0),
        offsets_retention_ms: config.offsets_retention_minutes * 60_000,
        retention_check_interval_ms: config.offsets_retention_check_interval_ms,
        max_groups: config.max_groups,
        max_group_bytes: config.max_group_bytes,
        max_offsets: config.max_committed_offsets,
        max_offset_bytes: config.max_committed_offset_bytes,
    }
}

/// Whether the KIP-848 APIs are switched on.
pub(crate) fn serves_consumer_protocol(config: &BrokerConfig) -> bool {
    config.group_coordinator_rebalance_protocols.iter().any(|name| name.eq_ignore_ascii_case("consumer"))
}

fn assignor(entry: &str) -> Option<Assignor> {
    let assignor = Assignor::from_config(entry);
    if assignor.is_none() {
        tracing::warn!("group.consumer.assignors names {entry:?}, but only uniform and range exist here");
    }
    assignor
}
