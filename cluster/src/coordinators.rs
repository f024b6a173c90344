//! Which broker coordinates a group or a transactional id.
//!
//! Kafka hashes the key to one of 50 partitions of an internal topic, whose leader is the coordinator. Here each such
//! topic is one log that every broker can serve, so the hash only chooses the broker, and no state has to migrate.

use crate::config::Profile;
use crate::{BrokerId, Cluster, Membership};

/// Kafka's default for `offsets.topic.num.partitions` and `transaction.state.log.num.partitions`.
const KAFKA_PARTITIONS: i32 = 50;

/// The partition of an internal topic that Kafka would keep `key` in, or 0 if there is one coordinator for all keys.
pub fn coordinator_partition(key: &str, profile: &Profile) -> i32 {
    if !profile.many_coordinators {
        return 0;
    }
    let java_hash = key.encode_utf16().fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    java_hash.checked_abs().unwrap_or(0) % KAFKA_PARTITIONS
}

impl Membership {
    /// The broker that `key` prefers or, while that is stopped, the next one that is up.
    pub fn coordinator_for(&self, key: &str, profile: &Profile) -> Option<BrokerId> {
        if self.is_pinned || !profile.many_coordinators {
            return self.coordinator;
        }
        let brokers = self.broker_ids();
        let preferred = brokers.start + coordinator_partition(key, profile) % brokers.len() as BrokerId;
        (preferred..brokers.end).chain(brokers.start..preferred).find(|&broker| self.is_up(broker))
    }
}

impl Cluster {
    /// The coordinator of a group or transactional id. There is none while every broker is stopped.
    pub fn coordinator_for(&self, key: &str) -> Option<BrokerId> {
        let profile = self.config().profile();
        self.0.membership.borrow().coordinator_for(key, profile)
    }
}
