//! Topics, configs, leadership and the clock, with the one read path and the one append path behind both doors.
//!
//! - [`Cluster`] finds and changes topics, moves leaders and advances the [`Clock`].
//! - [`Partition::validate`] and [`Partition::append`] write; [`Cluster::poll`] reads.
//! - [`Hooks`] lets the lab see and change every request.
//! - [`InternalLog`] keeps a coordinator's state.

mod catalog;
mod clock;
mod cluster;
pub mod config;
mod error;
mod hooks;
mod internal_log;
mod leadership;
mod long_poll;
mod partition;
mod placement;
mod services;
mod store;
mod topic;

pub use catalog::CheckedTopic;
pub use clock::{Alarm, Bell, Clock};
pub use cluster::{Cluster, ClusterOptions};
pub use error::{AdminError, OpenError, PartitionError, StoreError};
pub use hooks::{Call, Effects, Hooks, Target};
pub use internal_log::{InternalLog, Replayed};
pub use leadership::{BrokerId, Membership};
pub use long_poll::{PollLimits, Want};
pub use lowmark_storage::{Bounds, Extent, Isolation, OffsetOutOfRange, StorageError};
pub use partition::{Access, Acks, Diverged, Leader, OffsetQuery, Partition, Receipt, Records, Served, TimedPosition};
pub use store::{StoredPartition, stored_partitions};
pub use topic::{NewTopic, OFFSETS_TOPIC, TRANSACTIONS_TOPIC, Topic, check_topic_name, is_internal_topic};
