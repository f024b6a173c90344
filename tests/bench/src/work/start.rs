//! From exec to the first acknowledged record, and the cost of doing nothing after it.

use std::time::Duration;

use anyhow::Result;

use super::Bench;
use crate::contender::{Contender, Running, keep_trying};
use crate::link::{Prepared, batch};

/// A start takes milliseconds and varies, so a quick contender is started this many times a round.
const STARTS_PER_ROUND: usize = 10;
const SETTLING: Duration = Duration::from_secs(3);
const WATCHING: Duration = Duration::from_secs(2);

/// Starts the broker, has it auto-create a topic, and returns once it has acknowledged one record.
pub(super) fn start_and_produce(contender: &Contender) -> Result<Running> {
    let request = Prepared::new("first", 0, batch(1, 100, None))?;
    let running = contender.start()?;
    let mut link = running.connect()?;
    link.await_topic("first")?;
    keep_trying(|| link.produce(&request, 1, 1))?;
    Ok(running)
}

pub fn first_produce(bench: &mut Bench) -> Result<()> {
    let contenders = bench.contenders(&[&bench.baseline, &bench.mock]);
    bench.repeat(|report, _| {
        for contender in report.in_turn(&contenders) {
            for _ in 0..STARTS_PER_ROUND {
                let running = start_and_produce(contender)?;
                let elapsed = running.started.elapsed().as_secs_f64();
                report.add("exec to first acknowledged produce, ms", &contender.name, elapsed * 1e3);
                if elapsed > 1.0 {
                    break;
                }
            }
        }
        Ok(())
    })
}

pub fn idle(bench: &mut Bench) -> Result<()> {
    let brokers: Vec<_> = bench.contenders(&[&bench.mock]).iter().map(start_and_produce).collect::<Result<_>>()?;
    std::thread::sleep(SETTLING);
    bench.repeat(|report, _| {
        let before: Vec<_> = brokers.iter().map(Running::wake_ups).collect::<Result<_>>()?;
        std::thread::sleep(WATCHING);
        for (broker, before) in brokers.iter().zip(before) {
            report.add(
                "idle wake-ups per second",
                &broker.name,
                (broker.wake_ups()? - before).max(0.0) / WATCHING.as_secs_f64(),
            );
        }
        Ok(())
    })
}
