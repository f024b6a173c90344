//! A schema in a file that a user wrote, and registering it for a topic.

use std::path::Path;

use lowmark_registry::{Registration, RegistryError};
use lowmark_schema::Format;
use serde_json::{Value, json};

use super::RecordPart;
use crate::{Lab, LabError};

/// A schema's text, with its format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaFile {
    format: Format,
    text: String,
    references: Option<Value>,
}

/// Avro schemas are often saved as `.json`. These shapes cannot be JSON Schema, so taking them for Avro is no guess.
fn can_only_be_avro(text: &str) -> bool {
    serde_json::from_str::<Value>(text).is_ok_and(|schema| {
        let avro_types = ["record", "enum", "fixed", "map", "int", "long", "float", "double", "bytes"];
        schema.is_string() || schema.is_array() || avro_types.iter().any(|name| schema["type"] == *name)
    })
}

impl SchemaFile {
    /// Tells the format from the name of the file.
    pub fn new(file_name: impl AsRef<Path>, text: &str) -> Result<Self, LabError> {
        let extension = file_name.as_ref().extension().unwrap_or_default().to_ascii_lowercase();
        let format = match extension.to_str() {
            Some("avsc" | "avro") => Format::Avro,
            Some("proto") => Format::Protobuf,
            Some("json") if can_only_be_avro(text.trim_start_matches('\u{feff}')) => Format::Avro,
            Some("json" | "jsonschema") => Format::Json,
            _ => {
                let name = file_name.as_ref().display();
                return Err(LabError::Invalid(format!(
                    "cannot tell the format of {name}: name it .avsc, .proto or .json"
                )));
            }
        };
        Self::with_type(format.name(), text)
    }

    /// Takes the format by the registry's name for it: `AVRO`, `PROTOBUF` or `JSON`, in either case.
    pub fn with_type(schema_type: &str, text: &str) -> Result<Self, LabError> {
        let format = schema_type.to_ascii_uppercase().parse().map_err(|error| LabError::field("schema_type", error))?;
        Ok(Self { format, text: text.replace("\r\n", "\n").replace('\r', "\n"), references: None })
    }

    /// Sets the list of `{name, subject, version}` that the schema refers to.
    pub fn with_references(self, references: Option<Value>) -> Self {
        Self { references, ..self }
    }

    /// The body with which the registry's API takes the schema.
    pub fn request_body(&self) -> Value {
        json!({ "schemaType": self.format.name(), "schema": self.text, "references": self.references })
    }
}

impl From<RegistryError> for LabError {
    fn from(error: RegistryError) -> Self {
        match error.status() {
            409 => Self::Conflict(error.to_string()),
            500.. => Self::Failed(format!("the registry failed: {error}")),
            _ => Self::Invalid(error.to_string()),
        }
    }
}

impl Lab {
    /// Registers `schema` under `TOPIC-key` or `TOPIC-value`, or finds it there. The topic need not exist.
    pub async fn register_schema(
        &self,
        topic: &str,
        part: RecordPart,
        schema: &SchemaFile,
    ) -> Result<Registration, LabError> {
        lowmark_cluster::check_topic_name(topic)?;
        let request =
            serde_json::from_value(schema.request_body()).map_err(|error| LabError::field("references", error))?;
        Ok(self.registry().register(&part.subject(topic), &request).await?)
    }
}
