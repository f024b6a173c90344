//! Reading a JSON object field by field, so that every error names its field.

use serde::de::{self, DeserializeOwned, Deserializer, Visitor};
use serde_json::{Map, Value};

use crate::{LabError, near_name};

/// How much of a user's text an error message repeats, or compares with the known names.
const QUOTED_CHARS: usize = 80;

pub struct Fields {
    left: Map<String, Value>,
    asked: Vec<&'static str>,
}

impl Fields {
    pub fn of(value: Value) -> Result<Self, LabError> {
        match value {
            Value::Object(left) => Ok(Self { left, asked: Vec::new() }),
            other => Err(LabError::Invalid(format!("expected an object, not {}", excerpt(&other.to_string())))),
        }
    }

    /// The field as it stands, null included.
    pub fn raw(&mut self, name: &'static str) -> Option<Value> {
        self.asked.push(name);
        self.left.shift_remove(name)
    }

    /// Null counts as absent.
    pub fn optional<T: DeserializeOwned>(&mut self, name: &'static str) -> Result<Option<T>, LabError> {
        let value = self.raw(name).unwrap_or_default();
        serde_json::from_value(value).map_err(|error| LabError::field(name, in_plain_words(&error)))
    }

    pub fn required<T: DeserializeOwned>(&mut self, name: &'static str) -> Result<T, LabError> {
        self.optional(name)?.ok_or_else(|| {
            let others: Vec<_> = self.left.keys().take(12).map(|key| format!("`{}`", excerpt(key))).collect();
            let hint = if others.is_empty() { String::new() } else { format!(" (found {})", others.join(", ")) };
            LabError::Invalid(format!("`{name}` is required{hint}"))
        })
    }

    /// A field that holds one of a few words.
    pub fn choice<T: Copy>(&mut self, name: &'static str, choices: &[(&str, T)]) -> Result<Option<T>, LabError> {
        let Some(word) = self.optional::<String>(name)? else { return Ok(None) };
        let found = choices.iter().find(|(known, _)| *known == word).map(|&(_, choice)| choice);
        found.map(Some).ok_or_else(|| {
            let known: Vec<_> = choices.iter().map(|&(known, _)| known).collect();
            LabError::field(name, format!("{:?} is not one of {}", excerpt(&word), known.join(", ")))
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.left.get(name).is_some_and(|value| !value.is_null())
    }

    /// Fails if a field is left that nobody asked for.
    pub fn finish(self) -> Result<(), LabError> {
        self.left.keys().next().map_or(Ok(()), |name| Err(unknown_field(name, &self.asked)))
    }

    /// Fails unless every field is one of `known`. Done first, it reports a typo as a typo and not as a missing field.
    pub fn allow_only(&self, known: &[&str]) -> Result<(), LabError> {
        self.left
            .keys()
            .find(|name| !known.contains(&name.as_str()))
            .map_or(Ok(()), |name| Err(unknown_field(name, known)))
    }
}

pub(crate) fn unknown_field(name: &str, known: &[&str]) -> LabError {
    let hint = match near_name(name, known) {
        Some(near) => format!("did you mean `{near}`?"),
        None if known.is_empty() => "there are none here".into(),
        None => format!("the fields are {}", known.join(", ")),
    };
    LabError::Invalid(format!("unknown field `{}`; {hint}", excerpt(name)))
}

/// Reads a derived type, with an error that names the field at fault.
pub(crate) fn from_value<T: DeserializeOwned>(value: Value) -> Result<T, LabError> {
    serde_path_to_error::deserialize(value)
        .map_err(|error| field_error(error.path().iter().next().map(ToString::to_string), error.inner()))
}

pub(crate) fn field_error(field: Option<String>, error: &serde_json::Error) -> LabError {
    match (field, error.to_string().strip_prefix("missing field ")) {
        (_, Some(missing)) => LabError::Invalid(format!("{missing} is required")),
        (Some(field), None) => LabError::field(excerpt(&field), in_plain_words(error)),
        (None, None) => LabError::Invalid(in_plain_words(error)),
    }
}

/// A deserializer that only learns the names of a struct's fields, or of an enum's variants.
pub(crate) struct NameProbe<'a>(&'a mut &'static [&'static str]);

/// The names that the derived `deserialize` accepts, so that no second list of them is kept.
pub(crate) fn field_names(
    deserialize: impl FnOnce(NameProbe<'_>) -> Result<(), de::value::Error>,
) -> &'static [&'static str] {
    let mut names: &'static [&'static str] = &[];
    let _ = deserialize(NameProbe(&mut names));
    names
}

impl<'de> Deserializer<'de> for NameProbe<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("a probe holds no value"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = names;
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.deserialize_struct(name, names, visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map identifier ignored_any
    }
}

/// serde names Rust's types, which mean nothing to the caller.
pub(crate) fn in_plain_words(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message };
    let expected = match expected {
        "u64" | "usize" => "a whole number from 0 up",
        "u32" => "a whole number from 0 to 4294967295",
        "u16" => "a whole number from 0 to 65535",
        "f64" => "a number",
        "i16" => "a whole number of 16 bits",
        "i32" => "a whole number of 32 bits",
        "i64" => "a whole number",
        "a sequence" => "an array",
        other => other,
    };
    format!("expected {expected}, not {}", excerpt(found.split_once(": ").map_or(found, |(_, found)| found)))
}

pub(crate) fn excerpt(text: &str) -> &str {
    text.char_indices().nth(QUOTED_CHARS).map_or(text, |(at, _)| &text[..at])
}
