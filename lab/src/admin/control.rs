//! The routes that change logs, brokers and time.

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use super::extract::{Body, Id, Place};
use super::views::PartitionView;
use crate::{Batch, Lab, LabError};

type Reply = Result<Json<Value>, LabError>;

pub(super) async fn truncate(State(lab): State<Lab>, Place(topic, partition): Place, body: Body) -> Reply {
    let before = body.fields(&["before"])?.required("before")?;
    Ok(Json(json!({ "start_offset": lab.truncate(&topic, partition, before).await? })))
}

pub(super) async fn append(State(lab): State<Lab>, Place(topic, partition): Place, Body(body): Body) -> Reply {
    let batches = lab.append(&topic, partition, &Batch::list_from_json(body)?).await?;
    let (base, next) = (batches.first().map(|first| first.base_offset), batches.last().map(|last| last.next_offset));
    Ok(Json(json!({ "base_offset": base, "next_offset": next, "batches": batches })))
}

pub(super) async fn compact(State(lab): State<Lab>, Place(topic, partition): Place, body: Body) -> Reply {
    body.fields(&[])?;
    lab.compact(&topic, partition).await?;
    Ok(Json(json!(PartitionView::of(&*lab.partition(&topic, partition)?))))
}

pub(super) async fn move_leader(State(lab): State<Lab>, Place(topic, partition): Place, body: Body) -> Reply {
    let mut fields = body.fields(&["broker", "lose_from"])?;
    lab.move_leader(&topic, partition, fields.required("broker")?, fields.optional("lose_from")?).await?;
    Ok(Json(json!(PartitionView::of(&*lab.partition(&topic, partition)?))))
}

pub(super) async fn hold_watermark(State(lab): State<Lab>, Place(topic, partition): Place, body: Body) -> Reply {
    let hold = body.fields(&["hold"])?.required("hold")?;
    Ok(Json(json!({ "hold": hold, "high_watermark": lab.hold_watermark(&topic, partition, hold)? })))
}

pub(super) async fn stop_broker(State(lab): State<Lab>, Id(broker): Id<i32>, body: Body) -> Reply {
    body.fields(&[])?;
    lab.stop_broker(broker).await?;
    Ok(Json(json!({ "broker": broker, "up": false })))
}

pub(super) async fn start_broker(State(lab): State<Lab>, Id(broker): Id<i32>, body: Body) -> Reply {
    body.fields(&[])?;
    lab.start_broker(broker).await?;
    Ok(Json(json!({ "broker": broker, "up": true })))
}

pub(super) async fn move_coordinator(State(lab): State<Lab>, body: Body) -> Reply {
    let broker = body.fields(&["broker"])?.required("broker")?;
    lab.move_coordinator(broker).await?;
    Ok(Json(json!({ "coordinator": broker })))
}

pub(super) async fn advance_clock(State(lab): State<Lab>, body: Body) -> Reply {
    let now_ms = lab.advance_clock(body.fields(&["ms"])?.required("ms")?).await?;
    Ok(Json(json!({ "now_ms": now_ms, "advance_ms": lab.cluster().clock().now().advance_ms })))
}

pub(super) async fn reset(State(lab): State<Lab>, body: Body) -> Reply {
    let mut fields = body.fields(&["force", "keep_clients"])?;
    let force = fields.optional("force")?.unwrap_or(false);
    if fields.optional("keep_clients")?.unwrap_or(false) {
        lab.reset_keeping_clients(force).await?;
    } else {
        lab.reset(force).await?;
    }
    Ok(Json(json!({})))
}
