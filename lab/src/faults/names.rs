//! The names that rules and the journal use for APIs and errors.

use kafka_protocol::ResponseError;
use lowmark_broker::API_SPECS;
use lowmark_cluster::{ApiSpec, rpc_methods};
use serde_json::Value;

use crate::LabError;
use crate::fields::excerpt;
use crate::hints::did_you_mean;

/// Every request to the schema registry's HTTP listener.
pub(crate) const REGISTRY: ApiSpec = ApiSpec { name: "registry", names: &[] };
/// Names that clients still use for errors that Kafka has renamed.
const OLD_ERROR_NAMES: [(&str, ResponseError); 4] = [
    ("NOT_LEADER_FOR_PARTITION", ResponseError::NotLeaderOrFollower),
    ("NOT_LEADER", ResponseError::NotLeaderOrFollower),
    ("NOT_COORDINATOR_FOR_GROUP", ResponseError::NotCoordinator),
    ("GROUP_LOAD_IN_PROGRESS", ResponseError::CoordinatorLoadInProgress),
];

/// Whether `name` fits `pattern`, in which `*` stands for any text.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(prefix).and_then(|name| name.strip_suffix(suffix));
    let after = |text: &'_ str, piece: &str| text.find(piece).map(|at| at + piece.len());
    inner.is_some_and(|inner| {
        middle.split('*').try_fold(0, |from, piece| Some(from + after(&inner[from..], piece)?)).is_some()
    })
}

pub(super) fn is_rpc(api: &str) -> bool {
    api.starts_with("rpc.")
}

/// The APIs that `pattern` names, of which there is at least one. Only its own name matches the registry.
pub(crate) fn apis_matching(pattern: &str) -> Result<Vec<ApiSpec>, LabError> {
    if pattern == REGISTRY.name {
        return Ok(vec![REGISTRY]);
    }
    let known = || API_SPECS.iter().copied().chain(rpc_methods::ALL);
    let found: Vec<_> = known().filter(|api| matches(pattern, api.name)).collect();
    if found.is_empty() {
        let hint = did_you_mean(pattern, known().chain([REGISTRY]).map(|api| api.name));
        return Err(LabError::field("api", format!("{:?} is no API here{hint}", excerpt(pattern))));
    }
    Ok(found)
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
pub(crate) fn error_named(value: &Value) -> Result<ResponseError, String> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    if let Ok(code) = text.parse::<i64>() {
        let error = i16::try_from(code).ok().and_then(known_error);
        return error.ok_or_else(|| format!("{code} is not the code of a Kafka error"));
    }
    let fold = |name: &str| name.replace('_', "").to_ascii_uppercase();
    let current: Vec<_> = (-1..=255).filter_map(known_error).map(|error| (error_name(error), error)).collect();
    let (mut known, wanted) =
        (current.iter().map(|(name, error)| (name.as_str(), *error)).chain(OLD_ERROR_NAMES), fold(&text));
    known.find(|(name, _)| fold(name) == wanted).map(|(_, error)| error).ok_or_else(|| {
        let hint = did_you_mean(&text, current.iter().map(|(name, _)| name.as_str()));
        format!("{:?} is not a Kafka error{hint}", excerpt(&text))
    })
}

/// Reads an error as [`error_named`] does, and writes its name.
pub(super) mod optional_error {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{ResponseError, Value, error_name, error_named};

    pub fn serialize<S: Serializer>(error: &Option<ResponseError>, serializer: S) -> Result<S::Ok, S::Error> {
        error.map(error_name).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<ResponseError>, D::Error> {
        Option::<Value>::deserialize(deserializer)?
            .map(|value| error_named(&value).map_err(D::Error::custom))
            .transpose()
    }
}
