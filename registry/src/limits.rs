//! How much a request may bring, and how much a registry takes in. A replay is not limited: it holds what the log does.

use crate::error::{Code, Result};

/// A request's `metadata`, its `ruleSet`, and its `references`, each.
pub(crate) const CONTRACT_BYTES: usize = 512 << 10;
/// The body that changes a config.
pub(crate) const CONFIG_BYTES: usize = 256 << 10;

/// One page of a list.
pub(crate) const LIST_BYTES: usize = 30 << 20;

pub(crate) const CONTEXTS: Limit = Limit { max: 1_000, what: "contexts" };
pub(crate) const SUBJECTS: Limit = Limit { max: 100_000, what: "subjects" };
pub(crate) const VERSIONS: Limit = Limit { max: 200_000, what: "versions, soft-deleted ones included" };
pub(crate) const SCHEMA_BYTES: Limit = Limit { max: 128 << 20, what: "bytes of schemas and their subjects' names" };
pub(crate) const SETTING_BYTES: Limit = Limit { max: 32 << 20, what: "bytes of configs and modes" };

pub(crate) struct Limit {
    max: usize,
    what: &'static str,
}

impl Limit {
    /// Refuses a write after which the registry would hold `amount`.
    pub fn check(&self, amount: usize) -> Result<()> {
        if amount <= self.max {
            return Ok(());
        }
        let Self { max, what } = self;
        Err(Code::NotPermitted.because(format!("The registry holds at most {max} {what}; delete some permanently")))
    }
}
