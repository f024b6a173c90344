//! Why the lab refused a verb.

use lowmark_broker::ToggleError;
use lowmark_cluster::{AdminError, OffsetOutOfRange, PartitionError};

/// Each message names the field at fault, where there is one.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LabError {
    /// The request is wrong in itself.
    #[error("{0}")]
    Invalid(String),
    /// It names a rule, broker or group that does not exist.
    #[error("{0}")]
    NotFound(String),
    #[error("topic {topic:?} has no partition {partition}{}", match partitions {
        Some(count) => format!("; its partitions are 0 to {}", count - 1),
        None => ": there is no such topic".into(),
    })]
    UnknownPartition { topic: String, partition: i32, partitions: Option<usize> },
    #[error("`{field}`: offset {} is out of range; the valid range is {} to {}", range.requested, range.start, range.end)]
    OutOfRange { field: &'static str, range: OffsetOutOfRange },
    /// It cannot be done in the broker's present state.
    #[error("{0}")]
    Conflict(String),
    /// The disk, a socket or the registry failed.
    #[error("{0}")]
    Failed(String),
}

impl LabError {
    pub(crate) fn field(name: &str, cause: impl std::fmt::Display) -> Self {
        Self::Invalid(format!("`{name}`: {cause}"))
    }

    /// Says which part of the request the error is about.
    pub(crate) fn within(self, place: impl std::fmt::Display) -> Self {
        match self {
            Self::Invalid(cause) => Self::Invalid(format!("{place}: {cause}")),
            Self::Conflict(cause) => Self::Conflict(format!("{place}: {cause}")),
            other => other,
        }
    }

    /// Names the field that held the offset, if this error is about one.
    pub(crate) fn about_offset(self, field: &'static str) -> Self {
        match self {
            Self::OutOfRange { range, .. } => Self::OutOfRange { field, range },
            other => other,
        }
    }
}

impl From<PartitionError> for LabError {
    fn from(error: PartitionError) -> Self {
        match error {
            PartitionError::OutOfRange(range) => Self::OutOfRange { field: "offset", range },
            PartitionError::Unknown => Self::NotFound(error.to_string()),
            PartitionError::BadBatch(_) | PartitionError::InternalTopic => Self::Invalid(error.to_string()),
            PartitionError::Storage(_) => Self::Failed(error.to_string()),
            _ => Self::Conflict(error.to_string()),
        }
    }
}

impl From<AdminError> for LabError {
    fn from(error: AdminError) -> Self {
        match error {
            AdminError::Partition(error) => error.into(),
            AdminError::UnknownTopic(_) | AdminError::UnknownBroker { .. } => Self::NotFound(error.to_string()),
            AdminError::TopicExists(_) => Self::Conflict(error.to_string()),
            AdminError::Store(_) => Self::Failed(error.to_string()),
            _ => Self::Invalid(error.to_string()),
        }
    }
}

impl From<ToggleError> for LabError {
    fn from(error: ToggleError) -> Self {
        match error {
            ToggleError::Cluster(error) => error.into(),
            ToggleError::Listen(_) => Self::Failed(error.to_string()),
        }
    }
}
