//! Deserializing a derived type, with errors that name the field and speak of JSON and not of Rust.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::{Error, Segment};

use crate::LabError;
use crate::fields::{excerpt, in_plain_words, unknown_field};

pub(crate) fn from_json<T: DeserializeOwned>(value: Value) -> Result<T, LabError> {
    serde_path_to_error::deserialize(value).map_err(|error| describe_json_error(&error))
}

pub(crate) fn describe_json_error(error: &Error<serde_json::Error>) -> LabError {
    let whole = error.inner().to_string();
    let place_in_text = format!(" at line {} column {}", error.inner().line(), error.inner().column());
    let message = whole.strip_suffix(&place_in_text).unwrap_or(&whole);
    let mut steps: Vec<_> = error.path().iter().collect();
    let cause = if let Some((name, known)) = split_unknown(message, "field") {
        steps.pop();
        unknown_field(name, &known)
    } else if let Some((word, known)) = split_unknown(message, "variant") {
        LabError::Invalid(format!("{:?} is not one of {}", excerpt(word), known.join(", ")))
    } else if let Some(name) = message.strip_prefix("missing field ") {
        LabError::Invalid(format!("{name} is required"))
    } else if message.starts_with("invalid ") {
        LabError::Invalid(in_plain_words(&serde::de::Error::custom(message)))
    } else {
        LabError::Invalid(message.to_owned())
    };
    let mut path: Vec<String> = Vec::new();
    for step in steps {
        match (step, path.last_mut()) {
            (Segment::Seq { .. }, Some(field)) => field.push_str(&step.to_string()),
            _ => path.push(step.to_string()),
        }
    }
    path.iter().rev().fold(cause, |cause, field| cause.within(format!("`{field}`")))
}

/// Reads serde's message for an unknown field or variant: the name that was given, and those that are known.
fn split_unknown<'a>(message: &'a str, kind: &str) -> Option<(&'a str, Vec<&'a str>)> {
    let (given, known) = message.strip_prefix(&format!("unknown {kind} `"))?.rsplit_once("`, expected ")?;
    Some((given, known.split('`').skip(1).step_by(2).collect()))
}
