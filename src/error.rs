//! What the embedding API can fail with. No type of an internal crate appears here.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use lowmark_cluster::{AdminError, OpenError, PartitionError};
use lowmark_lab::LabError;

/// Why a broker could not start, or refused what it was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An offset lies below the log's start or beyond its end.
    #[error(transparent)]
    OffsetOutOfRange(#[from] OffsetOutOfRange),
    /// There is no such topic, partition, broker or rule.
    #[error("{0}")]
    NotFound(String),
    /// A setting or an argument is not allowed; the text names it.
    #[error("{0}")]
    Invalid(String),
    /// A port could not be opened.
    #[error("cannot listen on {address} for {listener}: {source}")]
    #[non_exhaustive]
    Listen {
        /// `kafka`, `rpc`, `registry`, `admin`, or `listener` for a further Kafka listener.
        listener: &'static str,
        /// The address that was asked for.
        address: SocketAddr,
        /// What the operating system said.
        source: io::Error,
    },
    /// Another broker is using the data folder.
    #[error("{message}")]
    #[non_exhaustive]
    Locked {
        /// The data folder.
        folder: PathBuf,
        /// Names the folder and, if it is known, the process that holds it.
        message: String,
    },
    /// The data folder is damaged, or the disk failed; the text names the file.
    #[error("{0}")]
    Storage(String),
    /// The operating system refused a thread, a socket or a temporary folder.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// The broker is not running, because a restart failed.
    #[error("the broker is stopped")]
    Stopped,
    /// What was waited for did not happen in time.
    #[error(transparent)]
    TimedOut(TimedOut),
}

/// What was waited for in vain, and then the report of [`crate::Broker::why`].
#[derive(thiserror::Error)]
#[error("{0}")]
pub struct TimedOut(pub(crate) String);

/// A failed test prints its error this way, and the report must keep its lines.
impl std::fmt::Debug for TimedOut {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// The one error that both protocols give for an offset outside the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("offset_out_of_range: offset {requested} is outside the valid range {start} to {end}")]
#[non_exhaustive]
pub struct OffsetOutOfRange {
    /// The offset that was asked for.
    pub requested: i64,
    /// The first offset that the log holds.
    pub start: i64,
    /// The offset that the next record will get.
    pub end: i64,
}

impl Error {
    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }

    pub(crate) fn from_admin(error: AdminError) -> Self {
        match error {
            AdminError::Partition(PartitionError::OutOfRange(range)) => {
                OffsetOutOfRange { requested: range.requested.0, start: range.start.0, end: range.end.0 }.into()
            }
            AdminError::Partition(PartitionError::Unknown)
            | AdminError::UnknownTopic(_)
            | AdminError::UnknownBroker { .. } => Self::NotFound(error.to_string()),
            AdminError::Partition(PartitionError::Storage(_)) | AdminError::Store(_) => {
                Self::Storage(error.to_string())
            }
            _ => Self::invalid(error),
        }
    }

    pub(crate) fn from_lab(error: LabError) -> Self {
        match error {
            LabError::OutOfRange { range, .. } => Self::from_admin(PartitionError::OutOfRange(range).into()),
            LabError::NotFound(_) | LabError::UnknownPartition { .. } => Self::NotFound(error.to_string()),
            LabError::Invalid(cause) | LabError::Conflict(cause) => Self::Invalid(cause),
            LabError::Failed(cause) => Self::Storage(cause),
        }
    }

    pub(crate) fn from_open(error: OpenError, folder: PathBuf) -> Self {
        match error {
            OpenError::Admin(error) => Self::from_admin(error),
            OpenError::Config(error) => Self::invalid(error),
            OpenError::Log(lowmark_storage::OpenError::Locked { .. }) => {
                Self::Locked { folder, message: error.to_string() }
            }
            OpenError::Log(_) | OpenError::Store(_) | OpenError::Storage(_) => Self::Storage(error.to_string()),
        }
    }
}
