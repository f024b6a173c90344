//! What can go wrong, with the Kafka error code for each. The journal speaks these codes for both protocols.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kafka_protocol::ResponseError;
use lowmark_records::{BatchError, BrokenRule, KafkaOffset};
use lowmark_storage::{AppendError, OffsetOutOfRange, ReadError, StorageError, TruncateError};

use crate::config::ConfigError;
use crate::{BrokerId, Leader};

/// Why a partition refused a read, an append or a truncation.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PartitionError {
    #[error("there is no such topic or partition")]
    Unknown,
    #[error("no topic has that id")]
    UnknownTopicId,
    #[error("this broker does not lead the partition")]
    NotLeader(Leader),
    #[error("the request's leader epoch is older than the partition's")]
    FencedEpoch(Leader),
    #[error("the request's leader epoch is newer than the partition's")]
    UnknownEpoch,
    #[error(transparent)]
    OutOfRange(#[from] OffsetOutOfRange),
    #[error(transparent)]
    BadBatch(#[from] BatchError),
    #[error(transparent)]
    Append(AppendError),
    #[error("the log ends at {end}, not at the expected offset {expected}")]
    UnexpectedOffset { expected: KafkaOffset, end: KafkaOffset },
    #[error("{in_sync} replicas are in sync, and min.insync.replicas is {required}")]
    NotEnoughReplicas { in_sync: usize, required: usize },
    #[error("the new leader's high watermark has yet to catch up")]
    OffsetNotAvailable,
    #[error("the fetch's size limit is negative")]
    NegativeFetchSize,
    #[error("the topic's cleanup.policy lacks \"delete\"")]
    DeletionNotAllowed,
    #[error("clients may not change an internal topic")]
    InternalTopic,
    #[error("this broker is a read-only follower; write to its leader")]
    ReadOnly,
    #[error("the high watermark did not reach the records in time")]
    TimedOut,
    #[error(transparent)]
    Storage(StorageError),
}

impl PartitionError {
    pub fn code(&self) -> ResponseError {
        match self {
            Self::Unknown => ResponseError::UnknownTopicOrPartition,
            Self::UnknownTopicId => ResponseError::UnknownTopicId,
            Self::NotLeader(_) => ResponseError::NotLeaderOrFollower,
            Self::FencedEpoch(_) => ResponseError::FencedLeaderEpoch,
            Self::UnknownEpoch => ResponseError::UnknownLeaderEpoch,
            Self::OutOfRange(_) => ResponseError::OffsetOutOfRange,
            Self::BadBatch(error) => batch_code(error),
            Self::Append(error) => append_code(error),
            Self::UnexpectedOffset { .. } => ResponseError::InvalidRequest,
            Self::NotEnoughReplicas { .. } => ResponseError::NotEnoughReplicas,
            Self::OffsetNotAvailable => ResponseError::OffsetNotAvailable,
            Self::NegativeFetchSize => ResponseError::UnknownServerError,
            // A follower's refusal must not be retriable, or a producer would try for minutes.
            Self::DeletionNotAllowed | Self::ReadOnly => ResponseError::PolicyViolation,
            Self::InternalTopic => ResponseError::InvalidTopicException,
            Self::TimedOut => ResponseError::RequestTimedOut,
            Self::Storage(_) => ResponseError::KafkaStorageError,
        }
    }

    /// Where the client should go instead (KIP-951).
    pub fn leader_hint(&self) -> Option<Leader> {
        match self {
            Self::NotLeader(leader) | Self::FencedEpoch(leader) => Some(*leader),
            _ => None,
        }
    }
}

fn batch_code(error: &BatchError) -> ResponseError {
    match error {
        BatchError::UnsupportedMagic(0 | 1) => ResponseError::InvalidRecord,
        BatchError::BadLength(_)
        | BatchError::UnsupportedMagic(_)
        | BatchError::BadChecksum { .. }
        | BatchError::UnknownCodec(_)
        | BatchError::BadCompression { .. } => ResponseError::CorruptMessage,
        BatchError::TooLarge { .. } | BatchError::DecompressesTooLarge { .. } => ResponseError::MessageTooLarge,
        BatchError::Truncated { .. } | BatchError::InvalidBatch(_) | BatchError::InvalidRecord { .. } => {
            ResponseError::InvalidRecord
        }
        BatchError::RefusedRecords(records) if records.iter().all(|record| record.rule == BrokenRule::KeyRequired) => {
            ResponseError::InvalidRecord
        }
        BatchError::ProducerSetAppendTime | BatchError::RefusedRecords(_) => ResponseError::InvalidTimestamp,
    }
}

fn append_code(error: &AppendError) -> ResponseError {
    match error {
        AppendError::OutOfOrderSequence { .. } => ResponseError::OutOfOrderSequenceNumber,
        AppendError::FencedProducer { .. } => ResponseError::InvalidProducerEpoch,
        AppendError::FencedCoordinator { .. } => ResponseError::TransactionCoordinatorFenced,
        AppendError::InvalidTransactionState { .. } => ResponseError::InvalidTxnState,
        AppendError::LargerThanSegment { .. } => ResponseError::RecordListTooLarge,
        AppendError::InvalidBatch(error) => batch_code(error),
        AppendError::OutOfOrderOffset { .. } => ResponseError::InvalidRecord,
        AppendError::Storage(_) => ResponseError::KafkaStorageError,
    }
}

impl From<StorageError> for PartitionError {
    fn from(error: StorageError) -> Self {
        match error {
            // The topic was deleted under the work, and the disk is fine.
            StorageError::Retired(_) => Self::Unknown,
            error => Self::Storage(error),
        }
    }
}

impl From<AppendError> for PartitionError {
    fn from(error: AppendError) -> Self {
        match error {
            AppendError::Storage(error) => error.into(),
            refusal => Self::Append(refusal),
        }
    }
}

impl From<ReadError> for PartitionError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::OutOfRange(error) => Self::OutOfRange(error),
            ReadError::Storage(error) => error.into(),
        }
    }
}

impl From<TruncateError> for PartitionError {
    fn from(error: TruncateError) -> Self {
        match error {
            TruncateError::OutOfRange(error) => Self::OutOfRange(error),
            TruncateError::Storage(error) => error.into(),
        }
    }
}

/// Why a change to topics, configs or leadership was refused.
#[derive(Clone, Debug, thiserror::Error)]
pub enum AdminError {
    #[error("Topic name {name:?} is invalid: {cause}.")]
    InvalidName { name: String, cause: String },
    #[error("Topic '{0}' already exists.")]
    TopicExists(String),
    #[error("There is no topic {0:?}.")]
    UnknownTopic(String),
    #[error("{0}")]
    InvalidPartitions(String),
    #[error("{0}")]
    InvalidReplicationFactor(String),
    #[error("{0}")]
    InvalidAssignment(String),
    #[error("{requested} more partitions would pass the limit of {limit} in all (max.partitions).")]
    TooManyPartitions { requested: usize, limit: usize },
    #[error("There is no broker {broker}; the ids are {first} to {last}.")]
    UnknownBroker { broker: BrokerId, first: BrokerId, last: BrokerId },
    #[error("{0}")]
    InvalidRequest(String),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Partition(#[from] PartitionError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl AdminError {
    pub fn code(&self) -> ResponseError {
        match self {
            Self::InvalidName { .. } => ResponseError::InvalidTopicException,
            Self::TopicExists(_) => ResponseError::TopicAlreadyExists,
            Self::UnknownTopic(_) => ResponseError::UnknownTopicOrPartition,
            Self::InvalidPartitions(_) => ResponseError::InvalidPartitions,
            Self::TooManyPartitions { .. } => ResponseError::PolicyViolation,
            Self::InvalidReplicationFactor(_) => ResponseError::InvalidReplicationFactor,
            Self::InvalidAssignment(_) => ResponseError::InvalidReplicaAssignment,
            Self::UnknownBroker { .. } | Self::InvalidRequest(_) => ResponseError::InvalidRequest,
            Self::Config(_) => ResponseError::InvalidConfig,
            Self::Partition(error) => error.code(),
            Self::Store(_) => ResponseError::KafkaStorageError,
        }
    }
}

/// A failure with the cluster's own small files.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: Arc<io::Error> },
    #[error("{} is damaged: {cause}; nothing was deleted", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("{} has format {found}, and this lowmark reads up to {supported}; use a newer lowmark", path.display())]
    NewerFormat { path: PathBuf, found: u32, supported: u32 },
    #[error("the data folder {} has been removed", .0.display())]
    Removed(PathBuf),
    #[error("topics and configs cannot be changed until the next start: {0}")]
    Offline(Box<StoreError>),
}

impl StoreError {
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause: Arc::new(cause) }
    }
}

/// Why a data folder could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Log(#[from] lowmark_storage::OpenError),
    #[error(transparent)]
    Admin(#[from] AdminError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_a_deletion_overtook_reports_an_unknown_partition() {
        let deleted = || StorageError::Retired("t".into());
        let errors: [PartitionError; 4] = [
            deleted().into(),
            AppendError::Storage(deleted()).into(),
            ReadError::Storage(deleted()).into(),
            TruncateError::Storage(deleted()).into(),
        ];
        assert_eq!(errors.map(|error| error.code()), [ResponseError::UnknownTopicOrPartition; 4]);
    }
}
