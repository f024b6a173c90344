//! The group coordinator as a state machine: no I/O, no clock, no tasks.
//!
//! A request and the current time go in; a reply and [`Effects`] come out. The caller appends the effects' records to
//! `__consumer_offsets` as one batch, and lets no reply out before they are durable. Stored state changes only by
//! applying a [`Record`], live and on replay alike, so replaying the log (compacted or not) rebuilds it. Sessions,
//! parked requests and a classic rebalance in progress are not stored, as in Kafka.
//!
//! - `classic`: JoinGroup, SyncGroup, Heartbeat and LeaveGroup.
//! - `consumer`: the KIP-848 protocol and its assignors.
//! - `migration`: changing from one to the other with members present.
//! - `offsets`, `commit`: committed and pending offsets, and the requests that touch them.
//! - `admin`, `summary`: listing, describing, deleting and expiring groups.
//! - `record`: Kafka's key and value layouts.

mod admin;
mod classic;
mod commit;
mod config;
mod consumer;
mod control;
mod coordinator;
mod embedded;
mod migration;
mod offsets;
mod record;
mod step;
mod summary;
mod topics;

pub use commit::{CommitKind, Committer, FetchedOffset, NewOffset, OffsetQuery, PartitionOutcomes};
pub use config::Config;
pub use consumer::Assignor;
pub use coordinator::Coordinator;
pub use offsets::CommittedOffset;
pub use record::{DecodeError, Record};
pub use step::{Caller, Effects, Refusal, Reply, Waiter};
pub use summary::{GroupKind, GroupState, GroupSummary, MemberSummary, OffsetSummary};
pub use topics::{TopicInfo, Topics};
