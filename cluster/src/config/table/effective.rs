//! The broker configs that have an effect.
//!
//! To give one an effect, move its row here from `inert.rs`, name its field, and add a row to `docs/configuration.md`.

use lowmark_storage::Fsync;

use super::{Definition, INT_MAX, Kind, LONG_MAX, checks, double, flag, int, list, long, short, text, unset};
use crate::config::ConfigError;
use crate::config::broker::Layers;
use crate::config::value::FromConfig;

/// Defines [`BrokerConfig`] and its table together, so that no field lacks a row. A row may end in `=> PARSER`.
macro_rules! broker_config {
    (@parser) => { FromConfig::from_config };
    (@parser $parser:expr) => { $parser };
    ($($field:ident: $type:ty = $row:expr $(=> $parser:expr)?;)*) => {
        /// The broker configs in force, parsed once. A change to the dynamic configs makes a new one.
        #[derive(Clone)]
        pub struct BrokerConfig {
            $(pub $field: $type,)*
            pub(in crate::config) layers: Layers,
        }

        impl BrokerConfig {
            pub(in crate::config) fn parse(layers: Layers) -> Result<Self, ConfigError> {
                Ok(Self { $($field: layers.parse($row.name, broker_config!(@parser $($parser)?))?,)* layers })
            }
        }

        pub(super) const TYPED: &[Definition] = &[$($row),*];
    };
}

// The defaults of `fsync` and `default.replication.factor` depend on the data folder and the number of brokers.
broker_config! {
    max_versions: Vec<(String, i16)> = text("api.max.versions", "").checked_by(checks::max_versions);
    real_error_bounds: bool = text("fetch.error.bounds", "hidden").one_of(&["hidden", "real"]).cluster_wide() => |text| Some(text? == "real");
    fsync: Fsync = unset("fsync", Kind::String).one_of(&["always", "interval", "never"]);
    max_committed_offset_bytes: usize = long("max.committed.offset.bytes", "268435456").at_least(1);
    max_committed_offsets: usize = int("max.committed.offsets", "1500000").at_least(1);
    max_group_bytes: usize = long("max.group.bytes", "134217728").at_least(1);
    max_groups: usize = int("max.groups", "100000").at_least(1);
    max_transactional_ids: usize = int("max.transactional.ids", "100000").at_least(1);
    max_partitions: usize = int("max.partitions", "100000").at_least(1).cluster_wide();
    authorizer_class_name: String = text("authorizer.class.name", "");
    super_users: Option<String> = unset("super.users", Kind::String).unlisted();
    allow_everyone_if_no_acl_found: Option<bool> = unset("allow.everyone.if.no.acl.found", Kind::Boolean).unlisted();
    controller_quota_window_num: i32 = int("controller.quota.window.num", "11").at_least(1);
    controller_quota_window_size_seconds: i32 = int("controller.quota.window.size.seconds", "1").at_least(1);
    quota_window_num: i32 = int("quota.window.num", "11").at_least(1);
    quota_window_size_seconds: i32 = int("quota.window.size.seconds", "1").at_least(1);
    max_incremental_fetch_session_cache_slots: usize = int("max.incremental.fetch.session.cache.slots", "1000").at_least(0);
    auto_create_topics_enable: bool = flag("auto.create.topics.enable", "true");
    broker_rack: Vec<String> = unset("broker.rack", Kind::String);
    connections_max_idle_ms: i64 = long("connections.max.idle.ms", "600000");
    default_replication_factor: i32 = unset("default.replication.factor", Kind::Int).between(1, i16::MAX as i64);
    delete_topic_enable: bool = flag("delete.topic.enable", "true");
    max_fetch_bytes: usize = int("fetch.max.bytes", "57671680").at_least(1024);
    group_consumer_assignors: Vec<String> = list("group.consumer.assignors", "uniform,range");
    group_consumer_heartbeat_interval_ms: i32 = int("group.consumer.heartbeat.interval.ms", "5000").at_least(1);
    group_consumer_max_size: usize = int("group.consumer.max.size", INT_MAX).at_least(1);
    group_consumer_migration_policy: String = text("group.consumer.migration.policy", "bidirectional").checked_by(checks::migration_policy);
    group_consumer_session_timeout_ms: i32 = int("group.consumer.session.timeout.ms", "45000").at_least(1);
    group_coordinator_rebalance_protocols: Vec<String> = list("group.coordinator.rebalance.protocols", "classic,consumer").one_of(&["classic", "consumer", "share", "streams"]);
    group_initial_rebalance_delay_ms: i32 = int("group.initial.rebalance.delay.ms", "0");
    group_max_session_timeout_ms: i32 = int("group.max.session.timeout.ms", "1800000");
    group_max_size: usize = int("group.max.size", INT_MAX).at_least(1);
    group_min_session_timeout_ms: i32 = int("group.min.session.timeout.ms", "6000");
    log_cleaner_backoff_ms: i64 = long("log.cleaner.backoff.ms", "15000").at_least(0).cluster_wide();
    group_consumer_assignment_interval_ms: i32 = int("group.consumer.assignment.interval.ms", "1000").cluster_wide().since_4();
    group_share_delivery_count_limit: i32 = int("group.share.delivery.count.limit", "5").at_least(2);
    group_share_heartbeat_interval_ms: i32 = int("group.share.heartbeat.interval.ms", "5000").at_least(1);
    group_share_max_share_sessions: i32 = int("group.share.max.share.sessions", "2000").since_4();
    group_share_max_size: usize = short("group.share.max.size", "200").at_least(1);
    group_share_partition_max_record_locks: i64 = int("group.share.partition.max.record.locks", "2000").between(100, 10000);
    group_share_record_lock_duration_ms: i32 = int("group.share.record.lock.duration.ms", "30000").at_least(1000);
    group_share_session_timeout_ms: i32 = int("group.share.session.timeout.ms", "45000").at_least(1);
    transaction_sweep_interval_ms: i64 = int("transaction.abort.timed.out.transaction.cleanup.interval.ms", "10000").at_least(1);
    log_retention_check_interval_ms: i64 = long("log.retention.check.interval.ms", "300000").at_least(1);
    max_connections: usize = int("max.connections", "10000").at_least(0).cluster_wide();
    max_request_partition_size_limit: usize = int("max.request.partition.size.limit", "2000").at_least(1);
    num_partitions: i32 = int("num.partitions", "1").at_least(1);
    offset_metadata_max_bytes: i32 = int("offset.metadata.max.bytes", "4096");
    offsets_retention_check_interval_ms: i64 = long("offsets.retention.check.interval.ms", "600000").at_least(1);
    offsets_retention_minutes: i64 = int("offsets.retention.minutes", "10080").at_least(1);
    producer_id_expiration_ms: i64 = int("producer.id.expiration.ms", "86400000").at_least(1).cluster_wide();
    queued_max_request_bytes: i64 = long("queued.max.request.bytes", "268435456");
    replica_selector_class: Option<String> = unset("replica.selector.class", Kind::String);
    max_request_bytes: usize = int("socket.request.max.bytes", "104857600").at_least(1);
    transaction_max_timeout_ms: i32 = int("transaction.max.timeout.ms", "900000").at_least(1);
    transaction_partition_verification_enable: bool = flag("transaction.partition.verification.enable", "true").cluster_wide();
    transactional_id_expiration_ms: i64 = int("transactional.id.expiration.ms", "604800000").at_least(1);
}

/// The defaults of topic configs, and what TLS, SASL, HTTP and the registry parse for themselves at start. Unlike in
/// Kafka, those for TLS and SASL are read-only.
#[rustfmt::skip]
pub(super) const HANDED_ON: &[Definition] = &[
    list("http.allowed.hosts", ""),
    unset("sasl.users", Kind::Password),
    text("schema.registry.on.truncation", "warn").one_of(&["warn", "refuse"]),
    flag("schema.registry.replay.on.startup", "false"),
    text("schema.registry.transport", "rpc").one_of(&["rpc", "kafka"]),
    unset("security.protocol", Kind::String).unlisted(),
    text("compression.type", "producer").one_of(checks::CODECS).cluster_wide(),
    flag("unclean.leader.election.enable", "false").cluster_wide(),
    long("log.cleaner.delete.retention.ms", "86400000").at_least(0).cluster_wide(),
    long("log.cleaner.max.compaction.lag.ms", LONG_MAX).at_least(1).cluster_wide(),
    double("log.cleaner.min.cleanable.ratio", "0.5").between(0, 1).cluster_wide(),
    long("log.cleaner.min.compaction.lag.ms", "0").at_least(0).cluster_wide(),
    list("log.cleanup.policy", "delete").one_of(checks::CLEANUP_POLICIES).cluster_wide(),
    unset("log.flush.interval.ms", Kind::Long).at_least(0).cluster_wide(),
    long("log.flush.scheduler.interval.ms", LONG_MAX).at_least(0),
    long("log.message.timestamp.after.max.ms", LONG_MAX).at_least(0).cluster_wide(),
    long("log.message.timestamp.before.max.ms", LONG_MAX).at_least(0).cluster_wide(),
    long("log.message.timestamp.difference.max.ms", LONG_MAX).at_least(0).cluster_wide().until_4(),
    text("log.message.timestamp.type", "CreateTime").one_of(checks::TIMESTAMP_TYPES).cluster_wide(),
    long("log.retention.bytes", "-1").cluster_wide(),
    int("log.retention.hours", "168").checked_by(checks::retention_time),
    unset("log.retention.minutes", Kind::Int).checked_by(checks::retention_time),
    unset("log.retention.ms", Kind::Long).checked_by(checks::retention_time).cluster_wide(),
    int("log.roll.hours", "168").at_least(1),
    unset("log.roll.ms", Kind::Long).at_least(1).cluster_wide(),
    int("log.segment.bytes", "1073741824").at_least(14).cluster_wide(),
    int("max.decompressed.message.bytes", "2147483639").between(1, 2147483639).cluster_wide().since_4(),
    int("message.max.bytes", "1048588").at_least(0).cluster_wide(),
    int("min.insync.replicas", "1").at_least(1).cluster_wide(),
    list("sasl.enabled.mechanisms", ""),
    unset("sasl.jaas.config", Kind::Password),
    text("ssl.client.auth", "none").one_of(&["required", "requested", "none"]),
    list("ssl.enabled.protocols", "TLSv1.2,TLSv1.3"),
    unset("ssl.keystore.certificate.chain", Kind::Password),
    unset("ssl.keystore.key", Kind::Password),
    unset("ssl.keystore.location", Kind::String),
    text("ssl.keystore.type", "PEM"),
    unset("ssl.truststore.certificates", Kind::Password),
    unset("ssl.truststore.location", Kind::String),
    long("connections.max.reauth.ms", "0"),
    unset("ssl.key.password", Kind::Password).per_listener(),
    unset("ssl.keystore.password", Kind::Password).per_listener(),
    unset("ssl.truststore.password", Kind::Password).per_listener(),
    text("ssl.principal.mapping.rules", "DEFAULT"),
    text("ssl.truststore.type", "PEM"),
];
