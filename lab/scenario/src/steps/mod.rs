//! The steps of a scenario. Each kind has a file here, a row in [`steps!`] and a row in `docs/lab.md`.

mod add_partitions;
mod advance_clock;
mod append;
mod await_commit;
mod await_end;
mod await_hits;
mod await_stable;
mod commit;
mod compact;
mod evict;
mod fault;
mod marker;
mod move_coordinator;
mod move_leader;
mod plan;
mod rebalance;
mod recreate_topic;
mod release;
mod start;
mod start_broker;
mod start_member;
mod stop_broker;
mod truncate;
mod watermark;

use lowmark_lab::did_you_mean;
use serde::de::DeserializeOwned;

pub(crate) use plan::{MAX_PARTITIONS, MAX_RECORDS, Mistake, Plan, within};

use crate::file::{FileError, Table};
use crate::runner::{Play, Stop};

trait Step {
    /// Refuses what could never be played after the steps so far, or would leave the judge without the truth.
    fn check(&self, plan: &mut Plan) -> Result<(), Mistake>;

    async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop>;
}

/// A step derives `Deserialize`, unless it shares its table with a type of the lab.
trait FromTable: Sized {
    fn from_table(table: &mut Table<'_>) -> Result<Self, FileError>;
}

impl<T: DeserializeOwned> FromTable for T {
    fn from_table(table: &mut Table<'_>) -> Result<Self, FileError> {
        table.read()
    }
}

/// Each row names a step's module, which is also its `do`, and its type.
macro_rules! steps {
    ($($name:ident::$step:ident,)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub(crate) enum AnyStep {
            $($step(Box<$name::$step>),)*
        }

        impl AnyStep {
            pub fn read(name: &str, table: &mut Table<'_>) -> Result<Self, FileError> {
                match name {
                    $(stringify!($name) => Ok(Self::$step(Box::new($name::$step::from_table(table)?))),)*
                    _ => Err(table.locate(unknown(name, &[$(stringify!($name)),*]))),
                }
            }

            pub fn check(&self, plan: &mut Plan) -> Result<(), Mistake> {
                match self {
                    $(Self::$step(step) => step.check(plan),)*
                }
            }

            pub async fn play(&self, play: &mut Play<'_>) -> Result<(), Stop> {
                match self {
                    $(Self::$step(step) => step.play(play).await,)*
                }
            }
        }
    };
}

steps! {
    add_partitions::AddPartitions,
    advance_clock::AdvanceClock,
    append::Append,
    await_commit::AwaitCommit,
    await_end::AwaitEnd,
    await_hits::AwaitHits,
    await_stable::AwaitStable,
    commit::Commit,
    compact::Compact,
    evict::Evict,
    fault::Fault,
    marker::LoneMarker,
    move_coordinator::MoveCoordinator,
    move_leader::MoveLeader,
    rebalance::Rebalance,
    recreate_topic::RecreateTopic,
    release::Release,
    start::Start,
    start_broker::StartBroker,
    start_member::StartMember,
    stop_broker::StopBroker,
    truncate::Truncate,
    watermark::Watermark,
}

fn unknown(name: &str, known: &[&str]) -> Mistake {
    Mistake::new("do", format!("there is no step {name:.80?}{}", did_you_mean(name, known.iter().copied())))
}

impl AnyStep {
    /// Every scenario ends with this step, unwritten.
    pub fn closing() -> Self {
        Self::AwaitEnd(Box::new(await_end::AwaitEnd {}))
    }
}
