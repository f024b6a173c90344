//! Fetching from followers (KIP-392): who may serve a consumer, and where the leader sends it.

use std::collections::BTreeMap;
use std::sync::Arc;

use lowmark_cluster::{Access, BrokerId, Resource};

use super::Context;

/// Fetch has the client's rack from this version on.
const RACK_FROM: i16 = 11;
const RACK_AWARE_SELECTOR: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";

impl Context<'_> {
    /// As [`Self::access`], for a fetch, which a follower may be allowed to serve.
    pub(super) fn fetch_access(&self, current_leader_epoch: i32) -> Access {
        let config = self.cluster.config();
        let followers_serve = config.profile().followers_serve_consumers || config.replica_selector_class.is_some();
        Access { any_replica: followers_serve && self.version >= RACK_FROM, ..self.access(current_leader_epoch) }
    }

    /// For each partition of the call that this broker leads from another rack, an in-sync replica in `rack`.
    pub(super) fn preferred_read_replicas(&self, rack: &str) -> BTreeMap<(Arc<str>, Option<i32>), BrokerId> {
        let (cluster, own) = (&self.cluster, self.session.broker);
        let is_in_rack = |broker: &BrokerId| cluster.rack(*broker).as_deref() == Some(rack);
        if rack.is_empty()
            || cluster.config().replica_selector_class.as_deref() != Some(RACK_AWARE_SELECTOR)
            || is_in_rack(&own)
        {
            return BTreeMap::new();
        }
        let choose = |resource: &Resource| {
            let (leader, replicas) = cluster.partition(&resource.name, resource.partition?).ok()?.leadership();
            let nearby = replicas.in_sync().find(is_in_rack)?;
            (leader.broker == Some(own)).then(|| ((resource.name.clone(), resource.partition), nearby))
        };
        self.call.resources.iter().filter_map(choose).collect()
    }
}
