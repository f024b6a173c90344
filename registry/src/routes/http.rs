//! Requests and replies in the shapes of Confluent's API, errors included.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Query, RawPathParams, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::error::{Code, RegistryError, Result};
use crate::model::{Selector, Visibility};
use crate::record::Scope;
use crate::state::State;
use crate::{context, limits};

/// The largest request body. A schema must also fit the topic's `max.message.bytes`.
pub(super) const MAX_BODY_BYTES: usize = 16 << 20;

pub(super) type Reply = Result<Response>;

pub(super) fn reply(body: impl Serialize) -> Reply {
    to_json(body).map(verbatim)
}

fn to_json(value: impl Serialize) -> Result<String> {
    serde_json::to_string(&value).map_err(|error| Code::Store.because(error.to_string()))
}

pub(super) fn verbatim(text: String) -> Response {
    let headers =
        [(header::CONTENT_TYPE, "application/vnd.schemaregistry.v1+json"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (headers, text).into_response()
}

impl IntoResponse for RegistryError {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let body = json!({"error_code": self.error_code(), "message": self.to_string()});
        (status, verbatim(body.to_string())).into_response()
    }
}

/// A JSON object, under any media type.
pub(super) struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = RegistryError;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let bytes = Bytes::from_request(request, state).await.map_err(|rejection| match rejection.status() {
            StatusCode::PAYLOAD_TOO_LARGE => {
                Code::BodyTooLarge.because(format!("The request body is larger than {MAX_BODY_BYTES} bytes"))
            }
            _ => Code::BadRequest.because(rejection.body_text()),
        })?;
        if !bytes.trim_ascii_start().starts_with(b"{") {
            return Err(Code::BadRequest.because("The request body must be a JSON object"));
        }
        let invalid = |cause: String| Code::BadRequest.because(format!("The request body is not valid: {cause}"));
        let mut json = serde_json::Deserializer::from_slice(&bytes);
        let body = serde_path_to_error::deserialize(&mut json).map_err(|error| invalid(error.to_string()))?;
        json.end().map_err(|error| invalid(error.to_string()))?;
        Ok(Self(body))
    }
}

/// The context of a request whose path began with `/contexts/NAME`.
#[derive(Clone)]
pub(super) struct PathContext(pub String);

/// A request's decoded path and query parameters. Those that Confluent's registry ignores are ignored here too.
#[derive(Clone)]
pub(super) struct Params {
    context: Option<PathContext>,
    path: Vec<(String, String)>,
    query: Vec<(String, String)>,
}

impl<S: Send + Sync> FromRequestParts<S> for Params {
    type Rejection = RegistryError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = RawPathParams::from_request_parts(parts, state).await;
        let path = path.map_err(|rejection| Code::BadRequest.because(rejection.body_text()))?;
        let Query(query) =
            Query::try_from_uri(&parts.uri).map_err(|error| Code::BadRequest.because(error.body_text()))?;
        let path = path.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Ok(Self { context: parts.extensions.get().cloned(), path, query })
    }
}

impl Params {
    pub fn segment(&self, name: &str) -> Option<&str> {
        self.path.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn context(&self) -> &str {
        self.context.as_ref().map_or(context::DEFAULT, |context| &context.0)
    }

    /// The subject in the path, with the path's context unless it has its own.
    pub fn qualified_subject(&self) -> String {
        let name = self.segment("subject").unwrap_or_default();
        if self.context() == context::DEFAULT { name.to_owned() } else { context::qualify(self.context(), name).into() }
    }

    /// The subject that the path stands for, after any alias.
    pub fn subject(&self, state: &State) -> String {
        state.subject_named(&self.qualified_subject())
    }

    /// What a config or a mode in the path applies to.
    pub fn scope(&self) -> Scope {
        let name = context::qualify(self.context(), self.segment("subject").unwrap_or_default());
        (!name.is_empty()).then(|| name.into_owned())
    }

    /// The `subjectPrefix` within the path's context, or `default` if the request has neither.
    pub fn prefix(&self, default: &str) -> String {
        match (&self.context, self.values("subjectPrefix").next()) {
            (None, None) => default.to_owned(),
            (_, prefix) => context::qualify(self.context(), prefix.unwrap_or_default()).into_owned(),
        }
    }

    /// The `format`, in lower case.
    pub fn format(&self) -> Result<String> {
        let format = self.text("format").trim().to_ascii_lowercase();
        if matches!(format.as_str(), "ignore_extensions" | "logical") {
            return Err(Code::Unprocessable.because(format!("The format '{format}' is not supported")));
        }
        Ok(format)
    }

    /// Refuses parameters that Confluent's registry acts on and this one cannot.
    pub fn refuse(&self, names: &[&str]) -> Result<()> {
        match names.iter().find(|name| !self.text(name).is_empty()) {
            Some(name) => Err(Code::Unprocessable.because(format!("The parameter '{name}' is not supported"))),
            None => Ok(()),
        }
    }

    pub fn version(&self) -> Result<Selector> {
        let text = self.segment("version").unwrap_or_default();
        match text.trim().parse() {
            Ok(-1) => Ok(Selector::Latest),
            Ok(number @ 1..) => Ok(Selector::Number(number)),
            _ if text.trim().eq_ignore_ascii_case("latest") => Ok(Selector::Latest),
            // Clients match on this wording.
            _ => Err(Code::InvalidVersion.because(format!(
                "The specified version '{text}' is not a valid version id. Allowed values are between [1, 2^31-1] and \
                 the string \"latest\""
            ))),
        }
    }

    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.query.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn text<'a>(&'a self, name: &'a str) -> &'a str {
        self.values(name).next().unwrap_or_default()
    }

    /// Python clients send `True`.
    pub fn flag(&self, name: &str) -> bool {
        self.text(name).eq_ignore_ascii_case("true")
    }

    /// What `deleted` asks for.
    pub fn visibility(&self) -> Visibility {
        if self.flag("deleted") { Visibility::All } else { Visibility::Live }
    }

    /// What `deleted` and `deletedOnly` ask for.
    pub fn list_visibility(&self) -> Visibility {
        if self.flag("deletedOnly") { Visibility::Deleted } else { self.visibility() }
    }

    /// Replies with the part of a list that `offset` and `limit` ask for.
    pub fn page<T: Serialize>(&self, items: impl IntoIterator<Item = T>) -> Reply {
        let count = |name| match self.text(name) {
            "" => Ok(None),
            text => match text.parse::<i64>() {
                Ok(number) => Ok(usize::try_from(number).ok()),
                Err(_) => Err(Code::BadRequest.because(format!("'{name}' must be an integer, not '{text}'"))),
            },
        };
        let (offset, limit) = (count("offset")?.unwrap_or(0), count("limit")?.unwrap_or(usize::MAX));
        let mut list = String::from("[");
        for item in items.into_iter().skip(offset).take(limit) {
            let item = to_json(item)?;
            if list.len() + item.len() > limits::LIST_BYTES {
                return Err(Code::Unprocessable.because(format!(
                    "The list is larger than {} bytes; page through it with 'offset' and 'limit'",
                    limits::LIST_BYTES
                )));
            }
            if list.len() > 1 {
                list.push(',');
            }
            list.push_str(&item);
        }
        Ok(verbatim(list + "]"))
    }
}
