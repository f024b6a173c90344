//! Costs that must stay flat as a broker fills with tests, segments and rules.

use anyhow::{Result, ensure};
use bytes::Bytes;
use lowmark_records::{BatchBuilder, Codec};
use serde_json::json;

use super::one_test::run_test;
use super::{Bench, LARGE, SMALL};
use crate::contender::Running;
use crate::link::{Prepared, batch, now_ms};

const SLICES: usize = 4;
const FIRST_TESTS: usize = 50;
const TESTS: usize = 10;
const REQUESTS: usize = 1000;
const SEGMENT_MS: i64 = 60_000;

/// Starts two brokers with default flags, and has `fill` bring each to its size.
fn filled(bench: &Bench, sizes: [usize; 2], fill: impl Fn(&Running, usize) -> Result<()>) -> Result<Vec<Running>> {
    let mut brokers = Vec::new();
    for (name, size) in [SMALL, LARGE].into_iter().zip(sizes) {
        let broker = bench.throwaway.clone().named(name).start()?;
        fill(&broker, size)?;
        brokers.push(broker);
    }
    // Writing back thousands of files would slow whichever broker was measured first.
    rustix::fs::sync();
    Ok(brokers)
}

fn suite_without_resets(bench: &mut Bench) -> Result<()> {
    let brokers = filled(bench, [500, 5000], |broker, tests| {
        (0..tests).try_for_each(|number| run_test(broker.address, &format!("earlier{number}")))
    })?;
    let mut number = 0;
    bench.repeat_in_slices(SLICES, |report| {
        for broker in report.in_turn(&brokers) {
            let cpu = broker.cpu_micros_each(TESTS, || {
                number += 1;
                run_test(broker.address, &format!("test{number}"))
            })?;
            report.add("a test in a suite that never resets, after 500 and 5,000, CPU µs", &broker.name, cpu);
        }
        Ok(())
    })
}

/// These tests are few enough to leave the broker's data in memory.
fn first_tests(bench: &mut Bench) -> Result<()> {
    let contender = bench.throwaway.clone();
    bench.repeat(|report, _| {
        let broker = contender.start()?;
        let test = || run_test(broker.address, &format!("test{}", fastrand::u64(..)));
        test()?;
        let cpu = broker.cpu_micros_each(FIRST_TESTS, test)?;
        report.add("one of the first 50 tests of such a suite, in memory, CPU µs", SMALL, cpu);
        Ok(())
    })
}

fn produce_to_each(bench: &mut Bench, measure: &str, brokers: &[Running], request: &Prepared) -> Result<()> {
    bench.repeat_in_slices(SLICES, |report| {
        for broker in report.in_turn(brokers) {
            let mut link = broker.connect()?;
            report.add(measure, &broker.name, broker.cpu_micros_each(REQUESTS, || link.produce(request, 1, 1))?);
        }
        Ok(())
    })
}

fn keyed_record_at(time_ms: i64) -> Bytes {
    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(time_ms, Some(&time_ms.to_be_bytes()), Some(&[0; 100]), &[]);
    builder.finish()
}

fn compacted_appends(bench: &mut Bench) -> Result<()> {
    let last_ms = now_ms();
    let brokers = filled(bench, [10, 10_000], |broker, segments| {
        // The lag keeps the cleaner from merging the segments.
        let lag = ("min.compaction.lag.ms", "86400000000");
        let mut link = broker.connect()?;
        link.create_topic("table", 1, &[("cleanup.policy", "compact"), ("segment.ms", &SEGMENT_MS.to_string()), lag])?;
        for age in (0..segments as i64).rev() {
            link.produce(&Prepared::new("table", 0, keyed_record_at(last_ms - age * 2 * SEGMENT_MS))?, 1, 1)?;
        }
        let partition = broker.admin()?.get("/v1/topics/table/partitions/0")?;
        ensure!(partition["segments"].as_array().map(Vec::len) == Some(segments), "there are not {segments} segments");
        Ok(())
    })?;
    let request = Prepared::new("table", 0, keyed_record_at(last_ms))?;
    produce_to_each(bench, "an append to a compacted topic of 10 and 10,000 segments, CPU µs", &brokers, &request)
}

fn rules_for_other_topics(bench: &mut Bench) -> Result<()> {
    let brokers = filled(bench, [100, 1000], |broker, rules| {
        let admin = broker.admin()?;
        for number in 0..rules {
            let topic = match number % 4 {
                0 => format!("other-{number}"),
                1 => format!("other-{number}-*"),
                2 => format!("*-other-{number}"),
                _ => format!("*{number}*"),
            };
            admin.post("/v1/faults", json!({"api": "Produce", "topic": topic, "action": "disconnect"}))?;
        }
        broker.connect()?.create_topic("orders", 1, &[])
    })?;
    let request = Prepared::new("orders", 0, batch(1, 100, None))?;
    produce_to_each(bench, "a produce beside 100 and 1,000 rules for other topics, CPU µs", &brokers, &request)
}

pub fn run(bench: &mut Bench) -> Result<()> {
    suite_without_resets(bench)?;
    first_tests(bench)?;
    compacted_appends(bench)?;
    rules_for_other_topics(bench)
}
