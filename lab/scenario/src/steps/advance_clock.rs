//! `advance_clock` drives retention and timeouts.

use serde::Deserialize;

use super::{Mistake, Plan, Step};
use crate::runner::{Play, Stop};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct AdvanceClock {
    ms: u64,
}

impl Step for AdvanceClock {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_no_producer()
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        play.lab.advance_clock(self.ms).await?;
        Ok(())
    }
}
