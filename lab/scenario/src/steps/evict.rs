//! `evict` removes every member of the group, as if its session had run out.

use lowmark_lab::{LabError, MemberSelector};
use serde::Deserialize;

use super::{Mistake, Plan, Step};
use crate::runner::{Play, Stop};
use crate::scenario::GROUP;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Evict {}

impl Step for Evict {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_consumer()
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        let group = play.lab.kafka().groups().summary(GROUP).await.map_err(Stop::refused)?;
        for member in group.into_iter().flat_map(|group| group.members) {
            match play.lab.evict_member(GROUP, &MemberSelector::MemberId(member.id)).await {
                // It may have left by itself meanwhile.
                Ok(_) | Err(LabError::NotFound(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}
