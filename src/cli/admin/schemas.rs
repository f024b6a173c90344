//! `lowmark schemas`.

use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use lowmark_lab::did_you_mean;

use super::{Api, cell, items};
use crate::cli::Outcome;
use crate::cli::client::output::{print_json, print_line, print_table};

#[derive(Args)]
#[command(after_help = "Examples:
  lowmark schemas
  lowmark schemas orders-value")]
pub struct Schemas {
    /// Print this subject's latest schema
    subject: Option<String>,
    #[command(flatten)]
    api: Api,
}

impl Schemas {
    pub async fn run(self) -> Outcome {
        let reply = self.api.get("/v1/subjects").await?;
        let subjects = items(&reply);
        if let Some(name) = &self.subject {
            let subject = subjects.iter().find(|subject| subject["subject"] == **name).with_context(|| {
                let known = subjects.iter().map(|subject| cell(&subject["subject"]));
                format!("there is no subject {name:?}{}", did_you_mean(name, known))
            })?;
            if self.api.json {
                print_json(subject)?;
            } else {
                cell(&subject["schema"]).replace('\t', "  ").lines().try_for_each(print_line)?;
            }
        } else if self.api.json {
            subjects.iter().try_for_each(print_json)?;
        } else {
            let fields = ["subject", "schema_type", "id", "versions"];
            let rows = subjects.iter().map(|subject| fields.map(|field| cell(&subject[field])));
            print_table(["SUBJECT", "TYPE", "LATEST ID", "VERSIONS"], rows)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
