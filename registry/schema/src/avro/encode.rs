//! Writes JSON in Avro's binary encoding.
//!
//! A union takes a plain value, which goes to the first branch that it fits, or Avro's own `{"branch": value}`.
//! Bytes are a string of the characters U+0000 to U+00FF, as in Avro's JSON encoding.

use serde_json::{Map, Value};

use super::decimal::Decimal;
use super::model::{Body, Model, Primitive, Properties, Record, Type, TypeId};
use crate::error::brief;
use crate::{limits, zigzag};

pub(crate) fn encode(model: &Model, value: &Value) -> Result<Vec<u8>, String> {
    let mut encoder = Encoder::new(model);
    match encoder.write(model.root, value) {
        Ok(()) => Ok(encoder.out),
        Err(Mismatch { path, cause }) if path.is_empty() => Err(cause),
        Err(Mismatch { path, cause }) => Err(format!("at {}: {cause}", brief(&path))),
    }
}

/// Why a value does not fit, and where inside the payload.
struct Mismatch {
    path: String,
    cause: String,
}

impl Mismatch {
    fn new(cause: impl ToString) -> Self {
        Self { path: String::new(), cause: cause.to_string() }
    }

    fn expected(wanted: impl AsRef<str>, found: &Value) -> Self {
        let found = match found {
            Value::Array(_) => "an array".into(),
            Value::Object(_) => "an object".into(),
            other => brief(&other.to_string()),
        };
        Self::new(format!("expected {}, not {found}", brief(wanted.as_ref())))
    }

    fn inside(self, step: impl std::fmt::Display) -> Self {
        Self { path: format!("/{step}{}", self.path), ..self }
    }
}

pub(super) struct Encoder<'a> {
    model: &'a Model,
    out: Vec<u8>,
    depth: usize,
    /// Counts the values tried, since unions inside unions multiply them.
    values: usize,
    /// Set while a field's default is written: there, a decimal is given as its bytes.
    in_default: bool,
}

impl<'a> Encoder<'a> {
    pub(super) fn new(model: &'a Model) -> Self {
        Self { model, out: Vec::new(), depth: 0, values: 0, in_default: false }
    }

    /// Says whether `value`, given without its branch's name, could be taken for another branch than `index`.
    pub(super) fn is_ambiguous(&mut self, branches: &[TypeId], index: usize, value: &Value) -> bool {
        let fits_earlier = branches[..index].iter().any(|&branch| self.write(branch, value).is_ok());
        self.out.clear();
        fits_earlier || self.named_branch(branches, value).is_some()
    }

    fn write(&mut self, id: TypeId, value: &Value) -> Result<(), Mismatch> {
        self.values += 1;
        limits::PAYLOAD_VALUES.check(self.values).map_err(Mismatch::new)?;
        limits::PAYLOAD_DEPTH.check(self.depth).map_err(Mismatch::new)?;
        self.depth += 1;
        let written = self.write_type(&self.model[id], value);
        self.depth -= 1;
        written
    }

    fn write_type(&mut self, kind: &Type, value: &Value) -> Result<(), Mismatch> {
        match (kind, value) {
            (Type::Primitive(primitive, properties), _) => self.write_primitive(*primitive, properties, value),
            (Type::Union(branches), _) => self.write_union(branches, value),
            (Type::Array(item_type, _), Value::Array(items)) => {
                self.begin_block(items.len());
                for (index, item) in items.iter().enumerate() {
                    self.write(*item_type, item).map_err(|error| error.inside(index))?;
                }
                zigzag::put(&mut self.out, 0);
                Ok(())
            }
            (Type::Array(..), _) => Err(Mismatch::expected("an array", value)),
            (Type::Map(value_type, _), Value::Object(entries)) => {
                self.begin_block(entries.len());
                for (key, entry) in entries {
                    self.put_bytes(key.as_bytes());
                    self.write(*value_type, entry).map_err(|error| error.inside(key))?;
                }
                zigzag::put(&mut self.out, 0);
                Ok(())
            }
            (Type::Map(..), _) => Err(Mismatch::expected("an object", value)),
            (Type::Named(named), _) => match (&named.body, value) {
                (Body::Record(record), Value::Object(given)) => self.write_record(record, given),
                (Body::Record(_), _) => Err(Mismatch::expected(format!("an object ({})", named.name.full()), value)),
                (Body::Enum { symbols, .. }, _) => {
                    let index = symbols.iter().position(|symbol| value == symbol);
                    let index =
                        index.ok_or_else(|| Mismatch::expected(format!("one of {}", symbols.join(", ")), value))?;
                    zigzag::put(&mut self.out, index as i64);
                    Ok(())
                }
                (Body::Fixed { size }, _) => {
                    limits::FIXED_BYTES.check(*size as usize).map_err(Mismatch::new)?;
                    let bytes = self.bytes_of(&named.properties, value, Some(*size as usize))?;
                    self.out.extend(bytes);
                    Ok(())
                }
            },
        }
    }

    fn write_primitive(&mut self, kind: Primitive, properties: &Properties, value: &Value) -> Result<(), Mismatch> {
        let expected = |wanted: &str| Mismatch::expected(wanted, value);
        match kind {
            Primitive::Null => value.as_null().ok_or_else(|| expected("null"))?,
            Primitive::Boolean => self.out.push(value.as_bool().ok_or_else(|| expected("true or false"))?.into()),
            Primitive::Int => {
                let number = value.as_i64().filter(|&number| i32::try_from(number).is_ok());
                zigzag::put(&mut self.out, number.ok_or_else(|| expected("a whole number of 32 bits (int)"))?);
            }
            Primitive::Long => {
                let number = value.as_i64().ok_or_else(|| expected("a whole number of 64 bits (long)"))?;
                zigzag::put(&mut self.out, number);
            }
            Primitive::Float => {
                let number = real(value).filter(|&number| (number as f32).is_finite() == number.is_finite());
                self.out.extend((number.ok_or_else(|| expected("a number (float)"))? as f32).to_le_bytes());
            }
            Primitive::Double => {
                self.out.extend(real(value).ok_or_else(|| expected("a number (double)"))?.to_le_bytes())
            }
            Primitive::Bytes => self.put_bytes(&self.bytes_of(properties, value, None)?),
            Primitive::String => self.put_bytes(value.as_str().ok_or_else(|| expected("a string"))?.as_bytes()),
        }
        Ok(())
    }

    fn write_record(&mut self, record: &Record, given: &Map<String, Value>) -> Result<(), Mismatch> {
        if let Some(unknown) = given.keys().find(|name| !record.positions.contains_key(*name)) {
            let known: Vec<_> = record.fields.iter().map(|field| field.name.as_str()).collect();
            let (unknown, known) = (brief(unknown), brief(&known.join(", ")));
            return Err(Mismatch::new(format!("unknown field `{unknown}`; the fields are {known}")));
        }
        for field in &record.fields {
            let written = match (given.get(&field.name), &field.default) {
                (Some(value), _) => self.write(field.type_id, value),
                (None, Some(default)) => {
                    let outer = std::mem::replace(&mut self.in_default, true);
                    let written = self.write(field.type_id, default);
                    self.in_default = outer;
                    written
                }
                (None, None) => {
                    let written = self.write(field.type_id, &Value::Null);
                    written.map_err(|_| Mismatch::new("the field is missing, and has no default"))
                }
            };
            written.map_err(|error| error.inside(&field.name))?;
        }
        Ok(())
    }

    /// Reads `{"branch": value}`, where a named type may go by its simple name.
    fn named_branch<'v>(&self, branches: &[TypeId], value: &'v Value) -> Option<(usize, &'v Value)> {
        let (name, inner) = value.as_object().filter(|object| object.len() == 1)?.iter().next()?;
        let labels = || branches.iter().map(|&branch| self.model[branch].label());
        let index = labels().position(|label| label == name);
        let index = index.or_else(|| labels().position(|label| label.rsplit('.').next() == Some(name)))?;
        Some((index, inner))
    }

    fn write_union(&mut self, branches: &[TypeId], value: &Value) -> Result<(), Mismatch> {
        let start = self.out.len();
        let plain = (0..branches.len()).map(|index| (index, value));
        let mut mismatches = Vec::new();
        for (index, value) in self.named_branch(branches, value).into_iter().chain(plain) {
            zigzag::put(&mut self.out, index as i64);
            let Err(mismatch) = self.write(branches[index], value) else { return Ok(()) };
            self.out.truncate(start);
            if !matches!(self.model[branches[index]], Type::Primitive(Primitive::Null, _)) {
                mismatches.push(mismatch);
            }
        }
        limits::PAYLOAD_VALUES.check(self.values).map_err(Mismatch::new)?;
        // The branch that the value got furthest into is the one that was meant.
        let candidates = mismatches.len();
        match mismatches.into_iter().rev().max_by_key(|mismatch| mismatch.path.matches('/').count()) {
            Some(mismatch) if candidates == 1 || !mismatch.path.is_empty() => Err(mismatch),
            _ => {
                let labels: Vec<_> = branches.iter().map(|&branch| self.model[branch].label()).collect();
                Err(Mismatch::expected(labels.join(" or "), value))
            }
        }
    }

    fn bytes_of(&self, properties: &Properties, value: &Value, size: Option<usize>) -> Result<Vec<u8>, Mismatch> {
        if !self.in_default
            && let Some(decimal) = Decimal::of(properties)
        {
            return decimal.encode(value, size).ok_or_else(|| Mismatch::expected(decimal.describe(), value));
        }
        let bytes = value.as_str().and_then(|text| text.chars().map(|c| u8::try_from(c).ok()).collect());
        bytes.filter(|bytes: &Vec<u8>| size.is_none_or(|size| size == bytes.len())).ok_or_else(|| {
            let count = size.map(|size| format!("{size} ")).unwrap_or_default();
            Mismatch::expected(format!("{count}bytes, as a string of the characters U+0000 to U+00FF"), value)
        })
    }

    fn begin_block(&mut self, count: usize) {
        if count > 0 {
            zigzag::put(&mut self.out, count as i64);
        }
    }

    fn put_bytes(&mut self, bytes: &[u8]) {
        zigzag::put(&mut self.out, bytes.len() as i64);
        self.out.extend(bytes);
    }
}

/// Reads a number, or one of the three that JSON can only name.
fn real(value: &Value) -> Option<f64> {
    match value.as_str() {
        Some("NaN") => Some(f64::NAN),
        Some("Infinity") => Some(f64::INFINITY),
        Some("-Infinity") => Some(f64::NEG_INFINITY),
        _ => value.as_f64(),
    }
}
