//! What a rule can do. To add an action, add a variant here and give it an arm in each `match` below.

use std::time::Duration;

use kafka_protocol::ResponseError;
use lowmark_cluster::Outcome;
use serde::{Deserialize, Serialize};

use super::fire::Claim;
use super::names::{REGISTRY, optional_error};
use super::shape;
use crate::LabError;

/// In `Truncate` and `RestampStart`, a `before` of -1 is the high watermark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    /// Kafka and gRPC need an `error`, and the registry an HTTP `status`.
    Error {
        #[serde(default, with = "optional_error")]
        error: Option<ResponseError>,
        status: Option<u16>,
        #[serde(default, skip_serializing_if = "At::is_before")]
        at: At,
    },
    Delay {
        ms: u32,
    },
    Throttle {
        ms: u32,
    },
    Disconnect,
    LoseReply,
    Hold {
        #[serde(default)]
        at: At,
    },
    Truncate {
        before: i64,
        #[serde(default)]
        at: At,
    },
    RestampStart {
        before: i64,
    },
    OneBatch {
        #[serde(default)]
        partial: bool,
    },
    Corrupt,
}

/// Before or after the request is read or applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum At {
    #[default]
    BeforeRead,
    AfterRead,
}

impl At {
    fn is_before(&self) -> bool {
        *self == Self::BeforeRead
    }
}

impl Action {
    /// Answers with `error`, and applies nothing.
    pub fn error(error: ResponseError) -> Self {
        Self::Error { error: Some(error), status: None, at: At::BeforeRead }
    }

    pub(super) fn moment(self) -> At {
        match self {
            Self::Error { at, .. } | Self::Hold { at } | Self::Truncate { at, .. } => at,
            Self::Delay { .. } | Self::Throttle { .. } | Self::Disconnect => At::BeforeRead,
            Self::LoseReply | Self::RestampStart { .. } | Self::OneBatch { .. } | Self::Corrupt => At::AfterRead,
        }
    }

    /// Whether it acts only on a read that found records.
    pub(super) fn shapes_records(self) -> bool {
        matches!(self, Self::RestampStart { .. } | Self::OneBatch { .. } | Self::Corrupt)
    }

    /// The offset to which it moves the log start.
    pub(super) fn truncates_before(self) -> Option<i64> {
        match self {
            Self::Truncate { before, .. } | Self::RestampStart { before } => Some(before),
            _ => None,
        }
    }

    /// Checks what the types of its fields cannot.
    pub(super) fn check(self, api: &str) -> Result<(), LabError> {
        let refuse = |field, cause: &str| Err(LabError::field(field, cause));
        let is_registry = api == REGISTRY.name;
        match self {
            Self::Error { status: None, .. } if is_registry => Err(LabError::Invalid("`status` is required".into())),
            Self::Error { status: Some(400..=599), .. } if is_registry => Ok(()),
            Self::Error { .. } if is_registry => refuse("status", "expected an HTTP status from 400 to 599"),
            Self::Error { status: Some(_), .. } => refuse("status", "only the `api` \"registry\" has one"),
            Self::Error { error: None, .. } => Err(LabError::Invalid("`error` is required".into())),
            Self::Throttle { .. } | Self::Truncate { .. } if is_registry => {
                refuse("action", "the registry takes error, delay, disconnect, lose_reply and hold")
            }
            Self::Truncate { before: ..-1, .. } | Self::RestampStart { before: ..-1 } => {
                refuse("before", "expected an offset, or -1 for the high watermark")
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn apply(self, mut claim: Claim<'_>) {
        match self {
            Self::Error { error, status, .. } => {
                claim.call.effects.http_status = status;
                claim.refuse(error.unwrap_or(ResponseError::UnknownServerError));
            }
            Self::Delay { ms } => claim.hold(Duration::from_millis(ms.into())).await,
            Self::Hold { .. } => claim.hold(Duration::MAX).await,
            Self::Throttle { ms } => claim.call.effects.throttle_ms = claim.call.effects.throttle_ms.max(ms),
            Self::Disconnect => claim.call.outcome = Outcome::Disconnected,
            Self::LoseReply => claim.call.outcome = Outcome::ReplyLost,
            Self::Truncate { before, .. } => claim.truncate(before, |_, _| {}).await,
            Self::RestampStart { before } => claim.truncate(before, |served, start| served.bounds.start = start).await,
            Self::OneBatch { partial } => claim.each_resource(|resource| shape::one_batch(resource, partial)),
            Self::Corrupt => claim.each_resource(shape::corrupt),
        }
    }
}
