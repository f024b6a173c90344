//! Access control lists, which decide as those of Kafka's `StandardAuthorizer` do.

mod authorizer;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use serde::{Deserialize, Serialize};

pub(crate) use authorizer::Authorizer;

use crate::{Client, Operation, ResourceType, Section};

/// Stands for every resource of a type, or for every host.
pub const WILDCARD: &str = "*";
const WILDCARD_PRINCIPAL: &str = "User:*";

/// How an ACL's name is compared with a resource's, with the code on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PatternType {
    Literal = 3,
    Prefixed = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Permission {
    Deny = 2,
    Allow = 3,
}

/// One ACL, less the type and name of its resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AclEntry {
    pub pattern: PatternType,
    pub principal: String,
    pub host: String,
    pub operation: Operation,
    pub permission: Permission,
}

type EntriesByName = BTreeMap<String, BTreeSet<AclEntry>>;

/// Every ACL of the cluster.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Acls(BTreeMap<ResourceType, EntriesByName>);

impl Section for Acls {
    const NAME: &str = "acls";
}

impl Operation {
    /// Whether being allowed this operation also allows `other`.
    fn implies(self, other: Self) -> bool {
        use Operation::*;
        matches!((self, other), (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs))
    }
}

impl AclEntry {
    fn concerns(&self, client: &Client) -> bool {
        (self.principal == *client.principal || self.principal == WILDCARD_PRINCIPAL)
            && (self.host == WILDCARD || client.host.is_some_and(|host| self.host.parse() == Ok(host)))
    }

    fn covers(&self, operation: Operation) -> bool {
        self.operation == operation
            || self.operation == Operation::All
            || (self.permission == Permission::Allow && self.operation.implies(operation))
    }
}

/// The entries whose names `name` begins with, longest first. Each step skips all names that cannot be such a prefix.
fn prefixes_of<'a>(names: &'a EntriesByName, name: &str) -> impl Iterator<Item = (&'a str, &'a BTreeSet<AclEntry>)> {
    let mut below = Bound::Included(name);
    std::iter::from_fn(move || {
        loop {
            let (found, entries) = names.range::<str, _>((Bound::Unbounded, below)).next_back()?;
            let shared = found.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
            if shared == found.len() {
                below = Bound::Excluded(&name[..shared]);
                return Some((found.as_str(), entries));
            }
            below = Bound::Included(&name[..name.floor_char_boundary(shared)]);
        }
    })
}

impl Acls {
    pub fn insert(&mut self, kind: ResourceType, name: String, entry: AclEntry) {
        self.0.entry(kind).or_default().entry(name).or_default().insert(entry);
    }

    pub fn remove(&mut self, kind: ResourceType, name: &str, entry: &AclEntry) {
        if let Some(names) = self.0.get_mut(&kind)
            && let Some(entries) = names.get_mut(name)
        {
            entries.remove(entry);
            if entries.is_empty() {
                names.remove(name);
            }
        }
    }

    /// In order of resource type, name and pattern type.
    pub fn iter(&self) -> impl Iterator<Item = (ResourceType, &str, &AclEntry)> {
        let resources = self.0.iter().flat_map(|(&kind, names)| names.iter().map(move |named| (kind, named)));
        resources.flat_map(|(kind, (name, entries))| entries.iter().map(move |entry| (kind, name.as_str(), entry)))
    }

    /// The ACLs on a resource, whoever they are for.
    fn on(&self, kind: ResourceType, name: &str) -> impl Iterator<Item = &AclEntry> {
        self.0.get(&kind).into_iter().flat_map(move |names| {
            let on_all = names.get(WILDCARD).into_iter().flatten();
            let on_name = prefixes_of(names, name).flat_map(move |(prefix, entries)| {
                let is_whole = prefix.len() == name.len();
                entries.iter().filter(move |entry| is_whole || entry.pattern == PatternType::Prefixed)
            });
            on_all.filter(|entry| entry.pattern == PatternType::Literal).chain(on_name)
        })
    }

    /// Whether the client may do this; `None` if the resource has no ACL at all. A denial beats any permission.
    fn decide(&self, client: &Client, operation: Operation, kind: ResourceType, name: &str) -> Option<bool> {
        let mut decision = None;
        for entry in self.on(kind, name) {
            let applies = entry.covers(operation) && entry.concerns(client);
            if applies && entry.permission == Permission::Deny {
                return Some(false);
            }
            decision = Some(applies || decision == Some(true));
        }
        decision
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_for_prefixes_finds_what_a_scan_finds() {
        let words = |length: u32| {
            (0..3usize.pow(length))
                .map(move |n| (0..length).map(|at| ["a", "é", "è"][n / 3usize.pow(at) % 3]).collect())
        };
        let all: Vec<String> = (1..=4).flat_map(words).collect();
        for step in 1..8 {
            let names: EntriesByName = all.iter().step_by(step).map(|name| (name.clone(), BTreeSet::new())).collect();
            for name in &all {
                let expected = names.keys().filter(|prefix| name.starts_with(*prefix)).count();
                assert_eq!(prefixes_of(&names, name).count(), expected, "{name} among every {step}");
            }
        }
    }
}
