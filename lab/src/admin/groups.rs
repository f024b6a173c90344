//! The routes for consumer groups and their offsets.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};

use super::extract::{Body, Name, Params};
use super::wait_limit;
use crate::{GroupGoal, GroupLag, GroupOffset, Lab, LabError};

#[derive(Serialize)]
pub(super) struct WaitedGroup {
    #[serde(flatten)]
    group: GroupLag,
    /// Whether what the query waited for has come about.
    reached: bool,
}

/// Writes the array one group at a time, so that its memory is that of the largest group.
pub(super) async fn list(State(lab): State<Lab>, query: Params) -> Result<impl IntoResponse, LabError> {
    let with_lag = query.flag("lag")?;
    let mut ids = lab.group_ids().await?;
    if let Some(after) = query.text("after") {
        ids.retain(|id| id.as_str() > after);
    }
    ids.truncate(query.number("limit")?.unwrap_or(usize::MAX));

    let groups = stream::iter(ids).filter_map(move |id| {
        let lab = lab.clone();
        async move { group_json(&lab, &id, with_lag).await.transpose() }
    });
    let items = groups.enumerate().map(|(index, group)| match index {
        0 => group,
        _ => group.map(|json| format!(",{json}")),
    });
    let array = stream::iter([Ok("[".into())]).chain(items).chain(stream::iter([Ok("]".into())]));
    Ok(([(CONTENT_TYPE, "application/json")], axum::body::Body::from_stream(array)))
}

/// `None` if the group has been deleted since it was listed.
async fn group_json(lab: &Lab, id: &str, with_lag: bool) -> Result<Option<String>, LabError> {
    let Some(group) = lab.find_group(id).await? else { return Ok(None) };
    let json = match with_lag {
        true => serde_json::to_string(&lab.count_lag(group).await?),
        false => serde_json::to_string(&group),
    };
    json.map(Some).map_err(|error| LabError::Failed(error.to_string()))
}

pub(super) async fn show(State(lab): State<Lab>, Name(id): Name, query: Params) -> Result<Json<WaitedGroup>, LabError> {
    query.allow_only(&["wait_members", "wait_lag", "timeout_ms"])?;
    let goal = GroupGoal { members: query.number("wait_members")?, lag: query.number("wait_lag")? };
    let group = lab.wait_for_group(&id, goal, wait_limit(&query)?).await?;
    Ok(Json(WaitedGroup { reached: goal.is_met_by(&group), group }))
}

pub(super) async fn delete(State(lab): State<Lab>, Name(id): Name) -> Result<Json<Value>, LabError> {
    lab.delete_group(&id).await?;
    Ok(Json(json!({ "group": id })))
}

pub(super) async fn set_offsets(State(lab): State<Lab>, Name(id): Name, body: Body) -> Result<Json<Value>, LabError> {
    let mut fields = body.fields(&["offsets", "topic", "partition", "to"])?;
    if let Some(offsets) = fields.optional::<Vec<GroupOffset>>("offsets")? {
        if ["topic", "partition", "to"].iter().any(|name| fields.has(name)) {
            return Err(LabError::Invalid("give either `offsets`, or `topic` and `to`".into()));
        }
        lab.set_offsets(&id, &offsets).await?;
        return Ok(Json(json!({ "group": id, "offsets": offsets })));
    }
    let topic: String = fields.required("topic")?;
    let target = match fields.required("to")? {
        Value::String(text) => text.parse()?,
        other => other.to_string().parse()?,
    };
    let offsets = lab.reset_offsets(&id, &topic, fields.optional("partition")?, target).await?;
    Ok(Json(json!({ "group": id, "offsets": offsets })))
}

pub(super) async fn delete_offsets(
    State(lab): State<Lab>,
    Name(id): Name,
    query: Params,
) -> Result<Json<Value>, LabError> {
    query.allow_only(&["topic", "partition"])?;
    let topic = query.text("topic").ok_or_else(|| LabError::field("topic", "is required"))?;
    lab.delete_offsets(&id, topic, query.number("partition")?).await?;
    Ok(Json(json!({ "group": id })))
}
