//! The names that rules and the journal use for APIs and errors.

use kafka_protocol::ResponseError;
use lowmark_broker::supported_apis;
use serde_json::Value;

use crate::LabError;
use crate::fields::{excerpt, nearest};

const RPC_METHODS: [&str; 6] =
    ["rpc.GetOffsets", "rpc.Consume", "rpc.Subscribe", "rpc.Produce", "rpc.DeleteRecords", "rpc.CreateTopic"];
/// The APIs whose replies carry records.
pub(super) const READS: [&str; 3] = ["Fetch", "rpc.Consume", "rpc.Subscribe"];
/// Names that clients still use for errors that Kafka has renamed.
const OLD_ERROR_NAMES: [(&str, ResponseError); 4] = [
    ("NOT_LEADER_FOR_PARTITION", ResponseError::NotLeaderOrFollower),
    ("NOT_LEADER", ResponseError::NotLeaderOrFollower),
    ("NOT_COORDINATOR_FOR_GROUP", ResponseError::NotCoordinator),
    ("GROUP_LOAD_IN_PROGRESS", ResponseError::CoordinatorLoadInProgress),
];

/// The finest thing that an API's requests name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    Nothing,
    Topics,
    Partitions,
}

pub(super) fn scope(api: &str) -> Scope {
    match api {
        "AlterConfigs"
        | "CreatePartitions"
        | "CreateTopics"
        | "DeleteTopics"
        | "DescribeConfigs"
        | "DescribeTopicPartitions"
        | "IncrementalAlterConfigs"
        | "Metadata"
        | "rpc.CreateTopic" => Scope::Topics,
        "AddPartitionsToTxn"
        | "DeleteRecords"
        | "DescribeProducers"
        | "ElectLeaders"
        | "Fetch"
        | "ListOffsets"
        | "OffsetCommit"
        | "OffsetDelete"
        | "OffsetFetch"
        | "OffsetForLeaderEpoch"
        | "Produce"
        | "TxnOffsetCommit" => Scope::Partitions,
        _ if is_rpc(api) => Scope::Partitions,
        _ => Scope::Nothing,
    }
}

pub(super) fn is_rpc(api: &str) -> bool {
    api.starts_with("rpc.")
}

pub(crate) fn api_named(name: &str) -> Result<&'static str, LabError> {
    let known: Vec<_> = supported_apis().iter().map(|api| api.name).chain(RPC_METHODS).collect();
    match nearest(name, known).unwrap_or_default() {
        api if api == name => Ok(api),
        near => Err(LabError::field("api", format!("{:?} is no API here; did you mean {near:?}?", excerpt(name)))),
    }
}

/// Kafka's own spelling: `OFFSET_OUT_OF_RANGE`.
pub fn error_name(error: ResponseError) -> String {
    let mut name = String::new();
    for letter in format!("{error:?}").chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_uppercase());
    }
    name
}

fn known_error(code: i16) -> Option<ResponseError> {
    ResponseError::try_from_code(code).filter(|error| !matches!(error, ResponseError::Unknown(_)))
}

/// An error by code, or by name in any case and with or without underscores.
pub(crate) fn error_named(value: &Value) -> Result<ResponseError, LabError> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    if let Ok(code) = text.parse::<i64>() {
        let error = i16::try_from(code).ok().and_then(known_error);
        return error.ok_or_else(|| LabError::field("error", format!("{code} is not the code of a Kafka error")));
    }
    let fold = |name: &str| name.replace('_', "").to_ascii_uppercase();
    let current: Vec<_> = (-1..=255).filter_map(known_error).map(|error| (error_name(error), error)).collect();
    let (mut known, wanted) =
        (current.iter().map(|(name, error)| (name.as_str(), *error)).chain(OLD_ERROR_NAMES), fold(&text));
    known.find(|(name, _)| fold(name) == wanted).map(|(_, error)| error).ok_or_else(|| {
        let near = nearest(&text, current.iter().map(|(name, _)| name.as_str())).unwrap_or_default();
        LabError::field("error", format!("{:?} is not a Kafka error; did you mean {near:?}?", excerpt(&text)))
    })
}
