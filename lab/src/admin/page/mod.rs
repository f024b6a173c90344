//! The web page, and the routes that feed it.
//!
//! Each route answers with one screenful, so a refresh costs the same on a broker of any size. They belong to the
//! page, and are no promise to anyone else.

mod files;
mod groups;
mod overview;
mod partitions;
mod record_view;
mod records;
mod requests;
mod schemas;

use std::hash::{DefaultHasher, Hash, Hasher};

use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;

pub use overview::ListenerAddresses;

use super::extract::Params;
use crate::{Lab, LabError};

type Reply<T = serde_json::Value> = Result<Json<T>, LabError>;

pub(super) fn router() -> Router<Lab> {
    Router::new()
        .route("/", get(files::document))
        .route("/page/{file}", get(files::file))
        .route("/page/overview", get(overview::show))
        .route("/page/partitions", get(partitions::list))
        .route("/page/partition", get(partitions::show))
        .route("/page/records", get(records::list))
        .route("/page/record", get(records::show))
        .route("/page/groups", get(groups::list))
        .route("/page/group", get(groups::show))
        .route("/page/rules", get(requests::rules))
        .route("/page/requests", get(requests::list))
        .route("/page/subjects", get(schemas::subjects))
        .route("/page/schema", get(schemas::show))
}

/// One page of a long list.
#[derive(Serialize)]
struct Listing<Row> {
    total: usize,
    skip: usize,
    page_size: usize,
    rows: Vec<Row>,
}

impl<Row> Listing<Row> {
    /// Takes the page that the query's `skip` asks for, or the last if the list has become shorter than that.
    fn new(all: Vec<Row>, query: &Params, page_size: usize) -> Result<Self, LabError> {
        let total = all.len();
        let last_page = total.saturating_sub(1) / page_size * page_size;
        let skip = query.number("skip")?.unwrap_or(0).min(last_page);
        Ok(Self { total, skip, page_size, rows: all.into_iter().skip(skip).take(page_size).collect() })
    }

    fn with_rows<Other>(&self, rows: Vec<Other>) -> Listing<Other> {
        Listing { total: self.total, skip: self.skip, page_size: self.page_size, rows }
    }
}

/// Returns what the user has typed into a panel's filter, in lower case.
fn filter_text(query: &Params) -> String {
    query.text("filter").unwrap_or_default().trim().to_lowercase()
}

fn required<T>(name: &str, value: Option<T>) -> Result<T, LabError> {
    value.ok_or_else(|| LabError::field(name, "is required"))
}

/// Names a state of the broker. The page sends the name back, and is answered with null while the state lasts.
fn version_of(state: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    state.hash(&mut hasher);
    format!("{:x}", hasher.finish())
}
