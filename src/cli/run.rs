//! `lowmark run`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use clap::Args;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use super::Outcome;
use super::broker_flags::BrokerFlags;
use super::signals::{StopSignals, local_runtime};

/// Run a command against a throwaway broker on free ports, and exit with its status
///
/// The command gets KAFKA_BOOTSTRAP_SERVERS, SCHEMA_REGISTRY_URL, LOWMARK_RPC and LOWMARK_ADMIN.
#[derive(Args)]
#[command(after_help = "Examples:
  lowmark run -- npm test
  lowmark run --topic orders:3 --brokers 3 -- go test ./...")]
pub struct Run {
    #[command(flatten)]
    flags: BrokerFlags,
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

async fn wait_passing_signals(mut child: Child, signals: &mut StopSignals) -> io::Result<ExitStatus> {
    loop {
        let signal = tokio::select! {
            status = child.wait() => return status,
            signal = signals.next() => signal,
        };
        // A terminal sends Ctrl-C to the child as well, and a second one would cut its clean-up short.
        let delivered = signal == Signal::INT && io::stdin().is_terminal();
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32)).filter(|_| !delivered) {
            let _ = kill_process(pid, signal);
        }
    }
}

impl Run {
    pub fn run(mut self) -> Outcome {
        let runtime = local_runtime()?;
        let mut signals = StopSignals::catch(&runtime)?;
        self.flags.free_ports = true;
        let broker = self.flags.start()?;
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .env("KAFKA_BOOTSTRAP_SERVERS", broker.bootstrap_servers())
            .env("SCHEMA_REGISTRY_URL", broker.registry_url())
            .env("LOWMARK_RPC", broker.rpc_addr().to_string())
            .env("LOWMARK_ADMIN", broker.admin_url());
        let status = runtime.block_on(async { wait_passing_signals(command.spawn()?, &mut signals).await });
        broker.stop()?;
        // The statuses that a shell would give.
        Ok(ExitCode::from(match status {
            Ok(status) => status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8,
            Err(error) => {
                eprintln!("error: cannot run {:?}: {error}", self.command[0]);
                if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
            }
        }))
    }
}
