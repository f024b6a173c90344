//! Client scenarios and their verdicts.
//!
//! - [`Scenario::parse`] reads a scenario file; [`BUILT_IN`] lists the files that ship. Each kind of step has a file
//!   in `steps`.
//! - [`Runner`] plays scenarios against a client program, and feeds all that happens to the judge.
//! - [`Report`] holds the verdict, and [`report`] prints it.
//! - [`Draft`] draws a random scenario, and [`shrink`] simplifies one that fails.
//! - [`check`] judges a service, which prints nothing for us.

mod built_in;
pub mod check;
mod explore;
mod file;
mod judge;
pub mod report;
mod runner;
mod scenario;
mod steps;

pub use built_in::BUILT_IN;
pub use explore::{Draft, shrink};
pub use file::{FileError, MAX_FILE_BYTES};
pub use judge::{Failure, Flaw};
pub use report::{Report, Verdict};
pub use runner::{BrokerSetup, Options, RunError, Runner, Stage};
pub use scenario::{Reset, Role, Scenario};
