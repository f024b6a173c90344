//! `await_end` waits until the client has done all that the log so far asks of it.

use serde::Deserialize;

use super::{Mistake, Plan, Step};
use crate::runner::{Play, Stop};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct AwaitEnd {}

impl Step for AwaitEnd {
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
        plan.require_client()
    }

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
        while !play.judge.is_at_end() {
            play.wait_or_fail(None).await?;
        }
        Ok(())
    }
}
