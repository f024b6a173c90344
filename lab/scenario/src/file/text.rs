//! From a file's bytes to TOML tables that remember their lines.

use lowmark_lab::{Fields, LabError};
use serde_json::{Map, Value};
use toml::de::{DeTable, DeValue};

use super::FileError;

/// Decodes UTF-8, or the UTF-16 that Windows tools write, and evens out line ends and spaces.
pub(super) fn decode(bytes: &[u8]) -> Result<String, FileError> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units = rest.as_chunks().0.iter().map(|&pair| unit(pair));
        char::decode_utf16(units).map(|letter| letter.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    };
    let text: String = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let line = 1 + bytes[..error.utf8_error().valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
            FileError { line, cause: "this is not UTF-8; save the file as UTF-8".into() }
        })?,
    };
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    Ok(text.trim_end_matches('\u{1a}').split('\n').map(with_plain_spaces).collect::<Vec<_>>().join("\n"))
}

/// Text pasted from a web page brings no-break spaces, which TOML allows only inside strings.
fn with_plain_spaces(line: &str) -> String {
    let (mut quote, mut escaped) = (None, false);
    let plain = |letter: char| {
        match quote {
            Some(open) if letter == open && !escaped => quote = None,
            None if matches!(letter, '"' | '\'') => quote = Some(letter),
            _ => {}
        }
        escaped = quote == Some('"') && letter == '\\' && !escaped;
        let is_space = letter.is_whitespace() || matches!(letter, '\u{feff}' | '\u{200b}');
        if is_space && quote.is_none() { ' ' } else { letter }
    };
    line.chars().map(plain).collect()
}

/// Turns byte positions into line numbers.
pub(super) struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(at, _)| at).collect())
    }

    pub fn at(&self, position: usize) -> usize {
        1 + self.0.partition_point(|&end| end < position)
    }
}

/// A table as JSON, which is how the lab reads rules and batches.
pub(super) struct Table {
    pub line: usize,
    pub fields: Map<String, Value>,
    key_lines: Vec<(String, usize)>,
}

impl Table {
    pub fn new(table: &DeTable<'_>, line: usize, lines: &Lines) -> Result<Self, FileError> {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let (mut fields, mut key_lines) = (Map::new(), Vec::new());
        for (key, value) in entries {
            let (name, line) = (key.get_ref().to_string(), lines.at(key.span().start));
            fields.insert(name.clone(), to_json(value.get_ref(), line, lines)?);
            key_lines.push((name, line));
        }
        Ok(Self { line, fields, key_lines })
    }

    /// An error is placed on the line of the field that it names first.
    pub fn read<T>(&self, read: impl FnOnce(Fields) -> Result<T, LabError>) -> Result<T, FileError> {
        Fields::of(self.fields.clone().into()).and_then(read).map_err(|error| {
            let cause = error.to_string();
            let named = self.key_lines.iter().find(|(key, _)| Some(&**key) == cause.split(['`', '[']).nth(1));
            FileError { line: named.map_or(self.line, |&(_, line)| line), cause }
        })
    }
}

fn to_json(value: &DeValue<'_>, line: usize, lines: &Lines) -> Result<Value, FileError> {
    let too_large = || FileError { line, cause: "the number is out of range".into() };
    Ok(match value {
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Boolean(flag) => (*flag).into(),
        DeValue::Integer(number) => {
            let (digits, radix) = (number.as_str(), number.radix());
            let signed = i64::from_str_radix(digits, radix).map(Value::from);
            signed.or_else(|_| u64::from_str_radix(digits, radix).map(Value::from)).map_err(|_| too_large())?
        }
        DeValue::Float(number) => {
            number.as_str().parse().ok().filter(|number: &f64| number.is_finite()).ok_or_else(too_large)?.into()
        }
        DeValue::Datetime(moment) => moment.to_string().into(),
        DeValue::Array(items) => {
            let item = |item: &toml::Spanned<DeValue<'_>>| to_json(item.get_ref(), lines.at(item.span().start), lines);
            items.iter().map(item).collect::<Result<_, _>>()?
        }
        DeValue::Table(table) => Table::new(table, line, lines)?.fields.into(),
    })
}

/// A table's fields as TOML, on one line. JSON's scalars and arrays are TOML's too.
pub(crate) fn inline<'a>(fields: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    let pairs =
        fields.into_iter().map(|(key, value)| format!("{key} = {}", value.to_string().replace("\",\"", "\", \"")));
    pairs.collect::<Vec<_>>().join(", ")
}
