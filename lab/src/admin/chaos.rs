//! The routes that start, show and stop chaos.

use std::time::Duration;

use axum::Json;
use axum::extract::State;

use super::extract::Body;
use crate::{ChaosOptions, ChaosStatus, Lab, LabError};

pub(super) async fn start(State(lab): State<Lab>, body: Body) -> Result<Json<ChaosStatus>, LabError> {
    let mut fields = body.fields(&["seed", "interval_ms", "steps"])?;
    let options = ChaosOptions {
        seed: fields.optional("seed")?,
        interval: fields.optional::<u32>("interval_ms")?.map(|ms| Duration::from_millis(ms.into())),
        steps: fields.optional("steps")?,
    };
    lab.start_chaos(options).map(Json)
}

pub(super) async fn show(State(lab): State<Lab>) -> Result<Json<ChaosStatus>, LabError> {
    lab.chaos_status().map(Json).ok_or_else(never_started)
}

pub(super) async fn stop(State(lab): State<Lab>) -> Result<Json<ChaosStatus>, LabError> {
    lab.stop_chaos().await.map(Json).ok_or_else(never_started)
}

fn never_started() -> LabError {
    LabError::NotFound("no chaos has been started".into())
}
