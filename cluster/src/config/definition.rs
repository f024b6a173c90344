//! One row of a config table: its type, its default and the values it takes.

use std::collections::HashSet;

use super::ConfigError;

/// The longest value, which is the most that DescribeConfigs can carry at every version.
pub const MAX_VALUE_BYTES: usize = i16::MAX as usize;

/// A config's type, numbered as in DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Boolean = 1,
    String = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    List = 7,
    Class = 8,
    Password = 9,
}

/// Where a broker config may be changed while the broker runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Update {
    ReadOnly,
    PerBroker,
    /// Per broker, and only under a `listener.name.` prefix.
    PerListener,
    ClusterWide,
}

/// The Kafka versions that have a config.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Releases {
    All,
    /// Kafka 4 removed it.
    Until4,
    Since4,
}

/// How a Kafka version differs from a row.
#[derive(Clone, Copy, Debug)]
pub(super) enum Change {
    Default(&'static str),
    AtLeast(i64),
    Kind(Kind),
}

#[derive(Clone, Copy, Debug)]
enum Rule {
    Any,
    Between(i64, i64),
    /// For a list, each item.
    OneOf(&'static [&'static str]),
    Custom(fn(&str) -> Result<(), String>),
}

#[derive(Clone, Copy, Debug)]
pub struct Definition {
    pub name: &'static str,
    pub kind: Kind,
    pub(super) default: Option<&'static str>,
    pub(super) update: Update,
    /// Whether DescribeConfigs shows it even when nobody set it.
    pub(super) listed: bool,
    pub(super) releases: Releases,
    rule: Rule,
}

impl Definition {
    pub(super) const fn unset(name: &'static str, kind: Kind) -> Self {
        Self {
            name,
            kind,
            default: None,
            update: Update::ReadOnly,
            listed: true,
            releases: Releases::All,
            rule: Rule::Any,
        }
    }

    pub(super) const fn new(name: &'static str, kind: Kind, default: &'static str) -> Self {
        Self { default: Some(default), ..Self::unset(name, kind) }
    }

    pub(super) const fn at_least(self, least: i64) -> Self {
        self.between(least, i64::MAX)
    }

    pub(super) const fn between(self, least: i64, most: i64) -> Self {
        Self { rule: Rule::Between(least, most), ..self }
    }

    pub(super) const fn one_of(self, choices: &'static [&'static str]) -> Self {
        Self { rule: Rule::OneOf(choices), ..self }
    }

    pub(super) const fn checked_by(self, check: fn(&str) -> Result<(), String>) -> Self {
        Self { rule: Rule::Custom(check), ..self }
    }

    pub(super) const fn cluster_wide(self) -> Self {
        Self { update: Update::ClusterWide, ..self }
    }

    pub(super) const fn per_broker(self) -> Self {
        Self { update: Update::PerBroker, ..self }
    }

    pub(super) const fn per_listener(self) -> Self {
        Self { update: Update::PerListener, ..self }
    }

    pub(super) const fn unlisted(self) -> Self {
        Self { listed: false, ..self }
    }

    pub(super) const fn until_4(self) -> Self {
        Self { releases: Releases::Until4, ..self }
    }

    pub(super) const fn since_4(self) -> Self {
        Self { releases: Releases::Since4, ..self }
    }

    pub(super) fn changed(self, change: Change) -> Self {
        match change {
            Change::Default(default) => Self { default: Some(default), ..self },
            Change::AtLeast(least) => self.at_least(least),
            Change::Kind(kind) => Self { kind, ..self },
        }
    }

    pub fn default_value(&self) -> Option<&'static str> {
        self.default
    }

    pub(super) fn check(&self, value: &str) -> Result<(), ConfigError> {
        let checked = self.check_type(value.trim()).and_then(|()| self.check_rule(value.trim()));
        let shown = if self.kind == Kind::Password { "[hidden]" } else { value };
        checked.map_err(|cause| ConfigError::invalid(self.name, shown, cause))
    }

    fn check_type(&self, value: &str) -> Result<(), String> {
        let (fits, complaint) = match self.kind {
            Kind::Boolean => (parse_flag(value).is_some(), "Expected value to be either true or false"),
            Kind::Short => (value.parse::<i16>().is_ok(), "Not a number of type SHORT"),
            Kind::Int => (value.parse::<i32>().is_ok(), "Not a number of type INT"),
            Kind::Long => (value.parse::<i64>().is_ok(), "Not a number of type LONG"),
            Kind::Double => (value.parse().is_ok_and(f64::is_finite), "Not a number of type DOUBLE"),
            Kind::String | Kind::List | Kind::Class | Kind::Password => return Ok(()),
        };
        if fits { Ok(()) } else { Err(complaint.into()) }
    }

    fn check_rule(&self, value: &str) -> Result<(), String> {
        match self.rule {
            Rule::Any => Ok(()),
            Rule::Between(least, most) => match value.parse::<f64>() {
                Ok(number) if number < least as f64 => Err(format!("Value must be at least {least}")),
                Ok(number) if number > most as f64 => Err(format!("Value must be no more than {most}")),
                _ => Ok(()),
            },
            Rule::OneOf(choices) => {
                let chosen = match self.kind {
                    Kind::List => list_items(value).all(|item| choices.contains(&item)),
                    _ => choices.contains(&value),
                };
                if chosen { Ok(()) } else { Err(format!("String must be one of: {}", choices.join(", "))) }
            }
            Rule::Custom(check) => check(value),
        }
    }

    /// A checked value as Kafka prints it once parsed.
    pub(super) fn canonical(&self, value: &str) -> String {
        let value = value.trim();
        let parsed = match self.kind {
            Kind::Boolean => Some(value.to_ascii_lowercase()),
            Kind::Short | Kind::Int | Kind::Long => value.parse().ok().map(|number: i64| number.to_string()),
            Kind::Double => value.parse().ok().map(java_double),
            Kind::List => {
                let mut seen = HashSet::new();
                Some(list_items(value).filter(|&item| seen.insert(item)).collect::<Vec<_>>().join(","))
            }
            Kind::String | Kind::Class | Kind::Password => None,
        };
        parsed.unwrap_or_else(|| value.to_owned())
    }
}

pub(super) fn parse_flag(value: &str) -> Option<bool> {
    [("true", true), ("false", false)].into_iter().find(|(word, _)| value.eq_ignore_ascii_case(word)).map(|pair| pair.1)
}

/// The items of a comma-separated list. A blank list has none.
pub fn list_items(list: &str) -> impl Iterator<Item = &str> {
    let blank = list.trim().is_empty();
    list.split(',').map(str::trim).filter(move |_| !blank)
}

fn java_double(number: f64) -> String {
    if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        return format!("{number:?}");
    }
    let scientific = format!("{number:E}");
    if scientific.contains('.') { scientific } else { scientific.replace('E', ".0E") }
}
