//! Converts a record's payload between JSON and the encoding of its schema.
//!
//! The payload is what follows the schema id in Confluent's wire format.

use serde_json::Value;

use crate::isolate::isolate;
use crate::{Dependency, Format, Model, Schema, SchemaError, avro, json, protobuf};

/// Encodes and decodes payloads by one registered schema. Its work recurses, so call it inside [`on_large_stack`].
pub struct Codec(Encoding);

enum Encoding {
    Avro(avro::Model),
    Json(json::Validator),
    Protobuf(protobuf::Model),
}

/// A decoded payload.
#[derive(Clone, Debug, PartialEq)]
pub struct Payload {
    pub json: Value,
    /// The full name of its message type, if the schema is Protobuf.
    pub message: Option<String>,
}

/// Runs `work` on a stack that holds the deepest payload that the limits allow, and turns a panic into an error.
pub fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, SchemaError> {
    isolate(|| Ok(work()))
}

impl Codec {
    /// Takes the arguments of [`Schema::parse_stored`].
    pub fn new(format: Format, text: &str, dependencies: &[Dependency]) -> Result<Self, SchemaError> {
        Ok(Self(match Schema::parse_stored(format, text, dependencies)?.model {
            Model::Avro(model) => Encoding::Avro(model),
            Model::Json(model) => Encoding::Json(json::Validator::new(&model, text, dependencies)),
            Model::Protobuf(model) => Encoding::Protobuf(model),
        }))
    }

    /// Encodes the JSON in `text`. `message` names a Protobuf message type; by default it is the file's first.
    /// The error says where the JSON does not fit the schema.
    pub fn encode(&self, text: &str, message: Option<&str>) -> Result<Vec<u8>, String> {
        let value: Value = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
        match (&self.0, message) {
            (Encoding::Protobuf(model), _) => protobuf::encode(model, &value, message),
            (_, Some(_)) => Err("only a Protobuf schema has message types".into()),
            (Encoding::Avro(model), None) => avro::encode(model, &value),
            (Encoding::Json(validator), None) => validator.check(&value).map(|()| text.into()),
        }
    }

    pub fn decode(&self, bytes: &[u8]) -> Result<Payload, String> {
        let json = match &self.0 {
            Encoding::Protobuf(model) => return protobuf::decode(model, bytes),
            Encoding::Avro(model) => avro::decode(model, bytes)?,
            Encoding::Json(_) => serde_json::from_slice(bytes).map_err(|error| format!("it is not JSON: {error}"))?,
        };
        Ok(Payload { json, message: None })
    }
}
