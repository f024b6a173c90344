//! The routes for rules and the journal.

use axum::Json;
use axum::extract::State;
use kafka_protocol::ResponseError;
use serde_json::{Value, json};

use super::extract::{Body, Id, Params};
use super::wait_limit;
use crate::faults::{apis_matching, error_named, matches};
use crate::fields::from_value;
use crate::{Entry, FaultStatus, Lab, LabError, Outcome, Rule};

/// The most entries in one list of waiting requests.
const MAX_WAITING_ENTRIES: usize = 8192;

pub(super) async fn add(State(lab): State<Lab>, Body(rule): Body) -> Result<Json<Value>, LabError> {
    Ok(Json(json!({ "id": lab.add_fault(Rule::from_json(rule)?)? })))
}

pub(super) async fn list(State(lab): State<Lab>, query: Params) -> Result<Json<Vec<FaultStatus>>, LabError> {
    Ok(Json(if query.flag("never_fired")? { lab.faults().never_fired() } else { lab.faults().list() }))
}

pub(super) async fn show(
    State(lab): State<Lab>,
    Id(id): Id<u64>,
    query: Params,
) -> Result<Json<FaultStatus>, LabError> {
    query.allow_only(&["wait_hits", "timeout_ms"])?;
    let hits = query.number("wait_hits")?.unwrap_or(0);
    lab.faults().wait_for_hits(id, hits, wait_limit(&query)?).await.map(Json)
}

/// Reads a parameter that is one of the words in `T`'s JSON.
fn word<T: serde::de::DeserializeOwned>(query: &Params, name: &str) -> Result<Option<T>, LabError> {
    let read = |text: &str| from_value(text.parse::<bool>().map_or_else(|_| text.into(), Value::Bool));
    query.text(name).map(read).transpose().map_err(|error| error.within(format!("`{name}`")))
}

fn drops_held(query: &Params) -> Result<bool, LabError> {
    query.allow_only(&["drop"])?;
    Ok(word(query, "drop")?.unwrap_or(false))
}

pub(super) async fn remove(
    State(lab): State<Lab>,
    Id(id): Id<u64>,
    query: Params,
) -> Result<Json<FaultStatus>, LabError> {
    lab.faults().remove_one(id, drops_held(&query)?).map(Json)
}

pub(super) async fn clear(State(lab): State<Lab>, query: Params) -> Result<Json<Vec<FaultStatus>>, LabError> {
    Ok(Json(lab.faults().remove_all(drops_held(&query)?)))
}

type NameOf = fn(&Entry) -> Option<&str>;
type NumberOf = fn(&Entry) -> Option<i128>;

/// The parameters that filter by a name, in which `*` stands for any text.
const NAME_FILTERS: [(&str, NameOf); 7] = [
    ("api", |entry| Some(entry.api)),
    ("client_id", |entry| Some(&entry.client_id)),
    ("principal", |entry| Some(&entry.principal)),
    ("topic", |entry| entry.topic.as_deref()),
    ("group", |entry| entry.group.as_deref()),
    ("member", |entry| entry.member.as_deref()),
    ("transactional_id", |entry| entry.transactional_id.as_deref()),
];
const NUMBER_FILTERS: [(&str, NumberOf); 6] = [
    ("broker", |entry| entry.broker.map(i128::from)),
    ("partition", |entry| entry.partition.map(i128::from)),
    ("fault", |entry| entry.fault.map(i128::from)),
    ("call", |entry| Some(entry.call.into())),
    ("connection", |entry| entry.connection.map(i128::from)),
    ("producer_id", |entry| entry.producer_id.map(i128::from)),
];

struct Filter<'a> {
    names: Vec<(&'a str, NameOf)>,
    numbers: Vec<(i128, NumberOf)>,
    error: Option<ResponseError>,
    /// Whether there must be some error or fault, or must be none.
    failed: Option<bool>,
    outcome: Option<Outcome>,
}

impl<'a> Filter<'a> {
    /// `others` are the route's parameters that are no filters.
    fn read(query: &'a Params, others: &[&str]) -> Result<Self, LabError> {
        let known = [
            &NAME_FILTERS.map(|(name, _)| name)[..],
            &NUMBER_FILTERS.map(|(name, _)| name),
            &["error", "failed", "outcome"],
            others,
        ];
        query.allow_only(&known.concat())?;
        query.text("api").map(apis_matching).transpose()?;
        let mut numbers = Vec::new();
        for (name, number_of) in NUMBER_FILTERS {
            numbers.extend(query.number(name)?.map(|wanted| (wanted, number_of)));
        }
        let error = query.text("error").map(|name| error_named(&name.into())).transpose();
        Ok(Self {
            names: NAME_FILTERS.into_iter().filter_map(|(name, name_of)| Some((query.text(name)?, name_of))).collect(),
            numbers,
            error: error.map_err(|cause| LabError::field("error", cause))?,
            failed: word(query, "failed")?,
            outcome: word(query, "outcome")?,
        })
    }

    fn matches(&self, entry: &Entry) -> bool {
        self.names.iter().all(|(pattern, name_of)| name_of(entry).is_some_and(|name| matches(pattern, name)))
            && self.numbers.iter().all(|&(wanted, number_of)| number_of(entry) == Some(wanted))
            && self.error.is_none_or(|wanted| entry.error == Some(wanted))
            && self.failed.is_none_or(|wanted| wanted == (entry.error.is_some() || entry.fault.is_some()))
            && self.outcome.is_none_or(|wanted| entry.outcome == wanted)
    }
}

pub(super) async fn waiting(State(lab): State<Lab>, query: Params) -> Result<Json<Vec<Entry>>, LabError> {
    let filter = Filter::read(&query, &["limit", "wait_count", "timeout_ms"])?;
    let limit = query.number("limit")?.unwrap_or(MAX_WAITING_ENTRIES).min(MAX_WAITING_ENTRIES);
    let count = query.number::<u16>("wait_count")?.unwrap_or(0);
    let (journal, wanted) = (lab.faults().journal(), |entry: &Entry| filter.matches(entry));
    let _ = tokio::time::timeout(wait_limit(&query)?, journal.wait_for_waiting(count.into(), wanted)).await;
    Ok(Json(journal.waiting_where(limit, wanted)))
}

pub(super) async fn requests(State(lab): State<Lab>, query: Params) -> Result<Json<Vec<Entry>>, LabError> {
    let (journal, filter) =
        (lab.faults().journal(), Filter::read(&query, &["since", "limit", "wait_count", "timeout_ms"])?);
    let (limit, wanted) =
        (query.number("limit")?.unwrap_or(usize::MAX), query.number::<u16>("wait_count")?.unwrap_or(0));
    let (mut seen, mut found) = (query.number("since")?.unwrap_or(0), Vec::new());
    let gather = async {
        loop {
            let newest = journal.last_seq();
            let entries = journal.since(seen);
            seen = entries.last().map_or(newest.max(seen), |last| last.seq);
            found.extend(entries.into_iter().filter(|entry| filter.matches(entry)));
            if found.len() >= wanted.into() {
                return;
            }
            journal.wait_past(seen).await;
        }
    };
    let _ = tokio::time::timeout(wait_limit(&query)?, gather).await;
    Ok(Json(found.split_off(found.len().saturating_sub(limit))))
}
