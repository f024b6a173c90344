//! A fault rule, and its JSON form. A `Rule` that exists is one that could fire.

use kafka_protocol::ResponseError;
use lowmark_cluster::{BrokerId, check_topic_name};
use lowmark_net::REGISTRY_CLIENT_ID;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::names::{READS, Scope, api_named, error_name, error_named, is_rpc, scope};
use crate::LabError;
use crate::fields::{Fields, excerpt, nearest};

const COMMON_FIELDS: [&str; 8] = ["api", "topic", "partition", "client_id", "broker", "skip", "times", "action"];
const ACTION_FIELDS: [&str; 5] = ["error", "ms", "at", "before", "partial"];
const ACTIONS: [&str; 10] = [
    "error",
    "delay",
    "throttle",
    "disconnect",
    "lose_reply",
    "hold",
    "truncate",
    "restamp_start",
    "one_batch",
    "corrupt",
];
const MOMENTS: [(&str, At); 2] = [("before_read", At::BeforeRead), ("after_read", At::AfterRead)];
/// The Kafka door cuts a longer client id.
const MAX_CLIENT_ID_BYTES: usize = 255;

/// Which requests to change, and how.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rule {
    pub api: &'static str,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub client_id: Option<String>,
    pub broker: Option<BrokerId>,
    /// Matching requests to let pass first.
    pub skip: u64,
    /// 0: until the rule is removed.
    pub times: u64,
    pub action: Action,
}

/// In `Truncate` and `RestampStart`, a `before` of -1 is the high watermark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Error(ResponseError),
    Delay { ms: u32 },
    Throttle { ms: u32 },
    Disconnect,
    LoseReply,
    Hold { at: At },
    Truncate { before: i64, at: At },
    RestampStart { before: i64 },
    OneBatch { partial: bool },
    Corrupt,
}

/// Before or after the request is read or applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum At {
    #[default]
    BeforeRead,
    AfterRead,
}

impl Action {
    fn read(name: &str, fields: &mut Fields) -> Result<Self, LabError> {
        let at = |fields: &mut Fields| fields.choice("at", &MOMENTS).map(Option::unwrap_or_default);
        let before = |fields: &mut Fields| match fields.required("before")? {
            before @ -1.. => Ok(before),
            _ => Err(LabError::field("before", "expected an offset, or -1 for the high watermark")),
        };
        Ok(match name {
            "error" => Self::Error(error_named(&fields.required("error")?)?),
            "delay" => Self::Delay { ms: fields.required("ms")? },
            "throttle" => Self::Throttle { ms: fields.required("ms")? },
            "disconnect" => Self::Disconnect,
            "lose_reply" => Self::LoseReply,
            "hold" => Self::Hold { at: at(fields)? },
            "truncate" => Self::Truncate { before: before(fields)?, at: at(fields)? },
            "restamp_start" => Self::RestampStart { before: before(fields)? },
            "one_batch" => Self::OneBatch { partial: fields.optional("partial")?.unwrap_or(false) },
            "corrupt" => Self::Corrupt,
            _ => {
                let near = nearest(name, ACTIONS).unwrap_or_default();
                return Err(LabError::field(
                    "action",
                    format!("{:?} is unknown; did you mean {near:?}?", excerpt(name)),
                ));
            }
        })
    }

    /// Its name and its fields.
    fn describe(self) -> (&'static str, Value) {
        let moment = |at| MOMENTS[at as usize].0;
        match self {
            Self::Error(error) => ("error", json!({ "error": error_name(error) })),
            Self::Delay { ms } => ("delay", json!({ "ms": ms })),
            Self::Throttle { ms } => ("throttle", json!({ "ms": ms })),
            Self::Disconnect => ("disconnect", json!({})),
            Self::LoseReply => ("lose_reply", json!({})),
            Self::Hold { at } => ("hold", json!({ "at": moment(at) })),
            Self::Truncate { before, at } => ("truncate", json!({ "before": before, "at": moment(at) })),
            Self::RestampStart { before } => ("restamp_start", json!({ "before": before })),
            Self::OneBatch { partial } => ("one_batch", json!({ "partial": partial })),
            Self::Corrupt => ("corrupt", json!({})),
        }
    }

    pub(super) fn moment(self) -> At {
        match self {
            Self::Hold { at } | Self::Truncate { at, .. } => at,
            Self::Error(_) | Self::Delay { .. } | Self::Throttle { .. } | Self::Disconnect => At::BeforeRead,
            Self::LoseReply | Self::RestampStart { .. } | Self::OneBatch { .. } | Self::Corrupt => At::AfterRead,
        }
    }

    pub(super) fn shapes_records(self) -> bool {
        matches!(self, Self::RestampStart { .. } | Self::OneBatch { .. } | Self::Corrupt)
    }
}

impl Rule {
    pub fn from_json(value: Value) -> Result<Self, LabError> {
        let mut fields = Fields::of(value)?;
        fields.allow_only(&[&COMMON_FIELDS[..], &ACTION_FIELDS].concat())?;
        let api = api_named(&fields.required::<String>("api")?)?;
        let action_name: String = fields.required("action")?;
        let rule = Self {
            api,
            topic: fields.optional("topic")?,
            partition: fields.optional("partition")?,
            client_id: fields.optional("client_id")?,
            broker: fields.optional("broker")?,
            skip: fields.optional("skip")?.unwrap_or(0),
            times: fields.optional("times")?.unwrap_or(1),
            action: Action::read(&action_name, &mut fields)?,
        };
        if let Some(misplaced) = ACTION_FIELDS.into_iter().find(|name| fields.has(name)) {
            return Err(LabError::field(misplaced, format!("the action {action_name:?} has no such field")));
        }
        match rule.why_it_cannot_fire() {
            Some((field, cause)) => Err(LabError::field(field, cause)),
            None => Ok(rule),
        }
    }

    fn why_it_cannot_fire(&self) -> Option<(&'static str, String)> {
        let (api, scope) = (self.api, scope(self.api));
        // Where the request names no partition, a truncation's `topic` and `partition` say what to truncate.
        let truncates = matches!(self.action, Action::Truncate { .. });
        Some(if self.action.shapes_records() && !READS.contains(&api) {
            let action = self.action.describe().0;
            ("action", format!("{action:?} needs an `api` that returns records ({}), not {api}", READS.join(", ")))
        } else if truncates && scope != Scope::Partitions && self.topic.is_none() {
            ("topic", format!("{api} names no partition, so the rule must say which topic to truncate"))
        } else if !truncates && scope == Scope::Nothing && self.topic.is_some() {
            ("topic", format!("{api} names no topic, so the rule would never fire"))
        } else if !truncates && scope != Scope::Partitions && self.partition.is_some() {
            ("partition", format!("{api} names no partition, so the rule would never fire"))
        } else if self.partition.is_some_and(|partition| partition < 0) {
            ("partition", "may not be negative".into())
        } else if let Some(Err(error)) = self.topic.as_deref().map(check_topic_name) {
            ("topic", error.to_string())
        } else if self.client_id.as_ref().is_some_and(|id| id.len() > MAX_CLIENT_ID_BYTES) {
            ("client_id", format!("is longer than {MAX_CLIENT_ID_BYTES} bytes"))
        } else if self.broker.is_some() && is_rpc(api) {
            ("broker", "gRPC calls reach no one broker, so the rule would never fire".into())
        } else if self.client_id.as_deref() == Some(REGISTRY_CLIENT_ID) && self.topic.is_none() {
            ("topic", "the registry's traffic matches only a rule that names its topic".into())
        } else {
            return None;
        })
    }

    /// The form that [`Self::from_json`] reads.
    pub fn to_json(&self) -> Value {
        let (action, own_fields) = self.action.describe();
        let Self { api, topic, partition, client_id, broker, skip, times, .. } = self;
        let common = json!({
            "api": api, "topic": topic, "partition": partition, "client_id": client_id, "broker": broker,
            "skip": skip, "times": times, "action": action,
        });
        let fields = [common, own_fields].into_iter().flat_map(|part| part.as_object().cloned()).flatten();
        fields.filter(|(_, value)| !value.is_null()).collect()
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
