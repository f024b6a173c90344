//! The rule table, which is the cluster's hooks.
//!
//! A request meets the rules in the order in which they were added. A rule is *claimed* under the lock, so it never
//! fires more often than `times`; the *hit* is counted once the effect is in place, so whoever waits for it may rely on it.

mod file;
mod fire;
mod names;
mod rule;
mod shape;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use lowmark_cluster::{Call, Cluster, Hooks};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use file::parse_rules;
pub use names::error_name;
pub(crate) use names::{api_named, error_named};
pub use rule::{Action, At, Rule};

use crate::{Journal, LabError};

/// Rules that may be set at once, spent ones included.
const MAX_RULES: usize = 10_000;

/// The fault rules and the request journal of one broker.
#[derive(Default)]
pub struct Faults {
    /// Some rule has firings left.
    armed: AtomicBool,
    table: Mutex<Table>,
    total_hits: AtomicU64,
    journal: Journal,
}

#[derive(Default)]
struct Table {
    last_id: u64,
    slots: BTreeMap<u64, Slot>,
}

struct Slot {
    fault: Arc<Fault>,
    skipped: u64,
    claimed: u64,
}

struct Fault {
    id: u64,
    rule: Rule,
    hits: watch::Sender<u64>,
    removed: CancellationToken,
}

/// A rule, and how often it has fired.
#[derive(Clone, Debug, Serialize)]
pub struct FaultStatus {
    pub id: u64,
    #[serde(flatten)]
    pub rule: Rule,
    pub hits: u64,
    pub never_fired: bool,
}

impl Slot {
    fn is_spent(&self) -> bool {
        self.fault.rule.times != 0 && self.claimed >= self.fault.rule.times
    }

    fn warn_if_never_fired(&self) {
        if self.claimed == 0 {
            tracing::warn!("fault rule {} never fired: {}", self.fault.id, self.fault.rule.to_json());
        }
    }

    fn retire(self) -> FaultStatus {
        self.warn_if_never_fired();
        self.fault.removed.cancel();
        self.fault.status()
    }
}

impl Fault {
    fn status(&self) -> FaultStatus {
        let hits = *self.hits.borrow();
        FaultStatus { id: self.id, rule: self.rule.clone(), hits, never_fired: hits == 0 }
    }
}

fn no_such_rule(id: u64) -> LabError {
    LabError::NotFound(format!("there is no fault rule with id {id}"))
}

impl Faults {
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    fn rearm(&self, table: &Table) {
        self.armed.store(table.slots.values().any(|slot| !slot.is_spent()), Ordering::Release);
    }

    /// Ids count from 1 and are never used again.
    pub(crate) fn add(&self, rule: Rule) -> Result<u64, LabError> {
        let mut table = self.table.lock();
        if table.slots.len() >= MAX_RULES {
            return Err(LabError::Conflict(format!("there are {MAX_RULES} rules already; remove some first")));
        }
        table.last_id += 1;
        let id = table.last_id;
        let fault = Arc::new(Fault { id, rule, hits: watch::Sender::new(0), removed: CancellationToken::new() });
        table.slots.insert(id, Slot { fault, skipped: 0, claimed: 0 });
        self.armed.store(true, Ordering::Release);
        Ok(id)
    }

    fn find(&self, id: u64) -> Result<Arc<Fault>, LabError> {
        self.table.lock().slots.get(&id).map(|slot| slot.fault.clone()).ok_or_else(|| no_such_rule(id))
    }

    pub fn status(&self, id: u64) -> Result<FaultStatus, LabError> {
        Ok(self.find(id)?.status())
    }

    /// In the order in which they were added.
    pub fn list(&self) -> Vec<FaultStatus> {
        self.table.lock().slots.values().map(|slot| slot.fault.status()).collect()
    }

    /// The rule as it stands once it has `hits` hits, or is removed, or the time is up.
    pub async fn wait_for_hits(&self, id: u64, hits: u64, timeout: Duration) -> Result<FaultStatus, LabError> {
        let fault = self.find(id)?;
        let mut counts = fault.hits.subscribe();
        let reached = async { drop(counts.wait_for(|&count| count >= hits).await) };
        let _ = tokio::time::timeout(timeout, fault.removed.run_until_cancelled(reached)).await;
        Ok(fault.status())
    }

    /// Removes a rule, and releases the requests that it holds or delays.
    pub fn remove(&self, id: u64) -> Result<FaultStatus, LabError> {
        let mut table = self.table.lock();
        let slot = table.slots.remove(&id).ok_or_else(|| no_such_rule(id))?;
        self.rearm(&table);
        drop(table);
        Ok(slot.retire())
    }

    /// Removes every rule, as [`Self::remove`] does.
    pub fn clear(&self) -> Vec<FaultStatus> {
        let mut table = self.table.lock();
        let slots = std::mem::take(&mut table.slots);
        self.rearm(&table);
        drop(table);
        slots.into_values().map(Slot::retire).collect()
    }

    /// Of all rules that there have been.
    pub(crate) fn total_hits(&self) -> u64 {
        self.total_hits.load(Ordering::Relaxed)
    }
}

impl Hooks for Faults {
    fn armed(&self) -> bool {
        self.armed.load(Ordering::Acquire)
    }

    fn before<'a>(&'a self, cluster: &'a Cluster, call: &'a mut Call) -> BoxFuture<'a, ()> {
        Box::pin(self.fire_all(At::BeforeRead, cluster, call))
    }

    fn after<'a>(&'a self, cluster: &'a Cluster, call: &'a mut Call) -> BoxFuture<'a, ()> {
        Box::pin(self.fire_all(At::AfterRead, cluster, call))
    }

    fn parked(&self, call: &Call) {
        self.journal.park(call);
    }

    fn record(&self, call: &Call) {
        self.journal.record(call);
    }
}
