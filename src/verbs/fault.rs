//! Fault rules, and the journal that shows what they did.

use std::ops::Range;
use std::time::Duration;

use lowmark_lab::{Entry, FaultStatus, Rule, error_name, parse_rules};
use serde_json::Value;

use super::whole_ms;
use crate::{Broker, Error};

/// A rule that changes the fate of matching requests. It fires once, unless [`Self::times`] says otherwise.
///
/// `api` is a Kafka API name (`Fetch`), a gRPC method (`rpc.Consume`) or `registry`. In it, and in any name, `*` stands
/// for any text. [`Broker::add_fault`] checks the rule, and refuses one that could never fire.
///
/// ```
/// use lowmark::{Broker, Fault};
///
/// let broker = Broker::builder().topic("orders", 1).start()?;
/// let race = broker.add_fault(Fault::truncate("ListOffsets", 5).after_read().topic("orders"))?;
/// // Run the client here, then check that the race happened.
/// assert_eq!(broker.hits(race)?, 0);
/// assert!(broker.add_fault(Fault::one_batch("Produce")).is_err());
/// # Ok::<(), lowmark::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a rule does nothing until it is added to a broker"]
pub struct Fault {
    fields: Value,
    /// Where it stood in a file.
    line: Option<usize>,
}

/// Names a rule. Its number is the rule's id in the admin API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FaultId(u64);

/// A rule that is set, and how often it has fired.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FaultReport {
    /// As [`Broker::add_fault`] returned it.
    pub id: FaultId,
    /// The rule, in the admin API's JSON.
    pub rule: String,
    /// 0 if it has never fired.
    pub hits: u64,
}

/// One topic, partition or group of a request, or the request itself if it lists none.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JournalEntry {
    /// Counts from 1. It is 0 while the request is waiting.
    pub seq: u64,
    /// When the request ended, in milliseconds since 1970.
    pub time_ms: i64,
    /// `Fetch`, `rpc.Consume`, …
    pub api: String,
    /// `None` for gRPC.
    pub version: Option<i16>,
    /// Empty if the client gave none.
    pub client_id: String,
    /// The broker that received it; `None` for gRPC.
    pub broker: Option<i32>,
    /// The topic named.
    pub topic: Option<String>,
    /// The partition named.
    pub partition: Option<i32>,
    /// The offset that was asked for, or, for an append or an offset lookup, the one answered.
    pub offset: Option<i64>,
    /// Kafka's name for the error, such as `OFFSET_OUT_OF_RANGE`, for gRPC too.
    pub error: Option<String>,
    /// The last rule that fired on it.
    pub fault: Option<FaultId>,
    /// The size of the record batches that a read found.
    pub bytes: u64,
    /// The same in all entries of one request.
    pub call: u64,
    /// The number of the Kafka connection; `None` for gRPC.
    pub connection: Option<u64>,
    /// Who sent it, such as `User:alice`.
    pub principal: String,
    /// `answered`, `disconnected`, `reply_lost`, `dropped` or `abandoned`; or, while it waits, `held` or `parked`.
    pub outcome: String,
    /// Whether the broker served it without an error, even if a rule then failed or lost the reply.
    pub applied: bool,
    /// The offsets that were served or appended.
    pub offsets: Option<Range<i64>>,
    /// The group named.
    pub group: Option<String>,
    /// The member id that was answered, or else the one that was sent.
    pub member: Option<String>,
    /// The group's generation, or the member's epoch.
    pub generation: Option<i32>,
    /// The id of an idempotent or transactional producer.
    pub producer_id: Option<i64>,
    /// That producer's epoch.
    pub producer_epoch: Option<i16>,
    /// The transactional id named.
    pub transactional_id: Option<String>,
    /// The `acks` of a Produce request.
    pub acks: Option<i16>,
    /// `read_committed` or `read_uncommitted`, for a read.
    pub isolation_level: Option<String>,
    /// Whether an EndTxn commits or aborts.
    pub committed: Option<bool>,
}

impl Fault {
    fn new(api: &str, action: &str) -> Self {
        Self { fields: serde_json::json!({ "api": api, "action": action }), line: None }
    }

    fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.fields[field] = value.into();
        self
    }

    /// Answers with a Kafka error, given by name (`"NOT_LEADER_OR_FOLLOWER"`) or code (`6`). Nothing is applied.
    pub fn error(api: &str, error: impl ToString) -> Self {
        Self::new(api, "error").with("error", error.to_string())
    }

    /// Makes the schema registry answer with this HTTP status, from 400 to 599.
    pub fn registry_error(status: u16) -> Self {
        Self::new("registry", "error").with("status", status)
    }

    /// Waits before applying the request.
    pub fn delay(api: &str, time: Duration) -> Self {
        Self::new(api, "delay").with("ms", whole_ms(time))
    }

    /// Reports this throttle time, and reads nothing more from the connection for as long.
    pub fn throttle(api: &str, time: Duration) -> Self {
        Self::new(api, "throttle").with("ms", whole_ms(time))
    }

    /// Closes the connection before applying the request.
    pub fn disconnect(api: &str) -> Self {
        Self::new(api, "disconnect")
    }

    /// Applies the request, then closes the connection.
    pub fn lose_reply(api: &str) -> Self {
        Self::new(api, "lose_reply")
    }

    /// Parks the request until the rule is removed.
    pub fn hold(api: &str) -> Self {
        Self::new(api, "hold")
    }

    /// Moves the log start up to `before`. It waits to fire until the high watermark has reached that offset.
    pub fn truncate(api: &str, before: i64) -> Self {
        Self::new(api, "truncate").with("before", before)
    }

    /// Truncates after a read, and reports the new start beside the old records (KAFKA-7104).
    pub fn restamp_start(api: &str, before: i64) -> Self {
        Self::new(api, "restamp_start").with("before", before)
    }

    /// Makes a read return a single batch.
    pub fn one_batch(api: &str) -> Self {
        Self::new(api, "one_batch")
    }

    /// Flips a bit in the records that a read returns.
    pub fn corrupt(api: &str) -> Self {
        Self::new(api, "corrupt")
    }

    /// For [`Self::error`], [`Self::hold`] and [`Self::truncate`]: acts once the request has been read or applied.
    pub fn after_read(self) -> Self {
        self.with("at", "after_read")
    }

    /// For [`Self::one_batch`]: adds a cut-off piece of the next batch, as Kafka may.
    pub fn partial(self) -> Self {
        self.with("partial", true)
    }

    /// Matches only requests that name this topic.
    pub fn topic(self, topic: &str) -> Self {
        self.with("topic", topic)
    }

    /// Matches only requests that name this partition.
    pub fn partition(self, partition: i32) -> Self {
        self.with("partition", partition)
    }

    /// Matches only this client's requests.
    pub fn client_id(self, client_id: &str) -> Self {
        self.with("client_id", client_id)
    }

    /// Matches only requests that name this group.
    pub fn group(self, group: &str) -> Self {
        self.with("group", group)
    }

    /// Matches only requests that name this transactional id.
    pub fn transactional_id(self, transactional_id: &str) -> Self {
        self.with("transactional_id", transactional_id)
    }

    /// Fires on this share of the matching requests, above 0 and up to 1, until it is removed or has fired
    /// [`Self::times`] times. The same seed picks the same requests.
    pub fn share(self, share: f64, seed: u64) -> Self {
        self.with("share", share).with("seed", seed)
    }

    /// Matches only requests to this broker.
    pub fn broker(self, broker: i32) -> Self {
        self.with("broker", broker)
    }

    /// Lets this many matching requests pass first.
    pub fn skip(self, requests: u64) -> Self {
        self.with("skip", requests)
    }

    /// Fires this many times; 0 means until the rule is removed.
    pub fn times(self, times: u64) -> Self {
        self.with("times", times)
    }

    /// With `false`, [`Broker::assert_faults_fired`] passes although this rule never fired.
    pub fn must_fire(self, must_fire: bool) -> Self {
        self.with("must_fire", must_fire)
    }

    /// The rules in a file for `lowmark serve --faults`: one JSON rule, an array of them, or one on each line.
    ///
    /// ```
    /// let error = lowmark::Fault::parse_all("\n{\"api\": \"Fech\", \"action\": \"hold\"}").unwrap_err();
    /// assert_eq!(error.to_string(), r#"line 2: `api`: "Fech" is no API here; did you mean "Fetch"?"#);
    /// ```
    pub fn parse_all(text: &str) -> Result<Vec<Self>, Error> {
        let rules = parse_rules(text).map_err(Error::from_lab)?;
        Ok(rules.into_iter().map(|(line, rule)| Self { fields: rule.to_json(), line: Some(line) }).collect())
    }

    /// Checks the rule and hands it to `add`.
    pub(crate) fn add_by(self, add: impl FnOnce(Rule) -> Result<u64, lowmark_lab::LabError>) -> Result<FaultId, Error> {
        Rule::from_json(self.fields).and_then(add).map(FaultId).map_err(|error| match self.line {
            Some(line) => Error::Invalid(format!("the rule on line {line}: {error}")),
            None => Error::from_lab(error),
        })
    }
}

impl From<FaultId> for u64 {
    fn from(id: FaultId) -> Self {
        id.0
    }
}

fn report(status: FaultStatus) -> FaultReport {
    FaultReport { id: FaultId(status.id), rule: status.rule.to_json().to_string(), hits: status.hits }
}

pub(super) fn journal_entry(entry: Entry) -> JournalEntry {
    JournalEntry {
        seq: entry.seq,
        time_ms: entry.time_ms,
        api: entry.api.into(),
        version: entry.version,
        client_id: entry.client_id.to_string(),
        broker: entry.broker,
        topic: entry.topic.as_deref().map(String::from),
        partition: entry.partition,
        offset: entry.offset,
        error: entry.error.map(error_name),
        fault: entry.fault.map(FaultId),
        bytes: entry.bytes as u64,
        call: entry.call,
        connection: entry.connection,
        principal: entry.principal.to_string(),
        outcome: serde_json::json!(entry.outcome).as_str().unwrap_or_default().into(),
        applied: entry.applied,
        group: entry.group.as_deref().map(String::from),
        member: entry.member.as_deref().map(String::from),
        generation: entry.generation,
        producer_id: entry.producer_id,
        producer_epoch: entry.producer_epoch,
        transactional_id: entry.transactional_id.as_deref().map(String::from),
        acks: entry.acks,
        isolation_level: entry.isolation_name().map(String::from),
        committed: entry.committed,
        offsets: entry.offsets,
    }
}

impl Broker {
    /// Sets a rule. One that never fires is logged as a warning when it is removed, or the broker stops.
    pub fn add_fault(&self, fault: Fault) -> Result<FaultId, Error> {
        let lab = self.lab()?;
        fault.add_by(|rule| lab.add_fault(rule))
    }

    /// How often a rule has fired.
    pub fn hits(&self, id: FaultId) -> Result<u64, Error> {
        Ok(self.lab()?.faults().status(id.0).map_err(Error::from_lab)?.hits)
    }

    /// Waits until a rule has `hits` hits, or is removed, or the time is up, and returns its hits so far. A hit is
    /// counted once its effect is in place: the request is parked, or the log is truncated.
    ///
    /// This blocks the thread. If the client runs on a single-threaded runtime, as under `#[tokio::test]`, await
    /// [`Self::until_hits`] instead.
    pub fn wait_for_hits(&self, id: FaultId, hits: u64, timeout: Duration) -> Result<u64, Error> {
        self.call(move |lab| async move { Ok(lab.faults().wait_for_hits(id.0, hits, timeout).await?.hits) })
    }

    /// Removes a rule, releases the requests that it holds or delays, and returns its hits.
    pub fn remove_fault(&self, id: FaultId) -> Result<u64, Error> {
        Ok(self.lab()?.faults().remove(id.0).map_err(Error::from_lab)?.hits)
    }

    /// Removes a rule, and returns its hits. The requests that it holds or delays go no further, and their connections
    /// are closed.
    pub fn remove_fault_and_drop(&self, id: FaultId) -> Result<u64, Error> {
        Ok(self.lab()?.faults().remove_and_drop(id.0).map_err(Error::from_lab)?.hits)
    }

    /// Removes every rule, as [`Self::remove_fault`] does, and returns them.
    pub fn clear_faults(&self) -> Result<Vec<FaultReport>, Error> {
        Ok(self.lab()?.faults().clear().into_iter().map(report).collect())
    }

    /// The rules that are set, oldest first.
    ///
    /// ```
    /// let broker = lowmark::Broker::start()?;
    /// let id = broker.add_fault(lowmark::Fault::lose_reply("Produce"))?;
    /// let never_fired: Vec<_> = broker.faults()?.into_iter().filter(|fault| fault.hits == 0).collect();
    /// assert_eq!(never_fired[0].id, id);
    /// # Ok::<(), lowmark::Error>(())
    /// ```
    pub fn faults(&self) -> Result<Vec<FaultReport>, Error> {
        Ok(self.lab()?.faults().list().into_iter().map(report).collect())
    }

    /// The journal of finished requests, oldest first. It keeps the latest 8,192 entries.
    pub fn requests(&self) -> Result<Vec<JournalEntry>, Error> {
        Ok(self.lab()?.faults().journal().since(0).into_iter().map(journal_entry).collect())
    }

    /// The requests that a rule holds now, and the long polls that wait for records.
    pub fn waiting_requests(&self) -> Result<Vec<JournalEntry>, Error> {
        Ok(self.lab()?.faults().journal().waiting().into_iter().map(journal_entry).collect())
    }

    /// Waits until a long poll is waiting for records on this partition. False if the time ran out first. It blocks
    /// as [`Self::wait_for_hits`] does.
    pub fn wait_for_long_poll(&self, topic: &str, partition: i32, timeout: Duration) -> Result<bool, Error> {
        self.call_on(topic, move |lab, topic| async move {
            lab.partition(&topic, partition)?;
            Ok(tokio::time::timeout(timeout, lab.faults().journal().wait_parked(&topic, partition)).await.is_ok())
        })
    }
}
