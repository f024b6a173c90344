//! The TOML file of `lowmark check`. Each key is a flag, so the file is read by turning it into arguments.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use lowmark_lab::did_you_mean;
use toml::{Spanned, Value};

use super::Check;
use crate::cli::Outcome;
use crate::cli::broker_flags::read_user_text;

/// The flags whose value is a file, perhaps after `TOPIC=`.
const FILE_FLAGS: [&str; 7] = ["records", "key-schema", "value-schema", "seed", "config", "faults", "junit"];

fn parser() -> Command {
    Check::augment_args(Command::new("lowmark check").no_binary_name(true))
}

fn scalar(value: &Value) -> Outcome<String> {
    Ok(match value {
        Value::String(text) => text.clone(),
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => value.to_string(),
        _ => bail!("expected text or a number, not {value}"),
    })
}

/// A table gives `KEY=VALUE` for each entry. TOML nests the parts of a dotted key, such as a Kafka config's name.
fn words(prefix: &str, value: &Value) -> Outcome<Vec<String>> {
    match value {
        Value::Array(items) if prefix.is_empty() => items.iter().map(scalar).collect(),
        Value::Table(entries) => {
            let name = |key: &str| if prefix.is_empty() { key.to_owned() } else { format!("{prefix}.{key}") };
            let nested = entries.iter().map(|(key, value)| words(&name(key), value));
            Ok(nested.collect::<Outcome<Vec<_>>>()?.concat())
        }
        _ if prefix.is_empty() => Ok(vec![scalar(value)?]),
        _ => Ok(vec![format!("{prefix}={}", scalar(value)?)]),
    }
}

fn beside(folder: &Path, word: &str) -> String {
    match word.split_once('=') {
        Some((topic, file)) if !topic.contains('/') => format!("{topic}={}", folder.join(file).display()),
        _ => folder.join(word).display().to_string(),
    }
}

fn flag_arguments(flag: &Arg, value: &Value, folder: &Path) -> Outcome<Vec<String>> {
    let long = flag.get_long().unwrap_or_default();
    if !flag.get_action().takes_values() {
        let is_set = value.as_bool().context("expected true or false")?;
        return Ok(if is_set { vec![format!("--{long}")] } else { Vec::new() });
    }
    let mut words = words("", value)?;
    if words.len() != 1 && !matches!(flag.get_action(), ArgAction::Append) {
        bail!("expected one value");
    }
    if FILE_FLAGS.contains(&long) {
        words = words.iter().map(|word| beside(folder, word)).collect();
    }
    let arguments: Vec<_> = words.iter().map(|word| format!("--{long}={word}")).collect();
    // Parsing each key alone lets the error name its line.
    if let Err(error) = parser().try_get_matches_from(&arguments)
        && error.kind() != clap::error::ErrorKind::MissingRequiredArgument
    {
        let text = error.to_string();
        bail!("{}", text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default());
    }
    Ok(arguments)
}

fn command(value: &Value) -> Outcome<Vec<OsString>> {
    match value {
        Value::String(script) => Ok(vec!["sh".into(), "-c".into(), script.into()]),
        Value::Array(words) => words.iter().map(|word| Ok(scalar(word)?.into())).collect(),
        _ => bail!("expected a list of words, or a shell command as text"),
    }
}

/// What the command line gives wins. Only its broker settings are added to the file's.
fn is_overridden(flag: &Arg, given: &ArgMatches) -> bool {
    flag.get_long() != Some("set") && given.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
}

/// The flags of the file at `path` under those of `arguments`. Its paths are relative to `folder`.
pub(super) fn load(path: &Path, folder: &Path, arguments: &[OsString]) -> Outcome<Check> {
    let text = read_user_text(path)?;
    let table: BTreeMap<Spanned<String>, Value> =
        toml::from_str(&text).map_err(|error| anyhow!("{}: {error}", path.display()))?;
    let given = parser().try_get_matches_from(arguments)?;
    let parser = parser();
    let mut merged: Vec<OsString> = Vec::new();
    let mut service = Vec::new();
    for (key, value) in &table {
        let place =
            || format!("{}: line {}: `{key}`", path.display(), text[..key.span().start].matches('\n').count() + 1);
        let long = key.get_ref().replace('_', "-");
        if long == "command" {
            service = command(value).with_context(place)?;
            continue;
        }
        let Some(flag) = parser.get_arguments().find(|flag| flag.get_long() == Some(&long)) else {
            let hint = did_you_mean(&long, parser.get_arguments().filter_map(Arg::get_long).chain(["command"]));
            bail!("{} is no flag of lowmark check{hint}", place());
        };
        let flag_arguments = flag_arguments(flag, value, folder).with_context(place)?;
        if !is_overridden(flag, &given) {
            merged.extend(flag_arguments.into_iter().map(OsString::from));
        }
    }
    merged.extend_from_slice(arguments);
    let mut check = Check::from_arg_matches(&parser.try_get_matches_from(merged)?)?;
    if check.command.is_empty() {
        check.command = service;
    }
    Ok(check)
}
