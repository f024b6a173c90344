//! Reading requests and writing refusals, so that every bad request gets 4xx and `{"error": "…"}`.

use std::collections::HashMap;

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::LabError;
use crate::fields::{Fields, excerpt};

/// The largest request body.
const MAX_BODY_BYTES: usize = 8 << 20;
/// The most items and fields in a body. Parsed, each takes far more memory than its text.
const MAX_BODY_ITEMS: usize = 250_000;

/// About how many array items and object fields `json` holds.
fn count_items(json: &[u8]) -> usize {
    let (mut in_string, mut escaped) = (false, false);
    let begins_item = |&&byte: &&u8| {
        in_string ^= byte == b'"' && !escaped;
        escaped = in_string && byte == b'\\' && !escaped;
        !in_string && matches!(byte, b',' | b'[' | b'{')
    };
    json.iter().filter(begins_item).count()
}

pub(super) fn refusal(status: StatusCode, message: impl Into<String>) -> Response {
    (status, Json(json!({ "error": message.into() }))).into_response()
}

impl IntoResponse for LabError {
    fn into_response(self) -> Response {
        let status = match &self {
            Self::OutOfRange { range, .. } => {
                let (requested, start, end) = (range.requested.0, range.start.0, range.end.0);
                let body = json!({ "error": self.to_string(), "requested": requested, "start_offset": start, "end_offset": end });
                return (StatusCode::BAD_REQUEST, Json(body)).into_response();
            }
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::NotFound(_) | Self::UnknownPartition { .. } => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        refusal(status, self.to_string())
    }
}

/// The JSON body, whatever its Content-Type. An empty one is `{}`.
pub(super) struct Body(pub Value);

impl<S: Sync> FromRequest<S> for Body {
    type Rejection = Response;

    async fn from_request(request: Request, _: &S) -> Result<Self, Response> {
        let bytes = axum::body::to_bytes(request.into_body(), MAX_BODY_BYTES).await.map_err(|error| {
            refusal(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body must be whole, and at most {MAX_BODY_BYTES} bytes: {error}"),
            )
        })?;
        match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii() {
            [] => Ok(Self(json!({}))),
            text if count_items(text) > MAX_BODY_ITEMS => {
                let cause = format!("the body may hold at most {MAX_BODY_ITEMS} items and fields");
                Err(refusal(StatusCode::PAYLOAD_TOO_LARGE, cause))
            }
            text => serde_json::from_slice(text)
                .map(Self)
                .map_err(|error| refusal(StatusCode::BAD_REQUEST, format!("the body is not JSON: {error}"))),
        }
    }
}

impl Body {
    /// Its fields, which must be among `known`.
    pub fn fields(self, known: &[&str]) -> Result<Fields, LabError> {
        let fields = Fields::of(self.0)?;
        fields.allow_only(known).map(|()| fields)
    }
}

/// The query string, or the named parts of the path.
pub(super) struct Params(HashMap<String, String>);

impl Params {
    async fn of_path(parts: &mut Parts) -> Result<Self, LabError> {
        let path = Path::from_request_parts(parts, &()).await;
        path.map(|Path(named)| Self(named)).map_err(|error| LabError::Invalid(error.body_text()))
    }

    pub fn allow_only(&self, known: &[&str]) -> Result<(), LabError> {
        Fields::of(self.0.keys().map(|name| (name.clone(), Value::Null)).collect())?.allow_only(known)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn number<T: TryFrom<i128>>(&self, name: &str) -> Result<Option<T>, LabError> {
        let parse = |text: &str| {
            let number = text.parse::<i128>().ok().and_then(|number| number.try_into().ok());
            number.ok_or_else(|| LabError::field(name, format!("{:?} is not a whole number in range", excerpt(text))))
        };
        self.text(name).map(parse).transpose()
    }

    /// False if it is absent.
    pub fn flag(&self, name: &str) -> Result<bool, LabError> {
        self.text(name).unwrap_or("false").parse().map_err(|_| LabError::field(name, "expected true or false"))
    }

    fn required_number<T: TryFrom<i128>>(&self, name: &str) -> Result<T, LabError> {
        self.number(name)?.ok_or_else(|| LabError::field(name, "is required"))
    }
}

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = LabError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, LabError> {
        Query::try_from_uri(&parts.uri)
            .map(|Query(pairs)| Self(pairs))
            .map_err(|error| LabError::Invalid(error.body_text()))
    }
}

/// The one named part of the path, such as a group id.
pub(super) struct Name(pub String);

impl<S: Sync> FromRequestParts<S> for Name {
    type Rejection = LabError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, LabError> {
        Ok(Self(Params::of_path(parts).await?.0.into_values().next().unwrap_or_default()))
    }
}

/// The path's `{topic}` and `{partition}`.
pub(super) struct Place(pub String, pub i32);

impl<S: Sync> FromRequestParts<S> for Place {
    type Rejection = LabError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, LabError> {
        let path = Params::of_path(parts).await?;
        Ok(Self(path.text("topic").unwrap_or_default().into(), path.required_number("partition")?))
    }
}

/// The path's `{id}`. What is not a number is the id of nothing.
pub(super) struct Id<T>(pub T);

impl<S: Sync, T: TryFrom<i128>> FromRequestParts<S> for Id<T> {
    type Rejection = LabError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, LabError> {
        let id = Params::of_path(parts).await?.required_number("id");
        id.map(Self).map_err(|error| LabError::NotFound(error.to_string()))
    }
}
