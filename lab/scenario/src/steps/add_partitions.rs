//! `add_partitions` grows the topic.

use serde::Deserialize;

use super::{MAX_PARTITIONS, Mistake, Plan, Step, within};
use crate::runner::{Play, Stop};
use crate::scenario::{Reset, Role, TOPIC};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct AddPartitions {
    count: i32,
}

impl Step for AddPartitions {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        if plan.role == Role::Consume && plan.reset == Reset::None {
            return Err(Mistake::misplaced("needs a reset policy: a new partition has no committed offset"));
        }
        within("count", self.count, 1..=MAX_PARTITIONS - plan.partitions)?;
        plan.partitions += self.count;
        Ok(())
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        let total = play.partition_count() + self.count;
        let grown = play.lab.cluster().create_partitions(TOPIC.into(), total, None, false).await;
        grown.map_err(Stop::refused)
    }
}
