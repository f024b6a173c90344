//! `lowmark faults`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use lowmark_lab::parse_rules;
use serde_json::{Map, Value};

use super::{Api, WaitLimit, cell, items};
use crate::cli::Outcome;
use crate::cli::broker_flags::read_user_text;
use crate::cli::client::output::{print_json, print_line, print_table};

/// The fields whose value is text even if it looks like a number.
const NAME_FIELDS: [&str; 5] = ["topic", "client_id", "group", "transactional_id", "principal"];

#[derive(Args)]
#[command(after_help = r#"Examples:
  id=$(lowmark faults add api=OffsetCommit group=billing action=hold)
  lowmark faults wait $id
  lowmark faults remove $id --drop
  lowmark faults add '{"api": "Produce", "action": "lose_reply"}'"#)]
pub struct Faults {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    api: Api,
}

#[derive(Subcommand)]
enum Action {
    /// List the rules with their hits; this is the default
    List,
    /// Set rules, and print their ids
    Add {
        /// The fields of one rule as NAME=VALUE, or JSON as in a file of rules
        #[arg(required_unless_present = "file", conflicts_with = "file")]
        rule: Vec<String>,
        /// Read the rules from this JSON file: one rule, an array, or one on each line
        #[arg(long, short)]
        file: Option<PathBuf>,
    },
    /// Wait until a rule has fired
    Wait {
        id: u64,
        /// So many times
        #[arg(long, value_name = "N", default_value_t = 1)]
        hits: u64,
        #[command(flatten)]
        limit: WaitLimit,
    },
    /// Remove a rule, and release the requests that it holds
    Remove {
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        id: Option<u64>,
        /// Remove every rule
        #[arg(long)]
        all: bool,
        /// Never apply the requests that are held
        #[arg(long)]
        drop: bool,
    },
}

/// The words after `add`, as the text of a file of rules.
fn rules_text(words: &[String]) -> Outcome<String> {
    if words[0].trim_start().starts_with(['{', '[']) {
        return Ok(words.join("\n"));
    }
    let mut rule = Map::new();
    for word in words {
        let (name, text) = word.split_once('=').with_context(|| format!("{word:?} is neither NAME=VALUE nor JSON"))?;
        let name = name.replace('-', "_");
        let value = match serde_json::from_str(text) {
            Ok(value @ (Value::Number(_) | Value::Bool(_))) if !NAME_FIELDS.contains(&name.as_str()) => value,
            _ => text.into(),
        };
        ensure!(rule.insert(name.clone(), value).is_none(), "{name} is given twice");
    }
    Ok(Value::Object(rule).to_string())
}

impl Faults {
    pub async fn run(mut self) -> Outcome {
        match self.action.take().unwrap_or(Action::List) {
            Action::List => self.print(items(&self.api.get("/v1/faults").await?))?,
            Action::Add { file: Some(file), .. } => {
                self.add(&read_user_text(&file)?).await.with_context(|| file.display().to_string())?;
            }
            Action::Add { rule, file: None } => self.add(&rules_text(&rule)?).await?,
            Action::Wait { id, hits, limit } => {
                let rule = self.api.wait(&format!("/v1/faults/{id}?wait_hits={hits}"), &limit).await?;
                let seen = rule["hits"].as_u64().unwrap_or(0);
                self.print(&[rule])?;
                ensure!(seen >= hits, "rule {id} fired {seen} of {hits} times; `lowmark why` may say why");
            }
            Action::Remove { id: Some(id), drop, .. } => {
                self.print(&[self.api.delete(&format!("/v1/faults/{id}?drop={drop}")).await?])?;
            }
            Action::Remove { id: None, drop, .. } => {
                self.print(items(&self.api.delete(&format!("/v1/faults?drop={drop}")).await?))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn add(&self, text: &str) -> Outcome<()> {
        // Every rule is read before the first is set.
        for (_, rule) in parse_rules(text)? {
            let reply = self.api.post("/v1/faults", rule.to_json()).await?;
            if self.api.json {
                print_json(&reply)?;
            } else {
                print_line(cell(&reply["id"]))?;
            }
        }
        Ok(())
    }

    fn print(&self, rules: &[Value]) -> Outcome<()> {
        if self.api.json {
            return Ok(rules.iter().try_for_each(print_json)?);
        }
        let rows = rules.iter().map(|rule| {
            let fields = rule.as_object().into_iter().flatten();
            let own = fields.filter(|(name, _)| !["id", "hits", "never_fired"].contains(&name.as_str()));
            let words: Vec<_> = own.map(|(name, value)| format!("{name}={}", cell(value))).collect();
            [cell(&rule["id"]), cell(&rule["hits"]), words.join(" ")]
        });
        Ok(print_table(["ID", "HITS", "RULE"], rows)?)
    }
}
