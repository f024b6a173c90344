//! The checks that a heartbeat meets before any group is looked at.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, TopicName};

use super::{AWAY, JOIN, pattern};
use crate::record::{MAX_STORED_BYTES, MAX_STRING_BYTES};
use crate::{Config, Refusal};

pub(super) fn check_heartbeat(
    request: &ConsumerGroupHeartbeatRequest,
    version: i16,
    config: &Config,
) -> Result<(), Refusal> {
    // From version 1 the client makes up its own member id.
    let needs_member_id = version >= 1 || ![JOIN, AWAY].contains(&request.member_epoch);
    check_name("MemberId", Some(request.member_id.as_str()).filter(|id| needs_member_id || !id.is_empty()))?;
    check_name("GroupId", Some(&request.group_id))?;
    check_name("InstanceId", request.instance_id.as_deref())?;
    check_name("RackId", request.rack_id.as_deref())?;
    check_subscription_size(request.subscribed_topic_names.as_deref())?;
    if let Some(problem) = missing_field(request) {
        return Err(Refusal::new(ResponseError::InvalidRequest, problem));
    }
    if let Some(name) = request.server_assignor.as_deref() {
        let offered: Vec<_> = config.assignors.iter().map(|assignor| assignor.name()).collect();
        if !offered.contains(&name) {
            let offered = offered.join(", ");
            let message = format!("ServerAssignor {name} is not supported. Supported assignors: {offered}.");
            return Err(Refusal::new(ResponseError::UnsupportedAssignor, message));
        }
    }
    Ok(())
}

/// Kafka checks this last, once it has accepted the member.
pub(super) fn check_regex(request: &ConsumerGroupHeartbeatRequest) -> Result<(), Refusal> {
    let Some(regex) = request.subscribed_topic_regex.as_deref() else { return Ok(()) };
    pattern::compile(regex).map(drop).map_err(|cause| {
        let message = format!("SubscribedTopicRegex is not a valid regular expression: {cause}");
        Refusal::new(ResponseError::InvalidRegularExpression, message)
    })
}

pub(crate) fn check_subscription_size(names: Option<&[TopicName]>) -> Result<(), Refusal> {
    if names.unwrap_or_default().iter().map(|name| name.len() + 2).sum::<usize>() > MAX_STORED_BYTES {
        let message = format!("SubscribedTopicNames is over {MAX_STORED_BYTES} bytes long.");
        return Err(Refusal::new(ResponseError::InvalidRequest, message));
    }
    Ok(())
}

pub(crate) fn check_name(field: &str, name: Option<&str>) -> Result<(), Refusal> {
    let problem = match name {
        Some(name) if name.trim().is_empty() => format!("{field} can't be empty."),
        Some(name) if name.len() > MAX_STRING_BYTES => format!("{field} is over {MAX_STRING_BYTES} bytes long."),
        _ => return Ok(()),
    };
    Err(Refusal::new(ResponseError::InvalidRequest, problem))
}

fn missing_field(request: &ConsumerGroupHeartbeatRequest) -> Option<&'static str> {
    match request.member_epoch {
        JOIN if request.rebalance_timeout_ms == -1 => Some("RebalanceTimeoutMs must be provided in first request."),
        JOIN if request.topic_partitions.as_ref().is_none_or(|owned| !owned.is_empty()) => {
            Some("TopicPartitions must be empty when (re-)joining.")
        }
        JOIN if request.subscribed_topic_names.is_none() && request.subscribed_topic_regex.is_none() => {
            Some("Either SubscribedTopicNames or SubscribedTopicRegex must be non-null when (re-)joining.")
        }
        AWAY if request.instance_id.is_none() => Some("InstanceId can't be null."),
        ..AWAY => Some("MemberEpoch is invalid."),
        _ => None,
    }
}
