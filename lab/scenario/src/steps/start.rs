//! `start` starts the client.

use serde::Deserialize;

use super::{Mistake, Plan, Step};
use crate::runner::{Play, Stop};
use crate::scenario::{Reset, Role};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Start {}

impl Step for Start {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        if plan.clients > 0 {
            return Err(Mistake::misplaced("comes twice; \"start_member\" starts a further consumer"));
        }
        let lacks_commit = plan.committed_partitions.len() < plan.partitions as usize;
        if plan.role == Role::Consume && plan.reset == Reset::None && lacks_commit {
            return Err(Mistake::misplaced(
                "needs a commit on every partition before it: with reset \"none\", a consumer has no other position",
            ));
        }
        plan.clients = 1;
        Ok(())
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        play.start_client()
    }
}
