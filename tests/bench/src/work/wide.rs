//! 5,000 partitions with data and 1,000 connections, under a limit of 2,048 open files.

use anyhow::Result;

use super::Bench;
use crate::contender::Running;
use crate::link::{Link, Prepared, batch};
use crate::report::quantile;

const TOPIC: &str = "wide";
const PARTITIONS: usize = 5000;
const CONNECTIONS: usize = 1000;
const REQUESTS: usize = 5000;
const SLICES: usize = 4;
const TURNS: usize = 5;

/// Returns the connections, which the caller keeps open.
fn widen(broker: &Running) -> Result<Vec<Link>> {
    let mut links: Vec<_> = (0..CONNECTIONS).map(|_| broker.connect()).collect::<Result<_>>()?;
    links[0].create_topic(TOPIC, PARTITIONS as i32, &[])?;
    for partition in 0..PARTITIONS {
        let request = Prepared::new(TOPIC, partition as i32, batch(16, 1024, None))?;
        links[partition % CONNECTIONS].produce(&request, 1, 1)?;
    }
    Ok(links)
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let contender = bench.lowmark.clone().with_file_limit(2048);
    let request = Prepared::new(TOPIC, 0, batch(1, 1024, None))?;
    // One process can be a few percent quicker than its twin for as long as it lives, so each sample has a new pair.
    bench.repeat_in_slices(SLICES, |report| {
        let wide = contender.clone().named("5,000 partitions, 1,000 connections").start()?;
        let alone = contender.clone().named("alone").start()?;
        let _links = widen(&wide)?;
        alone.connect()?.create_topic(TOPIC, 1, &[])?;
        rustix::fs::sync();
        let (brokers, mut times) = ([wide, alone], [Vec::new(), Vec::new()]);
        for &index in report.in_turn(&[0, 1]).repeat(TURNS) {
            let mut link = brokers[index].connect()?;
            times[index].push(brokers[index].time(|| link.produce(&request, REQUESTS, 5))?);
        }
        for (broker, times) in brokers.iter().zip(times) {
            let (seconds, cpu): (Vec<_>, Vec<_>) = times.into_iter().unzip();
            let rate = REQUESTS as f64 / quantile(&seconds, 0.5);
            report.add("wide, memory, MiB", &broker.name, broker.resident_mib()?);
            report.add("wide, one busy partition, requests per second", &broker.name, rate);
            report.add("wide, CPU µs per request", &broker.name, quantile(&cpu, 0.5) * 1e6 / REQUESTS as f64);
        }
        Ok(())
    })
}
