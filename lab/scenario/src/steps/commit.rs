//! `commit` sets the group's offset, before the consumer starts.

use serde::Deserialize;

use super::{Mistake, Plan, Step, within};
use crate::judge::Event;
use crate::runner::{Play, Stop};
use crate::scenario::{GROUP, TOPIC};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Commit {
    #[serde(default)]
    partition: i32,
    offset: i64,
}

impl Step for Commit {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_partition(self.partition)?;
        within("offset", self.offset, 0..=i64::MAX)?;
        if plan.clients > 0 {
            return Err(Mistake::misplaced("must come before \"start\"; after it the client owns its offsets"));
        }
        plan.committed_partitions.insert(self.partition);
        Ok(())
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        let Self { partition, offset } = *self;
        play.lab.kafka().groups().commit_offset(GROUP, TOPIC, partition, offset).await.map_err(Stop::refused)?;
        Ok(play.tell(Event::Committed { partition, offset })?)
    }
}
