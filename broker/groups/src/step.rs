//! What goes into one step of the state machine, and what comes out of it.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{JoinGroupResponse, SyncGroupResponse};
use kafka_protocol::protocol::StrBytes;

use crate::record::{Change, MAX_STRING_BYTES};
use crate::{Config, Record, Topics};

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
    pub(crate) fn new(error: ResponseError, message: impl Into<String>) -> Self {
        Self { error, message: message.into() }
    }
}

/// One group's view of the world during a step.
pub(crate) struct Step<'a> {
    pub group_id: &'a str,
    pub now_ms: i64,
    pub config: &'a Config,
    pub topics: &'a Topics,
    pub effects: &'a mut Effects,
}

impl Step<'_> {
    pub fn after(&self, timeout_ms: i32) -> i64 {
        self.now_ms.saturating_add(timeout_ms.max(0).into())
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
