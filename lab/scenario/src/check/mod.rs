//! `lowmark check`: a verdict on a service that knows nothing of us.
//!
//! Two clean runs show what each input leads to, and become the oracle. Every trial then feeds the same inputs, in
//! rounds, to a fresh broker: one round before its faults, one with each fault, and the rest after them. The judge
//! holds what the service wrote against the oracle.

mod clean;
mod explore;
mod fair_clock;
mod faults;
mod feed;
mod inputs;
mod judge;
mod keeper;
mod options;
mod oracle;
mod outputs;
mod process;
mod report;
mod results;
mod run;
mod runner;
mod supervisor;
mod timeline;
mod traffic;
mod trial;

pub use explore::Exploration;
pub use inputs::{InputTopic, Samples};
pub use keeper::keep;
pub use options::{CheckError, Options, Promise, TrialBroker};
pub use report::{Finding, Kind, TrialReport, Verdict};
pub use runner::Check;
pub use trial::Trial;
