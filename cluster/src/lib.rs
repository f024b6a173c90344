//! Topics, configs, leadership and the clock, with the one read path and the one append path behind both protocols.
//!
//! - [`Cluster`] finds and changes topics, moves leaders and advances the [`Clock`].
//! - [`Partition::validate`] and [`Partition::append`] write; [`Cluster::poll`] reads.
//! - Every request is a [`Call`] that goes through an [`Exchange`]; [`Hooks`] lets the lab see and change it.
//! - [`InternalLog`] keeps a coordinator's state.

pub mod acl;
mod call;
mod catalog;
mod clock;
mod cluster;
pub mod config;
mod coordinators;
mod error;
mod internal_log;
mod leadership;
mod long_poll;
mod partition;
mod pipeline;
mod placement;
pub mod quota;
mod reassignment;
mod section;
mod services;
mod store;
pub mod system_time;
pub mod text;
mod topic;
mod topic_changes;

pub use call::{
    ANONYMOUS, ApiSpec, CLUSTER_NAME, Call, Client, Details, Effects, Named, Operation, Outcome, Resource,
    ResourceType, rpc_methods,
};
pub use catalog::CheckedTopic;
pub use clock::{Alarm, AlarmReceiver, Clock};
pub use cluster::{Cluster, ClusterOptions};
pub use coordinators::coordinator_partition;
pub use error::{AdminError, OpenError, PartitionError, StoreError};
pub use internal_log::{InternalLog, Replayed};
pub use leadership::{BrokerId, Membership};
pub use long_poll::{PartitionFetch, PollLimits};
pub use lowmark_storage::{Bounds, DiskFault, Extent, Isolation, OffsetOutOfRange, StorageError};
pub use partition::{
    Access, Acks, Diverged, Leader, OffsetQuery, Partition, Receipt, Records, ReplicaSet, Served, TimedPosition,
};
pub use pipeline::{CutOff, Exchange, Hooks};
pub use section::Section;
pub use store::{SPILL_SOCKET, StoredPartition, stored_partitions};
pub use topic::{NewTopic, OFFSETS_TOPIC, TRANSACTIONS_TOPIC, Topic, check_topic_name, is_internal_topic};
pub use topic_changes::TopicCursor;
