//! The speed targets, judged on the medians of one run.

use std::fmt::Write;

use crate::contender::{BARE, MOCK};
use crate::report::{Report, figure};

/// What the subject's median is divided by.
#[derive(Clone, Copy)]
enum Against {
    Nothing,
    Column(&'static str),
    LowestPeer,
    /// Among the peers that keep their data.
    HighestPeer,
}

#[derive(Clone, Copy)]
enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

use Against::{Column, HighestPeer, LowestPeer, Nothing};
use Bound::{AtLeast, AtMost};

/// How the measures begin, what their first column is compared with, and the bound.
const TARGETS: [(&str, Against, Bound); 17] = [
    ("exec to first", LowestPeer, AtMost(0.5)),
    ("idle memory", Nothing, AtMost(8.0)),
    ("idle wake-ups", Nothing, AtMost(0.0)),
    ("large produce, CPU", Column(BARE), AtMost(1.5)),
    ("large fetch, CPU", Column(BARE), AtMost(1.5)),
    ("librdkafka throughput", HighestPeer, AtLeast(1.0)),
    ("one record at a time, CPU", Column("kfake"), AtMost(0.5)),
    ("one record at a time, median", LowestPeer, AtMost(1.0)),
    ("one record at a time, p99", LowestPeer, AtMost(1.0)),
    ("fsync=always, requests", Column("1 in flight"), AtLeast(10.0)),
    ("1 KiB records read, MiB/s", Column("Kafka fetch"), AtLeast(0.5)),
    ("log size,", Column("0.5 GiB"), AtMost(1.5)),
    ("wide, memory", Nothing, AtMost(200.0)),
    ("wide, one busy partition", Column("alone"), AtLeast(1.0)),
    ("p99 beside a cold read", Column("quiet"), AtMost(2.0)),
    ("p99 beside a compaction", Column("quiet"), AtMost(2.0)),
    ("p99 beside a sync", Column("quiet"), AtMost(2.0)),
];

fn reference<'a>(others: &[(&'a str, f64)], against: Against) -> Option<(&'a str, f64)> {
    let peers = others.iter().copied().filter(|(name, _)| *name != BARE);
    match against {
        Nothing => Some(("", 1.0)),
        Column(wanted) => others.iter().copied().find(|(name, _)| *name == wanted),
        LowestPeer => peers.min_by(|a, b| a.1.total_cmp(&b.1)),
        HighestPeer => peers.filter(|(name, _)| *name != MOCK).max_by(|a, b| a.1.total_cmp(&b.1)),
    }
}

/// Markdown. A target whose peer was not run is left out.
pub fn table(report: &Report) -> String {
    let mut out = String::from("| measure | result | target | |\n|---|---|---|---|\n");
    for measure in report.measures() {
        let Some(&(_, against, bound)) = TARGETS.iter().find(|(start, ..)| measure.starts_with(start)) else {
            continue;
        };
        let medians = report.medians(measure);
        let Some((name, divisor)) = reference(&medians[1..], against) else { continue };
        let (value, times) = (medians[0].1 / divisor, if name.is_empty() { "" } else { "× " });
        let (met, target) = match bound {
            AtMost(limit) => (value <= limit, format!("≤ {limit}")),
            AtLeast(limit) => (value >= limit, format!("≥ {limit}")),
        };
        let verdict = if met { "met" } else { "**missed**" };
        let _ = writeln!(out, "| {measure} | {}{times}{name} | {target}{} | {verdict} |", figure(value), times.trim());
    }
    out
}
