//! A TOML table that is read into derived types, so that each error has the line and the name of its field.

use std::fmt::Display;
use std::ops::Range;

use lowmark_lab::{LabError, near_name};
use serde::de::{DeserializeOwned, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Map, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::FileError;
use super::text::Source;
use crate::steps::Mistake;

/// serde names Rust's types, which mean nothing to the author of a file.
const PLAIN_TYPES: [(&str, &str); 7] = [
    ("expected i16", "expected a whole number of 16 bits"),
    ("expected i32", "expected a whole number of 32 bits"),
    ("expected i64", "expected a whole number"),
    ("expected u32", "expected a whole number from 0 to 4294967295"),
    ("expected u64", "expected a whole number from 0 up"),
    ("expected a sequence", "expected an array"),
    ("expected a map", "expected a table"),
];

pub(crate) struct Table<'a> {
    source: &'a Source,
    span: Range<usize>,
    /// These fields have not been taken yet.
    fields: DeTable<'a>,
    /// Every field, taken or not, has its name and the start of its key here, in the file's order.
    keys: Vec<(String, usize)>,
}

impl<'a> Table<'a> {
    pub(super) fn parse(source: &'a Source) -> Result<Self, FileError> {
        let mut fields = DeTable::parse(&source.text).map(Spanned::into_inner).map_err(|error| FileError {
            line: source.line_at(error.span().map_or(0, |span| span.start)),
            cause: format!("not TOML: {}", error.message()),
        })?;
        for (_, value) in fields.iter_mut() {
            keep_to_json(value, source)?;
        }
        Ok(Self::new(source, 0..0, fields))
    }

    fn new(source: &'a Source, span: Range<usize>, fields: DeTable<'a>) -> Self {
        let mut keys: Vec<_> = fields.keys().map(|key| (key.get_ref().to_string(), key.span().start)).collect();
        keys.sort_by_key(|&(_, start)| start);
        Self { source, span, fields, keys }
    }

    pub fn line(&self) -> usize {
        self.source.line_at(self.span.start)
    }

    /// Returns the line of the field, or the table's if it has no such field.
    pub(super) fn line_of(&self, field: &str) -> usize {
        let key = self.keys.iter().find(|(name, _)| name == field);
        self.source.line_at(key.map_or(self.span.start, |&(_, start)| start))
    }

    pub fn locate(&self, Mistake { field, cause }: Mistake) -> FileError {
        FileError { line: self.line_of(field), cause: format!("`{field}`: {cause}") }
    }

    fn explain(&self, error: &toml::de::Error) -> FileError {
        let message = error.message();
        let cause = PLAIN_TYPES.iter().fold(format!("{message:.400}"), |text, (rust, plain)| text.replace(rust, plain));
        let span = error.span().unwrap_or(self.span.clone());
        let holder = self.fields.iter().find(|(_, value)| value.span().contains(&span.start));
        let cause = match holder {
            Some((key, _)) => format!("`{:.80}`: {cause}", key.get_ref()),
            None => cause,
        };
        FileError { line: self.source.line_at(span.start), cause }
    }

    pub(super) fn get<T: DeserializeOwned>(&self, field: &str) -> Result<Option<T>, FileError> {
        let value = self.fields.get(field).cloned().map(ValueDeserializer::from);
        value.map(T::deserialize).transpose().map_err(|error| self.explain(&error))
    }

    /// Reads one field, and leaves the others for [`Self::read`].
    pub fn take<T: DeserializeOwned>(&mut self, field: &str) -> Result<Option<T>, FileError> {
        let value = self.get(field)?;
        self.fields.remove(field);
        Ok(value)
    }

    /// Reads the fields that are left. One that `T` does not have is an error.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, FileError> {
        T::deserialize(self).map_err(|error| match error {
            ReadError::Located(error) => error,
            ReadError::Whole(cause) => FileError { line: self.line(), cause },
        })
    }

    /// Reads the fields that are left as the admin API would. An error names its field, and has the table's line.
    pub fn read_as_json<T>(&self, from_json: fn(Value) -> Result<T, LabError>) -> Result<T, FileError> {
        from_json(self.read()?).map_err(|error| FileError { line: self.line(), cause: error.to_string() })
    }

    pub(super) fn steps(&self) -> Result<Vec<Self>, FileError> {
        let steps = self.fields.get("steps").ok_or(FileError { line: 1, cause: "`steps` is required".into() })?;
        let DeValue::Array(items) = steps.get_ref() else {
            return Err(self.locate(Mistake::new("steps", "expected an array; write steps = [...] or [[steps]]")));
        };
        let table = |item: &Spanned<DeValue<'a>>| match item.get_ref() {
            DeValue::Table(fields) => Ok(Self::new(self.source, item.span(), fields.clone())),
            _ => Err(FileError {
                line: self.source.line_at(item.span().start),
                cause: "a step is a table, such as { do = \"start\" }".into(),
            }),
        };
        items.iter().map(table).collect()
    }

    /// Returns the fields that are left, on one line.
    pub(super) fn text(&self) -> Result<String, FileError> {
        let mut fields = Map::new();
        for (name, _) in &self.keys {
            fields.extend(self.get::<Value>(name)?.map(|value| (name.clone(), value)));
        }
        Ok(inline(&fields))
    }

    fn deserializer(&self) -> ValueDeserializer<'a> {
        Spanned::new(self.span.clone(), DeValue::Table(self.fields.clone())).into()
    }

    fn refuse_unknown(&self, known: &[&str]) -> Result<(), FileError> {
        let mut left = self.keys.iter().map(|(name, _)| name.as_str()).filter(|name| self.fields.contains_key(*name));
        let Some(unknown) = left.find(|name| !known.contains(name)) else { return Ok(()) };
        let hint = match near_name(unknown, known.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None if known.is_empty() => "there are none here".into(),
            None => format!("the fields are {}", known.join(", ")),
        };
        Err(FileError { line: self.line_of(unknown), cause: format!("unknown field `{unknown:.80}`; {hint}") })
    }
}

/// Records and configs hold JSON, which has no dates, no infinity and no number above 64 bits.
fn keep_to_json(value: &mut Spanned<DeValue<'_>>, source: &Source) -> Result<(), FileError> {
    let line = source.line_at(value.span().start);
    let value = value.get_mut();
    let is_in_range = match value {
        DeValue::Array(items) => return items.iter_mut().try_for_each(|item| keep_to_json(item, source)),
        DeValue::Table(table) => return table.iter_mut().try_for_each(|(_, item)| keep_to_json(item, source)),
        DeValue::Datetime(moment) => {
            *value = DeValue::String(moment.to_string().into());
            true
        }
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
            .is_ok_and(|number| (i64::MIN.into()..=u64::MAX.into()).contains(&number)),
        DeValue::Float(number) => number.as_str().parse().is_ok_and(f64::is_finite),
        DeValue::String(_) | DeValue::Boolean(_) => true,
    };
    if is_in_range { Ok(()) } else { Err(FileError { line, cause: "the number is out of range".into() }) }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error(transparent)]
    Located(#[from] FileError),
    /// The fields are each right, but not together.
    #[error("{0}")]
    Whole(String),
}

impl serde::de::Error for ReadError {
    fn custom<T: Display>(message: T) -> Self {
        Self::Whole(message.to_string())
    }
}

/// This is the `toml` crate's deserializer, but that a struct's unknown field gets a suggestion.
impl<'a> Deserializer<'a> for &Table<'a> {
    type Error = ReadError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, ReadError> {
        Ok(self.deserializer().deserialize_any(visitor).map_err(|error| self.explain(&error))?)
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        self.refuse_unknown(fields)?;
        self.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// Writes a table's fields as TOML, on one line. JSON's scalars and arrays are TOML's too.
pub(crate) fn inline(fields: &Map<String, Value>) -> String {
    let pairs = fields.iter().map(|(key, value)| format!("{key} = {}", value.to_string().replace("\",\"", "\", \"")));
    pairs.collect::<Vec<_>>().join(", ")
}
