//! A Kafka-compatible broker to test against. It starts in milliseconds, answers as Apache Kafka does, and makes rare
//! failures happen on demand.
//!
//! ```
//! let broker = lowmark::Broker::builder().topic("orders", 3).start()?;
//! // Point any Kafka client at this, then test.
//! println!("{}", broker.bootstrap_servers());
//! broker.restart()?;
//! # Ok::<(), lowmark::Error>(())
//! ```
//!
//! Each [`Broker`] has its own threads, ports and folder, so tests can run side by side, with or without an async
//! runtime of their own. Dropping it stops it and removes what it made.

#![warn(missing_docs)]

mod broker;
mod builder;
mod emulation;
mod error;
mod folder;
mod stack;
mod verbs;

pub use broker::Broker;
pub use builder::Builder;
pub use emulation::{KafkaVersion, Pace};
pub use error::{Error, OffsetOutOfRange, TimedOut};
pub use verbs::{
    Appended, Batch, Codec, Disk, Fault, FaultId, FaultReport, Finding, Group, GroupPartition, JournalEntry, Member,
    Offsets, Produced, Read, Record, ResetTo, TopicRecord, Transaction, Wait, Why,
};
