//! What a tester pays for: one test from start to stop, and the memory of many brokers that wait for theirs.

use std::net::SocketAddr;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::Bench;
use super::start::start_and_produce;
use crate::contender::{Contender, keep_trying, post};
use crate::link::{Link, Prepared, batch};

const TOPICS: [&str; 3] = ["orders", "payments", "shipments"];
const PARTITIONS: i32 = 3;
/// A test takes milliseconds and varies, so it is run this many times a round.
const TESTS_PER_ROUND: usize = 20;
const IDLE_BROKERS: usize = 50;
const MEASURE: &str = "one test, ms";

/// Makes three topics of three partitions, produces to each, runs a transaction, fetches, and commits an offset.
fn run_test(address: SocketAddr) -> Result<()> {
    let mut link = keep_trying(|| Link::connect(address))?;
    for topic in TOPICS {
        link.create_topic(topic, PARTITIONS, &[])?;
        for partition in 0..PARTITIONS {
            link.produce(&Prepared::new(topic, partition, batch(10, 100, None))?, 1, 1)?;
        }
    }
    link.transact(TOPICS[0])?;
    ensure!(!link.fetch(TOPICS[0], 0, 1 << 20)?.is_empty(), "the fetch gave nothing");
    link.commit_offset(TOPICS[0], 10)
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
    let admin = shared.printed_address("\"admin\"")?;
    bench.repeat(|report, _| {
        for _ in 0..TESTS_PER_ROUND {
            for contender in report.in_turn(&contenders) {
                let mut running = contender.start()?;
                run_test(running.address)?;
                running.stop()?;
                report.add(MEASURE, &contender.name, elapsed_ms(running.started));
            }

            let began = Instant::now();
            run_test(shared.address)?;
            post(admin, "/v1/reset")?;
            report.add(MEASURE, "lowmark, by a reset", elapsed_ms(began));

            let began = Instant::now();
            let embedded = lowmark::Broker::start()?;
            run_test(embedded.kafka_addr())?;
            embedded.stop()?;
            report.add(MEASURE, "lowmark, in process", elapsed_ms(began));
        }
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
