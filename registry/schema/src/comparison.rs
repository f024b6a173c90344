//! Bookkeeping for comparing two recursive type graphs: each pair of types is judged once, and cycles end.
//!
//! A pair met again while it is being judged is assumed compatible. Assumptions only ever help, so a failure is
//! final; a success is forgotten when an assumption that it may rest on fails.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use crate::SchemaError;
use crate::error::{brief, clip};
use crate::limits::{self, Budget};

/// `None` when a pair is compatible.
pub(crate) type Verdict = Option<Failure>;

/// The findings of one incompatible pair.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Failure(usize);

/// What is wrong with the pair being judged. Paths are relative to it.
#[derive(Default)]
pub(crate) struct Findings(Vec<(String, Finding)>);

enum Finding {
    Here { code: &'static str, explanation: String },
    Inside(Failure),
}

impl Findings {
    pub(crate) fn add(&mut self, path: &[&str], code: &'static str, explanation: impl Into<String>) {
        self.push(path, Finding::Here { code, explanation: explanation.into() });
    }

    /// Adopts the findings of the inner pair at `path`, if it has any.
    pub(crate) fn nest(&mut self, path: &[&str], verdict: Verdict) {
        if let Some(failure) = verdict {
            self.push(path, Finding::Inside(failure));
        }
    }

    fn push(&mut self, path: &[&str], finding: Finding) {
        if self.0.len() < limits::INCOMPATIBILITIES {
            self.0.push((path.iter().map(|step| format!("/{}", brief(step).escape_debug())).collect(), finding));
        }
    }
}

enum State {
    Open { assumed: bool },
    Judged(Verdict),
}

pub(crate) struct Comparison<Pair> {
    pub(crate) budget: Budget,
    states: HashMap<Pair, State>,
    /// The compatible pairs, in the order judged.
    successes: Vec<Pair>,
    /// For each open pair, outermost first, how many successes came before it.
    open: Vec<usize>,
    failures: Vec<Findings>,
}

impl<Pair: Copy + Eq + Hash> Comparison<Pair> {
    pub(crate) fn new() -> Self {
        let budget = Budget::default();
        Self { budget, states: HashMap::new(), successes: Vec::new(), open: Vec::new(), failures: Vec::new() }
    }

    /// The verdict on `pair` if one is known or assumed. If not, the caller must judge it and call [`Self::close`].
    pub(crate) fn open(&mut self, pair: Pair) -> Result<Option<Verdict>, SchemaError> {
        self.budget.spend_on_pair()?;
        match self.states.get_mut(&pair) {
            Some(State::Judged(verdict)) => Ok(Some(*verdict)),
            Some(State::Open { assumed }) => {
                *assumed = true;
                Ok(Some(None))
            }
            None => {
                self.open.push(self.successes.len());
                limits::COMPARISON_DEPTH.check(self.open.len())?;
                self.states.insert(pair, State::Open { assumed: false });
                Ok(None)
            }
        }
    }

    pub(crate) fn close(&mut self, pair: Pair, findings: Findings) -> Verdict {
        let earlier_successes = self.open.pop().unwrap_or_default();
        if findings.0.is_empty() {
            self.successes.push(pair);
            self.states.insert(pair, State::Judged(None));
            return None;
        }
        let failure = Failure(self.failures.len());
        self.failures.push(findings);
        if let Some(State::Open { assumed: true }) = self.states.insert(pair, State::Judged(Some(failure))) {
            for doubtful in self.successes.drain(earlier_successes..) {
                self.states.remove(&doubtful);
            }
        }
        Some(failure)
    }

    /// One message for each finding, at the first place where it is met. Paths begin with `root`.
    pub(crate) fn messages(&self, root: &str, verdict: Verdict) -> Vec<String> {
        let mut messages = Vec::new();
        let mut seen = HashSet::new();
        let mut path = String::new();
        let mut stack: Vec<_> = verdict.iter().map(|failure| (0, self.failures[failure.0].0.iter())).collect();
        while messages.len() < limits::INCOMPATIBILITIES
            && let Some((path_len, findings)) = stack.last_mut()
        {
            let Some((step, finding)) = findings.next() else {
                stack.pop();
                continue;
            };
            path.truncate(*path_len);
            path.push_str(step);
            match finding {
                Finding::Here { code, explanation } => {
                    let place = if path.is_empty() { "/".to_owned() } else { clip(&path, limits::MESSAGE_BYTES) };
                    messages.push(format!("{code} at {root}{place}: {explanation}"));
                }
                // A leaf such as int-against-string is shared by unrelated fields, and each deserves its message.
                Finding::Inside(failure) if self.is_leaf(*failure) || seen.insert(*failure) => {
                    stack.push((path.len(), self.failures[failure.0].0.iter()));
                }
                Finding::Inside(_) => {}
            }
        }
        messages
    }

    fn is_leaf(&self, failure: Failure) -> bool {
        self.failures[failure.0].0.iter().all(|(_, finding)| matches!(finding, Finding::Here { .. }))
    }
}
