//! The commands that are the admin API without curl.

mod faults;
mod groups;
mod requests;
mod reset;
mod schemas;
mod why;

use std::time::Duration;

use clap::{Args, Subcommand};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::Outcome;
use super::client::remote::{Remote, seconds};
use super::signals::local_runtime;

// Deferred, so that `serve` does not pay for building their flags; the summaries therefore stand here.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum AdminCommand {
    /// List consumer groups with their lag; describe, wait for, reset or delete one
    #[command(alias = "group")]
    Groups(groups::Groups),
    /// List fault rules; add, wait for or remove one
    #[command(alias = "fault")]
    Faults(faults::Faults),
    /// Print the journal of requests
    Requests(requests::Requests),
    /// List the registry's subjects, or print one's latest schema
    Schemas(schemas::Schemas),
    /// Put a running broker back to a fresh start
    Reset(reset::Reset),
    /// Say why a test may be hanging
    Why(why::Why),
}

impl AdminCommand {
    pub fn run(self) -> Outcome {
        local_runtime()?.block_on(async {
            match self {
                Self::Groups(groups) => groups.run().await,
                Self::Faults(faults) => faults.run().await,
                Self::Requests(requests) => requests.run().await,
                Self::Schemas(schemas) => schemas.run().await,
                Self::Reset(reset) => reset.run().await,
                Self::Why(why) => why.run().await,
            }
        })
    }
}

/// The flags that all these commands have, and their way to the broker.
#[derive(Args)]
struct Api {
    /// Print JSON, one object on each line
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Args)]
struct WaitLimit {
    /// Give up after this long, and exit with 1
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    wait: Duration,
}

impl Api {
    async fn get(&self, path: &str) -> Outcome<Value> {
        let admin = self.remote.admin().await?;
        admin.http.get(path).await.map_err(|error| admin.explain(error))
    }

    /// `path` must have a query already.
    async fn wait(&self, path: &str, limit: &WaitLimit) -> Outcome<Value> {
        let mut admin = self.remote.admin().await?;
        admin.http = admin.http.with_timeout(limit.wait + self.remote.timeout);
        let path = format!("{path}&timeout_ms={}", limit.wait.as_millis());
        admin.http.get(&path).await.map_err(|error| admin.explain(error))
    }

    async fn post(&self, path: &str, body: Value) -> Outcome<Value> {
        let admin = self.remote.admin().await?;
        admin.http.post(path, &body).await.map_err(|error| admin.explain(error))
    }

    async fn delete(&self, path: &str) -> Outcome<Value> {
        let admin = self.remote.admin().await?;
        admin.http.delete(path).await.map_err(|error| admin.explain(error))
    }
}

/// `text` as one part of a path, or one value of a query.
fn escaped(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// A table's cell: a string without its quotes, and `-` for null.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}
