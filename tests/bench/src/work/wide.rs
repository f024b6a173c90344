//! 5,000 partitions with data and 1,000 connections, under a limit of 2,048 open files.

use anyhow::Result;

use super::Bench;
use crate::link::{Prepared, batch};

const PARTITIONS: usize = 5000;
const CONNECTIONS: usize = 1000;
const REQUESTS: usize = 5000;
const SLICES: usize = 20;

pub fn run(bench: &mut Bench) -> Result<()> {
    let contender = bench.lowmark.clone().with_file_limit(2048);
    let (wide, alone) = (contender.start()?, contender.start()?);
    let mut links: Vec<_> = (0..CONNECTIONS).map(|_| wide.connect()).collect::<Result<_>>()?;
    links[0].create_topic("wide", PARTITIONS as i32, &[])?;
    alone.connect()?.create_topic("wide", 1, &[])?;
    for partition in 0..PARTITIONS {
        links[partition % CONNECTIONS].produce(
            &Prepared::new("wide", partition as i32, batch(16, 1024, None))?,
            1,
            1,
        )?;
    }
    rustix::fs::sync();
    let request = Prepared::new("wide", 0, batch(1, 1024, None))?;
    let brokers = [("5,000 partitions, 1,000 connections", &wide), ("alone", &alone)];
    bench.repeat_in_slices(SLICES, |report| {
        for &(column, broker) in report.in_turn(&brokers) {
            let mut link = broker.connect()?;
            let (seconds, cpu) = broker.time(|| link.produce(&request, REQUESTS, 5))?;
            report.add("wide, memory, MiB", column, broker.resident_mib()?);
            report.add("wide, one busy partition, requests per second", column, REQUESTS as f64 / seconds);
            report.add("wide, CPU µs per request", column, cpu * 1e6 / REQUESTS as f64);
        }
        Ok(())
    })
}
