//! `await_hits` waits until a fault has fired.

use serde::Deserialize;

use super::{Mistake, Plan, Step, within};
use crate::runner::{Play, Stop};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct AwaitHits {
    name: String,
    hits: Option<u64>,
}

impl Step for AwaitHits {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        let most = plan.require_fault(&self.name)?;
        within("hits", self.hits.unwrap_or(1), 1..=most)?;
        plan.require_client()
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        while play.faults.hits(&self.name) < self.hits.unwrap_or(1) {
            play.wait_or_fail(Some(play.faults.never_fired(&self.name))).await?;
        }
        Ok(())
    }
}
