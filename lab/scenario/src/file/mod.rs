//! The scenario file: TOML, described in `docs/lab.md`.

mod steps;
#[cfg(test)]
mod tests;
mod text;

use lowmark_cluster::config::Settings;
use lowmark_lab::{Fields, LabError};
use serde_json::{Map, Value};
use toml::de::{DeTable, DeValue};

use steps::{MAX_RECORDS, StepReader};
pub(crate) use text::inline;
use text::{Lines, Table};

use crate::scenario::{Reset, Role, Scenario, Step, Verb};

/// The size of a scenario file.
pub const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_STEPS: usize = 1000;
const MAX_PARTITIONS: i64 = 64;
const MAX_BROKERS: i64 = 9;
/// The `format` that this release reads, and that a file without one is taken to have.
const FORMAT: i64 = 1;
const DEFAULT_COUNT: i64 = 20;
const FIELDS: [&str; 11] =
    ["format", "about", "role", "reset", "count", "brokers", "partitions", "seed", "settings", "configs", "steps"];

/// A mistake in a scenario file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct FileError {
    pub line: usize,
    pub cause: String,
}

fn invalid(field: &str, cause: impl std::fmt::Display) -> LabError {
    LabError::Invalid(format!("`{field}`: {cause}"))
}

fn within(fields: &mut Fields, name: &'static str, least: i64, most: i64) -> Result<Option<i64>, LabError> {
    match fields.optional::<i64>(name)? {
        Some(number) if number < least => Err(invalid(name, format!("{number} is too small; the least is {least}"))),
        Some(number) if number > most => Err(invalid(name, format!("{number} is too large; the most here is {most}"))),
        number => Ok(number),
    }
}

/// Kafka's names hold dots, so an unquoted one arrives as nested tables.
fn flatten(prefix: &str, table: Map<String, Value>, pairs: &mut Vec<(String, String)>) {
    for (key, value) in table {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        match value {
            Value::Object(inner) => flatten(&format!("{prefix}{key}."), inner, pairs),
            Value::Array(items) => {
                pairs.push((format!("{prefix}{key}"), items.iter().map(plain).collect::<Vec<_>>().join(",")));
            }
            other => pairs.push((format!("{prefix}{key}"), plain(&other))),
        }
    }
}

fn pairs(fields: &mut Fields, name: &'static str) -> Result<Vec<(String, String)>, LabError> {
    let mut pairs = Vec::new();
    flatten("", fields.optional(name)?.unwrap_or_default(), &mut pairs);
    Ok(pairs)
}

fn read_header(name: &str, mut fields: Fields) -> Result<Scenario, LabError> {
    if let Some(format) = fields.optional::<i64>("format")?.filter(|&format| format != FORMAT) {
        return Err(invalid("format", format!("this lowmark reads format {FORMAT}, not {format}")));
    }
    fields.allow_only(&FIELDS)?;
    let scenario = Scenario {
        name: name.into(),
        about: fields.optional("about")?.unwrap_or_default(),
        role: fields.choice("role", &Role::ALL.map(|role| (role.name(), role)))?.unwrap_or_default(),
        reset: fields.choice("reset", &Reset::ALL.map(|reset| (reset.name(), reset)))?.unwrap_or_default(),
        count: within(&mut fields, "count", 1, MAX_RECORDS)?.unwrap_or(DEFAULT_COUNT) as u32,
        brokers: within(&mut fields, "brokers", 1, MAX_BROKERS)?.unwrap_or(1) as i32,
        partitions: within(&mut fields, "partitions", 1, MAX_PARTITIONS)?.unwrap_or(1) as i32,
        settings: pairs(&mut fields, "settings")?,
        configs: pairs(&mut fields, "configs")?,
        seed: fields.optional("seed")?.unwrap_or(0),
        steps: Vec::new(),
    };
    Settings::new(scenario.settings.iter().cloned()).map_err(|error| invalid("settings", error))?;
    Ok(scenario)
}

fn read_steps(scenario: &Scenario, document: &DeTable<'_>, lines: &Lines) -> Result<Vec<Step>, FileError> {
    let mistake = |line, cause: &str| FileError { line, cause: cause.into() };
    let (key, listed) = document.get_key_value("steps").ok_or_else(|| mistake(1, "`steps` is required"))?;
    let mut line = lines.at(key.span().start);
    let DeValue::Array(items) = listed.get_ref() else {
        return Err(mistake(line, "`steps`: expected an array; write steps = [...] or [[steps]]"));
    };
    let (mut reader, mut steps) = (StepReader::new(scenario), Vec::new());
    for item in items.iter() {
        line = lines.at(item.span().start);
        if steps.len() == MAX_STEPS {
            return Err(mistake(line, &format!("a scenario may have at most {MAX_STEPS} steps")));
        }
        let not_a_table = || mistake(line, "a step is a table, such as { do = \"start\" }");
        steps.push(reader.read(&Table::new(item.get_ref().as_table().ok_or_else(not_a_table)?, line, lines)?)?);
    }
    if !reader.has_started() {
        return Err(mistake(line, "no step starts the client; add { do = \"start\" }"));
    }
    steps.push(Step { line, text: "await_end".into(), verb: Verb::AwaitEnd });
    Ok(steps)
}

impl Scenario {
    /// Reads a scenario file. Any bytes give a scenario or an error, never a panic.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, FileError> {
        if bytes.len() > MAX_FILE_BYTES {
            return Err(FileError { line: 1, cause: format!("the file is larger than {MAX_FILE_BYTES} bytes") });
        }
        let text = text::decode(bytes)?;
        let lines = Lines::of(&text);
        let document = DeTable::parse(&text).map_err(|error| FileError {
            line: lines.at(error.span().map_or(0, |span| span.start)),
            cause: format!("not TOML: {}", error.message()),
        })?;
        let header = Table::new(document.get_ref(), 1, &lines)?;
        let scenario = header.read(|fields| read_header(name, fields))?;
        Ok(Self { steps: read_steps(&scenario, document.get_ref(), &lines)?, ..scenario })
    }
}
