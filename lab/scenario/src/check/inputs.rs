//! The inputs: samples, the tokens that tell inputs apart, and the round that every run repeats.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, LazyLock};

use lowmark_lab::{NewRecord, SchemaFile};
use regex::bytes::Regex;

use super::CheckError;

const PLACEHOLDER: &str = "{{id}}";
const DEFAULT_SAMPLE: &str = r#"{"key": "{{id}}", "value": {"id": "{{id}}"}}"#;
/// A round gives each topic at least this many inputs, and each partition two.
const MIN_ROUND: usize = 6;
/// Tokens have five digits, and a run numbers at most ten rounds of inputs.
const MAX_ROUND: usize = 9_999;

/// A topic and one of its partitions.
pub(super) type TopicPartition = (Arc<str>, i32);

/// What stands for `{{id}}` in one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Token(pub usize);

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "lm{:05}x", self.0)
    }
}

/// The tokens in `bytes`, in either case, since services often change it.
pub(super) fn tokens_in(bytes: &[u8]) -> impl Iterator<Item = Token> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new("(?i-u)lm[0-9]{5}x").expect("the pattern is valid"));
    let number = |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + usize::from(digit - b'0'));
    PATTERN.find_iter(bytes).map(move |found| Token(number(&found.as_bytes()[2..7])))
}

/// One line of a records file.
#[derive(Clone, Debug)]
pub(super) struct Sample {
    line_number: usize,
    text: String,
}

impl Sample {
    pub fn record(&self, token: Token) -> Result<NewRecord, CheckError> {
        let text = self.text.replace(PLACEHOLDER, &token.to_string());
        match NewRecord::parse_line(&text) {
            Ok(record) => Ok(NewRecord { line: Some(self.line_number), ..record }),
            Err(error) => Err(CheckError(format!("line {}: {error}", self.line_number))),
        }
    }
}

/// The sample inputs of one topic; at least one.
#[derive(Clone, Debug)]
pub struct Samples(Vec<Sample>);

impl Default for Samples {
    fn default() -> Self {
        Self(vec![Sample { line_number: 1, text: DEFAULT_SAMPLE.into() }])
    }
}

impl Samples {
    /// Reads the text of a records file for a topic of `partitions`.
    pub fn parse(text: &str, partitions: i32) -> Result<Self, CheckError> {
        let mut samples = Vec::new();
        for (line_number, line) in (1..).zip(text.lines()) {
            if line.trim().is_empty() {
                continue;
            }
            let sample = Sample { line_number, text: line.into() };
            if let Some(partition) = sample.record(Token(0))?.partition
                && partition >= partitions
            {
                return Err(CheckError(format!(
                    "line {line_number}: there is no partition {partition}; ask for more with --input TOPIC:PARTITIONS"
                )));
            }
            samples.push(sample);
        }
        if samples.is_empty() {
            return Err(CheckError("it holds no record".into()));
        }
        Ok(Self(samples))
    }

    pub(super) fn have_tokens(&self) -> bool {
        self.0.iter().any(|sample| sample.text.contains(PLACEHOLDER))
    }
}

/// A topic that the service reads.
pub struct InputTopic {
    pub name: Arc<str>,
    pub partitions: i32,
    pub samples: Samples,
    pub key_schema: Option<SchemaFile>,
    pub value_schema: Option<SchemaFile>,
}

impl InputTopic {
    /// Its share of one round: every sample equally often.
    pub(super) fn round(&self) -> impl Iterator<Item = &Sample> {
        self.samples.0.iter().cycle().take(self.round_size())
    }

    pub(super) fn round_size(&self) -> usize {
        MIN_ROUND.max(2 * self.partitions as usize).next_multiple_of(self.samples.0.len())
    }
}

/// The inputs in one round.
pub(super) fn round_size(topics: &[InputTopic]) -> Result<usize, CheckError> {
    let mut names = BTreeSet::new();
    if let Some(repeated) = topics.iter().find(|topic| !names.insert(&topic.name)) {
        return Err(CheckError(format!("--input names {} twice", repeated.name)));
    }
    match topics.iter().map(InputTopic::round_size).sum() {
        size @ ..=MAX_ROUND => Ok(size),
        size => Err(CheckError(format!(
            "a round would have {size} inputs, and the limit is {MAX_ROUND}; give fewer samples or partitions"
        ))),
    }
}

/// What the service owes for an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Debt {
    /// The outputs that it led to in the clean run.
    Owed,
    /// Nothing, though it may act on it: the record is unsound, or was deleted.
    Excused,
    /// It must not act on it: its transaction was aborted.
    Forbidden,
}

/// An input that is in the log.
#[derive(Clone, Debug)]
pub(super) struct Input {
    pub token: Token,
    pub place: TopicPartition,
    pub offset: i64,
    pub key: Option<bytes::Bytes>,
    pub debt: Debt,
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}/{} at {})", self.token, self.place.0, self.place.1, self.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_found_in_binary_data_and_in_capitals() {
        let found: Vec<_> = tokens_in(b"\x00\x10lm00006x\xffinv-LM00120X lm0007x").collect();
        assert_eq!(found, [Token(6), Token(120)]);
    }

    #[test]
    fn a_bad_sample_is_named_by_its_line_in_the_file() {
        let error = Samples::parse("{\"value\": 1}\r\n\r\n{\"value\": 1, \"partition\": 3}\r\n", 3).unwrap_err();
        assert!(error.0.starts_with("line 3: there is no partition 3"), "{error}");
    }
}
