//! Large batches, replayed: 900 records of 1 KiB each, five requests in flight, then fetched one batch at a time.

use anyhow::Result;

use super::{Bench, GIB, warm_page_cache};
use crate::bare::NEXT_FRAME;
use crate::contender::{BARE, Contender};
use crate::link::{Prepared, batch};

pub(super) const RECORDS_PER_BATCH: usize = 900;
/// Half a GiB.
pub(super) const BATCHES: usize = 576;
pub(super) const IN_FLIGHT: usize = 5;
/// A round has this many turns, which replay a third of [`BATCHES`] each.
const SLICES: usize = 9;
const TURN_BATCHES: usize = BATCHES / 3;

pub fn run(bench: &mut Bench) -> Result<()> {
    let brokers = bench.start_all(&[&bench.baseline, &Contender::bare()?])?;
    let records = batch(RECORDS_PER_BATCH, 1024, None);
    let total_bytes = records.len() * TURN_BATCHES;
    let mut slice = 0;
    bench.repeat_in_slices(SLICES, |report| {
        slice += 1;
        let topic = format!("large-{slice}");
        let request = Prepared::new(&topic, 0, records.clone())?;
        for broker in report.in_turn(&brokers) {
            let (mut link, is_bare) = (broker.connect()?, broker.name == BARE);
            if !is_bare {
                link.create_topic(&topic, 1, &[])?;
            }
            warm_page_cache(total_bytes * 2)?;
            let produced = broker.time(|| link.produce(&request, TURN_BATCHES, IN_FLIGHT))?;
            let fetched = broker.time(|| match is_bare {
                true => {
                    (0..TURN_BATCHES).try_for_each(|_| link.send(&NEXT_FRAME).and_then(|()| link.receive().map(drop)))
                }
                false => link.drain(&topic, (TURN_BATCHES * RECORDS_PER_BATCH) as i64, |_| Ok(())),
            })?;
            for (what, (seconds, cpu)) in [("produce", produced), ("fetch", fetched)] {
                let gib = total_bytes as f64 / GIB;
                report.add(&format!("large {what}, CPU s per GiB"), &broker.name, cpu / gib);
                report.add(&format!("large {what}, GiB/s"), &broker.name, gib / seconds);
            }
            if !is_bare {
                link.delete_topic(&topic)?;
            }
        }
        Ok(())
    })
}
