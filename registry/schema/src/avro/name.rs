//! Avro names and namespaces.

use crate::error::brief;
use crate::{SchemaError, limits};

/// A full name. The null namespace is the empty string.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Name(String);

impl Name {
    /// `name` as written inside the namespace `enclosing`, which counts only if the name has no dot.
    pub(super) fn new(name: &str, enclosing: &str) -> Result<Self, SchemaError> {
        limits::NAME_BYTES.check(name.len())?;
        let (space, simple) = name.rsplit_once('.').unwrap_or((enclosing, name));
        let full = if space.is_empty() { simple.to_owned() } else { format!("{space}.{simple}") };
        limits::NAME_BYTES.check(full.len())?;
        Ok(Self(full))
    }

    pub(super) fn full(&self) -> &str {
        &self.0
    }

    pub(super) fn simple(&self) -> &str {
        self.0.rsplit_once('.').map_or(&self.0, |(_, simple)| simple)
    }

    pub(super) fn space(&self) -> &str {
        self.0.rsplit_once('.').map_or("", |(space, _)| space)
    }

    /// The shortest spelling that means this name inside the namespace `enclosing`.
    pub(super) fn relative_to(&self, enclosing: &str) -> String {
        let is_primitive = super::model::Primitive::named(self.simple()).is_some();
        match self.space() {
            space if space == enclosing && !is_primitive => self.simple().to_owned(),
            "" => format!(".{}", self.0),
            _ => self.0.clone(),
        }
    }
}

/// Checks one dot-free part of a name; `role` says what it names.
pub(super) fn check_identifier(role: &str, identifier: &str) -> Result<(), SchemaError> {
    let starts_well = identifier.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && identifier.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Ok(());
    }
    Err(SchemaError::invalid(format!(
        "{:?} is not a valid {role}: use ASCII letters, digits and _, and do not start with a digit",
        brief(identifier)
    )))
}
