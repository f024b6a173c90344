//! `compact` rolls the segment and compacts now.

use serde::Deserialize;

use super::{Mistake, Plan, Step};
use crate::runner::{Play, Stop};
use crate::scenario::TOPIC;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Compact {
    #[serde(default)]
    partition: i32,
}

impl Step for Compact {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_partition(self.partition)?;
        plan.require_no_producer()
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        Ok(play.lab.compact(TOPIC, self.partition).await?)
    }
}
