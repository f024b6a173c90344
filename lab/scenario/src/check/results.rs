//! Comparing results in which no token survives, such as counts.
//!
//! A result is a row of named fields. Fields on which the two clean runs differ, such as random ids, are left out, and
//! so are times, on which they may agree by chance.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use regex::Regex;
use serde_json::Value;

/// A number this close to now, in seconds or a thousandth part of them, is taken for a time.
const NEAR_NOW_S: f64 = 2.0 * 86_400.0;
const KEY: &str = "key";

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Row(BTreeMap<String, String>);

fn is_time(text: &str) -> bool {
    static CLOCK_OR_DATE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[0-9]:[0-9]{2}|[0-9]{4}-[0-9]{2}-[0-9]{2}").expect("the pattern is valid"));
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    match text.parse::<f64>() {
        Ok(number) => [1.0, 1e3, 1e6, 1e9].iter().any(|unit| (number / unit - now).abs() < NEAR_NOW_S),
        Err(_) => CLOCK_OR_DATE.is_match(text),
    }
}

/// Text as it is, Kafka's integer serializers as their number, and other bytes in escapes.
pub(super) fn readable(bytes: &[u8]) -> String {
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains('\0')
    {
        return text.into();
    }
    match (<[u8; 4]>::try_from(bytes), <[u8; 8]>::try_from(bytes)) {
        (Ok(bytes), _) => i32::from_be_bytes(bytes).to_string(),
        (_, Ok(bytes)) => i64::from_be_bytes(bytes).to_string(),
        _ => bytes.escape_ascii().to_string(),
    }
}

impl Row {
    pub fn new(key: Option<&str>, value: &str) -> Self {
        let mut row = Self::default();
        if let Some(key) = key {
            row.0.insert(KEY.into(), key.into());
        }
        match serde_json::from_str(value) {
            Ok(json @ (Value::Object(_) | Value::Array(_))) => row.add_json("value", &json),
            _ => {
                let words = value.split(|letter: char| letter.is_whitespace() || ",;|=()'\"".contains(letter));
                for (number, word) in (1..).zip(words.filter(|word| !word.is_empty())) {
                    row.add(format!("value.{number:03}"), word.into());
                }
            }
        }
        row
    }

    fn add(&mut self, name: String, text: String) {
        if !is_time(&text) {
            self.0.insert(name, text);
        }
    }

    fn add_json(&mut self, path: &str, json: &Value) {
        match json {
            Value::Object(fields) => {
                for (name, field) in fields {
                    self.add_json(&format!("{path}.{name}"), field);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.add_json(&format!("{path}.{index}"), item);
                }
            }
            Value::String(text) => self.add(path.into(), text.clone()),
            other => self.add(path.into(), other.to_string()),
        }
    }

    fn only(&self, names: &BTreeSet<String>) -> Self {
        let kept = self.0.iter().filter(|(name, _)| names.contains(*name));
        Self(kept.map(|(name, text)| (name.clone(), text.clone())).collect())
    }

    fn number(&self, name: &str) -> Option<f64> {
        if name == KEY {
            return None;
        }
        self.0.get(name)?.parse().ok()
    }

    /// The row without its numbers: whose count or sum it is.
    fn subject(&self) -> Self {
        self.only(&self.0.keys().filter(|name| self.number(name).is_none()).cloned().collect())
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = |(name, text): (&String, &String)| match name.strip_prefix("value.") {
            Some(name) if name.parse::<u32>().is_err() => format!("{name}={text}"),
            _ => text.clone(),
        };
        f.write_str(&self.0.iter().map(field).collect::<Vec<_>>().join(" "))
    }
}

/// Each field's values over all rows, sorted.
fn columns(rows: &[Row]) -> BTreeMap<&String, Vec<&String>> {
    let mut columns: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (name, text) in rows.iter().flat_map(|row| &row.0) {
        columns.entry(name).or_default().push(text);
    }
    for column in columns.values_mut() {
        column.sort();
    }
    columns
}

fn tally(rows: &[Row], names: &BTreeSet<String>) -> BTreeMap<Row, usize> {
    let mut tally = BTreeMap::new();
    for row in rows {
        *tally.entry(row.only(names)).or_default() += 1;
    }
    tally
}

/// A result of the clean run that a trial lacks.
pub(super) struct Mismatch {
    pub expected: Row,
    /// What the trial has for the same subject.
    pub found: Option<Row>,
}

/// The results that both clean runs ended with.
#[derive(Debug)]
pub(super) struct Results {
    steady_fields: BTreeSet<String>,
    /// The numbers that grew as inputs came. Redelivery can only make them greater.
    rising_fields: BTreeSet<String>,
    rows: BTreeMap<Row, usize>,
}

impl Results {
    /// `early` is from the middle of a clean run. There are no results if the runs agree on nothing.
    pub fn agreed(first: &[Row], second: &[Row], early: &[Row]) -> Option<Self> {
        let others = columns(second);
        let steady = columns(first).into_iter().filter(|(name, column)| others.get(name) == Some(column));
        let steady_fields: BTreeSet<_> = steady.map(|(name, _)| name.clone()).collect();
        let highest = |rows: &[Row], name: &str| rows.iter().filter_map(|row| row.number(name)).reduce(f64::max);
        let rises = |name: &&String| highest(early, name).zip(highest(first, name)).is_some_and(|(from, to)| from < to);
        let rising_fields = steady_fields.iter().filter(rises).cloned().collect();
        let mut rows = tally(first, &steady_fields);
        let other_rows = tally(second, &steady_fields);
        rows.retain(|row, count| !row.0.is_empty() && other_rows.get(row) == Some(count));
        (!rows.is_empty()).then_some(Self { steady_fields, rising_fields, rows })
    }

    /// With `may_count_twice`, numbers may differ, unless one that only rises has ended lower.
    pub fn mismatches(&self, actual: &[Row], may_count_twice: bool) -> Vec<Mismatch> {
        let actual = tally(actual, &self.steady_fields);
        let mut by_subject: BTreeMap<Row, Vec<&Row>> = BTreeMap::new();
        for row in actual.keys() {
            by_subject.entry(row.subject()).or_default().push(row);
        }
        let mut mismatches = Vec::new();
        for (expected, count) in &self.rows {
            if actual.get(expected) >= Some(count) {
                continue;
            }
            let rivals = by_subject.get(&expected.subject()).map_or(&[][..], Vec::as_slice);
            let is_no_lower =
                |row: &&Row| self.rising_fields.iter().all(|name| row.number(name) >= expected.number(name));
            if may_count_twice && rivals.iter().any(|row| *row != expected && is_no_lower(row)) {
                continue;
            }
            let found = rivals.iter().rev().find(|row| !self.rows.contains_key(**row));
            mismatches.push(Mismatch { expected: expected.clone(), found: found.map(|&row| row.clone()) });
        }
        mismatches
    }

    /// A result that stands more often than it did in the clean run.
    pub fn repeated(&self, actual: &[Row]) -> Option<Row> {
        let actual = tally(actual, &self.steady_fields);
        self.rows.iter().find(|(row, count)| actual.get(row) > Some(count)).map(|(row, _)| row.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(key: &str, count: u32, id: &str, at: &str) -> Row {
        Row::new(Some(key), &format!(r#"{{"count": {count}, "id": "{id}", "at": "{at}"}}"#))
    }

    fn clean() -> Results {
        let first = [count("ann", 9, "a", "10:00:01")];
        let second = [count("ann", 9, "b", "10:00:01")];
        Results::agreed(&first, &second, &[count("ann", 3, "c", "10:00:00")]).unwrap()
    }

    #[test]
    fn times_and_random_ids_are_no_mismatch() {
        assert!(clean().mismatches(&[count("ann", 9, "z", "10:00:09")], false).is_empty());
    }

    #[test]
    fn redelivery_excuses_a_higher_count_and_not_a_lower_one() {
        let higher = [count("ann", 11, "z", "10:00:09")];
        assert!(clean().mismatches(&higher, true).is_empty());
        assert_eq!(clean().mismatches(&higher, false)[0].found.as_ref().unwrap().to_string(), "ann count=11");
        assert_eq!(clean().mismatches(&[count("ann", 8, "z", "10:00:09")], true).len(), 1);
    }

    #[test]
    fn runs_that_agree_on_nothing_give_no_results() {
        assert!(Results::agreed(&[Row::new(None, "a")], &[Row::new(None, "b")], &[]).is_none());
    }
}
