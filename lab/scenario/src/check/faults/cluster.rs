//! Passing troubles of the cluster and the registry.

use std::time::Duration;

use kafka_protocol::ResponseError;
use lowmark_lab::{Action, At, Rule};

use super::{Fault, Halt, Leeway, Need, Staged};
use crate::check::run::{Limit, Run};
use crate::check::{CheckError, Kind};

const OUTAGE_LENGTH: Duration = Duration::from_secs(3);
/// Registry clients retry three times, within about this long.
const REGISTRY_OUTAGE_LENGTH: Duration = Duration::from_secs(7);
/// A service that asks this often has outlasted its client's own retries.
const REGISTRY_REFUSALS: u64 = 12;
/// Clients wait a little before they refresh their metadata, and again before they act on it.
const REFRESH_WINDOW: Duration = Duration::from_secs(2);
const REFRESH_ATTEMPTS: usize = 3;

impl Run<'_> {
    /// Feeds a round, and returns while the service is at work on it. Its writes are held by the rules returned.
    async fn feed_and_catch_midway(&mut self) -> Result<Vec<u64>, CheckError> {
        let rules = self.hold_outputs(At::BeforeRead)?;
        let first = self.inputs.len();
        self.feed_round().await?;
        self.patiently(|run| run.inputs[first..].iter().any(|input| run.traffic.was_served(input))).await?;
        if !rules.is_empty() {
            self.until(Limit::Real(Duration::from_secs(1)), |run| run.hits(&rules) > 0).await?;
        }
        Ok(rules)
    }

    fn fail_next_fetch(&mut self, error: ResponseError) -> Result<Vec<u64>, CheckError> {
        let topics = &self.check.options.inputs;
        topics.iter().map(|topic| self.add_rule(Rule::new("Fetch", Action::error(error)).topic(&*topic.name))).collect()
    }
}

pub const OUTAGE: Fault = Fault::new(
    "outage",
    "Every broker was down for three seconds, in the middle of its work.",
    &[],
    |run| Box::pin(outage(run)),
    &[],
);

async fn outage(run: &mut Run<'_>) -> Staged {
    run.feed_and_catch_midway().await?;
    let brokers = run.lab().cluster().broker_ids();
    for broker in brokers.clone() {
        run.lab().stop_broker(broker).await?;
    }
    run.drop_held();
    run.timeline.action("stopped every broker");
    run.pause(Limit::Real(OUTAGE_LENGTH)).await?;
    for broker in brokers {
        run.lab().start_broker(broker).await?;
    }
    run.traffic.forgive_closed_connections();
    run.timeline.action("started the brokers again");
    Ok(Leeway { may_write_twice: true, may_wait_for_timeout: true, ..Leeway::NONE })
}

pub const LEADER_MOVES: Fault = Fault::new(
    "leader-moves",
    "Every partition's leader, and the coordinator, moved to another broker in the middle of its work.",
    &[],
    |run| Box::pin(leader_moves(run)),
    &[],
)
.on_brokers(2);

async fn leader_moves(run: &mut Run<'_>) -> Staged {
    let rules = run.feed_and_catch_midway().await?;
    let lab = run.lab().clone();
    for topic in lab.user_topics() {
        for log in &topic.partitions {
            let leader = log.leader().broker;
            if let Some(&next) = log.replicas().iter().find(|&&replica| Some(replica) != leader) {
                lab.move_leader(&topic.name, log.index(), next, None).await?;
            }
        }
    }
    if let Some(next) = lab.cluster().broker_ids().find(|&broker| Some(broker) != run.traffic.coordinator) {
        lab.move_coordinator(next).await?;
    }
    run.timeline.action("moved the leaders and the coordinator");
    run.remove_rules(&rules);
    Ok(Leeway::NONE)
}

pub const UNKNOWN_ERROR: Fault = Fault::new(
    "unknown-error",
    "One fetch was answered with UNKNOWN_SERVER_ERROR.",
    &[],
    |run| Box::pin(unknown_error(run)),
    &[],
);

async fn unknown_error(run: &mut Run<'_>) -> Staged {
    let rules = run.fail_next_fetch(ResponseError::UnknownServerError)?;
    run.feed_round().await?;
    run.meet(&rules, "the service fetched nothing more").await?;
    Ok(Leeway::NONE)
}

pub const NEW_PARTITIONS: Fault = Fault::new(
    "new-partitions",
    "Its topics got new partitions, which were written at once.",
    &[Need::Group, Need::NoStateTopics],
    |run| Box::pin(new_partitions(run)),
    &[(
        Kind::Lost,
        "Set auto.offset.reset=earliest. With latest, it starts each new partition after its first records.",
    )],
)
.only_last();

async fn new_partitions(run: &mut Run<'_>) -> Staged {
    let options = &run.check.options;
    let cluster = run.lab().cluster().clone();
    let inputs = options.inputs.iter().map(|topic| &*topic.name);
    let written = options.outputs.iter().chain(&options.dead_letters).map(String::as_str);
    for topic in written.chain(inputs).filter_map(|name| cluster.topic(name)) {
        let grown = cluster.create_partitions(topic.name.to_string(), topic.partitions.len() as i32 + 1, None, false);
        grown.await.map_err(|error| CheckError(error.to_string()))?;
    }
    run.timeline.action("added a partition to each topic");
    let mut drafts = run.next_round().await?;
    for draft in &mut drafts {
        draft.place.1 =
            options.inputs.iter().find(|topic| topic.name == draft.place.0).map_or(0, |topic| topic.partitions);
    }
    let places: Vec<_> = drafts.iter().map(|draft| draft.place.clone()).collect();
    run.feed(drafts, None).await?;

    // Left alone, a client would look for new partitions in five minutes.
    let has_noticed = |run: &Run<'_>| places.iter().all(|place| run.traffic.fetching.contains(place));
    for attempt in 0..REFRESH_ATTEMPTS {
        let rules = run.fail_next_fetch(ResponseError::NotLeaderOrFollower)?;
        if attempt > 0 {
            run.rebalance_groups().await;
        }
        run.until(Limit::Quiet(REFRESH_WINDOW), has_noticed).await?;
        run.patiently(|run| !run.groups.is_rebalancing).await?;
        run.remove_rules(&rules);
        if run.until(Limit::Quiet(REFRESH_WINDOW / 2), has_noticed).await? {
            // The next round of a key goes to its old partition, and must not overtake this one.
            return Ok(Leeway { must_finish_unprompted: true, ..Leeway::OTHER_INPUTS });
        }
    }
    Err(Halt::NotMet("the service did not notice the new partitions"))
}

pub const REGISTRY_OUTAGE: Fault = Fault::new(
    "registry-outage",
    "The schema registry answered 503 for a few seconds after a restart.",
    &[Need::Registry],
    |run| Box::pin(registry_outage(run)),
    &[
        (Kind::Diverted, REGISTRY_ADVICE),
        (Kind::Lost, REGISTRY_ADVICE),
        (Kind::Stuck, "Ask the registry again after a failure; do not cache the error."),
    ],
);

const REGISTRY_ADVICE: &str =
    "A registry that is down says nothing about the record. Retry or exit, and give up only on a 404 or on bad bytes.";

async fn registry_outage(run: &mut Run<'_>) -> Staged {
    // Only a fresh process has no schema in its cache.
    run.stop(0).await?;
    let unavailable = Action::Error { error: None, status: Some(503), at: At::BeforeRead };
    let rule = run.add_rule(Rule::new("registry", unavailable).times(0))?;
    run.timeline.action("took the registry down");
    let first = run.inputs.len();
    run.feed_round().await?;
    run.start(0).await?;
    run.meet(&[rule], "the service did not ask the registry after its restart").await?;
    let has_moved_on = |run: &Run<'_>| run.inputs[first..].iter().any(|input| run.is_committed(input));
    run.until(Limit::Real(REGISTRY_OUTAGE_LENGTH), |run| has_moved_on(run) || run.hits(&[rule]) >= REGISTRY_REFUSALS)
        .await?;
    run.remove_rules(&[rule]);
    run.timeline.action("brought the registry back");
    Ok(Leeway::NONE)
}
