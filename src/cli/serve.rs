//! `lowmark serve`.

use std::process::ExitCode;

use clap::Args;

use super::Outcome;
use super::broker_flags::BrokerFlags;
use super::signals::{StopSignals, local_runtime};

/// Run the broker until SIGINT or SIGTERM
#[derive(Args)]
#[command(after_help = "Examples:
  lowmark serve
  lowmark serve --data-dir ./data --topic orders:3
  lowmark serve --free-ports --json --brokers 3 --set num.partitions=4")]
pub struct Serve {
    #[command(flatten)]
    flags: BrokerFlags,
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
            broker.data_dir().display()
        );
        runtime.block_on(signals.next());
        broker.stop()?;
        Ok(ExitCode::SUCCESS)
    }
}
