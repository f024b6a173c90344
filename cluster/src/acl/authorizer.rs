//! Holding a request against the ACLs.

use std::collections::BTreeSet;
use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::{Acls, PatternType, Permission};
use crate::config::BrokerConfig;
use crate::{CLUSTER_NAME, Call, Client, Operation, Resource, ResourceType};

/// Kafka's own authorizers, under KRaft and under ZooKeeper.
const STANDARD_CLASSES: [&str; 2] =
    ["org.apache.kafka.metadata.authorizer.StandardAuthorizer", "kafka.security.authorizer.AclAuthorizer"];

pub(crate) struct Authorizer {
    super_users: BTreeSet<String>,
    /// Whether everyone may use a resource that has no ACL.
    is_open_by_default: bool,
}

impl ResourceType {
    fn denial(self) -> ResponseError {
        match self {
            Self::Topic => ResponseError::TopicAuthorizationFailed,
            Self::Group => ResponseError::GroupAuthorizationFailed,
            Self::TransactionalId => ResponseError::TransactionalIdAuthorizationFailed,
            Self::DelegationToken => ResponseError::DelegationTokenAuthorizationFailed,
            Self::Cluster | Self::User => ResponseError::ClusterAuthorizationFailed,
        }
    }
}

impl Authorizer {
    /// `None` unless an authorizer is configured and the Kafka version enforces it.
    pub fn configured(config: &BrokerConfig) -> Option<Self> {
        let class = config.authorizer_class_name.as_str();
        if class.is_empty() {
            return None;
        }
        if !config.profile().enforces_acls {
            tracing::warn!("authorizer.class.name is set, but ACLs are enforced only with --kafka-version");
            return None;
        }
        if !STANDARD_CLASSES.contains(&class) {
            tracing::warn!("authorizer.class.name is {class:?}; Kafka's StandardAuthorizer is played in its place");
        }
        let super_users = config.super_users.as_deref().unwrap_or_default().split(';').map(str::trim);
        Some(Self {
            super_users: super_users.map(String::from).collect(),
            is_open_by_default: config.allow_everyone_if_no_acl_found.unwrap_or(false),
        })
    }

    pub fn is_super_user(&self, client: &Client) -> bool {
        client.is_internal || self.super_users.contains(&*client.principal)
    }

    /// What the ACLs say of exactly this operation on this resource.
    pub fn grants(&self, acls: &Acls, client: &Client, operation: Operation, kind: ResourceType, name: &str) -> bool {
        self.is_super_user(client) || acls.decide(client, operation, kind, name).unwrap_or(self.is_open_by_default)
    }

    /// As [`Self::grants`], with the two operations that Kafka also allows on other grounds.
    pub fn allows(&self, acls: &Acls, client: &Client, operation: Operation, kind: ResourceType, name: &str) -> bool {
        self.grants(acls, client, operation, kind, name)
            || match (operation, kind) {
                (Operation::Create, ResourceType::Topic) => {
                    self.grants(acls, client, operation, ResourceType::Cluster, CLUSTER_NAME)
                }
                (Operation::IdempotentWrite, _) => self.may_write_some_topic(acls, client),
                _ => false,
            }
    }

    fn may_write_some_topic(&self, acls: &Acls, client: &Client) -> bool {
        // No topic has a space in its name, so only an ACL for a prefix, or for every topic, matches such a name.
        let may_write = |name: &str| self.grants(acls, client, Operation::Write, ResourceType::Topic, name);
        let mut permissions = acls.iter().filter(|(kind, _, entry)| {
            *kind == ResourceType::Topic && entry.permission == Permission::Allow && entry.concerns(client)
        });
        may_write(" ")
            || permissions.any(|(_, name, entry)| match entry.pattern {
                PatternType::Literal => may_write(name),
                PatternType::Prefixed => may_write(&format!("{name} ")),
            })
    }

    fn denial(&self, acls: &Acls, client: &Client, resource: &Resource) -> Option<ResponseError> {
        let operation = resource.operation?;
        if let Some(group) = &resource.group
            && !self.allows(acls, client, operation, ResourceType::Group, group)
        {
            return Some(ResourceType::Group.denial());
        }
        // The handler answers that the id is unknown, as Kafka does.
        let is_unknown_id = resource.name.is_empty() && !resource.topic_id.is_nil();
        let is_allowed = is_unknown_id || self.allows(acls, client, operation, resource.kind, &resource.name);
        (!is_allowed).then(|| resource.kind.denial())
    }

    /// Leaves a refusal on whatever the call's principal may not do.
    pub fn authorize(&self, acls: &Acls, call: &mut Call) {
        call.refusal = call.refusal.or_else(|| call.scope.iter().find_map(|one| self.denial(acls, &call.client, one)));
        if call.refusal.is_some() {
            return;
        }
        let is_same_question = |a: &Resource, b: &Resource| {
            Arc::ptr_eq(&a.name, &b.name) && a.group == b.group && a.operation == b.operation
        };
        for partitions in call.resources.chunk_by_mut(is_same_question) {
            let denial = self.denial(acls, &call.client, &partitions[0]);
            partitions.iter_mut().for_each(|partition| partition.refusal = denial);
        }
    }
}
