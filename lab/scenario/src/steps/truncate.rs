//! `truncate` moves the log start. -1 empties the log.

use serde::Deserialize;

use super::{Mistake, Plan, Step, within};
use crate::runner::{Play, Stop};
use crate::scenario::{Role, TOPIC};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Truncate {
    #[serde(default)]
    partition: i32,
    before: i64,
}

impl Step for Truncate {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_partition(self.partition)?;
        if plan.role == Role::Transact {
            plan.require_no_producer()?;
        }
        within("before", self.before, -1..=i64::MAX)
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        // The end is the one that the judge has seen, or a producer's records could come and go unjudged.
        let before = match self.before {
            -1 => play.seen_high_watermark(self.partition),
            offset => offset,
        };
        play.lab.truncate(TOPIC, self.partition, before).await?;
        Ok(())
    }
}
