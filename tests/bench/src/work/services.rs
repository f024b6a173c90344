//! Whole commands that a tester waits for. They take so long that they get no warm-up, and few rounds or one.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::Bench;
use crate::contender::LOWMARK;

const SPRING_SUITE: &str = "tests/bench/peers/spring-suite";
const MAX_SUITE_ROUNDS: u32 = 3;

/// Runs a command that must succeed, and returns how long it took.
fn seconds_of(command: &mut Command) -> Result<f64> {
    let began = Instant::now();
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let printed = [output.stdout, output.stderr].concat();
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&printed));
    Ok(began.elapsed().as_secs_f64())
}

pub fn check(bench: &mut Bench) -> Result<()> {
    let pom = "examples/services/spring/pom.xml";
    seconds_of(Command::new("mvn").args(["--batch-mode", "--quiet", "--file", pom, "package"]))?;
    bench.report.round = 1;
    for (kind, service) in [("Python", "invoicer"), ("Spring", "spring_invoicer")] {
        let file = format!("examples/services/{service}.toml");
        let seconds = seconds_of(Command::new(&bench.binary).args(["check", &file]))?;
        bench.report.add(&format!("lowmark check of a {kind} service, s"), LOWMARK, seconds);
    }
    Ok(())
}

pub fn spring_suite(bench: &mut Bench) -> Result<()> {
    seconds_of(Command::new(SPRING_SUITE).arg("prepare").arg(&bench.binary))?;
    let report = &mut bench.report;
    for round in 1..=bench.rounds.min(MAX_SUITE_ROUNDS) {
        report.round = round;
        for (column, broker) in report.in_turn(&[(LOWMARK, "lowmark"), ("@EmbeddedKafka", "kafka")]) {
            report.add(
                "a Spring Boot suite under Maven, s",
                column,
                seconds_of(Command::new(SPRING_SUITE).arg(broker))?,
            );
        }
    }
    Ok(())
}
