//! The consumer group protocol of KIP-848: the coordinator assigns, and each member converges on its own.
//!
//! A change of members, subscriptions or topics raises the group epoch. The next heartbeat computes a target
//! assignment for that epoch. A member reaches the epoch once it has given up what it must, and gets a partition only
//! after its last owner has let go, so no partition ever has two owners.

mod assignor;
mod classic_member;
mod describe;
mod group;
mod heartbeat;
mod index;
mod migrate;
mod pattern;
mod reconcile;
mod target;
mod uniform;
mod validate;

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use uuid::Uuid;

pub use self::assignor::Assignor;
pub(crate) use self::classic_member::ClassicTerms;
pub(crate) use self::group::{ConsumerChange, ConsumerGroup, Subscription};
pub(crate) use self::reconcile::{Current, Progress};
pub(crate) use self::validate::{check_name, check_subscription_size};
use crate::admin::not_found;
use crate::coordinator::Group;
use crate::embedded::NamedPartitions;
use crate::record::Change;
use crate::topics::Catalog;
use crate::{Caller, Coordinator, Record, Refusal};

/// Topic ids with partition indexes.
pub(crate) type Partitions = BTreeSet<(Uuid, i32)>;

/// The member epoch of a heartbeat that joins.
const JOIN: i32 = 0;
/// The member epoch of a heartbeat that leaves.
const LEAVE: i32 = -1;
/// The member epoch of a static member that has left and means to come back.
const AWAY: i32 = -2;

pub(crate) fn by_topic(partitions: &Partitions) -> BTreeMap<Uuid, Vec<i32>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for &(topic_id, partition) in partitions {
        topics.entry(topic_id).or_default().push(partition);
    }
    topics
}

/// In order of name, without the topics that do not exist.
pub(crate) fn by_name(partitions: &Partitions, topics: &Catalog) -> Vec<(String, i32)> {
    let named = partitions.iter().filter_map(|&(id, index)| Some((topics.name_of(id)?.to_owned(), index)));
    let mut named: Vec<_> = named.collect();
    named.sort();
    named
}

/// Leaves out topics that do not exist.
fn by_id(partitions: &NamedPartitions, topics: &Catalog) -> Partitions {
    let known = partitions.iter().filter_map(|(name, indexes)| Some((topics.get(name)?.id, indexes)));
    known.flat_map(|(id, indexes)| indexes.iter().map(move |index| (id, *index))).collect()
}

impl Coordinator {
    /// ConsumerGroupHeartbeat. Where ACLs are enforced, `may_describe` says which topics a pattern may match.
    pub fn consumer_heartbeat(
        &mut self,
        caller: &Caller,
        request: &ConsumerGroupHeartbeatRequest,
        may_describe: Option<&dyn Fn(&str) -> bool>,
        now_ms: i64,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        validate::check_heartbeat(request, caller.version, &self.config)?;
        let group_id = request.group_id.as_str();
        // A join that will be refused must not create or upgrade the group.
        if request.member_epoch == JOIN && !matches!(self.groups.get(group_id), Some(Group::Consumer(_))) {
            validate::check_regex(request)?;
        }
        let is_free = |group: &Group| matches!(group, Group::Classic(_)) && group.is_empty();
        if request.member_epoch == JOIN && self.groups.get(group_id).is_none_or(is_free) {
            self.check_room_for_group(group_id)?;
            self.remove_group(group_id);
            let epoch = Some(self.config.initial_group_epoch);
            let changes = [ConsumerChange::Epoch(epoch), ConsumerChange::TargetEpoch(epoch)].map(Change::Consumer);
            self.write(changes.map(|change| Record { group_id: group_id.to_owned(), change }));
        }
        let outcome = self.step(group_id, now_ms, |group, step| {
            if request.member_epoch == JOIN {
                group.upgrade(step)?;
            }
            match group {
                Group::Consumer(group) => group.heartbeat(caller, request, may_describe, step),
                Group::Classic(_) | Group::Share(_) => Err(not_found(group_id, Some(group), "consumer")),
            }
        });
        outcome.unwrap_or_else(|| Err(not_found(group_id, None, "consumer")))
    }
}
