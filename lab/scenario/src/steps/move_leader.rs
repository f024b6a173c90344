//! `move_leader` elects a broker. With `lose_from` the election is unclean.

use serde::Deserialize;

use super::{Mistake, Plan, Step, within};
use crate::judge::Event;
use crate::runner::{Play, Stop};
use crate::scenario::TOPIC;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct MoveLeader {
    #[serde(default)]
    partition: i32,
    broker: i32,
    lose_from: Option<i64>,
}

impl Step for MoveLeader {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_partition(self.partition)?;
        plan.require_broker(self.broker)?;
        let Some(lose_from) = self.lose_from else { return Ok(()) };
        if plan.is_producing() {
            return Err(Mistake::misplaced("may not lose records under a producer: it could not know"));
        }
        within("lose_from", lose_from, 0..=i64::MAX)
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        let partition = self.partition;
        play.lab.move_leader(TOPIC, partition, play.broker_id(self.broker), self.lose_from).await?;
        if self.lose_from.is_some() {
            let from = play.lab.partition(TOPIC, partition)?.bounds().end.0;
            play.tell(Event::Lost { partition, from })?;
        }
        Ok(())
    }
}
