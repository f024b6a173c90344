//! The bounded journal of requests, the counters behind `/metrics`, and the requests that are waiting now.
//!
//! It is always on, so recording takes one short lock, and little memory.

mod entry;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use kafka_protocol::ResponseError;
use lowmark_cluster::system_time::coarse_wall_ms;
use lowmark_cluster::{Call, Client, Outcome};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub use entry::Entry;

/// The entries kept; older ones are dropped.
const JOURNAL_ENTRIES: usize = 8192;

/// What a subscriber hears. A request with several resources gives an event for each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A request has ended, with or without a reply.
    Finished(Entry),
    /// A rule has begun to hold or delay a request.
    Held(Entry),
    /// A long poll has begun to wait for records.
    Parked(Entry),
    /// A Kafka connection has ended, after all of its requests.
    Closed { connection: u64, client_id: Arc<str> },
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
    /// The requests that are held or parked, by call id.
    waiting: BTreeMap<u64, Vec<Entry>>,
    subscribers: Vec<UnboundedSender<Event>>,
    /// Spares the common case the cost of waking nobody.
    is_watched: bool,
}

impl State {
    fn parked_on(&self, topic: &str, partition: i32) -> Vec<ParkedPoll> {
        let parked = self.waiting.values().flatten().filter(|entry| {
            entry.outcome == Outcome::Parked
                && entry.partition == Some(partition)
                && entry.topic.as_deref() == Some(topic)
        });
        let polls = parked.filter_map(|entry| {
            Some(ParkedPoll {
                client_id: entry.client_id.clone(),
                topic: entry.topic.clone()?,
                partition,
                offset: entry.offset?,
            })
        });
        polls.collect()
    }

    fn publish(&mut self, event: impl Fn() -> Event) {
        self.subscribers.retain(|subscriber| subscriber.send(event()).is_ok());
    }

    fn counts_of(&mut self, api: &'static str) -> &mut ApiCounts {
        // An API passes the same string every time, so its address finds it without reading it.
        let by_address = self.counts.iter().position(|counts| std::ptr::eq(counts.api, api));
        let index =
            by_address.or_else(|| self.counts.iter().position(|counts| counts.api == api)).unwrap_or_else(|| {
                self.counts.push(ApiCounts { api, ..ApiCounts::default() });
                self.counts.len() - 1
            });
        &mut self.counts[index]
    }

    fn push(&mut self, mut entry: Entry) {
        if entry.error.is_some() || entry.bytes > 0 {
            self.counts_of(entry.api).add(entry.error, entry.bytes);
        }
        if self.entries.len() == JOURNAL_ENTRIES {
            self.entries.pop_front();
        }
        self.last_seq += 1;
        entry.seq = self.last_seq;
        self.publish(|| Event::Finished(entry.clone()));
        self.entries.push_back(entry);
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
        let entries = Entry::all_of(call, call.outcome, coarse_wall_ms());
        self.change(|state| {
            state.waiting.remove(&call.id);
            state.counts_of(call.api.name).requests += 1;
            entries.for_each(|entry| state.push(entry));
        });
    }

    /// Lists the request as held or parked, until it ends or [`Self::end_wait`] is called.
    pub(crate) fn begin_wait(&self, call: &Call, outcome: Outcome) {
        let entries: Vec<_> = Entry::all_of(call, outcome, coarse_wall_ms()).collect();
        let event = if outcome == Outcome::Held { Event::Held } else { Event::Parked };
        self.change(|state| {
            for entry in &entries {
                state.publish(|| event(entry.clone()));
            }
            state.waiting.insert(call.id, entries);
        });
    }

    pub(crate) fn end_wait(&self, call: &Call) {
        self.state.lock().waiting.remove(&call.id);
    }

    pub(crate) fn closed(&self, client: &Client) {
        if let Some(connection) = client.connection {
            self.state.lock().publish(|| Event::Closed { connection, client_id: client.id.clone() });
        }
    }

    /// Every event from now on, in order, and none is lost. They queue without limit, so keep reading or drop it.
    pub fn subscribe(&self) -> UnboundedReceiver<Event> {
        let (sender, receiver) = unbounded_channel();
        self.state.lock().subscribers.push(sender);
        receiver
    }

    /// The requests that are held or parked now, in order of arrival.
    pub fn waiting(&self) -> Vec<Entry> {
        self.waiting_where(usize::MAX, |_| true)
    }

    pub(crate) fn waiting_where(&self, limit: usize, wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        self.state.lock().waiting.values().flatten().filter(|entry| wanted(entry)).take(limit).cloned().collect()
    }

    /// Waits until at least `count` entries that are `wanted` are held or parked.
    pub(crate) async fn wait_for_waiting(&self, count: usize, wanted: impl Fn(&Entry) -> bool) {
        self.wait_for(|state| {
            let found = state.waiting.values().flatten().filter(|entry| wanted(entry));
            (found.count() >= count).then_some(())
        })
        .await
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
