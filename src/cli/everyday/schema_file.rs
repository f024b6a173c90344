//! A schema in a file that a user wrote.

use std::path::Path;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use serde_json::{Value, json};

use crate::cli::Outcome;
use crate::cli::broker_flags::read_user_text;

#[derive(Clone, Copy, ValueEnum)]
pub enum SchemaType {
    Avro,
    #[value(alias = "proto")]
    Protobuf,
    Json,
}

/// Avro schemas are often saved as `.json`. These shapes cannot be JSON Schema, so taking them for Avro is no guess.
fn can_only_be_avro(text: &str) -> bool {
    serde_json::from_str::<Value>(text).is_ok_and(|schema| {
        let avro_types = ["record", "enum", "fixed", "map", "int", "long", "float", "double", "bytes"];
        schema.is_string() || schema.is_array() || avro_types.iter().any(|name| schema["type"] == *name)
    })
}

fn type_by_extension(path: &Path, text: &str) -> Option<SchemaType> {
    match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "avsc" | "avro" => Some(SchemaType::Avro),
        "proto" => Some(SchemaType::Protobuf),
        "json" if can_only_be_avro(text) => Some(SchemaType::Avro),
        "json" | "jsonschema" => Some(SchemaType::Json),
        _ => None,
    }
}

/// The body that registers the schema in `path`.
pub fn registration(path: &Path, stated: Option<SchemaType>) -> Outcome<Value> {
    let text = read_user_text(path)?.replace("\r\n", "\n").replace('\r', "\n");
    ensure!(!text.trim().is_empty(), "{} is empty; it should hold a schema", path.display());
    let schema_type = stated.or_else(|| type_by_extension(path, &text)).with_context(|| {
        let path = path.display();
        format!("cannot tell the format of {path}: name it .avsc, .proto or .json, or pass --schema-type")
    })?;
    let name = match schema_type {
        SchemaType::Avro => "AVRO",
        SchemaType::Protobuf => "PROTOBUF",
        SchemaType::Json => "JSON",
    };
    Ok(json!({ "schemaType": name, "schema": text }))
}
