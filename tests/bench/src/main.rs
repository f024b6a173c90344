//! Measures lowmark and any peers side by side, interleaved, and prints medians with their spread. Linux only.

mod admin;
mod bare;
mod chart;
mod contender;
mod coordinators;
mod link;
mod page;
mod report;
mod targets;
mod work;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use contender::Contender;
use report::Report;
use work::{Bench, WORKLOADS};

/// With this setting librdkafka starts its mock, and ignores the address. kcat then waits for input that never comes.
const KCAT_MOCK: &str = "kcat -P -t unused -b unused -X test.mock.num.brokers=1";

/// Measure lowmark and its peers side by side, and exit 1 unless every target is met. scripts/bench sets up the peers.
///
/// In a command, {port} is the port to listen on, {spare_port} another free one, and {dir} an empty data folder. A
/// command without {port} must print its address as 127.0.0.1:PORT. It must not fork, since CPU time and memory are read
/// from its process.
#[derive(Parser)]
#[command(args_override_self = true)]
struct Options {
    /// A broker that keeps its data and does not sync it; repeatable
    #[arg(long = "peer", value_name = "NAME=COMMAND")]
    peers: Vec<String>,
    /// A broker that keeps its data in memory, to compare with a throwaway lowmark; repeatable
    #[arg(long = "memory-peer", value_name = "NAME=COMMAND")]
    memory_peers: Vec<String>,
    /// Starts librdkafka's mock cluster, which keeps little, and so is compared only on start, idle and single records
    #[arg(long, value_name = "COMMAND", default_value = KCAT_MOCK)]
    mock: String,
    /// The binary to measure [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    lowmark: Option<PathBuf>,
    /// The binary of the first release, whose CPU time lowmark must not exceed
    #[arg(long, value_name = "FILE", default_value = "target/bench/lowmark-0.1.0")]
    baseline: PathBuf,
    /// Run only these workloads
    #[arg(long, value_delimiter = ',', value_parser = WORKLOADS.map(|(name, _)| name))]
    only: Vec<String>,
    /// Timed rounds of each workload, after one that warms up
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// Write a chart of the headline figures here, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Replace the figures between the markers in this page, such as docs/performance.md
    #[arg(long, value_name = "FILE")]
    page: Option<PathBuf>,
    /// Be the bare loop, on this port and in this folder
    #[arg(long, hide = true, num_args = 2)]
    bare: Vec<String>,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    if let [port, folder] = &options.bare[..] {
        return bare::serve(port.parse()?, folder.as_ref()).map(|()| ExitCode::SUCCESS);
    }
    let binary = options.lowmark.unwrap_or(std::env::current_exe()?.with_file_name("lowmark"));
    ensure!(binary.is_file(), "{} is missing; scripts/bench builds it", binary.display());
    if let Some(path) = &options.page {
        page::check(path)?;
    }
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    let mut bench = Bench {
        binary: std::path::absolute(&binary)?,
        baseline: Contender::lowmark(&options.baseline).named(contender::BASELINE),
        lowmark: Contender::lowmark(&binary),
        peers: options.peers.iter().map(|peer| Contender::parse(peer)).collect::<Result<_>>()?,
        throwaway: Contender::throwaway_lowmark(&binary),
        memory_peers: options.memory_peers.iter().map(|peer| Contender::parse(peer)).collect::<Result<_>>()?,
        mock: Contender::parse(&format!("{}={}", contender::MOCK, options.mock))?,
        rounds: options.rounds,
        report: Report::default(),
    };
    let mut measured = Vec::new();
    let mut all_ran = true;
    for (name, run) in WORKLOADS {
        if !options.only.is_empty() && options.only.iter().all(|only| only != name) {
            continue;
        }
        bench.report.begin_table();
        let began = Instant::now();
        // A failure must not cost the other workloads their figures.
        match run(&mut bench) {
            Ok(()) => eprintln!("measured {name} in {:.0} s", began.elapsed().as_secs_f64()),
            Err(error) => {
                eprintln!("{name} failed: {error:#}");
                all_ran = false;
            }
        }
        measured.push(name);
    }
    let (verdicts, all_met) = targets::judge(&bench.report, &measured);
    let figures = format!("{}\n\n{verdicts}\n{}", page::conditions(options.rounds)?, bench.report.tables());
    print!("{figures}");
    if let Some(path) = options.chart {
        std::fs::write(path, chart::svg(&bench.report))?;
    }
    if let Some(path) = options.page {
        page::rewrite(&path, &figures)?;
    }
    Ok(if all_ran && all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
