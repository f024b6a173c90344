//! `lowmark why`.

use std::process::ExitCode;

use clap::Args;

use super::{Api, cell};
use crate::cli::Outcome;
use crate::cli::client::output::{print_json, print_line};

#[derive(Args)]
pub struct Why {
    #[command(flatten)]
    api: Api,
}

impl Why {
    pub async fn run(self) -> Outcome {
        let why = self.api.get("/v1/why").await?;
        if self.api.json {
            print_json(&why)?;
        } else {
            cell(&why["report"]).lines().try_for_each(print_line)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
