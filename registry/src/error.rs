//! Why a request failed, in the codes of Confluent's REST API.

use lowmark_schema::SchemaError;

use crate::log::LogError;

/// A failed request: the `error_code` and `message` of the reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct RegistryError {
    pub(crate) code: Code,
    message: String,
}

pub(crate) type Result<T, E = RegistryError> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    BadRequest = 400,
    NoRoute = 404,
    MethodNotAllowed = 405,
    BodyTooLarge = 413,
    Unprocessable = 422,
    SubjectNotFound = 40401,
    VersionNotFound = 40402,
    SchemaNotFound = 40403,
    SubjectSoftDeleted = 40404,
    SubjectNotSoftDeleted = 40405,
    VersionSoftDeleted = 40406,
    VersionNotSoftDeleted = 40407,
    ConfigNotSet = 40408,
    ModeNotSet = 40409,
    Incompatible = 40901,
    InvalidSchema = 42201,
    InvalidVersion = 42202,
    InvalidLevel = 42203,
    InvalidMode = 42204,
    NotPermitted = 42205,
    Referenced = 42206,
    IdMismatch = 42207,
    InvalidSubject = 42208,
    SchemaTooLarge = 42209,
    InvalidRuleSet = 42210,
    ContextNotEmpty = 42211,
    Store = 50001,
    Timeout = 50002,
    WriteCollision = 50301,
    HistoryCut = 50302,
    Overloaded = 50303,
}

impl Code {
    pub(crate) fn because(self, message: impl Into<String>) -> RegistryError {
        RegistryError { code: self, message: message.into() }
    }
}

impl From<SchemaError> for RegistryError {
    fn from(error: SchemaError) -> Self {
        match error {
            SchemaError::Unavailable(_) => Code::Overloaded.because(format!("Try again later: {error}")),
            _ => Self::invalid_schema(error),
        }
    }
}

impl RegistryError {
    /// The `error_code` of the reply, such as 42201.
    pub fn error_code(&self) -> u16 {
        self.code as u16
    }

    /// The HTTP status: the code's first three digits.
    pub fn status(&self) -> u16 {
        match self.error_code() {
            code @ ..1000 => code,
            code => code / 100,
        }
    }

    pub(crate) fn subject_not_found(subject: &str) -> Self {
        Code::SubjectNotFound.because(format!("Subject '{subject}' not found."))
    }

    pub(crate) fn version_not_found(version: impl std::fmt::Display) -> Self {
        Code::VersionNotFound.because(format!("Version {version} not found."))
    }

    pub(crate) fn invalid_schema(cause: impl std::fmt::Display) -> Self {
        Code::InvalidSchema.because(format!("Invalid schema: {cause}"))
    }

    pub(crate) fn stopped() -> Self {
        Code::Store.because("The registry was reset or stopped before the request finished")
    }

    /// `action` says what failed, such as "read _schemas".
    pub(crate) fn from_log(action: &str, error: &LogError) -> Self {
        let code = match error {
            LogError::TimedOut => Code::Timeout,
            LogError::TooLarge => Code::SchemaTooLarge,
            _ => Code::Store,
        };
        code.because(format!("Cannot {action}: {error}"))
    }
}
