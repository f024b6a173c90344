//! The cluster's errors as gRPC statuses.

use kafka_protocol::ResponseError;
use lowmark_cluster::{AdminError, CutOff, OffsetOutOfRange, PartitionError, Resource};
use lowmark_proto::grpc::OutOfRange;
use lowmark_records::BatchError;
use tonic::{Code, Status};

#[derive(Debug)]
pub(crate) enum Failure {
    Partition(PartitionError),
    Admin(AdminError),
    /// Stored records that cannot be read back.
    Unreadable(BatchError),
    /// An ACL or a fault rule refused the call.
    Refused(ResponseError),
    /// A fault rule cut the call off.
    Disconnected,
    /// There is no memory for the reply.
    OverBudget(Status),
}

impl From<PartitionError> for Failure {
    fn from(error: PartitionError) -> Self {
        Self::Partition(error)
    }
}

impl From<CutOff> for Failure {
    fn from(_: CutOff) -> Self {
        Self::Disconnected
    }
}

impl From<AdminError> for Failure {
    fn from(error: AdminError) -> Self {
        match error {
            AdminError::Partition(error) => Self::Partition(error),
            other => Self::Admin(other),
        }
    }
}

impl Failure {
    /// The error for the journal, which uses Kafka's codes for gRPC too.
    pub(crate) fn kafka_code(&self) -> Option<ResponseError> {
        match self {
            Self::Partition(error) => Some(error.code()),
            Self::Admin(error) => Some(error.code()),
            Self::Unreadable(_) => Some(ResponseError::CorruptMessage),
            Self::Refused(error) => Some(*error),
            Self::Disconnected | Self::OverBudget(_) => None,
        }
    }

    pub(crate) fn into_status(self, resource: &Resource) -> Status {
        let place = match resource.partition {
            Some(partition) => format!("topic {:?} partition {partition}", resource.name),
            None => format!("topic {:?}", resource.name),
        };
        match self {
            Self::Partition(PartitionError::OutOfRange(OffsetOutOfRange { requested, start, end })) => {
                OutOfRange { requested, start, end }.to_status()
            }
            Self::Partition(error @ PartitionError::UnexpectedOffset { .. }) => brief(Code::Aborted, &place, &error),
            Self::Partition(error) => brief(grpc_code(error.code()), &place, &error),
            Self::Admin(error @ AdminError::TooManyPartitions { .. }) => brief(Code::InvalidArgument, &place, &error),
            Self::Admin(error) => brief(grpc_code(error.code()), &place, &error),
            Self::Unreadable(error) => brief(Code::DataLoss, &place, &error),
            Self::Refused(error) if resource.fault.is_none() => brief(grpc_code(error), &place, &error),
            Self::Refused(error) => brief(grpc_code(error), &place, &format!("injected fault: {error}")),
            Self::Disconnected => Status::unavailable("injected fault: the call was cut off"),
            Self::OverBudget(status) => status,
        }
    }
}

/// A status travels in a header, and clients drop a reply whose headers pass 8 KiB.
fn brief(code: Code, place: &str, error: &impl ToString) -> Status {
    let cut = |text: &str| text[..text.floor_char_boundary(1000)].to_owned();
    Status::new(code, format!("{}: {}", cut(place), cut(&error.to_string())))
}

/// Goes by Kafka's code, so that an error injected by a fault rule looks like the real one.
fn grpc_code(error: ResponseError) -> Code {
    use ResponseError::*;
    match error {
        UnknownTopicOrPartition | UnknownTopicId => Code::NotFound,
        TopicAlreadyExists => Code::AlreadyExists,
        OffsetOutOfRange => Code::OutOfRange,
        RequestTimedOut => Code::DeadlineExceeded,
        MessageTooLarge | RecordListTooLarge => Code::ResourceExhausted,
        CorruptMessage => Code::DataLoss,
        TopicAuthorizationFailed | ClusterAuthorizationFailed => Code::PermissionDenied,
        InvalidRecord
        | InvalidTimestamp
        | InvalidTopicException
        | InvalidPartitions
        | InvalidConfig
        | InvalidRequest => Code::InvalidArgument,
        UnknownServerError => Code::Unknown,
        other if other.is_retriable() => Code::Unavailable,
        _ => Code::FailedPrecondition,
    }
}
