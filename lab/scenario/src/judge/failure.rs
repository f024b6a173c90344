//! What the judge may find.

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
    WrongCommit,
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

impl Flaw {
    /// A reason begins with these words.
    pub fn label(self) -> &'static str {
        match self {
            Self::Skipped => "skipped",
            Self::Repeated => "repeated",
            Self::OutOfOrder => "out of order",
            Self::Aborted => "aborted",
            Self::Deleted => "deleted",
            Self::Invented => "invented",
            Self::WrongReset => "wrong reset",
            Self::WrongCommit => "wrong commit",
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
