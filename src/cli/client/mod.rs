//! The commands that are clients of a running broker, and `inspect`, which reads a data folder.

mod alter_topic;
mod consume;
mod create_topic;
mod cursor;
mod health;
mod inspect;
mod offsets;
pub(super) mod output;
mod produce;
mod progress;
pub(super) mod record_file;
pub(super) mod remote;
pub(super) mod schema_file;
mod sender;
pub(super) mod time;
mod topics;
mod truncate;

use clap::Subcommand;

use super::Outcome;
use super::signals::local_runtime;

// Deferred, so that `serve` does not pay for building their flags; the summaries therefore stand here.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum ClientCommand {
    /// List, create, describe, alter and delete topics
    #[command(alias = "topic")]
    Topics(topics::Topics),
    /// Show where each partition's log starts and ends
    Offsets(offsets::Offsets),
    /// Write records: the arguments, a file of JSON Lines, or else the lines of stdin
    Produce(produce::Produce),
    /// Print a topic's records
    Consume(consume::Consume),
    /// Delete a partition's records below an offset
    Truncate(truncate::Truncate),
    /// Show the segments and entries in a data folder, and verify their checksums
    Inspect(inspect::Inspect),
    /// Exit with 0 if the broker answers, else with 1
    Health(health::Health),
}

impl ClientCommand {
    pub fn run(self) -> Outcome {
        local_runtime()?.block_on(async {
            match self {
                Self::Topics(topics) => topics.run().await,
                Self::Offsets(offsets) => offsets.run().await,
                Self::Produce(produce) => produce.run().await,
                Self::Consume(consume) => consume.run().await,
                Self::Truncate(truncate) => truncate.run().await,
                Self::Inspect(inspect) => inspect.run(),
                Self::Health(health) => health.run().await,
            }
        })
    }
}
