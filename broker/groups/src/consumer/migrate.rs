//! A KIP-848 group's side of a change of protocol.

use super::{ClassicTerms, ConsumerChange, ConsumerGroup, Current, Subscription, by_id};
use crate::classic::Profile;
use crate::embedded::{Assignment, Metadata};
use crate::migration::Migrant;
use crate::record::MAX_STORED_BYTES;
use crate::step::Step;

impl ConsumerGroup {
    /// Stores a stable group of these classic members, whose generation becomes its epoch.
    pub fn adopt(epoch: i32, members: Vec<(Migrant, Metadata, Assignment)>, step: &mut Step) -> Self {
        let mut group = Self::default();
        group.write(ConsumerChange::Epoch(Some(epoch)), step);
        for (Migrant { id, profile, protocols, .. }, metadata, held) in members {
            let assigned = by_id(&held.partitions, step.topics);
            let subscription = Subscription::of_classic(profile, protocols, &metadata);
            group.write(ConsumerChange::Subscription(id.clone(), Some(subscription)), step);
            group.write(ConsumerChange::Target(id.clone(), Some(assigned.clone())), step);
            let held_since = assigned.iter().map(|partition| (*partition, epoch)).collect();
            let current = Current { epoch, previous_epoch: epoch, assigned, held_since, ..Current::default() };
            group.write(ConsumerChange::Current(id, Some(current)), step);
        }
        group.write(ConsumerChange::TargetEpoch(Some(epoch)), step);
        group.refresh_topics(step);
        group.resume(step);
        group
    }

    /// If there are members, all classic and few enough for a classic group, deletes this group and hands them over
    /// with their generation.
    pub fn dissolve_if_all_classic(&mut self, step: &mut Step) -> Option<(i32, Vec<Migrant>)> {
        if !(1..=step.config.classic_max_size).contains(&self.members.len())
            || self.index.classic_members < self.members.len()
        {
            return None;
        }
        let migrants = self.members.iter().filter_map(|(id, member)| {
            let Subscription { instance_id, client_id, client_host, rebalance_timeout_ms, classic, .. } =
                member.subscription.clone();
            let terms = classic?;
            let assignment = terms.encode_assignment(&member.target, step.topics);
            let ClassicTerms { session_timeout_ms, protocols } = terms;
            let profile = Profile { instance_id, client_id, client_host, rebalance_timeout_ms, session_timeout_ms };
            Some(Migrant { id: id.clone(), profile, protocols, assignment })
        });
        let (generation, migrants) = (self.target_epoch, migrants.collect::<Vec<_>>());
        let protocols = migrants.iter().flat_map(|migrant| &migrant.protocols);
        if protocols.map(|(_, metadata)| metadata.len()).sum::<usize>() > MAX_STORED_BYTES {
            return None;
        }
        migrants.iter().for_each(|migrant| self.erase_member(&migrant.id, step));
        ConsumerChange::GROUP_TOMBSTONES.into_iter().for_each(|tombstone| self.write(tombstone, step));
        Some((generation, migrants))
    }
}
