//! The rules of the API. Each function looks at the state and yields a reply and the records that would make it true.

pub(crate) mod compatibility;
pub(crate) mod delete;
pub(crate) mod register;
pub(crate) mod settings;

use crate::error::{Code, Result};
use crate::model::Mode;
use crate::record::Draft;
use crate::state::State;

/// The longest subject name.
const MAX_SUBJECT_BYTES: usize = 4096;

pub(crate) struct Plan<T> {
    pub drafts: Vec<Draft>,
    /// The id that the records use, which must be under the floor before they are written; else 0.
    pub id: i32,
    pub reply: T,
}

impl<T> Plan<T> {
    pub fn new(drafts: Vec<Draft>, reply: T) -> Self {
        Self { drafts, id: 0, reply }
    }
}

fn require_valid_subject(subject: &str) -> Result<()> {
    let problem = if subject.is_empty() {
        "it is empty".into()
    } else if subject.len() > MAX_SUBJECT_BYTES {
        format!("it is longer than {MAX_SUBJECT_BYTES} bytes")
    } else if subject.contains(char::is_control) {
        "it holds a control character".into()
    } else if matches!(subject, "__GLOBAL" | "__EMPTY") {
        "the name is reserved".into()
    } else {
        return Ok(());
    };
    Err(Code::InvalidSubject.because(format!("The subject {:?} is not valid: {problem}", format!("{subject:.100}"))))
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
