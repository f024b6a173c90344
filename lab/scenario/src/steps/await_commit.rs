//! `await_commit` waits until the group's offsets cover every record that has been delivered.

use serde::Deserialize;

use super::{Mistake, Plan, Step};
use crate::runner::{Play, Stop};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct AwaitCommit {}

impl Step for AwaitCommit {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_consumer()
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        while let Some(failure) = play.judge.lagging_commit() {
            if play.is_out_of_patience() {
                if !play.judge.has_committed() {
                    return Err(Stop::Skipped("the client commits no offsets".into()));
                }
                return Err(failure.into());
            }
            play.wait().await?;
        }
        Ok(())
    }
}
