//! The group and transaction coordinators as state machines: no I/O, no clock, no tasks.
//!
//! A request and the current time go in; a reply and effects come out. The caller appends the effects' records to the
//! coordinator's log as one batch, and lets no reply out before they are durable. Replaying the log (compacted or not)
//! rebuilds the stored state. Sessions, parked requests, record locks and a classic rebalance in progress are not
//! stored, as in Kafka.
//!
//! - `classic`: JoinGroup, SyncGroup, Heartbeat and LeaveGroup.
//! - `consumer`: the KIP-848 protocol and its assignors.
//! - `migration`: changing from one to the other with members present.
//! - `share`: share groups, and the delivery of their records.
//! - `offsets`, `commit`: committed and pending offsets, and the requests that touch them.
//! - `admin`, `summary`, `control`: listing, describing, deleting, expiring and disturbing groups.
//! - `record`: the key and value layouts of `__consumer_offsets`.
//! - `transaction`: the transaction coordinator, with the layouts of `__transaction_state`.

mod admin;
mod classic;
mod commit;
mod config;
mod consumer;
mod control;
mod coordinator;
mod deadlines;
mod embedded;
mod migration;
mod offsets;
mod record;
mod share;
mod step;
mod summary;
mod tally;
mod topics;
mod transaction;

pub use commit::{CommitKind, Committer, FetchedOffset, NewOffset, OffsetQuery, PartitionOutcomes};
pub use config::{Config, GroupConfigs, ShareConfig};
pub use consumer::Assignor;
pub use coordinator::Coordinator;
pub use offsets::CommittedOffset;
pub use record::{DecodeError, Record};
pub use share::{
    AcknowledgeType, Acknowledgement, Acquired, FetchedBatch, MAX_SHARE_MEMBER_ID_BYTES, OffsetReset, PartitionId,
    Quota, ShareAccess, ShareOffset, SharePosition, ShareProgress,
};
pub use step::{Caller, Effects, Refusal, Reply, Waiter};
pub use summary::{GroupKind, GroupState, GroupSummary, MemberSummary, OffsetSummary};
pub use topics::{TopicInfo, Topics};
pub use transaction::{
    Decision, Progress, Transaction, TransactionConfig, TransactionCoordinator, TransactionEffects,
    TransactionPartitions, TransactionRecord, TransactionState, TransactionVersion,
};
