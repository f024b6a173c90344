//! The three schema languages.

use std::fmt;
use std::str::FromStr;

use crate::SchemaError;

/// A schema language.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Format {
    #[default]
    Avro,
    Json,
    Protobuf,
}

impl Format {
    /// The `schemaType` of the REST API and of `_schemas` records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Avro => "AVRO",
            Self::Json => "JSON",
            Self::Protobuf => "PROTOBUF",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Format {
    type Err = SchemaError;

    fn from_str(name: &str) -> Result<Self, SchemaError> {
        [Self::Avro, Self::Json, Self::Protobuf]
            .into_iter()
            .find(|format| format.name() == name)
            .ok_or_else(|| SchemaError::UnknownFormat(name.to_owned()))
    }
}
