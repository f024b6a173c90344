//! The scenario file: TOML, described in `docs/lab.md`.

mod table;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeMap;
use std::time::Duration;

use lowmark_cluster::config::Settings;
use lowmark_lab::Rule;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

pub(crate) use table::{Table, inline};
use text::Source;

use crate::scenario::{PlacedStep, Reset, Role, Scenario};
use crate::steps::{AnyStep, MAX_PARTITIONS, MAX_RECORDS, Mistake, Plan, within};

/// A scenario file may be this large.
pub const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_STEPS: usize = 1000;
const MAX_BROKERS: i32 = 9;
const MAX_EXTRA_PATIENCE_S: u64 = 3600;
/// This release reads this `format`, and a file without one is taken to have it.
const FORMAT: i64 = 1;

/// A mistake in a scenario file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct FileError {
    pub line: usize,
    pub cause: String,
}

/// The top of a scenario file. Its `format` and `steps` are read apart.
#[derive(Deserialize)]
#[serde(default)]
struct Header {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    about: String,
    role: Role,
    reset: Reset,
    count: u32,
    brokers: i32,
    partitions: i32,
    seed: u64,
    settings: Configs,
    configs: Configs,
    min_versions: BTreeMap<String, i16>,
    extra_patience: u64,
    #[serde(rename = "steps")]
    _steps: IgnoredAny,
}

/// Configs as Kafka takes them: a dotted name, and text.
#[derive(Default, Deserialize)]
#[serde(from = "Map<String, Value>")]
struct Configs(Vec<(String, String)>);

impl Default for Header {
    fn default() -> Self {
        Self {
            _format: IgnoredAny,
            about: String::new(),
            role: Role::default(),
            reset: Reset::default(),
            count: 20,
            brokers: 1,
            partitions: 1,
            seed: 0,
            settings: Configs::default(),
            configs: Configs::default(),
            min_versions: BTreeMap::new(),
            extra_patience: 0,
            _steps: IgnoredAny,
        }
    }
}

fn config_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(config_text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

impl From<Map<String, Value>> for Configs {
    fn from(table: Map<String, Value>) -> Self {
        let mut pairs = Vec::new();
        for (key, value) in table {
            match value {
                // Kafka's names hold dots, so an unquoted one arrives as nested tables.
                Value::Object(inner) => {
                    pairs.extend(Self::from(inner).0.into_iter().map(|(rest, text)| (format!("{key}.{rest}"), text)));
                }
                value => pairs.push((key, config_text(&value))),
            }
        }
        Self(pairs)
    }
}

impl Header {
    fn into_scenario(self, name: &str) -> Result<Scenario, Mistake> {
        within("count", self.count, 1..=MAX_RECORDS)?;
        within("brokers", self.brokers, 1..=MAX_BROKERS)?;
        within("partitions", self.partitions, 1..=MAX_PARTITIONS)?;
        within("extra_patience", self.extra_patience, 0..=MAX_EXTRA_PATIENCE_S)?;
        Settings::new(self.settings.0.iter().cloned()).map_err(|error| Mistake::new("settings", error))?;
        for api in self.min_versions.keys() {
            // Rules know the names of the APIs, and the nearest to a wrong one.
            let rule = Rule::from_json(json!({ "api": api, "action": "hold" }));
            rule.map_err(|error| Mistake::new("min_versions", error))?;
        }
        Ok(Scenario {
            name: name.into(),
            about: self.about,
            role: self.role,
            reset: self.reset,
            count: self.count,
            brokers: self.brokers,
            partitions: self.partitions,
            settings: self.settings.0,
            configs: self.configs.0,
            min_versions: self.min_versions,
            extra_patience: Duration::from_secs(self.extra_patience),
            seed: self.seed,
            steps: Vec::new(),
        })
    }
}

fn read_steps(scenario: &Scenario, document: &Table<'_>) -> Result<Vec<PlacedStep>, FileError> {
    let mut plan = Plan::new(scenario);
    let mut steps = Vec::new();
    let mut line = document.line_of("steps");
    for mut table in document.steps()? {
        line = table.line();
        if steps.len() == MAX_STEPS {
            return Err(FileError { line, cause: format!("a scenario may have at most {MAX_STEPS} steps") });
        }
        let Some(name) = table.take::<String>("do")? else {
            return Err(FileError { line, cause: "`do` is required, as in { do = \"start\" }".into() });
        };
        let text = format!("{name} {}", table.text()?).trim_end().into();
        let step = AnyStep::read(&name, &mut table)?;
        step.check(&mut plan).map_err(|mistake| table.locate(mistake))?;
        steps.push(PlacedStep { line, text, step });
    }
    if plan.clients == 0 {
        return Err(FileError { line, cause: "no step starts the client; add { do = \"start\" }".into() });
    }
    steps.push(PlacedStep { line, text: "await_end".into(), step: AnyStep::closing() });
    Ok(steps)
}

impl Scenario {
    /// Reads a scenario file. Any bytes give a scenario or an error, never a panic.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, FileError> {
        if bytes.len() > MAX_FILE_BYTES {
            return Err(FileError { line: 1, cause: format!("the file is larger than {MAX_FILE_BYTES} bytes") });
        }
        let source = Source::decode(bytes)?;
        let document = Table::parse(&source)?;
        // A later format may have other fields, so this comes before them.
        if let Some(format) = document.get::<i64>("format")?
            && format != FORMAT
        {
            let mistake = Mistake::new("format", format!("this lowmark reads format {FORMAT}, not {format}"));
            return Err(document.locate(mistake));
        }
        let header: Header = document.read()?;
        let scenario = header.into_scenario(name).map_err(|mistake| document.locate(mistake))?;
        Ok(Self { steps: read_steps(&scenario, &document)?, ..scenario })
    }
}
