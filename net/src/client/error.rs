use std::io;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use lowmark_records::{BatchError, KafkaOffset};

use lowmark_proto::guard::WireError;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("cannot connect to {address}: {cause}")]
    Connect { address: String, cause: io::Error },
    #[error("the connection to {address} was lost: {cause}")]
    Disconnected { address: String, cause: io::Error },
    #[error("no answer from {address} within {timeout:?}")]
    TimedOut { address: String, timeout: Duration },
    #[error("cannot log in: {0}")]
    Authentication(String),
    #[error("the broker supports no version of {api} that this client does")]
    Unsupported { api: String },
    #[error("cannot encode the request: {0}")]
    Encode(String),
    #[error("the reply makes no sense: {0}")]
    BadReply(#[from] WireError),
    #[error("the fetched records cannot be read: {0}")]
    BadRecords(#[from] BatchError),
    /// Kafka does not say what the range is; `Client::list_offset` finds out.
    #[error("offset_out_of_range: offset {requested} is outside partition {partition} of {topic:?}")]
    OffsetOutOfRange { topic: String, partition: i32, requested: KafkaOffset },
    #[error("there is no topic {0:?}")]
    UnknownTopic(String),
    #[error("topic {topic:?} has no partition {partition}")]
    UnknownPartition { topic: String, partition: i32 },
    #[error("the broker answered {error}{}", message.as_ref().map_or(String::new(), |message| format!(": {message}")))]
    Broker { error: ResponseError, message: Option<String> },
}

impl From<ResponseError> for ClientError {
    fn from(error: ResponseError) -> Self {
        Self::Broker { error, message: None }
    }
}

impl ClientError {
    /// Turns a reply's error code into a result.
    pub fn check(code: i16, message: Option<&StrBytes>) -> Result<(), Self> {
        let message = || message.filter(|message| !message.is_empty()).map(ToString::to_string);
        ResponseError::try_from_code(code).map_or(Ok(()), |error| Err(Self::Broker { error, message: message() }))
    }

    /// Kafka's name for this failure, if the broker gave one.
    pub fn code(&self) -> Option<ResponseError> {
        match self {
            Self::Broker { error, .. } => Some(*error),
            Self::OffsetOutOfRange { .. } => Some(ResponseError::OffsetOutOfRange),
            Self::UnknownTopic(_) | Self::UnknownPartition { .. } => Some(ResponseError::UnknownTopicOrPartition),
            _ => None,
        }
    }

    /// Whether the same call might succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            // rustls reports a refused certificate as invalid data.
            Self::Connect { cause, .. } | Self::Disconnected { cause, .. } => {
                !matches!(cause.kind(), io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput)
            }
            Self::TimedOut { .. } => true,
            Self::Broker { error, .. } => error.is_retriable() && *error != ResponseError::CorruptMessage,
            _ => false,
        }
    }

    pub(super) fn malformed(what: impl Into<String>) -> Self {
        Self::BadReply(WireError::Malformed(what.into()))
    }
}
