//! The routes that disturb one group or one transaction.

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use serde_json::{Value, json};

use super::extract::Body;
use crate::{Lab, LabError, MemberSelector};

type Reply = Result<Json<Value>, LabError>;
type Name = Result<Path<String>, PathRejection>;

fn name(path: Name) -> Result<String, LabError> {
    path.map(|Path(name)| name).map_err(|error| LabError::Invalid(error.body_text()))
}

pub(super) async fn evict_member(State(lab): State<Lab>, group: Name, body: Body) -> Reply {
    let mut fields = body.fields(&["client_id", "member_id"])?;
    let member = match (fields.optional("client_id")?, fields.optional("member_id")?) {
        (Some(client_id), None) => MemberSelector::ClientId(client_id),
        (None, Some(member_id)) => MemberSelector::MemberId(member_id),
        _ => return Err(LabError::Invalid("give either `client_id` or `member_id`".into())),
    };
    let group = name(group)?;
    let member_id = lab.evict_member(&group, &member).await?;
    Ok(Json(json!({ "group": group, "member_id": member_id })))
}

pub(super) async fn rebalance_group(State(lab): State<Lab>, group: Name, body: Body) -> Reply {
    body.fields(&[])?;
    let group = name(group)?;
    lab.rebalance_group(&group).await?;
    Ok(Json(json!({ "group": group })))
}

pub(super) async fn expire_transaction(State(lab): State<Lab>, transactional_id: Name, body: Body) -> Reply {
    body.fields(&[])?;
    let transactional_id = name(transactional_id)?;
    lab.expire_transaction(&transactional_id).await?;
    Ok(Json(json!({ "transactional_id": transactional_id })))
}
