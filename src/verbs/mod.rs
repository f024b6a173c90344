//! The lab's verbs on [`Broker`]: those of the admin API, typed. Each runs on the broker's own threads while the caller waits.

mod batch;
mod chaos;
mod disk;
mod fault;
mod groups;
mod records;
mod wait;
mod why;

use std::time::Duration;

use lowmark_lab::{Lab, LabError};

pub use batch::{Appended, Batch, Codec, Record, Transaction};
pub use disk::Disk;
pub use fault::{Fault, FaultId, FaultReport, JournalEntry};
pub use groups::{Group, GroupPartition, Member, ResetTo};
pub use records::{Produced, Read, TopicRecord};
pub use wait::Wait;
pub use why::{Finding, Why};

use crate::stack::wait_on;
use crate::{Broker, Error};

/// A partition's bounds: `start <= last_stable <= high_watermark <= end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offsets {
    /// The first offset that can be read.
    pub start: i64,
    /// Where a `read_committed` consumer stops.
    pub last_stable: i64,
    /// Where any other consumer stops.
    pub high_watermark: i64,
    /// The offset that the next record will get.
    pub end: i64,
}

impl Broker {
    /// For the scenario runner in this package's binary. It is no part of the stable API.
    #[doc(hidden)]
    pub fn lab(&self) -> Result<Lab, Error> {
        Ok(self.running()?.0)
    }

    fn call<T: Send + 'static, F>(&self, verb: impl FnOnce(Lab) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, LabError>> + Send + 'static,
    {
        let (lab, runtime) = self.running()?;
        wait_on(&runtime, verb(lab))?.map_err(Error::from_lab)
    }

    fn call_on<T: Send + 'static, F>(&self, name: &str, verb: impl FnOnce(Lab, String) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, LabError>> + Send + 'static,
    {
        self.call(|lab| verb(lab, name.into()))
    }

    /// A partition's bounds.
    pub fn offsets(&self, topic: &str, partition: i32) -> Result<Offsets, Error> {
        let bounds = self.lab()?.partition(topic, partition).map_err(Error::from_lab)?.bounds();
        let (last_stable, high_watermark) = (bounds.last_stable.0, bounds.high_watermark.0);
        Ok(Offsets { start: bounds.start.0, last_stable, high_watermark, end: bounds.end.0 })
    }

    /// Moves the log start up to `before` (-1: the high watermark), whatever the cleanup policy, and returns the
    /// start. It never moves back.
    ///
    /// ```
    /// use lowmark::{Batch, Broker, Error};
    ///
    /// let broker = Broker::builder().topic("orders", 1).start()?;
    /// broker.append("orders", 0, Batch::count(10))?;
    /// assert_eq!(broker.truncate("orders", 0, 4)?, 4);
    /// assert!(matches!(broker.truncate("orders", 0, 11), Err(Error::OffsetOutOfRange(range)) if range.end == 10));
    /// # Ok::<(), lowmark::Error>(())
    /// ```
    pub fn truncate(&self, topic: &str, partition: i32, before: i64) -> Result<i64, Error> {
        self.call_on(topic, move |lab, topic| async move { lab.truncate(&topic, partition, before).await })
    }

    /// Rolls the segment and compacts now. The topic's `cleanup.policy` must include `compact`.
    pub fn compact(&self, topic: &str, partition: i32) -> Result<(), Error> {
        self.call_on(topic, move |lab, topic| async move { lab.compact(&topic, partition).await })
    }

    /// Makes `broker` the partition's leader, and returns the new leader epoch.
    pub fn move_leader(&self, topic: &str, partition: i32, broker: i32) -> Result<i32, Error> {
        self.elect(topic, partition, broker, None)
    }

    /// As [`Self::move_leader`], but the new leader never had the batch that holds `lose_from`, nor any after it.
    ///
    /// ```
    /// use lowmark::{Batch, Broker};
    ///
    /// let broker = Broker::builder().brokers(2).topic("orders", 1).start()?;
    /// broker.append("orders", 0, Batch::count(3))?;
    /// broker.append("orders", 0, Batch::count(3))?;
    /// broker.move_leader_unclean("orders", 0, 1, 4)?;
    /// assert_eq!(broker.offsets("orders", 0)?.end, 3);
    /// # Ok::<(), lowmark::Error>(())
    /// ```
    pub fn move_leader_unclean(&self, topic: &str, partition: i32, broker: i32, lose_from: i64) -> Result<i32, Error> {
        self.elect(topic, partition, broker, Some(lose_from))
    }

    fn elect(&self, topic: &str, partition: i32, broker: i32, lose_from: Option<i64>) -> Result<i32, Error> {
        self.call_on(topic, move |lab, topic| async move {
            Ok(lab.move_leader(&topic, partition, broker, lose_from).await?.epoch)
        })
    }

    /// With `true`, stops the high watermark as a slow replica would; `false` frees it. Returns where it stands.
    pub fn hold_watermark(&self, topic: &str, partition: i32, hold: bool) -> Result<i64, Error> {
        self.lab()?.hold_watermark(topic, partition, hold).map_err(Error::from_lab)
    }

    /// Closes one broker's connections and refuses new ones. Its partitions and the coordinator move to a live broker.
    pub fn stop_broker(&self, broker: i32) -> Result<(), Error> {
        self.call(move |lab| async move { lab.stop_broker(broker).await })
    }

    /// Starts a stopped broker on its old port. Leaders do not move back by themselves.
    pub fn start_broker(&self, broker: i32) -> Result<(), Error> {
        self.call(move |lab| async move { lab.start_broker(broker).await })
    }

    /// Makes `broker` the coordinator of every group and transaction.
    pub fn move_coordinator(&self, broker: i32) -> Result<(), Error> {
        self.call(move |lab| async move { lab.move_coordinator(broker).await })
    }

    /// Advances the clock that drives retention, sessions and transaction timeouts, and returns once everything that
    /// fell due has run.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let broker = lowmark::Broker::builder().topic("orders", 1).start()?;
    /// broker.append("orders", 0, lowmark::Batch::count(10))?;
    /// broker.advance_clock(Duration::from_hours(8 * 24))?;
    /// assert_eq!(broker.offsets("orders", 0)?.start, 10);
    /// # Ok::<(), lowmark::Error>(())
    /// ```
    pub fn advance_clock(&self, time: Duration) -> Result<(), Error> {
        self.call(move |lab| async move { lab.advance_clock(whole_ms(time)).await.map(drop) })
    }

    /// Goes back to a fresh start, on the same ports. It refuses if the broker was given a data folder.
    pub fn reset(&self) -> Result<(), Error> {
        self.call(|lab| async move { lab.reset(false).await })
    }

    /// As [`Self::reset`], and it empties a data folder too.
    pub fn force_reset(&self) -> Result<(), Error> {
        self.call(|lab| async move { lab.reset(true).await })
    }

    /// Empties the logs, rules and journal. Topics, schemas, members, connections and producer ids stay, so clients go
    /// on, and so do offsets. It refuses if the broker was given a data folder.
    pub fn reset_keeping_clients(&self) -> Result<(), Error> {
        self.call(|lab| async move { lab.reset_keeping_clients(false).await })
    }
}

fn whole_ms(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
