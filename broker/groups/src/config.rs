//! The group coordinator's settings, and the group configs that override them for one group.

use std::collections::BTreeMap;

use crate::record::Change;
use crate::step::check_group_id;
use crate::{Assignor, Coordinator, OffsetReset, Record, Refusal};

/// The configs that were set on one group, by name.
pub type GroupConfigs = BTreeMap<String, String>;

/// Each field names the broker config that sets it, if there is one.
#[derive(Clone, Debug)]
pub struct Config {
    /// `group.initial.rebalance.delay.ms`
    pub initial_rebalance_delay_ms: i32,
    /// `group.min.session.timeout.ms`
    pub min_session_timeout_ms: i32,
    /// `group.max.session.timeout.ms`
    pub max_session_timeout_ms: i32,
    /// `group.max.size`
    pub classic_max_size: usize,
    /// `group.consumer.max.size`
    pub consumer_max_size: usize,
    /// `group.consumer.session.timeout.ms`
    pub consumer_session_timeout_ms: i32,
    /// `group.consumer.heartbeat.interval.ms`
    pub consumer_heartbeat_interval_ms: i32,
    /// `group.consumer.assignment.interval.ms`: the least time between two target assignments.
    pub consumer_assignment_interval_ms: i32,
    /// `group.consumer.assignors`; the first is the default.
    pub assignors: Vec<Assignor>,
    /// `group.consumer.migration.policy` is `upgrade` or `bidirectional`.
    pub upgrades_groups: bool,
    /// `group.consumer.migration.policy` is `downgrade` or `bidirectional`.
    pub downgrades_groups: bool,
    /// The epoch of a new KIP-848 or share group, before its first member raises it.
    pub initial_group_epoch: i32,
    /// A member may commit under an earlier epoch for the partitions that it has held since (KIP-1251).
    pub accepts_earlier_epochs: bool,
    /// A static member that has not left may join again under the same member id.
    pub static_members_rejoin: bool,
    /// The settings of share groups.
    pub share: ShareConfig,
    /// `offset.metadata.max.bytes`
    pub offset_metadata_max_bytes: usize,
    /// `offsets.retention.minutes`
    pub offsets_retention_ms: i64,
    /// `offsets.retention.check.interval.ms`
    pub retention_check_interval_ms: i64,
    /// `max.groups`
    pub max_groups: usize,
    /// `max.group.bytes`: the memory of all members, share state and group configs.
    pub max_group_bytes: usize,
    /// `max.committed.offsets`
    pub max_offsets: usize,
    /// `max.committed.offset.bytes`: the memory of all offsets.
    pub max_offset_bytes: usize,
}

/// The settings of share groups.
#[derive(Clone, Debug)]
pub struct ShareConfig {
    /// `group.share.max.size`
    pub max_size: usize,
    /// `group.share.session.timeout.ms`
    pub session_timeout_ms: i32,
    /// `group.share.heartbeat.interval.ms`
    pub heartbeat_interval_ms: i32,
    /// `group.share.record.lock.duration.ms`
    pub lock_duration_ms: i32,
    /// `group.share.delivery.count.limit`
    pub delivery_count_limit: i16,
    /// `group.share.partition.max.record.locks`
    pub max_record_locks: i64,
    /// The group config `share.auto.offset.reset`.
    pub offset_reset: OffsetReset,
    /// The group config `share.isolation.level` is `read_committed`.
    pub read_committed: bool,
    /// The group config `share.renew.acknowledge.enable`.
    pub renews_locks: bool,
    /// The heartbeat that brings a group new partitions is not given them, as Kafka first prepares their state.
    pub assigns_new_partitions_later: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            initial_rebalance_delay_ms: 0,
            min_session_timeout_ms: 6_000,
            max_session_timeout_ms: 1_800_000,
            classic_max_size: i32::MAX as usize,
            consumer_max_size: i32::MAX as usize,
            consumer_session_timeout_ms: 45_000,
            consumer_heartbeat_interval_ms: 5_000,
            consumer_assignment_interval_ms: 0,
            assignors: vec![Assignor::Uniform, Assignor::Range],
            upgrades_groups: true,
            downgrades_groups: true,
            initial_group_epoch: 0,
            accepts_earlier_epochs: true,
            static_members_rejoin: true,
            share: ShareConfig::default(),
            offset_metadata_max_bytes: 4096,
            offsets_retention_ms: 7 * 24 * 3_600_000,
            retention_check_interval_ms: 600_000,
            max_groups: 100_000,
            max_group_bytes: 128 << 20,
            max_offsets: 1_500_000,
            max_offset_bytes: 256 << 20,
        }
    }
}

impl Default for ShareConfig {
    fn default() -> Self {
        Self {
            max_size: 200,
            session_timeout_ms: 45_000,
            heartbeat_interval_ms: 5_000,
            lock_duration_ms: 30_000,
            delivery_count_limit: 5,
            max_record_locks: 2_000,
            offset_reset: OffsetReset::Latest,
            read_committed: false,
            renews_locks: true,
            assigns_new_partitions_later: false,
        }
    }
}

/// One group's own configs, with the settings that result.
#[derive(Debug)]
pub(crate) struct Overrides {
    pub entries: GroupConfigs,
    pub config: Config,
}

impl Overrides {
    /// The values were checked when they were set. Those of streams groups have no effect.
    pub fn new(entries: GroupConfigs, defaults: &Config) -> Self {
        fn read<T: std::str::FromStr>(setting: &mut T, value: &str) {
            if let Ok(parsed) = value.parse() {
                *setting = parsed;
            }
        }
        let mut config = defaults.clone();
        for (name, value) in &entries {
            let value = value.trim();
            match name.as_str() {
                "consumer.session.timeout.ms" => read(&mut config.consumer_session_timeout_ms, value),
                "consumer.heartbeat.interval.ms" => read(&mut config.consumer_heartbeat_interval_ms, value),
                "consumer.assignment.interval.ms" => read(&mut config.consumer_assignment_interval_ms, value),
                "share.session.timeout.ms" => read(&mut config.share.session_timeout_ms, value),
                "share.heartbeat.interval.ms" => read(&mut config.share.heartbeat_interval_ms, value),
                "share.record.lock.duration.ms" => read(&mut config.share.lock_duration_ms, value),
                "share.delivery.count.limit" => read(&mut config.share.delivery_count_limit, value),
                "share.partition.max.record.locks" => read(&mut config.share.max_record_locks, value),
                "share.auto.offset.reset" => read(&mut config.share.offset_reset, value),
                "share.isolation.level" => config.share.read_committed = value == "read_committed",
                "share.renew.acknowledge.enable" => config.share.renews_locks = value.eq_ignore_ascii_case("true"),
                _ => {}
            }
        }
        Self { entries, config }
    }

    /// About how much memory a group's configs take.
    pub fn size_bytes(group_id: &str, entries: &GroupConfigs) -> usize {
        1024 + group_id.len() + entries.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
    }
}

impl Coordinator {
    /// The settings that hold for a group, whether or not it exists.
    pub fn config_of(&self, group_id: &str) -> &Config {
        self.overrides.get(group_id).map_or(&self.config, |overrides| &overrides.config)
    }

    /// The configs that were set on a group. They outlive it, as in Kafka.
    pub fn group_configs(&self, group_id: &str) -> GroupConfigs {
        self.overrides.get(group_id).map(|overrides| overrides.entries.clone()).unwrap_or_default()
    }

    /// The group ids that have configs of their own, in order.
    pub fn groups_with_configs(&self) -> Vec<String> {
        self.overrides.keys().cloned().collect()
    }

    /// Replaces a group's configs, which the caller has checked.
    pub fn set_group_configs(&mut self, group_id: &str, entries: GroupConfigs) -> Result<(), Refusal> {
        check_group_id(group_id).map_err(|error| Refusal::new(error, "The group id is empty or too long."))?;
        let old_bytes = self.overrides.get(group_id).map_or(0, |old| Overrides::size_bytes(group_id, &old.entries));
        if !entries.is_empty() && Overrides::size_bytes(group_id, &entries).saturating_sub(old_bytes) > self.room() {
            return Err(Refusal::out_of_room(group_id, &self.config));
        }
        let change = Change::Configs((!entries.is_empty()).then_some(entries));
        self.write([Record { group_id: group_id.to_owned(), change }]);
        Ok(())
    }
}
