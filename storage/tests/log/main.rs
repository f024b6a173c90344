//! The log, through its public API.

mod compaction;
mod crash;
mod disks;
mod model;
mod producers;
mod reads;
mod recovery;
mod retention;
mod rot;
mod support;
