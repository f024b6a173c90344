//! A classic group's side of a change of protocol.

use kafka_protocol::ResponseError;

use super::group::ClassicGroup;
use super::members::Member;
use crate::embedded::CONSUMER_PROTOCOL_TYPE;
use crate::migration::Migrant;
use crate::step::Step;

impl ClassicGroup {
    pub fn migrants(&self) -> Vec<Migrant> {
        let migrants = self.members.iter().map(|(id, member)| Migrant {
            id: id.clone(),
            profile: member.profile.clone(),
            protocols: member.protocols.clone(),
            assignment: member.assignment.clone(),
        });
        migrants.collect()
    }

    /// Answers every parked request.
    pub fn dismiss_all(&mut self, error: ResponseError, step: &mut Step) {
        self.members.edit_all(|id, member| member.dismiss(error, id, step));
    }

    /// Stores a group of these members, and has them rebalance among themselves.
    pub fn adopt(generation: i32, migrants: Vec<Migrant>, step: &mut Step) -> Self {
        let mut group = Self { generation, protocol_type: CONSUMER_PROTOCOL_TYPE.to_owned(), ..Self::default() };
        for Migrant { id, profile, protocols, assignment } in migrants {
            let mut member = Member { profile, protocols, assignment, ..Member::default() };
            member.renew_session(step);
            group.members.insert(id, Box::new(member));
        }
        group.leader = group.members.keys().next().cloned();
        group.protocol = group.elect_protocol();
        group.store(step);
        group.rebalance("only classic members are left", step);
        group
    }
}
