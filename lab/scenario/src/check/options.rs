//! What the user asks of a check.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use lowmark_lab::{Lab, LabError};

use super::InputTopic;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    AtLeastOnce,
    ExactlyOnce,
}

/// The fresh broker of one run.
pub struct TrialBroker {
    pub lab: Lab,
    /// One address, since many services do not split a list.
    pub bootstrap: String,
    pub registry_url: String,
    /// Dropping it stops the broker.
    pub guard: Box<dyn Send + Sync>,
}

/// Starts at least the given number of brokers.
type Launch = Box<dyn Fn(usize) -> Result<TrialBroker, String> + Send + Sync>;

pub struct Options {
    /// The service and its arguments.
    pub command: Vec<OsString>,
    /// The folder in which the service and the shell commands start.
    pub directory: PathBuf,
    /// The words that make a program call [`super::keep`] on the words after them.
    pub keeper: Vec<OsString>,
    pub inputs: Vec<InputTopic>,
    /// If there are none, the clean run shows them.
    pub outputs: Vec<String>,
    pub dead_letters: Vec<String>,
    /// A shell command that prints a line for each effect.
    pub effects: Option<String>,
    /// A shell command that empties what the service keeps outside its scratch folder.
    pub before_trial: Option<String>,
    /// Each of these variables gets a free port.
    pub port_variables: Vec<String>,
    pub promise: Promise,
    /// How long the service may make no progress, on a machine that is not busy.
    pub patience: Duration,
    /// The runs that go on at once.
    pub jobs: usize,
    pub launch: Launch,
}

/// The check, or one trial of it, could not be made. The text names the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CheckError(pub String);

impl From<LabError> for CheckError {
    fn from(error: LabError) -> Self {
        Self(error.to_string())
    }
}

impl From<std::io::Error> for CheckError {
    fn from(error: std::io::Error) -> Self {
        Self(error.to_string())
    }
}
