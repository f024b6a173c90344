//! A classic group's members, with running totals, so that a request costs the same however many there are.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Deref;

use bytes::Bytes;

use super::group::Profile;
use crate::Waiter;
use crate::record::FIXED_BYTES;
use crate::step::{MEMBER_BYTES, Step};
use crate::tally::Tally;

#[derive(Debug, Default)]
pub(super) struct Member {
    pub profile: Profile,
    /// Names with their metadata, in the member's order of preference.
    pub protocols: Vec<(String, Bytes)>,
    pub assignment: Bytes,
    pub join: Option<Waiter>,
    pub sync: Option<Waiter>,
    pub owes_sync: bool,
    /// It has not been part of a generation yet.
    pub is_new: bool,
    pub session_deadline_ms: i64,
}

/// Read it as a map by member id. Every change goes through its methods, which keep the totals.
#[derive(Debug, Default)]
pub(super) struct Members {
    by_id: BTreeMap<String, Box<Member>>,
    by_instance_id: HashMap<String, String>,
    supporters: Tally<String>,
    joined: usize,
    owing_sync: usize,
    record_bytes: usize,
    assignment_bytes: usize,
}

impl Member {
    pub fn supports(&self, protocol: &str) -> bool {
        self.protocols.iter().any(|(name, _)| name == protocol)
    }

    pub fn metadata(&self, protocol: Option<&str>) -> Bytes {
        let found = self.protocols.iter().find(|(name, _)| Some(name.as_str()) == protocol);
        found.map(|(_, metadata)| metadata.clone()).unwrap_or_default()
    }

    pub fn renew_session(&mut self, step: &Step) {
        self.session_deadline_ms = step.after(self.profile.session_timeout_ms);
    }

    /// A member cannot send heartbeats while its request is parked, so its session then stands still.
    pub fn expires_at_ms(&self) -> Option<i64> {
        (self.is_new || (self.join.is_none() && self.sync.is_none())).then_some(self.session_deadline_ms)
    }

    /// About what the member adds to the group's record, without its assignment.
    pub fn record_bytes(&self, id: &str) -> usize {
        let protocols = self.protocols.iter().map(|(name, metadata)| FIXED_BYTES + name.len() + metadata.len());
        // The id begins with the instance id or the client id, which are stored too.
        2 * id.len() + protocols.sum::<usize>()
    }

    fn protocol_names(&self) -> BTreeSet<&str> {
        self.protocols.iter().map(|(name, _)| name.as_str()).collect()
    }
}

impl Deref for Members {
    type Target = BTreeMap<String, Box<Member>>;

    fn deref(&self) -> &Self::Target {
        &self.by_id
    }
}

impl Members {
    pub fn insert(&mut self, id: String, member: Box<Member>) {
        self.remove(&id);
        if let Some(instance_id) = &member.profile.instance_id {
            self.by_instance_id.insert(instance_id.clone(), id.clone());
        }
        for name in member.protocol_names() {
            self.supporters.add(name.to_owned());
        }
        self.joined += usize::from(member.join.is_some());
        self.owing_sync += usize::from(member.owes_sync);
        self.record_bytes += member.record_bytes(&id);
        self.assignment_bytes += member.assignment.len();
        self.by_id.insert(id, member);
    }

    pub fn remove(&mut self, id: &str) -> Option<Box<Member>> {
        let member = self.by_id.remove(id)?;
        if let Some(instance_id) = &member.profile.instance_id {
            self.by_instance_id.remove(instance_id);
        }
        for name in member.protocol_names() {
            self.supporters.remove(name);
        }
        self.joined -= usize::from(member.join.is_some());
        self.owing_sync -= usize::from(member.owes_sync);
        self.record_bytes -= member.record_bytes(id);
        self.assignment_bytes -= member.assignment.len();
        Some(member)
    }

    /// Changes one member, if it exists.
    pub fn edit(&mut self, id: &str, change: impl FnOnce(&mut Member)) {
        if let Some(mut member) = self.remove(id) {
            change(&mut member);
            self.insert(id.to_owned(), member);
        }
    }

    pub fn edit_all(&mut self, mut change: impl FnMut(&str, &mut Member)) {
        for (id, mut member) in std::mem::take(self).by_id {
            change(&id, &mut member);
            self.insert(id, member);
        }
    }

    pub fn renew_session(&mut self, id: &str, step: &Step) {
        if let Some(member) = self.by_id.get_mut(id) {
            member.renew_session(step);
        }
    }

    /// The id of the static member that holds this instance id.
    pub fn holder_of(&self, instance_id: &str) -> Option<&String> {
        self.by_instance_id.get(instance_id)
    }

    pub fn all_support(&self, protocol: &str) -> bool {
        self.supporters.count(protocol) == self.len()
    }

    /// How many have a JoinGroup parked.
    pub fn joined(&self) -> usize {
        self.joined
    }

    pub fn any_owes_sync(&self) -> bool {
        self.owing_sync > 0
    }

    pub fn record_bytes(&self) -> usize {
        self.record_bytes
    }

    pub fn assignment_bytes(&self) -> usize {
        self.assignment_bytes
    }

    pub fn size_bytes(&self) -> usize {
        self.len() * MEMBER_BYTES + self.record_bytes + self.assignment_bytes
    }
}
