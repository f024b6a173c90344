//! The fault lab: rules, log edits, the admin API and its page.
//!
//! - [`Faults`] is the cluster's hooks: the [`Rule`]s and the [`Journal`].
//! - [`Lab`] has one method for each verb. The admin API ([`Lab::router`]), the Rust `Broker` and the scenario runner
//!   all call these.

mod admin;
mod append;
mod chaos;
mod coordinators;
mod error;
mod faults;
mod fields;
mod from_json;
mod groups;
mod hints;
mod journal;
mod metrics;
mod records;
mod reset;
mod verbs;
mod why;

pub use admin::ListenerAddresses;
pub use append::{Appended, Batch, BatchProducer, BatchRecord, RecordValue, Transaction};
pub use chaos::{ChaosOptions, ChaosStatus};
pub use coordinators::MemberSelector;
pub use error::LabError;
pub use faults::{Action, At, FaultStatus, Faults, Rule, error_name, parse_rules};
pub use fields::Fields;
pub use groups::{GroupGoal, GroupLag, GroupOffset, GroupView, MemberView, OffsetTarget, PartitionLag, TopicPartition};
pub use hints::{did_you_mean, near_name};
pub use journal::{Entry, Event, Journal, ParkedPoll};
pub use lowmark_cluster::Outcome;
pub use records::{
    BatchLimits, Content, Decoded, NewRecord, PlannedBatch, Position, Produced, ReadOptions, RecordFilter, RecordPage,
    RecordPart, SchemaCodecs, SchemaFile, Stored, TopicRecord, Visibility, decode_text, parse_records, partition_of,
    plan_batches,
};
pub use verbs::Lab;
pub use why::{Finding, Why};
