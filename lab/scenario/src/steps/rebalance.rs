//! `rebalance` makes the group's members join again.

use lowmark_lab::LabError;
use serde::Deserialize;

use super::{Mistake, Plan, Step};
use crate::judge::Flaw;
use crate::runner::{Play, Stop};
use crate::scenario::GROUP;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Rebalance {}

impl Step for Rebalance {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_consumer()
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        match play.lab.rebalance_group(GROUP).await {
            Err(LabError::NotFound(_) | LabError::Conflict(_)) => {
                Err(Flaw::NeverFired.because("the group had no member to rebalance").into())
            }
            outcome => Ok(outcome?),
        }
    }
}
