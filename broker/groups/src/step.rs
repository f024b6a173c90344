//! What goes into one step of the state machine, and what comes out of it.

use std::cell::Cell;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{JoinGroupResponse, SyncGroupResponse};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use crate::record::{Change, MAX_STRING_BYTES};
use crate::topics::Catalog;
use crate::{Config, Record};

/// About how much memory a member takes, without its names, metadata and partitions.
pub(crate) const MEMBER_BYTES: usize = 1000;

pub(crate) const SESSION_RAN_OUT: &str = "its session ran out";
pub(crate) const LEFT: &str = "it left";

/// Who sent a request.
#[derive(Clone, Copy, Debug)]
pub struct Caller<'a> {
    /// From the request header.
    pub client_id: &'a str,
    /// The peer's address as Kafka prints it: `/127.0.0.1`.
    pub client_host: &'a str,
    /// The request's API version.
    pub version: i16,
}

/// Names a parked JoinGroup or SyncGroup request. Each gets exactly one [`Reply`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Waiter(pub u64);

/// The answer to a parked request.
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    /// Holds every field of the newest version; `protocol_name` is null on an error.
    Join(JoinGroupResponse),
    /// Holds every field of the newest version.
    Sync(SyncGroupResponse),
}

/// What the caller must do after a step: store the records, then send the replies.
#[derive(Debug, Default)]
pub struct Effects {
    /// Already applied.
    pub records: Vec<Record>,
    /// For parked requests, the step's own included.
    pub replies: Vec<(Waiter, Reply)>,
    /// Some share-partition changed, so a parked ShareFetch may now find records.
    pub share_state_changed: bool,
}

/// An error with the message that the newer APIs carry beside the code.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// Kafka's error.
    pub error: ResponseError,
    /// The cause, for people.
    pub message: String,
}

impl Refusal {
    /// A refusal with this cause.
    pub fn new(error: ResponseError, message: impl Into<String>) -> Self {
        Self { error, message: message.into() }
    }

    /// Logs the cause too, since the classic APIs carry no message.
    pub(crate) fn out_of_room(group_id: &str, config: &Config) -> Self {
        let message = format!("The groups would take more than max.group.bytes, {}.", config.max_group_bytes);
        tracing::warn!(group = ?group_id, "refused a request: {message}");
        Self::new(ResponseError::GroupMaxSizeReached, message)
    }
}

/// One group's view of the world during a step.
pub(crate) struct Step<'a> {
    pub group_id: &'a str,
    pub now_ms: i64,
    pub config: &'a Config,
    pub topics: &'a Catalog,
    pub effects: &'a mut Effects,
    /// How many more bytes all groups together may take.
    pub room: usize,
    /// The earliest of the timeouts that this step has started.
    pub first_deadline_ms: Cell<Option<i64>>,
}

impl Step<'_> {
    /// Starts a timeout, and returns its deadline.
    pub fn after(&self, timeout_ms: i32) -> i64 {
        let deadline_ms = self.now_ms.saturating_add(timeout_ms.max(0).into());
        let first_ms = self.first_deadline_ms.get().map_or(deadline_ms, |first_ms| first_ms.min(deadline_ms));
        self.first_deadline_ms.set(Some(first_ms));
        deadline_ms
    }

    /// Checks that something of `old_bytes` may grow to `new_bytes`.
    pub fn check_room(&self, old_bytes: usize, new_bytes: usize) -> Result<(), Refusal> {
        if new_bytes.saturating_sub(old_bytes) > self.room {
            return Err(Refusal::out_of_room(self.group_id, self.config));
        }
        Ok(())
    }

    pub fn log_join(&self, member_id: &str, client_id: &str) {
        tracing::info!(group = ?self.group_id, member = ?member_id, client = ?client_id, "a member joined");
    }

    pub fn log_removal(&self, member_id: &str, reason: &str) {
        tracing::info!(group = ?self.group_id, member = ?member_id, "removed a member: {reason}");
    }

    pub fn log_rebalance(&self, reason: &str) {
        tracing::info!(group = ?self.group_id, "rebalancing: {reason}");
    }

    /// Queues a change that the group has applied to itself.
    pub fn record(&mut self, change: Change) {
        self.effects.records.push(Record { group_id: self.group_id.to_owned(), change });
    }

    pub fn reply(&mut self, waiter: Waiter, reply: Reply) {
        self.effects.replies.push((waiter, reply));
    }
}

impl Reply {
    pub(crate) fn join_error(error: ResponseError, member_id: &str) -> Self {
        let response = JoinGroupResponse::default().with_protocol_name(None).with_member_id(text(member_id));
        Self::Join(response.with_error_code(error.code()))
    }

    pub(crate) fn sync_error(error: ResponseError) -> Self {
        Self::Sync(SyncGroupResponse::default().with_error_code(error.code()))
    }
}

pub(crate) fn text(value: &str) -> StrBytes {
    StrBytes::from_string(value.to_owned())
}

/// Copies a string out of its request, so that keeping it does not keep the whole frame.
pub(crate) fn owned(value: &Option<StrBytes>) -> Option<String> {
    value.as_deref().map(str::to_owned)
}

/// Refuses the empty id, and one that no record could hold.
pub(crate) fn check_group_id(group_id: &str) -> Result<(), ResponseError> {
    if (1..=MAX_STRING_BYTES).contains(&group_id.len()) { Ok(()) } else { Err(ResponseError::InvalidGroupId) }
}

/// A member id in Kafka's form: a random UUID in URL-safe Base64.
pub(crate) fn random_member_id() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Uuid::new_v4())
}
