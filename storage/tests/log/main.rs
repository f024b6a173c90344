//! The log, through its public API.

mod compaction;
mod crash;
mod model;
mod producers;
mod reads;
mod recovery;
mod retention;
mod support;
