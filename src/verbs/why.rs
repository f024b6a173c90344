//! What a test asks at its end: whether its rules fired, and why it may be hanging.

use std::fmt;

use crate::{Broker, Error};

/// Why a test may be hanging. It prints as a report: the findings, the groups with their lag, the rules and the
/// latest requests.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Why {
    /// Causes first, then notes.
    pub findings: Vec<Finding>,
    report: String,
}

/// One of the things that [`Broker::why`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Such as `reset_to_latest`. The manual of the admin API lists them.
    pub kind: String,
    /// Whole sentences.
    pub text: String,
    /// Whether it is a risky habit of a client, and not a cause of a hang.
    pub note: bool,
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.report)
    }
}

impl Broker {
    /// Why a test may be hanging. A broker that is dropped by a panic prints this by itself.
    pub fn why(&self) -> Result<Why, Error> {
        let why = self.call(|lab| async move { lab.why().await })?;
        let findings = why.findings.into_iter().map(|found| Finding {
            kind: found.kind.into(),
            text: found.text,
            note: found.note,
        });
        Ok(Why { findings: findings.collect(), report: why.report })
    }

    /// Checks that the test proved what it was written to prove.
    ///
    /// # Panics
    ///
    /// If a rule that was set since the last reset has met no request, or the broker is stopped.
    #[track_caller]
    pub fn assert_faults_fired(&self) {
        let idle = self.lab().expect("the broker runs").faults().never_fired();
        let lines: Vec<_> =
            idle.iter().map(|idle| format!("rule {} never fired: {}", idle.id, idle.rule.to_json())).collect();
        assert!(lines.is_empty(), "{}", lines.join("\n"));
    }
}
