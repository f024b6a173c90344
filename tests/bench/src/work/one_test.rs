//! What a tester pays for: one test from start to stop, and the memory of many brokers that wait for theirs.

use std::net::SocketAddr;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use super::Bench;
use super::start::start_and_produce;
use crate::contender::{Contender, LOWMARK, keep_trying};
use crate::link::{Link, Prepared, batch};

const TOPICS: [&str; 3] = ["orders", "payments", "shipments"];
const PARTITIONS: i32 = 3;
/// A test takes milliseconds and varies, so it is run this many times a round.
const TESTS_PER_ROUND: usize = 40;
const IDLE_BROKERS: usize = 50;

/// Makes three topics of three partitions, produces to each, runs a transaction, fetches, and commits an offset.
/// `name` is its group and transactional id, and begins the names of its topics.
pub(super) fn run_test(address: SocketAddr, name: &str) -> Result<()> {
    let mut link = keep_trying(|| Link::connect(address))?;
    let topics = TOPICS.map(|topic| format!("{name}.{topic}"));
    for topic in &topics {
        link.create_topic(topic, PARTITIONS, &[])?;
        for partition in 0..PARTITIONS {
            link.produce(&Prepared::new(topic, partition, batch(10, 100, None))?, 1, 1)?;
        }
    }
    let mut producer = link.init_producer(name)?;
    link.transact(&mut producer, &topics[0])?;
    ensure!(!link.fetch(&topics[0], 0, 1 << 20)?.is_empty(), "the fetch gave nothing");
    link.commit_offset(name, &topics[0], 10)
}

fn elapsed_ms(began: Instant) -> f64 {
    began.elapsed().as_secs_f64() * 1e3
}

fn contenders(bench: &Bench) -> Vec<Contender> {
    [&bench.throwaway].into_iter().chain(&bench.memory_peers).cloned().collect()
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let contenders = contenders(bench);
    let shared = bench.throwaway.start()?;
    let admin = shared.admin()?;
    bench.repeat_in_slices(TESTS_PER_ROUND, |report| {
        for contender in report.in_turn(&contenders) {
            let mut running = contender.start()?;
            run_test(running.address, "shop")?;
            running.stop()?;
            report.add("one test as a process, ms", &contender.name, elapsed_ms(running.started));
        }

        let began = Instant::now();
        run_test(shared.address, "shop")?;
        admin.post("/v1/reset", json!({}))?;
        report.add("one test and a reset of a running broker, ms", LOWMARK, elapsed_ms(began));

        let began = Instant::now();
        let embedded = lowmark::Broker::start()?;
        run_test(embedded.kafka_addr(), "shop")?;
        embedded.stop()?;
        report.add("one test in process, from Rust, ms", LOWMARK, elapsed_ms(began));
        Ok(())
    })
}

pub fn many_idle(bench: &mut Bench) -> Result<()> {
    let contenders = contenders(bench);
    bench.repeat(|report, _| {
        for contender in report.in_turn(&contenders) {
            let mut brokers: Vec<_> = (0..IDLE_BROKERS).map(|_| start_and_produce(contender)).collect::<Result<_>>()?;
            for broker in &brokers {
                report.add("memory of each of 50 idle brokers, MiB PSS", &contender.name, broker.proportional_mib()?);
            }
            brokers.iter_mut().try_for_each(|broker| broker.stop())?;
        }
        Ok(())
    })
}
