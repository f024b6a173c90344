//! The rule table, which is the cluster's hooks.
//!
//! A request meets the rules in the order in which they were added. A rule is *claimed* under the lock, so it never
//! fires more often than `times`; the *hit* is counted once the effect is in place, so whoever waits for it may rely on it.

mod action;
mod file;
mod fire;
mod index;
mod names;
mod registry;
mod rule;
mod shape;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use lowmark_cluster::{Call, Client, Cluster, Hooks, Outcome};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use action::{Action, At};
pub use file::parse_rules;
use index::LiveRules;
pub use names::error_name;
pub(crate) use names::{apis_matching, error_named, matches};
pub use rule::Rule;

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
    live: LiveRules,
    /// The rules that were removed without having fired.
    removed_unfired: Vec<FaultStatus>,
}

struct Slot {
    fault: Arc<Fault>,
    skipped: u64,
    claimed: u64,
    /// Decides which requests fall within the rule's share.
    draws: fastrand::Rng,
}

struct Fault {
    id: u64,
    rule: Rule,
    hits: watch::Sender<u64>,
    removed: CancellationToken,
    /// The requests that it holds are dropped, and not released, when it is removed.
    drops_held: AtomicBool,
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

    fn should_have_fired(&self) -> bool {
        self.claimed == 0 && self.fault.rule.must_fire != Some(false)
    }
}

impl Fault {
    fn status(&self) -> FaultStatus {
        let hits = *self.hits.borrow();
        FaultStatus {
            id: self.id,
            rule: self.rule.clone(),
            hits,
            never_fired: hits == 0 && self.rule.must_fire != Some(false),
        }
    }
}

fn no_such_rule(id: u64) -> LabError {
    LabError::NotFound(format!("there is no fault rule with id {id}"))
}

impl Faults {
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    fn disarm(&self, table: &mut Table, fault: &Fault) {
        table.live.remove(fault);
        self.armed.store(!table.live.is_empty(), Ordering::Release);
    }

    fn retire(&self, table: &mut Table, slot: Slot, drops_held: bool) -> FaultStatus {
        let fault = &slot.fault;
        self.disarm(table, fault);
        if slot.should_have_fired() {
            tracing::warn!("fault rule {} never fired: {}", fault.id, fault.rule.to_json());
            if table.removed_unfired.len() < MAX_RULES {
                table.removed_unfired.push(fault.status());
            }
        }
        fault.drops_held.store(drops_held, Ordering::Release);
        fault.removed.cancel();
        fault.status()
    }

    /// Ids count from 1 and are never used again.
    pub(crate) fn add(&self, rule: Rule) -> Result<u64, LabError> {
        rule.check()?;
        let mut table = self.table.lock();
        if table.slots.len() >= MAX_RULES {
            return Err(LabError::Conflict(format!("there are {MAX_RULES} rules already; remove some first")));
        }
        table.last_id += 1;
        let id = table.last_id;
        let draws = fastrand::Rng::with_seed(rule.seed.unwrap_or(0));
        let fault = Arc::new(Fault {
            id,
            rule,
            hits: watch::Sender::new(0),
            removed: CancellationToken::new(),
            drops_held: AtomicBool::new(false),
        });
        table.live.insert(&fault);
        table.slots.insert(id, Slot { fault, skipped: 0, claimed: 0, draws });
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
        self.remove_one(id, false)
    }

    /// Removes a rule. The requests that it holds or delays go no further, and their connections are closed.
    pub fn remove_and_drop(&self, id: u64) -> Result<FaultStatus, LabError> {
        self.remove_one(id, true)
    }

    pub(crate) fn remove_one(&self, id: u64, drops_held: bool) -> Result<FaultStatus, LabError> {
        let mut table = self.table.lock();
        let slot = table.slots.remove(&id).ok_or_else(|| no_such_rule(id))?;
        Ok(self.retire(&mut table, slot, drops_held))
    }

    /// Removes every rule, as [`Self::remove`] does.
    pub fn clear(&self) -> Vec<FaultStatus> {
        self.remove_all(false)
    }

    /// Removes every rule, as [`Self::remove_and_drop`] does.
    pub fn clear_and_drop(&self) -> Vec<FaultStatus> {
        self.remove_all(true)
    }

    pub(crate) fn remove_all(&self, drops_held: bool) -> Vec<FaultStatus> {
        let mut table = self.table.lock();
        let slots = std::mem::take(&mut table.slots);
        slots.into_values().map(|slot| self.retire(&mut table, slot, drops_held)).collect()
    }

    /// The rules that should have fired and have not, including those that were removed.
    pub fn never_fired(&self) -> Vec<FaultStatus> {
        let table = self.table.lock();
        let set = table.slots.values().filter(|slot| slot.should_have_fired()).map(|slot| slot.fault.status());
        table.removed_unfired.iter().cloned().chain(set).collect()
    }

    /// Takes the rules that were removed out of [`Self::never_fired`].
    pub(crate) fn forget_removed(&self) {
        self.table.lock().removed_unfired.clear();
    }

    /// The hits of all rules that there have been.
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
        self.journal.begin_wait(call, Outcome::Parked);
    }

    fn record(&self, call: &Call) {
        // The registry's requests would crowd out the brokers', so only those that met a rule are kept.
        if call.api.name != names::REGISTRY.name || call.effects.fault.is_some() {
            self.journal.record(call);
        }
    }

    fn closed(&self, client: &Client) {
        self.journal.closed(client);
    }
}
