//! `lowmark groups`.

use std::process::ExitCode;

use anyhow::ensure;
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::{Api, WaitLimit, cell, escaped, items};
use crate::cli::Outcome;
use crate::cli::client::output::{counted, print_json, print_line, print_table};

#[derive(Args)]
#[command(after_help = "Examples:
  lowmark groups
  lowmark groups wait billing --members 2
  lowmark groups reset billing --topic orders --to earliest")]
pub struct Groups {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    api: Api,
}

#[derive(Subcommand)]
enum Action {
    /// List the groups; this is the default
    List,
    /// Show a group's lag by partition
    Describe { group: String },
    /// Wait until a group has caught up, or has its members
    Wait {
        group: String,
        /// Exactly so many members, with the group stable and assigned
        #[arg(long, value_name = "N")]
        members: Option<usize>,
        /// At most so many records left to commit [default: 0, unless --members is given]
        #[arg(long, value_name = "N")]
        lag: Option<u64>,
        #[command(flatten)]
        limit: WaitLimit,
    },
    /// Set the offsets of a group that has no members
    Reset {
        group: String,
        #[arg(long)]
        topic: String,
        /// Only this partition
        #[arg(long, short)]
        partition: Option<i32>,
        /// An end of the log, an offset, or a time in milliseconds since 1970
        #[arg(long, value_name = "earliest|latest|OFFSET|@MS")]
        to: String,
    },
    /// Delete a group that has no members, with its offsets
    Delete { group: String },
}

fn path(group: &str) -> String {
    format!("/v1/groups/{}", escaped(group))
}

impl Groups {
    pub async fn run(mut self) -> Outcome {
        match self.action.take().unwrap_or(Action::List) {
            Action::List => self.list().await?,
            Action::Describe { group } => self.describe(&self.api.get(&path(&group)).await?)?,
            Action::Wait { group, members, lag, limit } => {
                let goal = match (members, lag) {
                    (None, lag) => format!("wait_lag={}", lag.unwrap_or(0)),
                    (Some(members), None) => format!("wait_members={members}"),
                    (Some(members), Some(lag)) => format!("wait_members={members}&wait_lag={lag}"),
                };
                let found = self.api.wait(&format!("{}?{goal}", path(&group)), &limit).await?;
                self.describe(&found)?;
                ensure!(
                    found["reached"] == true,
                    "group {group:?} did not get there in time; `lowmark why` may say why"
                );
            }
            Action::Reset { group, topic, partition, to } => {
                let body = json!({ "topic": topic, "partition": partition, "to": to });
                self.api.post(&format!("{}/offsets", path(&group)), body).await?;
                self.describe(&self.api.get(&path(&group)).await?)?;
            }
            Action::Delete { group } => {
                let reply = self.api.delete(&path(&group)).await?;
                if self.api.json {
                    print_json(&reply)?;
                } else {
                    print_line(format!("deleted group {group}"))?;
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn list(&self) -> Outcome<()> {
        let groups = self.api.get("/v1/groups?lag=true").await?;
        if self.api.json {
            return Ok(items(&groups).iter().try_for_each(print_json)?);
        }
        let rows = items(&groups).iter().map(|group| {
            let members = items(&group["members"]).len().to_string();
            [cell(&group["id"]), cell(&group["type"]), cell(&group["state"]), members, cell(&group["lag"])]
        });
        Ok(print_table(["GROUP", "TYPE", "STATE", "MEMBERS", "LAG"], rows)?)
    }

    fn describe(&self, group: &Value) -> Outcome<()> {
        if self.api.json {
            return Ok(print_json(group)?);
        }
        let members = items(&group["members"]);
        let [id, state, lag] = ["id", "state", "lag"].map(|field| cell(&group[field]));
        print_line(format!("{id}: {state}, {}, lag {lag}", counted(members.len(), "member")))?;
        let rows = items(&group["partitions"]).iter().map(|at| {
            let member = members.iter().find(|member| member["id"] == at["member_id"]).unwrap_or(&Value::Null);
            [&at["topic"], &at["partition"], &at["committed"], &at["end_offset"], &at["lag"], &member["client_id"]]
                .map(cell)
        });
        Ok(print_table(["TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "CLIENT"], rows)?)
    }
}
