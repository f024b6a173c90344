//! Clean stops, and what may happen to the log while the service is down.

use std::collections::BTreeMap;
use std::time::Duration;

use lowmark_lab::{At, Transaction};

use super::{Fault, Halt, Leeway, NO_WRITE, Staged};
use crate::check::Kind;
use crate::check::inputs::Debt;
use crate::check::run::{Limit, Run};

/// Lets the service take in the round before it is told to stop.
const INTAKE: Duration = Duration::from_millis(300);
/// How long a slow write takes from the SIGTERM on: long for a service that leaves, short for one that flushes.
const SLOW_WRITE: Duration = Duration::from_millis(1500);

pub const RESTART: Fault = Fault::new(
    "restart",
    "It was stopped with SIGTERM, and started again after more inputs had come.",
    &[],
    |run| Box::pin(restart(run)),
    &[
        (Kind::Duplicated, "Commit the offset of the next record to read, which is the last one handled plus one."),
        (
            Kind::Lost,
            "Keep the same group id, commit exactly the next offset to read, and do not seek to the end at start.",
        ),
    ],
);

async fn restart(run: &mut Run<'_>) -> Staged {
    run.stop(0).await?;
    run.feed_round().await?;
    run.start(0).await?;
    Ok(Leeway::NONE)
}

pub const SLOW_OUTPUTS: Fault = Fault::new(
    "stop-with-slow-outputs",
    "It was stopped with SIGTERM in the middle of its work, while its writes were slow.",
    &[],
    |run| Box::pin(slow_outputs(run)),
    &[(Kind::Lost, "On SIGTERM, finish and flush first, and only then close the consumer, since closing commits.")],
);

async fn slow_outputs(run: &mut Run<'_>) -> Staged {
    let rules = run.hold_outputs(At::BeforeRead)?;
    let first = run.inputs.len();
    run.feed_round().await?;
    if !run.patiently(|run| run.inputs[first..].iter().any(|input| run.traffic.was_served(input))).await? {
        return Err(Halt::NotMet("the service fetched nothing more"));
    }
    // A service that lingers may write only when it is told to stop.
    run.pause(Limit::Quiet(INTAKE)).await?;
    run.ask_to_stop(0);
    if !rules.is_empty() {
        let is_down = |run: &Run<'_>| run.supervisor.is_down(0);
        if !run.patiently(|run| is_down(run) || run.hits(&rules) > 0).await? {
            return Err(Halt::NotMet(NO_WRITE));
        }
        run.until(Limit::Quiet(SLOW_WRITE), is_down).await?;
        run.remove_rules(&rules);
    }
    run.await_stop(0).await?;
    run.start(0).await?;
    Ok(Leeway::NONE)
}

pub const TRUNCATED: Fault = Fault::new(
    "log-start-passes-commit",
    "While it was down, retention deleted the records at its committed offset; later ones were kept.",
    &[],
    |run| Box::pin(truncated(run)),
    &[
        (Kind::Lost, "Set auto.offset.reset=earliest. With latest, it also skips the records that are still there."),
        (Kind::Stuck, "Set auto.offset.reset=earliest, or catch the out-of-range error and seek to the log start."),
    ],
);

async fn truncated(run: &mut Run<'_>) -> Staged {
    // What an earlier fault left unread would be deleted too.
    if !run.patiently(|run| run.is_caught_up() && run.missing().next().is_none()).await? {
        return Err(Halt::NotMet("the service did not get through its inputs before the truncation"));
    }
    run.stop(0).await?;
    let doomed = run.spare_round(Debt::Excused).await?;
    run.feed(doomed, None).await?;
    let starts: BTreeMap<_, _> = run.inputs.iter().map(|input| (input.place.clone(), input.offset + 1)).collect();
    for ((topic, partition), start) in starts {
        run.lab().truncate(&topic, partition, start).await?;
    }
    run.timeline.action("deleted every record so far");
    run.feed_round().await?;
    run.start(0).await?;
    Ok(Leeway::OTHER_INPUTS)
}

pub const MARKER_AT_END: Fault = Fault::new(
    "marker-at-end",
    "It was restarted on inputs that were written in transactions, so the last offset of each partition is no record.",
    &[],
    |run| Box::pin(marker_at_end(run)),
    &[(
        Kind::Stuck,
        "Do not wait for a record at the end offset less one. Compare the consumer's position with the end.",
    )],
);

async fn marker_at_end(run: &mut Run<'_>) -> Staged {
    run.stop(0).await?;
    let drafts = run.next_round().await?;
    run.feed(drafts, Some(Transaction::Commit)).await?;
    run.start(0).await?;
    Ok(Leeway { must_finish_unprompted: true, later_transactions: Some(Transaction::Commit), ..Leeway::OTHER_INPUTS })
}
