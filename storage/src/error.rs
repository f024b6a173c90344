//! What can go wrong, by operation.

use std::io;
use std::path::{Path, PathBuf};

use lowmark_records::{BatchError, KafkaOffset};

/// A file holds something that lowmark did not write.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is damaged at byte {position}: {cause}", path.display())]
pub struct Damage {
    pub path: PathBuf,
    pub position: u64,
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StorageError {
    #[error("cannot {action} {}: {message}", path.display())]
    Io { action: &'static str, path: PathBuf, kind: io::ErrorKind, message: String },
    #[error(transparent)]
    Damaged(#[from] Damage),
    #[error("the log is offline until the next start: {0}")]
    Offline(Box<StorageError>),
    #[error("the log in {} was deleted", .0.display())]
    Retired(PathBuf),
}

impl StorageError {
    pub(crate) fn is(&self, wanted: io::ErrorKind) -> bool {
        matches!(self, Self::Io { kind, .. } if *kind == wanted)
    }

    pub(crate) fn is_disk_full(&self) -> bool {
        matches!(self, Self::Io { kind, .. } if crate::is_disk_full(*kind))
    }
}

/// Names the action and the file in an I/O error.
pub(crate) trait During<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T, StorageError>;
}

impl<T> During<T> for io::Result<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T, StorageError> {
        self.map_err(|error| StorageError::Io {
            action,
            path: path.to_owned(),
            kind: error.kind(),
            message: error.to_string(),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OpenError {
    #[error(
        "the data folder {} is locked: it is in use by {}",
        dir.display(),
        pid.map_or("another process".into(), |pid| format!("process {pid}"))
    )]
    Locked { dir: PathBuf, pid: Option<u32> },
    #[error("{0}; nothing was changed or deleted")]
    Damaged(Damage),
    #[error("{} has format version {version}, which this release of lowmark cannot read", path.display())]
    UnknownVersion { path: PathBuf, version: u32 },
    #[error(transparent)]
    Storage(StorageError),
}

impl From<StorageError> for OpenError {
    fn from(error: StorageError) -> Self {
        match error {
            StorageError::Damaged(damage) => Self::Damaged(damage),
            other => Self::Storage(other),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("offset_out_of_range: offset {requested} is outside the valid range {start}..={end}")]
pub struct OffsetOutOfRange {
    pub requested: KafkaOffset,
    pub start: KafkaOffset,
    pub end: KafkaOffset,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AppendError {
    #[error("out of order sequence number: expected {expected}, got {got}")]
    OutOfOrderSequence { expected: i32, got: i32 },
    #[error("the producer's epoch is older than its current epoch {current_epoch}")]
    FencedProducer { current_epoch: i16 },
    #[error("the transaction coordinator's epoch is older than its current epoch {current_epoch}")]
    FencedCoordinator { current_epoch: i32 },
    #[error("the batch is not transactional, but its producer has had a transaction open since offset {0}")]
    InvalidTransactionState(KafkaOffset),
    #[error("the batch is {size} bytes, above the segment size of {limit} (segment.bytes)")]
    LargerThanSegment { size: u64, limit: u64 },
    #[error(transparent)]
    InvalidBatch(#[from] BatchError),
    /// Only from a replica append, or once offsets run out.
    #[error("a batch of offsets {base}..={last} cannot follow the log's end {end}")]
    OutOfOrderOffset { base: KafkaOffset, last: KafkaOffset, end: KafkaOffset },
    #[error(transparent)]
    Storage(#[from] StorageError),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TruncateError {
    #[error(transparent)]
    OutOfRange(#[from] OffsetOutOfRange),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    OutOfRange(#[from] OffsetOutOfRange),
    #[error(transparent)]
    Storage(#[from] StorageError),
}
