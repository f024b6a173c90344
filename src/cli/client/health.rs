//! `lowmark health`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::ensure;
use clap::Args;
use serde_json::json;

use super::output::{print_json, print_line};
use super::remote::{Remote, seconds};
use crate::cli::Outcome;

const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(25);

#[derive(Args)]
#[command(after_help = "It asks the admin API, which no fault rule touches; given only --bootstrap, it asks Kafka.

Examples:
  lowmark health
  lowmark serve & lowmark health --wait 10")]
pub struct Health {
    /// Keep trying for this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    wait: Option<Duration>,
    /// Print the result as one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Health {
    /// Returns the address that answered.
    async fn check(&self) -> Outcome<String> {
        if self.remote.is_named_by_bootstrap() {
            return Ok(self.remote.kafka().await?.address);
        }
        let admin = self.remote.admin().await?;
        let reply = admin.http.get("/health").await.map_err(|error| admin.explain(error))?;
        ensure!(reply["status"] == "ok", "{} is not lowmark's admin API; name that with --admin URL", admin.address);
        Ok(admin.address)
    }

    pub async fn run(self) -> Outcome {
        // No amount of waiting mends a bad setting.
        self.remote.security()?;
        let began = Instant::now();
        let address = loop {
            match self.check().await {
                Err(_) if self.wait.is_some_and(|wait| began.elapsed() < wait) => {
                    tokio::time::sleep(BETWEEN_ATTEMPTS).await
                }
                outcome => break outcome?,
            }
        };
        if self.json {
            print_json(&json!({ "status": "ok", "address": address }))?;
        } else {
            print_line(format!("ok: {address} answers"))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
