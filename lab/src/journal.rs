//! The bounded journal of requests, the counters behind `/metrics`, and the long polls that are waiting now.
//!
//! It is always on, so recording takes one short lock, and allocates only while the ring is still growing.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use kafka_protocol::ResponseError;
use lowmark_cluster::{BrokerId, Call, Target};
use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use serde::ser::{Serialize, SerializeStruct, Serializer};
use tokio::sync::Notify;

use crate::error_name;

/// The entries kept; older ones are dropped.
const JOURNAL_ENTRIES: usize = 8192;
/// A longer topic name or client id is cut, which bounds the journal's memory.
const MAX_KEPT_NAME_BYTES: usize = 255;

/// Reading the precise clock would be half the cost of recording. The coarse one lags by a few milliseconds at most.
#[cfg(target_os = "linux")]
const WALL_CLOCK: ClockId = ClockId::RealtimeCoarse;
#[cfg(not(target_os = "linux"))]
const WALL_CLOCK: ClockId = ClockId::Realtime;

/// One topic or partition of a finished request, or the request itself if it names none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Counts from 1 without gaps, and carries on across a reset.
    pub seq: u64,
    /// When the request ended, by the wall clock, to within a few milliseconds.
    pub time_ms: i64,
    pub api: &'static str,
    pub version: Option<i16>,
    pub client_id: Arc<str>,
    pub broker: Option<BrokerId>,
    pub topic: Option<Arc<str>>,
    pub partition: Option<i32>,
    /// The offset that was asked for, or, for an append or an offset lookup, the one answered.
    pub offset: Option<i64>,
    pub error: Option<ResponseError>,
    /// The id of the last rule that fired on it.
    pub fault: Option<u64>,
    /// Of the records that a read found.
    pub bytes: usize,
}

/// One partition of a long poll that is waiting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParkedPoll {
    pub client_id: Arc<str>,
    pub topic: Arc<str>,
    pub partition: i32,
    pub offset: i64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ApiCounts {
    pub api: &'static str,
    pub requests: u64,
    pub served_bytes: u64,
    pub errors: Vec<(ResponseError, u64)>,
}

#[derive(Default)]
pub struct Journal {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    entries: VecDeque<Entry>,
    last_seq: u64,
    counts: Vec<ApiCounts>,
    /// By [`identity`].
    parked: BTreeMap<usize, Vec<ParkedPoll>>,
    /// Spares the common case the cost of waking nobody.
    is_watched: bool,
}

/// Tells live calls apart: a call may move, but its targets stay where they were allocated.
fn identity(call: &Call) -> usize {
    call.targets.as_ptr().addr()
}

/// `spare` comes from the entry that is being dropped. It is usually the same name, and reusing it touches no counter.
fn kept(name: &Arc<str>, spare: Option<Arc<str>>) -> Arc<str> {
    match spare {
        Some(spare) if Arc::ptr_eq(&spare, name) => spare,
        _ if name.len() <= MAX_KEPT_NAME_BYTES => name.clone(),
        _ => name[..name.floor_char_boundary(MAX_KEPT_NAME_BYTES)].into(),
    }
}

impl State {
    fn parked_on(&self, topic: &str, partition: i32) -> Vec<ParkedPoll> {
        let polls = self.parked.values().flatten();
        polls.filter(|poll| poll.partition == partition && &*poll.topic == topic).cloned().collect()
    }

    fn counts_of(&mut self, api: &'static str) -> &mut ApiCounts {
        // A door passes the same string every time, so its address finds it without reading it.
        let by_address = self.counts.iter().position(|counts| std::ptr::eq(counts.api, api));
        let index =
            by_address.or_else(|| self.counts.iter().position(|counts| counts.api == api)).unwrap_or_else(|| {
                self.counts.push(ApiCounts { api, ..ApiCounts::default() });
                self.counts.len() - 1
            });
        &mut self.counts[index]
    }

    fn push(&mut self, call: &Call, target: Option<&Target>, time_ms: i64) {
        let error = target.and_then(|target| target.error).or(call.error);
        let bytes = target.and_then(|target| target.served.as_ref()).map_or(0, |served| served.records.size_bytes());
        if error.is_some() || bytes > 0 {
            self.counts_of(call.api).add(error, bytes);
        }
        let oldest = if self.entries.len() == JOURNAL_ENTRIES { self.entries.pop_front() } else { None };
        let (spare_client_id, spare_topic) = oldest.map(|entry| (entry.client_id, entry.topic)).unzip();
        self.last_seq += 1;
        self.entries.push_back(Entry {
            seq: self.last_seq,
            time_ms,
            api: call.api,
            version: call.version,
            client_id: kept(&call.client_id, spare_client_id),
            broker: call.broker,
            topic: target.map(|target| kept(&target.topic, spare_topic.flatten())),
            partition: target.and_then(|target| target.partition),
            offset: target.and_then(|target| target.offset),
            error,
            fault: target.map_or(call.effects.fault, |target| target.fault),
            bytes,
        });
    }
}

impl ApiCounts {
    fn add(&mut self, error: Option<ResponseError>, bytes: usize) {
        self.served_bytes += bytes as u64;
        let Some(error) = error else { return };
        match self.errors.iter_mut().find(|(known, _)| *known == error) {
            Some((_, count)) => *count += 1,
            None => self.errors.push((error, 1)),
        }
    }
}

impl Journal {
    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        if std::mem::take(&mut state.is_watched) {
            drop(state);
            self.changed.notify_waiters();
        }
    }

    async fn wait_for<T>(&self, outcome: impl Fn(&State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            {
                let mut state = self.state.lock();
                if let Some(result) = outcome(&state) {
                    return result;
                }
                state.is_watched = true;
            }
            changed.await;
        }
    }

    pub(crate) fn record(&self, call: &Call) {
        let now = clock_gettime(WALL_CLOCK);
        let time_ms = now.tv_sec * 1000 + now.tv_nsec / 1_000_000;
        self.change(|state| {
            state.parked.remove(&identity(call));
            state.counts_of(call.api).requests += 1;
            if call.targets.is_empty() {
                state.push(call, None, time_ms);
            }
            call.targets.iter().for_each(|target| state.push(call, Some(target), time_ms));
        });
    }

    pub(crate) fn park(&self, call: &Call) {
        let polls = call.targets.iter().filter_map(|target| {
            let (client_id, topic) = (call.client_id.clone(), target.topic.clone());
            Some(ParkedPoll { client_id, topic, partition: target.partition?, offset: target.offset? })
        });
        let polls = polls.collect();
        self.change(|state| drop(state.parked.insert(identity(call), polls)));
    }

    /// Drops the entries. The counters go on, as Prometheus expects.
    pub(crate) fn clear(&self) {
        self.state.lock().entries = VecDeque::new();
    }

    pub(crate) fn counts(&self) -> Vec<ApiCounts> {
        self.state.lock().counts.clone()
    }

    /// The newest entry's number; 0 before the first.
    pub fn last_seq(&self) -> u64 {
        self.state.lock().last_seq
    }

    /// The entries after `seq` that are still kept, oldest first.
    pub fn since(&self, seq: u64) -> Vec<Entry> {
        let entries = &self.state.lock().entries;
        entries.range(entries.partition_point(|entry| entry.seq <= seq)..).cloned().collect()
    }

    /// Waits until there has been an entry after `seq`.
    pub async fn wait_past(&self, seq: u64) {
        self.wait_for(|state| (state.last_seq > seq).then_some(())).await;
    }

    /// The long polls that have begun to wait on this partition, and are not answered yet.
    pub fn parked(&self, topic: &str, partition: i32) -> Vec<ParkedPoll> {
        self.state.lock().parked_on(topic, partition)
    }

    /// As [`Self::parked`], once there is one.
    pub async fn wait_parked(&self, topic: &str, partition: i32) -> Vec<ParkedPoll> {
        self.wait_for(|state| Some(state.parked_on(topic, partition)).filter(|polls| !polls.is_empty())).await
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entry = serializer.serialize_struct("Entry", 13)?;
        entry.serialize_field("seq", &self.seq)?;
        entry.serialize_field("time_ms", &self.time_ms)?;
        entry.serialize_field("api", self.api)?;
        entry.serialize_field("version", &self.version)?;
        entry.serialize_field("client_id", &self.client_id)?;
        entry.serialize_field("broker", &self.broker)?;
        entry.serialize_field("topic", &self.topic)?;
        entry.serialize_field("partition", &self.partition)?;
        entry.serialize_field("offset", &self.offset)?;
        entry.serialize_field("error", &self.error.map(error_name))?;
        entry.serialize_field("error_code", &self.error.map_or(0, |error| error.code()))?;
        entry.serialize_field("fault", &self.fault)?;
        entry.serialize_field("bytes", &self.bytes)?;
        entry.end()
    }
}
