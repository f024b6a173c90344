//! The speed targets, judged on one run.

use std::fmt::Write;

use crate::contender::{BARE, BASELINE, LOWMARK, MOCK};
use crate::report::{Estimate, Report, figure};
use crate::work::{LARGE, SMALL};

/// What the subject is divided by.
#[derive(Clone, Copy)]
enum Against {
    Nothing,
    Column(&'static str),
    /// The same column of the measure that begins so.
    Measure(&'static str),
    LowestPeer,
    /// The highest of the peers that keep their data.
    HighestPeer,
}

#[derive(Clone, Copy)]
enum Bound {
    AtMost(f64),
    AtLeast(f64),
    /// Not shown to be below 1×. It is for lowmark against itself, where a tie is the best result, and falls below
    /// 1× in every other run.
    NoLower,
}

use Against::{Column, HighestPeer, LowestPeer, Measure, Nothing};
use Bound::{AtLeast, AtMost, NoLower};

struct Target {
    workload: &'static str,
    /// How the measures that it applies to begin.
    measure: &'static str,
    subject: &'static str,
    against: Against,
    bound: Bound,
}

const fn target(
    workload: &'static str,
    measure: &'static str,
    subject: &'static str,
    against: Against,
    bound: Bound,
) -> Target {
    Target { workload, measure, subject, against, bound }
}

const WIDE: &str = "5,000 partitions, 1,000 connections";
const TARGETS: &[Target] = &[
    target("test", "one test as a process", LOWMARK, Column("kfake in memory"), AtMost(0.6)),
    target("many", "memory of each", LOWMARK, Column("kfake in memory"), AtMost(0.5)),
    target("start", "exec to first", LOWMARK, LowestPeer, AtMost(0.5)),
    target("idle", "idle wake-ups", LOWMARK, Nothing, AtMost(0.0)),
    target("large", "large produce, CPU", LOWMARK, Column(BARE), AtMost(1.3)),
    target("large", "large fetch, CPU", LOWMARK, Column(BARE), AtMost(1.3)),
    target("large", "large produce, CPU", LOWMARK, Column(BASELINE), AtMost(1.0)),
    target("large", "large fetch, CPU", LOWMARK, Column(BASELINE), AtMost(1.0)),
    target("client", "librdkafka throughput", LOWMARK, HighestPeer, AtLeast(1.0)),
    target("single", "one record at a time, CPU", LOWMARK, Column("kfake"), AtMost(0.5)),
    target("single", "one record at a time, CPU", LOWMARK, Column(BASELINE), AtMost(1.0)),
    target("single", "one record fetched, CPU", LOWMARK, Column(BASELINE), AtMost(1.0)),
    target("single", "one record at a time, median", LOWMARK, LowestPeer, AtMost(1.0)),
    target("single", "one record at a time, p99", LOWMARK, LowestPeer, AtMost(1.0)),
    target("commit", "fsync=always, requests", "64 in flight", Column("1 in flight"), AtLeast(10.0)),
    target("rpc", "1 KiB records read, MiB/s", "gRPC Consume", Column("Kafka fetch"), AtLeast(0.7)),
    target("scale", "log size,", "5 GiB", Column("0.5 GiB"), AtMost(1.5)),
    target("wide", "wide, memory", WIDE, Nothing, AtMost(200.0)),
    target("wide", "wide, one busy partition", WIDE, Column("alone"), NoLower),
    target("noise", "p99 beside a cold read", "during", Measure("p99 beside another broker's cold read"), AtMost(1.2)),
    target("noise", "p99 beside a compaction", "during", Column("quiet"), AtMost(2.0)),
    target("noise", "p99 beside a sync", "during", Column("quiet"), AtMost(2.0)),
    target("features", "features, a produce", "on", Column("off"), AtMost(1.1)),
    target("features", "features, a fetch", "on", Column("off"), AtMost(1.1)),
    target("features", "features, a transaction", "on", Column("off"), AtMost(1.1)),
    target("growth", "a test in a suite that never resets", LARGE, Column(SMALL), AtMost(2.0)),
    target("growth", "an append to a compacted topic", LARGE, Column(SMALL), AtMost(2.0)),
    target("growth", "a produce beside", LARGE, Column(SMALL), AtMost(2.0)),
    target("groups", "a KIP-848 join", LARGE, Column(SMALL), AtMost(2.0)),
    target("groups", "a classic rebalance", LARGE, Column(SMALL), AtMost(2.0)),
    target("groups", "memory of 10,000 groups", "after a coordinator move", Column("before"), AtMost(1.2)),
    target("check", "lowmark check of a Python service", LOWMARK, Nothing, AtMost(30.0)),
    target("check", "lowmark check of a Spring service", LOWMARK, Nothing, AtMost(180.0)),
    target("spring", "a Spring Boot suite", LOWMARK, Column("@EmbeddedKafka"), AtMost(1.0)),
];

impl Target {
    /// Returns the subject's result, and the name of what it is a multiple of.
    fn result<'a>(&self, report: &'a Report, measure: &str) -> Option<(Estimate, &'a str)> {
        let medians = report.medians(measure);
        let peers = medians.iter().filter(|(name, _)| ![LOWMARK, BASELINE, BARE].contains(name));
        let name = match self.against {
            Nothing => {
                let (_, median) = medians.iter().find(|(name, _)| *name == self.subject)?;
                return Some((Estimate::bare(*median), ""));
            }
            Measure(start) => {
                let other = report.measures().find(|other| other.starts_with(start))?;
                return Some((report.ratio((measure, self.subject), (other, self.subject))?, start));
            }
            Column(name) => name,
            LowestPeer => peers.min_by(|a, b| a.1.total_cmp(&b.1))?.0,
            HighestPeer => peers.filter(|(name, _)| *name != MOCK).max_by(|a, b| a.1.total_cmp(&b.1))?.0,
        };
        Some((report.ratio((measure, self.subject), (measure, name))?, name))
    }
}

impl Bound {
    fn allows(self, result: &Estimate) -> bool {
        match self {
            AtMost(limit) => result.value <= limit,
            AtLeast(limit) => result.value >= limit,
            NoLower => result.interval.as_ref().map_or(result.value, |interval| *interval.end()) >= 1.0,
        }
    }

    fn describe(self, times: &str) -> String {
        match self {
            AtMost(limit) => format!("≤ {limit}{times}"),
            AtLeast(limit) => format!("≥ {limit}{times}"),
            NoLower => "the interval reaches 1×".into(),
        }
    }
}

/// Judges every target of the workloads that ran. Returns a Markdown table, and whether all were met. A target whose
/// measure or peer is missing is not met.
pub fn judge(report: &Report, workloads: &[&str]) -> (String, bool) {
    let mut table = String::from("| measure | result | 95% interval | target | |\n|---|---|---|---|---|\n");
    let mut all_met = true;
    for target in TARGETS.iter().filter(|target| workloads.contains(&target.workload)) {
        let mut measures: Vec<&str> = report.measures().filter(|measure| measure.starts_with(target.measure)).collect();
        if measures.is_empty() {
            measures.push(target.measure);
        }
        let times = if matches!(target.against, Nothing) { "" } else { "×" };
        let bound = target.bound.describe(times);
        for measure in measures {
            let Some((result, name)) = target.result(report, measure) else {
                all_met = false;
                let _ = writeln!(table, "| {measure} | no figure, or no peer | | {bound} | **not judged** |");
                continue;
            };
            let is_met = target.bound.allows(&result);
            all_met &= is_met;
            let verdict = if is_met { "met" } else { "**missed**" };
            let shown = format!("{}{times} {name}", figure(result.value));
            let ends = result.interval.map(|ends| format!("{}–{}", figure(*ends.start()), figure(*ends.end())));
            let _ = writeln!(
                table,
                "| {measure} | {} | {} | {bound} | {verdict} |",
                shown.trim_end(),
                ends.unwrap_or_default()
            );
        }
    }
    (table, all_met)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(samples: &[(&str, f64)]) -> bool {
        let mut report = Report::default();
        report.round = 1;
        for (column, value) in samples {
            report.add("one test as a process, ms", column, *value);
        }
        judge(&report, &["test"]).1
    }

    #[test]
    fn a_target_is_met_only_by_a_figure_within_its_bound() {
        assert!(verdict(&[("kfake in memory", 10.0), (LOWMARK, 6.0)]));
        assert!(!verdict(&[(LOWMARK, 7.0), ("kfake in memory", 10.0)]));
        assert!(!verdict(&[(LOWMARK, 1.0), ("another peer", 10.0)]));
        assert!(!verdict(&[]));
    }

    #[test]
    fn samples_are_compared_turn_by_turn() {
        // The machine slows down between the two samples of the second turn.
        let turns = [(5.0, 10.0), (10.0, 10.0), (10.0, 20.0)];
        let samples = turns.map(|(ours, theirs)| [(LOWMARK, ours), ("kfake in memory", theirs)]);
        assert!(verdict(samples.as_flattened()));
    }

    #[test]
    fn a_tie_counts_as_no_slower_and_a_small_steady_loss_does_not() {
        let is_met = |rate: f64| {
            let mut report = Report::default();
            report.round = 1;
            report.add("wide, memory, MiB", WIDE, 40.0);
            for noise in -50..50 {
                report.add("wide, one busy partition", WIDE, rate + f64::from(noise));
                report.add("wide, one busy partition", "alone", 1000.0);
            }
            judge(&report, &["wide"]).1
        };
        assert!(is_met(995.0));
        assert!(!is_met(985.0));
    }

    #[test]
    fn every_target_belongs_to_a_workload() {
        assert!(TARGETS.iter().all(|target| crate::work::WORKLOADS.iter().any(|(name, _)| *name == target.workload)));
    }
}
