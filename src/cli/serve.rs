//! `lowmark serve`.

use std::io;
use std::process::ExitCode;

use clap::Args;

use super::Outcome;
use super::broker_flags::BrokerFlags;
use super::signals::{StopSignals, local_runtime};

#[derive(Args)]
#[command(after_help = "Examples:
  lowmark serve
  lowmark serve --data-dir ./data --topic orders:3
  lowmark serve --free-ports --json --brokers 3 --set num.partitions=4")]
pub struct Serve {
    #[command(flatten)]
    flags: BrokerFlags,
    /// Also stop when stdin is closed, so that a parent that holds the pipe leaves no broker behind, however it ends
    #[arg(long)]
    stop_with_stdin: bool,
}

/// Reads on a thread of its own, which nothing has to wait for at exit.
async fn stdin_closed() {
    let (open, closed) = tokio::sync::oneshot::channel::<()>();
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        drop(open);
    });
    let _ = closed.await;
}

impl Serve {
    pub fn run(self) -> Outcome {
        let runtime = local_runtime()?;
        let mut signals = StopSignals::catch(&runtime)?;
        let broker = self.flags.start()?;
        tracing::info!(
            "ready: kafka {}, rpc {}, registry {}, admin {}, data in {}",
            broker.bootstrap_servers(),
            broker.rpc_addr(),
            broker.registry_url(),
            broker.admin_url(),
            broker.data_dir_name().display()
        );
        runtime.block_on(async {
            tokio::select! {
                _ = signals.next() => {}
                () = stdin_closed(), if self.stop_with_stdin => {}
            }
        });
        broker.stop()?;
        Ok(ExitCode::SUCCESS)
    }
}
