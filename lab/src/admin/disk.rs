//! The routes that show the data folder's health, and order faults of its disk.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use lowmark_cluster::DiskFault;
use serde_json::{Value, json};

use super::extract::Body;
use crate::{Lab, LabError};

const MAX_DELAY: Duration = Duration::from_secs(3600);

impl Lab {
    /// Makes the disk full, failing or slow, until `None` or a reset ends that.
    pub fn set_disk_fault(&self, fault: Option<DiskFault>) -> Result<(), LabError> {
        if let Some(DiskFault::Slow(delay)) = fault
            && (delay.is_zero() || delay > MAX_DELAY)
        {
            return Err(LabError::field("delay_ms", format!("must be from 1 to {}", MAX_DELAY.as_millis())));
        }
        self.cluster().set_disk_fault(fault);
        Ok(())
    }
}

pub(super) async fn health(State(lab): State<Lab>) -> (StatusCode, Json<Value>) {
    match lab.cluster().check_health() {
        Ok(()) => (StatusCode::OK, Json(json!({ "status": "ok" }))),
        Err(error) => {
            (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": "failed", "error": error.to_string() })))
        }
    }
}

pub(super) async fn show(State(lab): State<Lab>) -> Json<Value> {
    Json(match lab.cluster().disk_fault() {
        None => json!({ "fault": "none" }),
        Some(DiskFault::Full) => json!({ "fault": "full" }),
        Some(DiskFault::Failing) => json!({ "fault": "failing" }),
        Some(DiskFault::Slow(delay)) => json!({ "fault": "slow", "delay_ms": delay.as_millis() }),
    })
}

pub(super) async fn set(State(lab): State<Lab>, body: Body) -> Result<Json<Value>, LabError> {
    let mut fields = body.fields(&["fault", "delay_ms"])?;
    let name: String = fields.required("fault")?;
    let fault = match (name.as_str(), fields.optional("delay_ms")?) {
        ("none", None) => None,
        ("full", None) => Some(DiskFault::Full),
        ("failing", None) => Some(DiskFault::Failing),
        ("slow", Some(delay_ms)) => Some(DiskFault::Slow(Duration::from_millis(delay_ms))),
        ("slow", None) => return Err(LabError::field("delay_ms", "is required for a slow disk")),
        ("none" | "full" | "failing", Some(_)) => return Err(LabError::field("delay_ms", "is only for a slow disk")),
        _ => return Err(LabError::field("fault", "must be full, failing, slow or none")),
    };
    lab.set_disk_fault(fault)?;
    Ok(show(State(lab)).await)
}
