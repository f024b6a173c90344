//! The rules and the journal entries that are on screen.

use axum::Json;
use axum::extract::State;
use lowmark_net::REGISTRY_CLIENT_ID;
use serde_json::json;

use super::{Listing, Reply, filter_text, required};
use crate::admin::extract::Params;
use crate::{Entry, FaultStatus, Lab, error_name};

const RULES_PER_PAGE: usize = 50;

pub(super) async fn rules(State(lab): State<Lab>, query: Params) -> Reply<Listing<FaultStatus>> {
    Listing::new(lab.faults().list(), &query, RULES_PER_PAGE).map(Json)
}

fn is_trouble(entry: &Entry) -> bool {
    entry.error.is_some() || entry.fault.is_some()
}

/// A word is `rule:ID`, or part of the entry's API, client, `topic/partition`, group or error.
fn mentions(entry: &Entry, word: &str) -> bool {
    if let Some(id) = word.strip_prefix("rule:") {
        return entry.fault.is_some_and(|fault| id.parse() == Ok(fault));
    }
    let place = entry.topic.as_ref().zip(entry.partition).map(|(topic, partition)| format!("{topic}/{partition}"));
    let error = entry.error.map(error_name);
    let topic = place.as_deref().or(entry.topic.as_deref());
    let names = [Some(entry.api), Some(&entry.client_id), topic, entry.group.as_deref(), error.as_deref()];
    names.into_iter().flatten().any(|name| name.to_lowercase().contains(word))
}

/// Returns the newest entries that pass the filters. With `hold`, none is newer than that.
pub(super) async fn list(State(lab): State<Lab>, query: Params) -> Reply {
    let filter = filter_text(&query);
    let only_trouble = query.flag("trouble")?;
    let with_internal = query.flag("internal")?;
    let newest = query.number("hold")?.unwrap_or(u64::MAX);
    let is_wanted = |entry: &&Entry| {
        let is_internal = &*entry.client_id == REGISTRY_CLIENT_ID && entry.fault.is_none();
        entry.seq <= newest
            && (with_internal || !is_internal)
            && (!only_trouble || is_trouble(entry))
            && filter.split_whitespace().all(|word| mentions(entry, word))
    };
    let limit = required("limit", query.number("limit")?)?;
    let kept = lab.faults().journal().since(0);
    let entries: Vec<_> = kept.iter().rev().filter(is_wanted).take(limit).collect();
    let oldest_seq = kept.first().map_or(0, |oldest| oldest.seq);
    Ok(Json(json!({ "entries": entries, "kept": kept.len(), "oldest_seq": oldest_seq })))
}
