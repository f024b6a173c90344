//! The command line: one file per command.

mod admin;
mod broker_flags;
mod check;
mod client;
mod completions;
mod lab;
mod registry;
mod run;
mod serve;
mod signals;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::level_filters::LevelFilter;

/// A Kafka-compatible broker to test against: it starts in milliseconds and makes rare failures happen on demand.
#[derive(Parser)]
#[command(name = "lowmark", version, max_term_width = 110)]
struct Cli {
    /// The least level of log line to print on stderr: error, warn, info, debug or off
    #[arg(long, global = true, env = "LOWMARK_LOG", value_name = "LEVEL", display_order = 101)]
    log: Option<LevelFilter>,
    #[command(subcommand)]
    command: Command,
}

// Only the chosen command's flags are built, which is why its summary stands here.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run the broker until SIGINT, SIGTERM or SIGHUP
    Serve(serve::Serve),
    /// Run a command against a throwaway broker on free ports, and exit with its status
    Run(run::Run),
    /// Take a service through crashes, rebalances and bad records, and name what it loses or doubles
    Check(Box<check::Check>),
    #[command(hide = true)]
    Keep(check::Keep),
    /// Take a client program through truncations, elections and lost replies, and judge what it delivers
    #[command(subcommand)]
    Lab(lab::Lab),
    /// Run the schema registry alone, over any Kafka cluster or over lowmark's gRPC
    Registry(registry::ServeRegistry),
    #[command(flatten)]
    Client(client::ClientCommand),
    #[command(flatten)]
    Admin(admin::AdminCommand),
    /// Print the script that completes lowmark's commands and flags in a shell
    Completions(completions::Completions),
}

/// What a command ends with: an error is printed as one message, which should say what to do next.
type Outcome<T = ExitCode> = anyhow::Result<T>;

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn start_logging(level: LevelFilter) {
    use tracing_subscriber::prelude::*;
    // Dependencies' own debug lines would bury ours.
    let filter = tracing_subscriber::filter::Targets::new().with_default(level.min(LevelFilter::WARN));
    let format = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    tracing_subscriber::registry().with(format).with(filter.with_target("lowmark", level)).init();
}

pub fn main() -> ExitCode {
    let Cli { log, command } = Cli::parse();
    // Only a server has news worth printing; other commands keep stderr for the user's own program.
    start_logging(log.unwrap_or(match command {
        Command::Serve(_) | Command::Registry(_) => LevelFilter::INFO,
        // Its brokers would warn of the very faults that it stages.
        Command::Lab(_) | Command::Check(_) => LevelFilter::ERROR,
        _ => LevelFilter::WARN,
    }));
    let outcome = match command {
        Command::Serve(serve) => serve.run(),
        Command::Run(run) => run.run(),
        Command::Check(check) => Ok(check.run()),
        Command::Keep(keep) => Ok(keep.run()),
        Command::Lab(lab) => lab.run(),
        Command::Registry(registry) => registry.run(),
        Command::Client(command) => command.run(),
        Command::Admin(command) => command.run(),
        Command::Completions(completions) => completions.run(),
    };
    outcome.unwrap_or_else(|error| {
        if is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
