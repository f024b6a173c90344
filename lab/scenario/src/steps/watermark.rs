//! `watermark` holds the high watermark as a slow replica would, or frees it.

use serde::Deserialize;

use super::{Mistake, Plan, Step};
use crate::runner::{Play, Stop};
use crate::scenario::TOPIC;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Watermark {
    #[serde(default)]
    partition: i32,
    hold: bool,
}

impl Step for Watermark {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_partition(self.partition)
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        play.lab.hold_watermark(TOPIC, self.partition, self.hold)?;
        Ok(())
    }
}
