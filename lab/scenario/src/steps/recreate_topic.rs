//! `recreate_topic` deletes the topic and creates it again: empty, with a new id and no committed offsets.

use serde::Deserialize;

use super::{Mistake, Plan, Step};
use crate::judge::Event;
use crate::runner::{Play, Stop, create_topic};
use crate::scenario::{Reset, TOPIC};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct RecreateTopic {}

impl Step for RecreateTopic {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_consumer()?;
        if plan.reset != Reset::Earliest {
            return Err(Mistake::misplaced(
                "needs reset \"earliest\", the one policy that says what is owed afterwards",
            ));
        }
        Ok(())
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        let (cluster, partitions) = (play.lab.cluster(), play.partition_count());
        if let Some(topic) = cluster.topic(TOPIC) {
            cluster.delete_topic(topic.id).await.map_err(Stop::refused)?;
        }
        create_topic(play.lab, play.scenario, partitions).await.map_err(Stop::refused)?;
        play.forget_logs();
        for partition in 0..partitions {
            play.tell(Event::Lost { partition, from: 0 })?;
        }
        Ok(play.tell(Event::Recreated)?)
    }
}
