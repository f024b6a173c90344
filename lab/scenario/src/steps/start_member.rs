//! `start_member` starts the client program once more, as a further member of the group.

use serde::Deserialize;

use super::{Mistake, Plan, Step};
use crate::runner::{Play, Stop};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct StartMember {}

const MAX_MEMBERS: usize = 8;

impl Step for StartMember {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_consumer()?;
        if plan.clients == MAX_MEMBERS {
            return Err(Mistake::new("do", format!("a scenario may start at most {MAX_MEMBERS} members")));
        }
        plan.clients += 1;
        Ok(())
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        play.start_client()
    }
}
