//! `lowmark requests`.

use std::process::ExitCode;

use clap::Args;

use super::{Api, cell, escaped, items};
use crate::cli::Outcome;
use crate::cli::client::output::{print_json, print_table};
use crate::cli::client::time::format_time;

#[derive(Args)]
#[command(after_help = "A name may hold a *.

Examples:
  lowmark requests --failed
  lowmark requests --api OffsetCommit --group billing --limit 5")]
pub struct Requests {
    /// Only this API, such as Fetch
    #[arg(long = "api", value_name = "API")]
    api_name: Option<String>,
    /// Only this client's
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// Only those that name this topic
    #[arg(long)]
    topic: Option<String>,
    /// Only those that name this partition
    #[arg(long, short)]
    partition: Option<i32>,
    /// Only this group's
    #[arg(long)]
    group: Option<String>,
    /// Only those of this transactional id
    #[arg(long, value_name = "ID")]
    transactional_id: Option<String>,
    /// Only those that got this error, such as OFFSET_OUT_OF_RANGE
    #[arg(long)]
    error: Option<String>,
    /// Only those that this rule fired on
    #[arg(long, value_name = "ID")]
    fault: Option<u64>,
    /// Only those that got an error, or met a rule
    #[arg(long)]
    failed: bool,
    /// Only those after this entry
    #[arg(long, value_name = "SEQ", conflicts_with = "waiting")]
    since: Option<u64>,
    /// Only the newest so many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Show the requests that are held or parked now, and not those that have ended
    #[arg(long)]
    waiting: bool,
    #[command(flatten)]
    api: Api,
}

impl Requests {
    fn query(&self) -> String {
        let filters = [
            ("api", self.api_name.clone()),
            ("client_id", self.client_id.clone()),
            ("topic", self.topic.clone()),
            ("partition", self.partition.map(|index| index.to_string())),
            ("group", self.group.clone()),
            ("transactional_id", self.transactional_id.clone()),
            ("error", self.error.clone()),
            ("fault", self.fault.map(|id| id.to_string())),
            ("failed", self.failed.then(|| "true".into())),
            ("since", self.since.map(|seq| seq.to_string())),
            ("limit", self.limit.map(|count| count.to_string())),
        ];
        let given = filters.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", escaped(&value?))));
        given.collect::<Vec<_>>().join("&")
    }

    pub async fn run(self) -> Outcome {
        let route = if self.waiting { "/v1/requests/waiting" } else { "/v1/requests" };
        let entries = self.api.get(&format!("{route}?{}", self.query())).await?;
        if self.api.json {
            items(&entries).iter().try_for_each(print_json)?;
            return Ok(ExitCode::SUCCESS);
        }
        let rows = items(&entries).iter().map(|entry| {
            let fields = [
                "seq",
                "time_ms",
                "client_id",
                "api",
                "group",
                "topic",
                "partition",
                "offset",
                "error",
                "outcome",
                "fault",
            ];
            let mut row = fields.map(|field| cell(&entry[field]));
            row[1] = format_time(entry["time_ms"].as_i64().unwrap_or(0));
            row
        });
        let titles =
            ["SEQ", "TIME", "CLIENT", "API", "GROUP", "TOPIC", "PARTITION", "OFFSET", "ERROR", "OUTCOME", "RULE"];
        print_table(titles, rows)?;
        Ok(ExitCode::SUCCESS)
    }
}
