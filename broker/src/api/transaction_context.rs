//! What the transaction APIs share.

use lowmark_cluster::config::Feature;
use lowmark_cluster::coordinator_partition;
use lowmark_groups::TransactionVersion;

use super::Context;

impl Context<'_> {
    /// The protocol of this request, given the version of its API from which clients speak the second.
    pub(super) fn transaction_version(&self, v2_from: i16) -> TransactionVersion {
        if self.version >= v2_from && self.cluster.config().profile().level(Feature::Transaction) >= 2 {
            TransactionVersion::V2
        } else {
            TransactionVersion::V1
        }
    }

    /// The partition of `__consumer_offsets` that a transaction must hold to commit this group's offsets.
    pub(super) fn offsets_partition(&self, group_id: &str) -> i32 {
        coordinator_partition(group_id, self.cluster.config().profile())
    }
}
