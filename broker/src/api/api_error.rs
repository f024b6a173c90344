//! An error code with its explanation, as the admin APIs report one.

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use lowmark_cluster::AdminError;

#[derive(Clone, Debug)]
pub(super) struct ApiError(pub ResponseError, pub String);

impl ApiError {
    pub fn invalid_request(cause: impl Into<String>) -> Self {
        Self(ResponseError::InvalidRequest, cause.into())
    }
}

impl From<AdminError> for ApiError {
    fn from(error: AdminError) -> Self {
        Self(error.code(), error.to_string())
    }
}

impl From<ResponseError> for ApiError {
    fn from(error: ResponseError) -> Self {
        Self(error, error.to_string())
    }
}

/// The wire's error code and message for an outcome.
pub(super) fn code_and_message(outcome: Result<(), ApiError>) -> (i16, Option<StrBytes>) {
    match outcome {
        Ok(()) => (0, None),
        Err(ApiError(error, message)) => (error.code(), Some(message.into())),
    }
}
