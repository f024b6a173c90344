//! Writes that fail.

use kafka_protocol::ResponseError;
use lowmark_lab::Action;

use super::{Fault, Leeway, NO_WRITE, Need, Staged};
use crate::check::Kind;
use crate::check::run::Run;

pub const REFUSED_OUTPUT: Fault = Fault::new(
    "refused-output",
    "One write was refused with INVALID_RECORD, which clients do not retry.",
    &[Need::OutputTopic],
    |run| Box::pin(refused_output(run)),
    &[(
        Kind::Lost,
        "Check the result of every send. If one fails, exit, seek back to the committed offset (also after aborting a \
         transaction), or write a dead letter.",
    )],
);

async fn refused_output(run: &mut Run<'_>) -> Staged {
    let rules = run.rules_on_outputs(Action::error(ResponseError::InvalidRecord), 1)?;
    run.feed_round().await?;
    run.meet(&rules, NO_WRITE).await?;
    run.timeline.action("refused one write");
    Ok(Leeway { may_reject: true, may_write_twice: true, ..Leeway::NONE })
}

/// To a client, the loss of its only broker would be an outage as well.
pub const LOST_REPLY: Fault = Fault::new(
    "lost-reply",
    "One write was applied, and its connection was cut before the reply.",
    &[Need::OutputTopic],
    |run| Box::pin(lost_reply(run)),
    &[(Kind::Duplicated, "Set enable.idempotence=true, and let the producer retry; a second send is a second record.")],
)
.on_brokers(2);

async fn lost_reply(run: &mut Run<'_>) -> Staged {
    let rules = run.rules_on_outputs(Action::LoseReply, 1)?;
    run.feed_round().await?;
    run.meet(&rules, NO_WRITE).await?;
    run.timeline.action("applied one write, and lost its reply");
    Ok(Leeway { may_write_twice: true, ..Leeway::NONE })
}
