//! Requests of one 100-byte record: what each costs, and how well syncs are shared.

use anyhow::Result;

use super::Bench;
use crate::contender::{MOCK, keep_trying};
use crate::link::{Prepared, batch};
use crate::report::quantile;

const SLICES: usize = 6;
const ROUND_TRIPS: usize = 3000;
const FETCHES: usize = 1000;
const SYNCED_REQUESTS_PER_SLOT: usize = 500;

pub fn one_at_a_time(bench: &mut Bench) -> Result<()> {
    let brokers = bench.start_all(&[&bench.baseline, &bench.mock])?;
    let request = Prepared::new("single", 0, batch(1, 100, None))?;
    bench.repeat_in_slices(SLICES, |report| {
        for broker in report.in_turn(&brokers) {
            let (mut link, mut trips) = (broker.connect()?, Vec::new());
            link.await_topic("single")?;
            keep_trying(|| link.produce(&request, 1, 1))?;
            let (_, cpu) =
                broker.time(|| link.round_trips(&request, |done| done == ROUND_TRIPS).map(|all| trips = all))?;
            report.add("one record at a time, CPU µs per request", &broker.name, cpu * 1e6 / ROUND_TRIPS as f64);
            report.add("one record at a time, median µs", &broker.name, quantile(&trips, 0.5));
            report.add("one record at a time, p99 µs", &broker.name, quantile(&trips, 0.99));
            if broker.name != MOCK {
                let cpu = broker.cpu_micros_each(FETCHES, || link.fetch("single", 0, 1).map(drop))?;
                report.add("one record fetched, CPU µs per request", &broker.name, cpu);
            }
        }
        Ok(())
    })
}

pub fn group_commit(bench: &mut Bench) -> Result<()> {
    let broker = bench.lowmark.clone().with_setting("fsync=always").start()?;
    let mut link = broker.connect()?;
    link.create_topic("synced", 1, &[])?;
    let request = Prepared::new("synced", 0, batch(1, 100, None))?;
    bench.repeat(|report, _| {
        for in_flight in [64, 1] {
            let (count, column) = (in_flight * SYNCED_REQUESTS_PER_SLOT, format!("{in_flight} in flight"));
            let (seconds, cpu) = broker.time(|| link.produce(&request, count, in_flight))?;
            report.add("fsync=always, requests per second", &column, count as f64 / seconds);
            report.add("fsync=always, CPU µs per request", &column, cpu * 1e6 / count as f64);
        }
        Ok(())
    })
}
