//! What the judge is told.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;

/// Events come in an order in which they could have happened, except that output may lag: a line comes after the log
/// and the requests that led to it, and maybe after later ones too.
///
/// Clients are counted from 0 in the order of their start. Requests name none, since the members of a group may share
/// one client id.
#[derive(Clone, Debug)]
pub(crate) enum Event {
    Log {
        partition: i32,
        log: Snapshot,
    },
    /// The records from this offset on are gone, and their offsets will be used again.
    Lost {
        partition: i32,
        from: i64,
    },
    /// The topic was deleted, with the group's offsets, and created again. Each partition has been `Lost` from 0.
    Recreated,
    /// The scenario committed this offset for the group.
    Committed {
        partition: i32,
        offset: i64,
    },
    BrokerStopped,
    /// Every client is a member of the group, and has its assignment.
    GroupStable,
    /// The scenario changed something, which gives the client a reason to ask again.
    Stepped,
    Started {
        client: usize,
    },
    Request(Request),
    /// A long poll began to wait at this offset.
    Parked {
        partition: i32,
        offset: i64,
    },
    /// The broker closed a connection, as it does not serve this version of the API.
    RefusedVersion {
        api: &'static str,
        version: i16,
    },
    Printed {
        client: usize,
        line: Line,
    },
}

/// One partition of a finished request, or the request itself if it names none of the scenario's.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Request {
    /// The partitions of one request share this id.
    pub call: u64,
    pub time_ms: i64,
    pub api: &'static str,
    pub partition: Option<i32>,
    /// A fetch asked for this offset, or a commit set it. For other requests it is the one answered.
    pub offset: Option<i64>,
    /// The records that were served or appended end before this offset.
    pub next_offset: Option<i64>,
    pub error: Option<ResponseError>,
    pub bytes: usize,
    /// It is an EndTxn that commits.
    pub commits: bool,
    /// The connection was closed in place of a reply.
    pub is_unanswered: bool,
    /// A rule damaged the records in the reply.
    pub is_corrupted: bool,
}

/// A line of a client's output that means something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Line {
    Record { partition: i64, offset: i64 },
    OutOfRange,
    Acknowledged(i64),
}

/// A partition's log at one moment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Snapshot {
    pub start: i64,
    pub last_stable: i64,
    pub end: i64,
    /// This says what each retained offset holds.
    pub offsets: BTreeMap<i64, Holds>,
    /// These are the records, in order and without markers.
    pub records: Vec<StoredRecord>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holds {
    /// A `read_committed` consumer is given this record.
    Readable,
    /// The record is at or past the last stable offset.
    Unstable,
    Aborted,
    Marker,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct StoredRecord {
    pub offset: i64,
    pub batch_base: i64,
    /// This is `None` unless the value is a number.
    pub value: Option<i64>,
    pub is_idempotent: bool,
}

impl Event {
    /// Returns the client, partition and offset of a record that a consumer printed.
    pub fn delivery(&self) -> Option<(usize, i32, i64)> {
        let Self::Printed { client, line: Line::Record { partition, offset } } = *self else { return None };
        Some((client, partition.try_into().ok()?, offset))
    }
}

impl Request {
    pub fn succeeded(&self) -> bool {
        self.error.is_none() && !self.is_unanswered
    }

    /// Returns the partition and offset, if this is a request to `api` that succeeded.
    pub fn answered(&self, api: &str) -> Option<(i32, i64)> {
        if self.api == api && self.succeeded() { self.partition.zip(self.offset) } else { None }
    }

    /// Returns the partition and offset of a fetch that was out of range.
    pub fn out_of_range(&self) -> Option<(i32, i64)> {
        let is_out_of_range = self.api == "Fetch" && self.error == Some(ResponseError::OffsetOutOfRange);
        if is_out_of_range { self.partition.zip(self.offset) } else { None }
    }

    /// Says whether a member may have lost its assignment, and with it its position.
    pub fn is_rejoin(&self) -> bool {
        self.api == "JoinGroup" || (self.api == "ConsumerGroupHeartbeat" && !self.succeeded())
    }
}

impl Line {
    /// Returns `None` for anything else: libraries log to standard output too.
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_whitespace();
        match (words.next()?, words.next(), words.next()) {
            ("ERROR", Some(word), _) if word.starts_with("offset_out_of_range") => Some(Self::OutOfRange),
            (value, None, _) => value.parse().ok().map(Self::Acknowledged),
            (partition, Some(offset), None) => {
                Some(Self::Record { partition: partition.parse().ok()?, offset: offset.parse().ok()? })
            }
            _ => None,
        }
    }
}
