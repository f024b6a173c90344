//! The workloads. Within each, every round visits every contender, so that a slow minute hits them all.

mod features;
mod groups;
mod growth;
mod large;
mod noise;
mod one_test;
mod real_client;
mod rpc;
mod scale;
mod services;
mod small;
mod start;
mod wide;

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::contender::{Contender, Running};
use crate::report::Report;

const MIB: f64 = (1 << 20) as f64;
const GIB: f64 = (1 << 30) as f64;

/// The columns of a cost that is measured at two sizes.
pub const SMALL: &str = "the smaller";
pub const LARGE: &str = "the larger";

type Workload = fn(&mut Bench) -> Result<()>;

pub const WORKLOADS: [(&str, Workload); 17] = [
    ("test", one_test::run),
    ("many", one_test::many_idle),
    ("start", start::first_produce),
    ("idle", start::idle),
    ("large", large::run),
    ("client", real_client::run),
    ("single", small::one_at_a_time),
    ("commit", small::group_commit),
    ("rpc", rpc::run),
    ("scale", scale::run),
    ("wide", wide::run),
    ("noise", noise::run),
    ("features", features::run),
    ("growth", growth::run),
    ("groups", groups::run),
    ("check", services::check),
    ("spring", services::spring_suite),
];

pub struct Bench {
    pub binary: PathBuf,
    pub lowmark: Contender,
    /// The first release, set up as `lowmark` is.
    pub baseline: Contender,
    pub peers: Vec<Contender>,
    /// lowmark with its default flags.
    pub throwaway: Contender,
    pub memory_peers: Vec<Contender>,
    pub mock: Contender,
    pub rounds: u32,
    pub report: Report,
}

impl Bench {
    /// lowmark, the peers that keep their data, and `extra`.
    fn contenders(&self, extra: &[&Contender]) -> Vec<Contender> {
        [&self.lowmark].into_iter().chain(&self.peers).chain(extra.iter().copied()).cloned().collect()
    }

    /// Starts them, and waits until each listens.
    fn start_all(&self, extra: &[&Contender]) -> Result<Vec<Running>> {
        let start = |contender: &Contender| contender.start().and_then(|running| running.connect().map(|_| running));
        self.contenders(extra).iter().map(start).collect()
    }

    /// Runs `round` once to warm up, and then for the record. It is given the round's number.
    fn repeat(&mut self, mut round: impl FnMut(&mut Report, u32) -> Result<()>) -> Result<()> {
        (0..=self.rounds).try_for_each(|number| {
            self.report.round = number;
            round(&mut self.report, number)
        })
    }

    /// As [`Self::repeat`], with `slices` short rounds in place of each. The machine's speed drifts within a second, so
    /// close contenders are told apart only if they take turns often.
    fn repeat_in_slices(&mut self, slices: usize, mut slice: impl FnMut(&mut Report) -> Result<()>) -> Result<()> {
        let warm_up = std::iter::repeat_n(0, slices);
        warm_up.chain(1..=self.rounds * slices as u32).try_for_each(|number| {
            self.report.round = number;
            slice(&mut self.report)
        })
    }
}

/// On a virtual machine the first touch of a page can cost ten times the copy, so this much memory is touched and
/// freed just before a timed write.
fn warm_page_cache(bytes: usize) -> Result<()> {
    let (mut file, block) = (tempfile::tempfile()?, vec![1; 1 << 20]);
    Ok((0..bytes.div_ceil(block.len())).try_for_each(|_| file.write_all(&block))?)
}
