//! What the judge is told, and what it may find.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use lowmark_records::Producer;

/// Events come in an order in which they could have happened, except that output may lag: a line comes after the log
/// and the requests that led to it, and maybe after later ones too.
#[derive(Clone, Debug)]
pub(crate) enum Event {
    Log {
        partition: i32,
        log: Snapshot,
    },
    /// An unclean election dropped the records from this offset on.
    Lost {
        partition: i32,
        from: i64,
    },
    /// The scenario committed this offset for the group.
    Committed {
        partition: i32,
        offset: i64,
    },
    BrokerStopped,
    /// The scenario changed something, which gives the client a reason to ask again.
    Stepped,
    Started,
    Request(Request),
    /// A long poll is waiting at this offset.
    Parked {
        partition: i32,
        offset: i64,
    },
    Printed(Line),
}

/// One partition of a finished request, or the request itself if it names none.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Request {
    pub time_ms: i64,
    pub api: &'static str,
    pub partition: Option<i32>,
    /// Asked for by a fetch; otherwise answered.
    pub offset: Option<i64>,
    pub error: Option<ResponseError>,
    pub bytes: usize,
    /// A rule closed the connection in place of a reply.
    pub unanswered: bool,
}

/// A line of the client's output that means something.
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
    /// What each retained offset holds.
    pub offsets: BTreeMap<i64, Holds>,
    pub batches: Vec<StoredBatch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holds {
    /// A record that a `read_committed` consumer is given.
    Readable,
    /// A record at or past the last stable offset.
    Unstable,
    Aborted,
    Marker,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct StoredBatch {
    pub base: i64,
    pub last: i64,
    pub bytes: usize,
    pub producer: Option<Producer>,
    /// Each record's offset, and its value if that is a number.
    pub values: Vec<(i64, Option<i64>)>,
}

/// How a client failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Skipped,
    Repeated,
    OutOfOrder,
    Aborted,
    Deleted,
    Invented,
    WrongReset,
    Unacknowledged,
    Stalled,
    HotLoop,
    Exited,
    Flooded,
    NeverFired,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub flaw: Flaw,
    pub detail: String,
}

impl Request {
    pub fn succeeded(&self) -> bool {
        self.error.is_none() && !self.unanswered
    }
}

impl Line {
    /// `None` for anything else: libraries log to standard output too.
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

impl Flaw {
    /// The words with which a reason begins.
    pub fn label(self) -> &'static str {
        match self {
            Self::Skipped => "skipped",
            Self::Repeated => "repeated",
            Self::OutOfOrder => "out of order",
            Self::Aborted => "aborted",
            Self::Deleted => "deleted",
            Self::Invented => "invented",
            Self::WrongReset => "wrong reset",
            Self::Unacknowledged => "unacknowledged",
            Self::Stalled => "stalled",
            Self::HotLoop => "hot retry loop",
            Self::Exited => "exited",
            Self::Flooded => "flooded",
            Self::NeverFired => "fault never fired",
        }
    }

    pub(crate) fn because(self, detail: impl Into<String>) -> Failure {
        Failure { flaw: self, detail: detail.into() }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.flaw.label(), self.detail)
    }
}
