//! `lowmark run`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use clap::Args;
use lowmark::Broker;
use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};
use tokio::process::Command;

use super::Outcome;
use super::broker_flags::BrokerFlags;
use super::client::output::note;
use super::signals::{StopSignals, local_runtime};

/// How long the processes that the command leaves behind have between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
const GRACE_STEP: Duration = Duration::from_millis(10);

/// Run a command against a throwaway broker on free ports, and exit with its status
///
/// The command gets KAFKA_BOOTSTRAP_SERVERS, SCHEMA_REGISTRY_URL, LOWMARK_RPC and LOWMARK_ADMIN. If it fails, the
/// findings of `lowmark why` are printed.
#[derive(Args)]
#[command(after_help = "Examples:
  lowmark run -- npm test
  lowmark run --topic orders:3 --brokers 3 -- go test ./...
  lowmark run --faults rules.json --must-fire -- ./test.sh")]
pub struct Run {
    #[command(flatten)]
    flags: BrokerFlags,
    /// Exit with 1 if the command succeeded, but a fault rule never fired
    #[arg(long)]
    must_fire: bool,
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(mut self) -> Outcome {
        let runtime = local_runtime()?;
        let mut signals = StopSignals::catch(&runtime)?;
        self.flags.free_ports = true;
        let broker = self.flags.start()?;
        // The statuses are those that a shell would give.
        let code = match runtime.block_on(supervise(self.command(&broker), &mut signals)) {
            Ok(status) => self.judge(status, &broker)?,
            Err(error) => {
                note(format!("error: cannot run {:?}: {error}", self.command[0]));
                if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
            }
        };
        broker.stop()?;
        Ok(ExitCode::from(code))
    }

    fn command(&self, broker: &Broker) -> Command {
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .env("KAFKA_BOOTSTRAP_SERVERS", broker.bootstrap_servers())
            .env("SCHEMA_REGISTRY_URL", broker.registry_url())
            .env("LOWMARK_RPC", broker.rpc_addr().to_string())
            .env("LOWMARK_ADMIN", broker.admin_url());
        command
    }

    /// The status to exit with. It explains any but 0.
    fn judge(&self, status: ExitStatus, broker: &Broker) -> Outcome<u8> {
        let mut code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
        if code == 0 && self.must_fire {
            for idle in broker.lab()?.faults().never_fired() {
                note(format!("error: rule {} never fired: {}", idle.id, idle.rule.to_json()));
                code = 1;
            }
        }
        if code != 0 {
            note("lowmark: the run failed. This is what the broker saw.");
            broker.why().map_or_else(|error| error.to_string(), |why| why.to_string()).lines().for_each(note);
        }
        Ok(code)
    }
}

/// Runs the command to its end, and passes signals on to it.
///
/// It gets a process group of its own, so that what it starts is signalled too and ends with it. On a terminal it
/// stays in ours: only the foreground group can read the keyboard, and the terminal signals all of that group.
async fn supervise(mut command: Command, signals: &mut StopSignals) -> io::Result<ExitStatus> {
    let has_own_group = File::open("/dev/tty").is_err();
    if has_own_group {
        command.process_group(0);
    }
    let mut child = command.spawn()?;
    let pid = child.id().and_then(|id| Pid::from_raw(id as i32)).ok_or(io::ErrorKind::NotFound)?;
    let status = loop {
        let signal = tokio::select! {
            status = child.wait() => break status,
            signal = signals.next() => signal,
        };
        // A second Ctrl-C would cut the command's clean-up short.
        let came_from_terminal = signal == Signal::INT && io::stdin().is_terminal();
        if has_own_group {
            let _ = kill_process_group(pid, signal);
        } else if !came_from_terminal {
            let _ = kill_process(pid, signal);
        }
    };
    if has_own_group {
        end_group(pid).await;
    }
    status
}

async fn end_group(group: Pid) {
    let deadline = Instant::now() + GRACE;
    let _ = kill_process_group(group, Signal::TERM);
    while test_kill_process_group(group).is_ok() {
        if Instant::now() >= deadline {
            let _ = kill_process_group(group, Signal::KILL);
            return;
        }
        tokio::time::sleep(GRACE_STEP).await;
    }
}
