//! `await_stable` waits until every client is a member of the group, and has its assignment.

use lowmark_groups::GroupState;
use serde::Deserialize;

use super::{Mistake, Plan, Step};
use crate::judge::{Event, Flaw};
use crate::runner::{Play, Stop};
use crate::scenario::GROUP;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct AwaitStable {}

impl Step for AwaitStable {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_consumer()
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        let wanted = play.client_count();
        loop {
            let group = play.lab.kafka().groups().summary(GROUP).await.map_err(Stop::refused)?;
            let members = group.as_ref().map_or(0, |group| group.members.len());
            if members >= wanted && group.is_some_and(|group| group.state == GroupState::Stable) {
                return Ok(play.tell(Event::GroupStable)?);
            }
            let detail = format!("the group never became stable; {members} of {wanted} members had joined");
            play.wait_or_fail(Some(Flaw::Stalled.because(detail))).await?;
        }
    }
}
