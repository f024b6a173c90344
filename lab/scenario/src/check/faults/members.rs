//! Rebalances, and two instances at once.

use std::collections::BTreeSet;
use std::time::Duration;

use kafka_protocol::ResponseError;
use lowmark_lab::{Action, At, Rule};

use super::{Fault, Halt, Leeway, NO_WRITE, Need, Staged};
use crate::check::keeper::Order;
use crate::check::run::{Limit, Run};
use crate::check::{CheckError, Kind};

/// A member learns of a rebalance at its next heartbeat, which comes every 3 s by default.
const HEARTBEAT_WINDOW: Duration = Duration::from_millis(3500);
/// A zombie that has woken gets this long to do its harm.
const WAKING: Duration = Duration::from_secs(1);
const NO_SECOND_INSTANCE: &str =
    "a second instance did not join; it needs its own port (--port-env) and state folder (LOWMARK_INSTANCE)";

impl Run<'_> {
    pub(super) async fn rebalance_groups(&mut self) {
        let groups: BTreeSet<_> = self.groups.members.iter().map(|(group, _)| group.clone()).collect();
        for group in groups {
            // It fails if the last member has just left.
            let _ = self.lab().rebalance_group(&group).await;
        }
    }

    fn has_newcomer(&self, known: &[(String, String)]) -> bool {
        self.groups.members.iter().any(|member| !known.contains(member))
    }

    fn has_answered_all(&self) -> bool {
        self.has_fetched_all() && self.missing().next().is_none()
    }

    /// Stops the second instance, which hands its partitions back. A first one that had died unseen is then found out.
    async fn scale_down(&mut self) -> Result<(), CheckError> {
        self.stop(1).await?;
        self.traffic.fetching.clear();
        Ok(())
    }
}

pub const SECOND_INSTANCE: Fault = Fault::new(
    "second-instance",
    "A second instance joined while the first was in the middle of a batch, and later left.",
    &[Need::Group],
    |run| Box::pin(second_instance(run)),
    &[(Kind::Lost, "When partitions are revoked, finish their records before you commit, or commit none of them.")],
);

async fn second_instance(run: &mut Run<'_>) -> Staged {
    run.patiently(Run::is_ready).await?;
    // The newcomer waits at its first step, so that it joins at the right moment however slowly it starts.
    let gate = run.add_rule(Rule::new("FindCoordinator", Action::Hold { at: At::BeforeRead }).times(0))?;
    let first_members = run.groups.members.clone();
    run.start(1).await?;
    run.meet(&[gate], NO_SECOND_INSTANCE).await?;

    let rules = run.hold_outputs(At::BeforeRead)?;
    let first = run.inputs.len();
    run.feed_round().await?;
    run.until(Limit::Quiet(WAKING), |run| run.inputs[first..].iter().any(|input| run.traffic.was_served(input)))
        .await?;
    run.remove_rules(&[gate]);
    if !run.patiently(|run| run.has_newcomer(&first_members)).await? {
        return Err(Halt::NotMet(NO_SECOND_INSTANCE));
    }
    run.timeline.action("the second instance joined");
    run.until(Limit::Real(HEARTBEAT_WINDOW), |run| !run.groups.is_rebalancing).await?;
    run.remove_rules(&rules);
    run.until(Limit::Quiet(HEARTBEAT_WINDOW), |run| !run.groups.is_rebalancing && run.has_answered_all()).await?;
    run.scale_down().await?;
    Ok(Leeway::NONE)
}

pub const COMMIT_MEETS_REBALANCE: Fault = Fault::new(
    "commit-meets-rebalance",
    "A rebalance began while its commit was on the way, and the commit was refused.",
    &[Need::Group, Need::Commits],
    |run| Box::pin(commit_meets_rebalance(run)),
    &[
        (Kind::Stuck, "A commit may fail in a rebalance. Poll again, or exit; do not retry that commit for ever."),
        (Kind::Lost, "After aborting a transaction, seek back to the committed offsets."),
    ],
);

async fn commit_meets_rebalance(run: &mut Run<'_>) -> Staged {
    let habits = &run.oracle.habits;
    let (api, error) = if habits.commits_in_transactions {
        ("TxnOffsetCommit", ResponseError::IllegalGeneration)
    } else if habits.calls.contains_key("ConsumerGroupHeartbeat") {
        ("OffsetCommit", ResponseError::StaleMemberEpoch)
    } else {
        ("OffsetCommit", ResponseError::RebalanceInProgress)
    };
    let first = run.inputs.len();
    let rule = run.hold_commit(api, At::BeforeRead)?;
    run.feed_round().await?;
    let rule = run.catch_commit(rule, api, At::BeforeRead, first).await?;
    let refusal = run.add_rule(Rule::new(api, Action::error(error)))?;
    run.rebalance_groups().await;
    run.timeline.action("began a rebalance");
    run.remove_rules(&[rule]);
    run.meet(&[refusal], "the service withdrew its commit").await?;
    Ok(Leeway::NONE)
}

pub const ZOMBIE: Fault = Fault::new(
    "zombie",
    "One instance froze and was evicted. A second took over; then the first woke, and its writes arrived late.",
    &[Need::Group],
    |run| Box::pin(zombie(run)),
    &[(
        Kind::Duplicated,
        "Send the offsets in the transaction, with the consumer's group metadata, so that a zombie's commit is refused. \
         In a database, key each effect by its input.",
    )],
);

async fn zombie(run: &mut Run<'_>) -> Staged {
    run.patiently(Run::is_ready).await?;
    let rules = run.hold_outputs(At::BeforeRead)?;
    if rules.is_empty() {
        // With no write to hold, the reply to its waiting fetch is what it finds when it wakes.
        let fetches = run.traffic.count("Fetch");
        run.patiently(|run| run.traffic.count("Fetch") > fetches).await?;
        run.supervisor.order(0, Order::Freeze);
        run.pause(Limit::Real(Duration::from_millis(20))).await?;
    }
    run.feed_round().await?;
    if !rules.is_empty() {
        run.meet(&rules, NO_WRITE).await?;
        run.supervisor.order(0, Order::Freeze);
        // The holds that have not fired would catch the second instance.
        let unused: Vec<_> = rules.iter().copied().filter(|&rule| run.hits(&[rule]) == 0).collect();
        run.remove_rules(&unused);
    }
    run.observe().await?;
    let zombies = run.groups.members.clone();
    let zombie_transactions: Vec<_> = run.traffic.transactional_ids.keys().cloned().collect();
    for (group, member) in &zombies {
        run.evict(group, member).await;
    }
    run.traffic.fetching.clear();
    run.timeline.action("froze the service (SIGSTOP), and evicted it");

    run.traffic.errors.clear();
    run.start(1).await?;
    let is_blocked = |run: &Run<'_>| run.traffic.errors.contains(&ResponseError::UnstableOffsetCommit);
    let has_taken_over = |run: &Run<'_>| run.has_newcomer(&zombies) && run.is_ready();
    run.patiently(|run| has_taken_over(run) || is_blocked(run)).await?;
    if is_blocked(run) {
        // The zombie's pending offsets keep everyone waiting until its transaction times out.
        for id in &zombie_transactions {
            run.expire_transaction(id).await;
        }
    }
    if !run.patiently(has_taken_over).await? {
        return Err(Halt::NotMet(NO_SECOND_INSTANCE));
    }
    run.until(Limit::Quiet(WAKING), |run| run.is_caught_up() && run.has_answered_all()).await?;

    run.remove_rules(&rules);
    run.supervisor.order(0, Order::Thaw);
    run.timeline.action("woke the first instance");
    run.pause(Limit::Quiet(WAKING)).await?;
    run.scale_down().await?;
    Ok(Leeway { may_write_twice: true, ..Leeway::NONE })
}
