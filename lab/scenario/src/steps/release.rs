//! `release` removes a fault's rules, and lets go of what they hold.

use serde::Deserialize;

use super::{Mistake, Plan, Step};
use crate::runner::{Play, Stop};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Release {
    name: String,
}

impl Step for Release {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_fault(&self.name)?;
        plan.faults.remove(&self.name);
        Ok(())
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        Ok(play.faults.release(&self.name)?)
    }
}
