//! The subjects that are on screen, and one schema laid out for reading.

use axum::Json;
use axum::extract::State;
use lowmark_registry::{SCHEMAS_TOPIC, SchemaKey};
use serde_json::{Value, json};

use super::{Listing, Reply, filter_text, required, version_of};
use crate::admin::extract::Params;
use crate::{Lab, LabError};

const PAGE_SIZE: usize = 50;

/// Asks the registry only if it is awake, and only when its log has changed.
pub(super) async fn subjects(State(lab): State<Lab>, query: Params) -> Reply {
    let log = lab.cluster().topic(SCHEMAS_TOPIC).map(|topic| (topic.id, topic.partitions[0].bounds().high_watermark.0));
    let is_awake = lab.registry().has_replayed();
    let version = version_of((log, is_awake));
    if query.text("version") == Some(&version) {
        return Ok(Json(Value::Null));
    }
    let is_asleep = log.is_some() && !is_awake;
    let mut subjects = if log.is_some() && is_awake { lab.registry().subjects().await? } else { Vec::new() };
    let filter = filter_text(&query);
    subjects.retain(|summary| summary.subject.to_lowercase().contains(&filter));
    let listing = Listing::new(subjects, &query, PAGE_SIZE)?;
    let rows = listing.rows.iter().map(|summary| {
        let version = summary.versions.last();
        json!({ "subject": summary.subject, "schema_type": summary.schema_type, "version": version, "id": summary.id })
    });
    let mut view = json!(listing.with_rows(rows.collect()));
    view["version"] = version.into();
    view["is_asleep"] = is_asleep.into();
    Ok(Json(view))
}

/// The registry stores JSON on one line. Protobuf is laid out already.
fn readable(text: &str) -> String {
    serde_json::from_str::<Value>(text).map_or_else(|_| text.to_owned(), |json| format!("{json:#}"))
}

pub(super) async fn show(State(lab): State<Lab>, query: Params) -> Reply {
    let id = required("id", query.number("id")?)?;
    let subject = query.text("subject").unwrap_or_default();
    let schema = lab.registry().known_schema(SchemaKey::Id(id), subject).await;
    let schema = schema.ok_or_else(|| LabError::NotFound(format!("The registry has read no schema {id}.")))?;
    let references = schema.dependencies.iter().map(|(name, text)| json!([name, readable(text)]));
    Ok(Json(json!({
        "id": id,
        "schema_type": schema.format.name(),
        "text": readable(&schema.text),
        "references": references.collect::<Value>(),
        "versions": lab.registry().known_versions_beside(id, subject).await,
    })))
}
