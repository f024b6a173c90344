//! The routes for a whole topic's records: writing by key, reading decoded and uncut, and registering their schemas.

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::extract::{Body, Name, Params};
use super::wait_limit;
use crate::from_json::from_json;
use crate::records::Base64;
use crate::{Lab, LabError, NewRecord, Produced, ReadOptions, RecordFilter, RecordPart, SchemaFile, TopicRecord};
use crate::{Visibility, decode_text, parse_records};

const DEFAULT_RECORDS: usize = 1000;
/// The most that `limit` can ask for.
const MAX_RECORDS: usize = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct ProduceBody {
    records: Option<Vec<NewRecord>>,
    /// The bytes of a record file.
    jsonl_base64: Option<Base64>,
    encode: Option<bool>,
}

pub(super) async fn produce(
    State(lab): State<Lab>,
    Name(topic): Name,
    Body(body): Body,
) -> Result<Json<Produced>, LabError> {
    let body: ProduceBody = from_json(body)?;
    let records = match (body.records, body.jsonl_base64) {
        (Some(records), None) => records,
        (None, Some(Base64(file))) => lab.cluster().computing(move || parse_records(&decode_text(&file)?)).await?,
        _ => return Err(LabError::Invalid("give either `records` or `jsonl_base64`".into())),
    };
    Ok(Json(lab.produce(&topic, records, body.encode.unwrap_or(false)).await?))
}

#[derive(Serialize)]
pub(super) struct PageView {
    records: Vec<TopicRecord>,
    next: Option<String>,
}

fn read_options(query: &Params) -> Result<ReadOptions, LabError> {
    let text = |name| query.text(name).map(String::from);
    let limit = query.number("limit")?.unwrap_or(DEFAULT_RECORDS);
    if !(1..=MAX_RECORDS).contains(&limit) {
        return Err(LabError::field("limit", format!("expected 1 to {MAX_RECORDS}")));
    }
    Ok(ReadOptions {
        partition: query.number("partition")?,
        from: query.text("from").map(str::parse).transpose().map_err(|cause| LabError::field("from", cause))?,
        visibility: match query.text("isolation") {
            None | Some("read_committed") => Visibility::Committed,
            Some("read_uncommitted") => Visibility::Uncommitted,
            Some(_) => return Err(LabError::field("isolation", "expected read_committed or read_uncommitted")),
        },
        decode: query.text("decode").is_none() || query.flag("decode")?,
        filter: RecordFilter { key: text("key"), value: text("value"), header: text("header"), search: text("search") },
        limit: Some(limit),
    })
}

pub(super) async fn read(State(lab): State<Lab>, Name(topic): Name, query: Params) -> Result<Json<PageView>, LabError> {
    query.allow_only(&[
        "partition",
        "from",
        "limit",
        "isolation",
        "decode",
        "key",
        "value",
        "header",
        "search",
        "wait_count",
        "timeout_ms",
    ])?;
    let options = read_options(&query)?;
    if let Some(count) = query.number("wait_count")? {
        let waited = tokio::time::timeout(wait_limit(&query)?, lab.wait_for_records(&topic, &options, count)).await;
        // When the time is up, the reply shows things as they stand.
        waited.unwrap_or(Ok(()))?;
    }
    let page = lab.read_topic(&topic, &options).await?;
    Ok(Json(PageView { records: page.records, next: page.next.map(|next| next.to_string()) }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct SchemaBody {
    schema: String,
    file_name: Option<String>,
    #[serde(alias = "schemaType")]
    schema_type: Option<String>,
    references: Option<Value>,
}

pub(super) async fn register_schema(
    State(lab): State<Lab>,
    path: Result<Path<(String, String)>, PathRejection>,
    Body(body): Body,
) -> Result<Json<Value>, LabError> {
    let Path((topic, part)) = path.map_err(|error| LabError::field("topic", error.body_text()))?;
    let part = RecordPart::BOTH.into_iter().find(|known| known.name() == part);
    let part = part.ok_or_else(|| LabError::NotFound("a topic has a `key` schema and a `value` schema".into()))?;
    let body: SchemaBody = from_json(body)?;
    let schema = match (body.schema_type, body.file_name) {
        (Some(schema_type), _) => SchemaFile::with_type(&schema_type, &body.schema)?,
        (None, Some(file_name)) => SchemaFile::new(file_name, &body.schema)?,
        (None, None) => SchemaFile::with_type("AVRO", &body.schema)?,
    };
    let done = lab.register_schema(&topic, part, &schema.with_references(body.references)).await?;
    Ok(Json(json!({ "subject": part.subject(&topic), "id": done.id, "version": done.version, "guid": done.guid })))
}
