//! The one clock: wall time plus an advance that the lab can raise, and alarms that ring by it.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use lowmark_storage::Now;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::system_time::wall_ms;

#[derive(Clone, Debug)]
pub struct Clock(Arc<ClockState>);

#[derive(Debug)]
struct ClockState {
    advance_ms: AtomicI64,
    alarms: Mutex<Vec<Weak<watch::Sender<AlarmState>>>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct AlarmState {
    due_ms: Option<i64>,
    ringing: bool,
    /// Nobody listens any more, so an advance must not wait for it.
    abandoned: bool,
}

impl AlarmState {
    fn is_quiet_at(&self, now_ms: i64) -> bool {
        self.abandoned || !self.ringing && self.due_ms.is_none_or(|due_ms| due_ms > now_ms)
    }
}

/// Sets the time at which its [`AlarmReceiver`] rings.
#[derive(Clone, Debug)]
pub struct Alarm(Arc<watch::Sender<AlarmState>>);

/// The listening end of an [`Alarm`], owned by the task that does the work.
#[derive(Debug)]
pub struct AlarmReceiver {
    alarm: Alarm,
    changes: watch::Receiver<AlarmState>,
    clock: Clock,
}

impl Clock {
    pub(crate) fn new(advance_ms: i64) -> Self {
        Self(Arc::new(ClockState { advance_ms: advance_ms.into(), alarms: Mutex::default() }))
    }

    pub fn now(&self) -> Now {
        Now { wall_ms: wall_ms(), advance_ms: self.0.advance_ms.load(Ordering::Acquire) }
    }

    pub fn now_ms(&self) -> i64 {
        self.now().ms()
    }

    /// The owner loops: `receiver.due().await`, do what is due, `alarm.set(next)`.
    pub fn alarm(&self) -> (Alarm, AlarmReceiver) {
        let (state, changes) = watch::channel(AlarmState::default());
        let alarm = Alarm(Arc::new(state));
        let mut alarms = self.0.alarms.lock();
        alarms.retain(|alarm| alarm.strong_count() > 0);
        alarms.push(Arc::downgrade(&alarm.0));
        (alarm.clone(), AlarmReceiver { alarm, changes, clock: self.clone() })
    }

    fn alarms(&self) -> Vec<Arc<watch::Sender<AlarmState>>> {
        self.0.alarms.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub(crate) fn set_advance(&self, advance_ms: i64) {
        self.0.advance_ms.store(advance_ms, Ordering::Release);
        for alarm in self.alarms() {
            alarm.send_modify(|_| {});
        }
    }

    /// Waits until all the work that is due now has run, including what that work makes due.
    pub(crate) async fn await_due_work(&self) {
        let now_ms = self.now_ms();
        while let Some(busy) = self.alarms().into_iter().find(|alarm| !alarm.borrow().is_quiet_at(now_ms)) {
            let _ = busy.subscribe().wait_for(|state| state.is_quiet_at(now_ms)).await;
        }
    }
}

impl Alarm {
    /// Rings at `due_ms`, unless it is already set to ring sooner.
    pub fn set(&self, due_ms: i64) {
        self.0.send_if_modified(|state| {
            let sooner = state.due_ms.is_none_or(|set_ms| due_ms < set_ms);
            if sooner {
                state.due_ms = Some(due_ms);
            }
            sooner
        });
    }
}

impl AlarmReceiver {
    /// Waits for the set time and unsets it. The work counts as running until the next call.
    pub async fn due(&mut self) {
        self.alarm.0.send_if_modified(|state| std::mem::take(&mut state.ringing));
        loop {
            let due_ms = self.changes.borrow_and_update().due_ms;
            match due_ms.map(|due_ms| due_ms.saturating_sub(self.clock.now_ms())) {
                Some(..=0) => break,
                Some(wait_ms) => {
                    let _ = tokio::time::timeout(Duration::from_millis(wait_ms as u64), self.changes.changed()).await;
                }
                None => drop(self.changes.changed().await),
            }
        }
        self.alarm.0.send_modify(|state| (state.due_ms, state.ringing) = (None, true));
    }
}

impl Drop for AlarmReceiver {
    fn drop(&mut self) {
        self.alarm.0.send_modify(|state| state.abandoned = true);
    }
}
