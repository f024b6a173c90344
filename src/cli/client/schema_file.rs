//! A schema in a file that a user wrote.

use std::path::Path;

use anyhow::{anyhow, ensure};
use clap::ValueEnum;
use lowmark_lab::SchemaFile;
use serde_json::Value;

use crate::cli::Outcome;
use crate::cli::broker_flags::read_user_text;

#[derive(Clone, Copy, ValueEnum)]
pub enum SchemaType {
    Avro,
    #[value(alias = "proto")]
    Protobuf,
    Json,
}

/// Returns the body that registers the schema in `path`.
pub fn registration(path: &Path, stated: Option<SchemaType>) -> Outcome<Value> {
    let text = read_user_text(path)?;
    ensure!(!text.trim().is_empty(), "{} is empty; it should hold a schema", path.display());
    let schema = match stated {
        Some(SchemaType::Avro) => SchemaFile::with_type("AVRO", &text)?,
        Some(SchemaType::Protobuf) => SchemaFile::with_type("PROTOBUF", &text)?,
        Some(SchemaType::Json) => SchemaFile::with_type("JSON", &text)?,
        None => SchemaFile::new(path, &text).map_err(|error| anyhow!("{error}, or pass --schema-type"))?,
    };
    Ok(schema.request_body())
}
