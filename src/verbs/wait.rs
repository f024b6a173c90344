//! Waiting for what a test depends on, from sync and async code alike.

use std::pin::Pin;
use std::time::Duration;

use lowmark_lab::{GroupGoal, Lab, LabError};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::fault::journal_entry;
use super::{FaultId, Group, JournalEntry, Read, TopicRecord, groups, records};
use crate::stack::wait_on;
use crate::{Broker, Error, TimedOut};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;
/// Ends with `None` when its time is up.
type Work<T> = Box<dyn FnOnce(Lab, Duration) -> Boxed<Result<Option<T>, LabError>> + Send>;

/// Something to wait for: `.await` it, on any runtime, or call [`Self::wait`]. After 30 seconds it fails with
/// [`Error::TimedOut`], which says why.
///
/// ```
/// use std::time::Duration;
/// use lowmark::{Broker, Error, Record};
///
/// let broker = Broker::start()?;
/// broker.produce("orders", [Record::new().key("a").value("paid")])?;
/// assert_eq!(broker.until_records("orders", 1).wait()?.len(), 1);
///
/// let second = broker.until_records("orders", 2).timeout(Duration::from_millis(10)).wait();
/// assert!(matches!(second, Err(Error::TimedOut(_))));
/// # Ok::<(), lowmark::Error>(())
/// ```
#[must_use = "nothing is waited for until this is awaited, or `wait` is called"]
pub struct Wait<T> {
    broker: Result<(Lab, Handle), Error>,
    what: String,
    timeout: Duration,
    work: Work<T>,
}

impl<T: Send + 'static> Wait<T> {
    /// Gives up after this long.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Blocks the thread until it is over.
    pub fn wait(self) -> Result<T, Error> {
        let (runtime, outcome) = self.prepare()?;
        wait_on(&runtime, outcome)?
    }

    fn prepare(self) -> Result<(Handle, Boxed<Result<T, Error>>), Error> {
        let Self { broker, what, timeout, work } = self;
        let (lab, runtime) = broker?;
        let outcome = async move {
            match work(lab.clone(), timeout).await.map_err(Error::from_lab)? {
                Some(found) => Ok(found),
                None => {
                    let report = lab.why().await.map_err(Error::from_lab)?.report;
                    Err(Error::TimedOut(TimedOut(format!("waited {timeout:?} in vain for {what}\n{report}"))))
                }
            }
        };
        Ok((runtime, Box::pin(outcome)))
    }
}

impl<T: Send + 'static> IntoFuture for Wait<T> {
    type Output = Result<T, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (runtime, outcome) = self.prepare()?;
            runtime.spawn(outcome).await.map_err(|_| Error::Stopped)?
        })
    }
}

impl Broker {
    fn until<T, F>(&self, what: String, work: impl FnOnce(Lab, Duration) -> F + Send + 'static) -> Wait<T>
    where
        F: Future<Output = Result<Option<T>, LabError>> + Send + 'static,
    {
        let work: Work<T> = Box::new(|lab, limit| Box::pin(work(lab, limit)));
        Wait { broker: self.running(), what, timeout: DEFAULT_TIMEOUT, work }
    }

    /// Until a rule has so many hits. A hit is counted once its effect is in place.
    pub fn until_hits(&self, id: FaultId, hits: u64) -> Wait<u64> {
        let id = u64::from(id);
        self.until(format!("{hits} hits of rule {id}"), move |lab, limit| async move {
            let seen = lab.faults().wait_for_hits(id, hits, limit).await?.hits;
            Ok((seen >= hits).then_some(seen))
        })
    }

    /// Until a consumer has caught up with a partition, and its long poll is parked.
    pub fn until_fetch(&self, topic: &str, partition: i32) -> Wait<()> {
        let topic = topic.to_owned();
        self.until(format!("a fetch on {topic}/{partition}"), move |lab, limit| async move {
            lab.partition(&topic, partition)?;
            Ok(timeout(limit, lab.faults().journal().wait_parked(&topic, partition)).await.ok().map(drop))
        })
    }

    /// Until the journal has so many entries that pass `filter`. It gives those.
    pub fn until_requests(
        &self,
        count: usize,
        filter: impl Fn(&JournalEntry) -> bool + Send + Sync + 'static,
    ) -> Wait<Vec<JournalEntry>> {
        self.until(format!("{count} matching requests"), move |lab, limit| async move {
            let journal = lab.faults().journal();
            let gather = async {
                let (mut found, mut seen) = (Vec::new(), 0);
                loop {
                    let newest = journal.last_seq();
                    let entries = journal.since(seen);
                    seen = entries.last().map_or(newest, |last| last.seq);
                    found.extend(entries.into_iter().map(journal_entry).filter(&filter));
                    if found.len() >= count {
                        return found;
                    }
                    journal.wait_past(seen).await;
                }
            };
            Ok(timeout(limit, gather).await.ok())
        })
    }

    /// Until [`Self::read`] would give at least so many records. It gives them all.
    pub fn until_records(&self, read: impl Into<Read>, count: usize) -> Wait<Vec<TopicRecord>> {
        let read = read.into();
        self.until(format!("{count} records in {}", read.topic), move |lab, limit| async move {
            match timeout(limit, lab.wait_for_records(&read.topic, &read.options, count)).await {
                Ok(waited) => waited?,
                Err(_) => return Ok(None),
            }
            records::read(&lab, &read).await.map(Some)
        })
    }

    /// Until a group has exactly so many members, is stable, and has partitions assigned.
    pub fn until_members(&self, group: &str, members: usize) -> Wait<Group> {
        let goal = GroupGoal { members: Some(members), lag: None };
        self.until_group(format!("{members} members in group {group:?}"), group, goal)
    }

    /// Until a group has at most so many records left to commit.
    pub fn until_lag(&self, group: &str, lag: u64) -> Wait<Group> {
        let goal = GroupGoal { members: None, lag: Some(lag) };
        self.until_group(format!("a lag of {lag} in group {group:?}"), group, goal)
    }

    fn until_group(&self, what: String, id: &str, goal: GroupGoal) -> Wait<Group> {
        let id = id.to_owned();
        self.until(what, move |lab, limit| async move {
            match lab.wait_for_group(&id, goal, limit).await {
                Ok(group) => Ok(goal.is_met_by(&group).then(|| groups::group(group))),
                Err(LabError::NotFound(_)) => Ok(None),
                Err(error) => Err(error),
            }
        })
    }
}
