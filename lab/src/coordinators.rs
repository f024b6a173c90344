//! The verbs that disturb one group or one transaction.

use kafka_protocol::ResponseError;
use lowmark_groups::{GroupSummary, MemberSummary};

use crate::fields::excerpt;
use crate::{Lab, LabError, error_name};

/// How many members an error message lists.
const LISTED_MEMBERS: usize = 10;

/// Names one member of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MemberSelector {
    /// The only member with this `client.id`.
    ClientId(String),
    MemberId(String),
}

impl MemberSelector {
    fn matches(&self, member: &MemberSummary) -> bool {
        match self {
            Self::ClientId(client_id) => member.client_id == *client_id,
            Self::MemberId(member_id) => member.id == *member_id,
        }
    }
}

impl std::fmt::Display for MemberSelector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::ClientId(client_id) => write!(f, "client id {:?}", excerpt(client_id)),
            Self::MemberId(member_id) => write!(f, "member id {:?}", excerpt(member_id)),
        }
    }
}

impl Lab {
    /// Removes that member alone, as if its session had run out, and returns its member id.
    pub async fn evict_member(&self, group: &str, member: &MemberSelector) -> Result<String, LabError> {
        let summary = self.known_group(group).await?;
        let matching: Vec<_> = summary.members.iter().filter(|candidate| member.matches(candidate)).collect();
        let absent = || {
            let (group, members) = (excerpt(group), list_members(&summary.members));
            LabError::NotFound(format!("group {group:?} has no member with the {member}; its members are {members}"))
        };
        let member_id = match matching[..] {
            [] => return Err(absent()),
            [only] => only.id.clone(),
            _ => {
                let members = list_members(matching);
                return Err(LabError::Conflict(format!("several members have the {member}; name one of {members}")));
            }
        };
        match self.kafka().groups().evict_member(group, &member_id).await {
            Ok(()) => Ok(member_id),
            Err(ResponseError::UnknownMemberId | ResponseError::GroupIdNotFound) => Err(absent()),
            Err(error) => Err(coordinator_failed(error)),
        }
    }

    /// Makes every member of a classic group join again. Any other group gets a new epoch, and keeps its assignment.
    pub async fn rebalance_group(&self, group: &str) -> Result<(), LabError> {
        self.known_group(group).await?;
        self.kafka().groups().rebalance(group).await.map_err(|error| match error {
            ResponseError::UnknownMemberId | ResponseError::GroupIdNotFound => {
                LabError::Conflict(format!("group {:?} has no members", excerpt(group)))
            }
            other => coordinator_failed(other),
        })
    }

    /// Aborts an open transaction as its timeout would, and returns once the markers are written.
    pub async fn expire_transaction(&self, transactional_id: &str) -> Result<(), LabError> {
        let id = excerpt(transactional_id);
        self.kafka().expire_transaction(transactional_id).await.map_err(|error| match error {
            ResponseError::TransactionalIdNotFound => {
                LabError::NotFound(format!("there is no transactional id {id:?}"))
            }
            ResponseError::InvalidTxnState => LabError::Conflict(format!("{id:?} has no open transaction")),
            other => coordinator_failed(other),
        })
    }

    async fn known_group(&self, group: &str) -> Result<GroupSummary, LabError> {
        let summary = self.kafka().groups().summary(group).await.map_err(coordinator_failed)?;
        summary.ok_or_else(|| LabError::NotFound(format!("there is no group {:?}", excerpt(group))))
    }
}

fn list_members<'a>(members: impl IntoIterator<Item = &'a MemberSummary>) -> String {
    let listed = members.into_iter().take(LISTED_MEMBERS);
    let listed: Vec<_> = listed
        .map(|member| format!("{:?} (client id {:?})", excerpt(&member.id), excerpt(&member.client_id)))
        .collect();
    if listed.is_empty() { "none".into() } else { listed.join(", ") }
}

pub(crate) fn coordinator_failed(error: ResponseError) -> LabError {
    LabError::Failed(format!("the coordinator cannot serve: {}", error_name(error)))
}
