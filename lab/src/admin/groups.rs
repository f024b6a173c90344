//! The routes for consumer groups and their offsets.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};

use super::extract::{Body, Name, Params, refusal};
use super::wait_limit;
use crate::verbs::MAX_STREAMS;
use crate::{GroupGoal, GroupLag, GroupOffset, Lab, LabError};

/// A part of a list ends with the group that takes it past this size.
const PART_BYTES: usize = 4 << 20;

#[derive(Serialize)]
pub(super) struct WaitedGroup {
    #[serde(flatten)]
    group: GroupLag,
    /// Whether what the query waited for has come about.
    reached: bool,
}

/// The JSON array of all groups, written a part at a time.
struct GroupList {
    lab: Lab,
    ids: std::vec::IntoIter<String>,
    with_lag: bool,
    has_items: bool,
}

impl GroupList {
    fn is_finished(&self) -> bool {
        self.ids.as_slice().is_empty()
    }

    /// Adds groups to `part` until it is large, or closes the array.
    async fn fill(&mut self, mut part: String) -> Result<String, LabError> {
        while part.len() < PART_BYTES
            && let Some(id) = self.ids.next()
        {
            let Some(json) = group_json(&self.lab, &id, self.with_lag).await? else { continue };
            if self.has_items {
                part.push(',');
            }
            self.has_items = true;
            part.push_str(&json);
        }
        if self.is_finished() {
            part.push(']');
        }
        Ok(part)
    }
}

/// A short list is an ordinary reply. A long one is streamed, so that its memory is that of one part.
pub(super) async fn list(State(lab): State<Lab>, query: Params) -> Result<Response, LabError> {
    let with_lag = query.flag("lag")?;
    let _turn = lab.build_turn().await;
    let mut ids = lab.group_ids().await?;
    if let Some(after) = query.text("after") {
        ids.retain(|id| id.as_str() > after);
    }
    ids.truncate(query.number("limit")?.unwrap_or(usize::MAX));

    let mut list = GroupList { lab: lab.clone(), ids: ids.into_iter(), with_lag, has_items: false };
    let first = list.fill("[".into()).await?;
    let content_type = [(CONTENT_TYPE, "application/json")];
    if list.is_finished() {
        return Ok((content_type, first).into_response());
    }
    let Some(permit) = lab.stream_permit() else {
        let cause = format!("{MAX_STREAMS} long lists are being sent; try again, or page with `after` and `limit`");
        return Ok(refusal(StatusCode::SERVICE_UNAVAILABLE, cause));
    };
    let rest = stream::try_unfold((list, permit), |(mut list, permit)| async move {
        if list.is_finished() {
            return Ok::<_, LabError>(None);
        }
        Ok(Some((list.fill(String::new()).await?, (list, permit))))
    });
    Ok((content_type, axum::body::Body::from_stream(stream::iter([Ok(first)]).chain(rest))).into_response())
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
