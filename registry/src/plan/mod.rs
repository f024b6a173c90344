//! The rules of the API. Each function looks at the state and yields a reply and the records that would make it true.

pub(crate) mod candidate;
pub(crate) mod compatibility;
pub(crate) mod delete;
pub(crate) mod register;
pub(crate) mod settings;

use crate::context;
use crate::error::{Code, RegistryError, Result};
use crate::model::Mode;
use crate::record::Draft;
use crate::state::State;

/// The longest subject name.
const MAX_SUBJECT_BYTES: usize = 4096;

pub(crate) struct Plan<T> {
    pub drafts: Vec<Draft>,
    /// The context and the id that the records use. The id must be under the floor before they are written.
    pub id: Option<(String, i32)>,
    pub reply: T,
}

impl<T> Plan<T> {
    pub fn new(drafts: Vec<Draft>, reply: T) -> Self {
        Self { drafts, id: None, reply }
    }
}

fn require_valid_subject(subject: &str) -> Result<()> {
    match context::split(subject) {
        (_, "") => Err(invalid_subject(subject, "it is empty")),
        (context::GLOBAL, _) => Err(invalid_subject(subject, "the global context holds only settings")),
        _ => require_valid_scope(subject),
    }
}

/// Checks the name of a subject or of a context.
fn require_valid_scope(name: &str) -> Result<()> {
    let (context, subject) = context::split(name);
    if name.len() > MAX_SUBJECT_BYTES {
        Err(invalid_subject(name, &format!("it is longer than {MAX_SUBJECT_BYTES} bytes")))
    } else if name.contains(char::is_control) {
        Err(invalid_subject(name, "it holds a control character"))
    } else if context == context::WILDCARD || matches!(subject, "__GLOBAL" | "__EMPTY") {
        Err(invalid_subject(name, "the name is reserved"))
    } else {
        Ok(())
    }
}

fn invalid_subject(name: &str, problem: &str) -> RegistryError {
    Code::InvalidSubject.because(format!("The subject {:?} is not valid: {problem}", format!("{name:.100}")))
}

fn require_writable(state: &State, subject: Option<&str>) -> Result<()> {
    match state.mode(subject) {
        Mode::ReadWrite | Mode::Import => Ok(()),
        Mode::ReadOnly | Mode::ReadOnlyOverride => Err(Code::NotPermitted.because(match subject {
            Some(subject) => format!("Subject {subject} is in read-only mode"),
            None => "The registry is in read-only mode".into(),
        })),
    }
}
