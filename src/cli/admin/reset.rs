//! `lowmark reset`.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::Api;
use crate::cli::Outcome;
use crate::cli::client::output::{print_json, print_line};

#[derive(Args)]
pub struct Reset {
    /// Empty only the logs, rules and journal, so that connected clients go on
    #[arg(long)]
    keep_clients: bool,
    /// Do it even though the broker has a --data-dir
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    api: Api,
}

impl Reset {
    pub async fn run(self) -> Outcome {
        self.api.post("/v1/reset", json!({ "keep_clients": self.keep_clients, "force": self.force })).await?;
        if self.api.json {
            print_json(&json!({ "reset": true, "keep_clients": self.keep_clients }))?;
        } else if self.keep_clients {
            print_line("emptied the logs, rules and journal")?;
        } else {
            print_line("the broker is back to a fresh start")?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
