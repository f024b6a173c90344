//! Reads Avro's binary encoding into the JSON that [`super::encode`] takes.
//!
//! A union's value is plain, unless it would then be encoded as another branch.

use serde_json::{Map, Value};

use super::decimal::Decimal;
use super::encode::Encoder;
use super::model::{Body, Model, Primitive, Properties, Type, TypeId};
use crate::{limits, zigzag};

pub(crate) fn decode(model: &Model, bytes: &[u8]) -> Result<Value, String> {
    let mut decoder = Decoder { model, input: bytes, values: 0, encoder: Encoder::new(model) };
    let value = decoder.read(model.root, 0)?;
    match decoder.input.len() {
        0 => Ok(value),
        left => Err(format!("{left} of its bytes are left over")),
    }
}

struct Decoder<'a> {
    model: &'a Model,
    input: &'a [u8],
    /// Counts the values read, since nulls and empty records take no bytes.
    values: usize,
    encoder: Encoder<'a>,
}

impl<'a> Decoder<'a> {
    fn read(&mut self, id: TypeId, depth: usize) -> Result<Value, String> {
        self.values += 1;
        limits::PAYLOAD_VALUES.check(self.values).map_err(|error| error.to_string())?;
        limits::PAYLOAD_DEPTH.check(depth).map_err(|error| error.to_string())?;
        let (model, depth) = (self.model, depth + 1);
        Ok(match &model[id] {
            Type::Primitive(primitive, properties) => self.read_primitive(*primitive, properties)?,
            Type::Array(item_type, _) => self.read_blocks(|decoder| decoder.read(*item_type, depth))?.into(),
            Type::Map(value_type, _) => {
                let entries =
                    self.read_blocks(|decoder| Ok((decoder.take_text()?, decoder.read(*value_type, depth)?)))?;
                entries.into_iter().collect()
            }
            Type::Union(branches) => {
                let index = self.take_index(branches.len(), "union")?;
                let value = self.read(branches[index], depth)?;
                if self.encoder.is_ambiguous(branches, index, &value) {
                    Value::from_iter([(self.copy_name(model[branches[index]].label()), value)])
                } else {
                    value
                }
            }
            Type::Named(named) => match &named.body {
                Body::Record(record) => {
                    let mut object = Map::new();
                    for field in &record.fields {
                        object.insert(self.copy_name(&field.name), self.read(field.type_id, depth)?);
                    }
                    object.into()
                }
                Body::Enum { symbols, .. } => {
                    let index = self.take_index(symbols.len(), "enum")?;
                    self.copy_name(&symbols[index]).into()
                }
                Body::Fixed { size } => bytes_to_json(&named.properties, self.take(*size as usize)?)?,
            },
        })
    }

    fn copy_name(&mut self, name: &str) -> String {
        self.values += limits::values_in_name(name);
        name.to_owned()
    }

    fn read_primitive(&mut self, kind: Primitive, properties: &Properties) -> Result<Value, String> {
        Ok(match kind {
            Primitive::Null => Value::Null,
            Primitive::Boolean => (self.take_array::<1>()? != [0]).into(),
            Primitive::Int | Primitive::Long => zigzag::take(&mut self.input)?.into(),
            Primitive::Float => {
                // By way of its shortest text, so that 0.1 does not become 0.10000000149.
                let number = f32::from_le_bytes(self.take_array()?);
                real_to_json(number.to_string().parse().unwrap_or(number.into()))
            }
            Primitive::Double => real_to_json(f64::from_le_bytes(self.take_array()?)),
            Primitive::Bytes => bytes_to_json(properties, self.take_bytes()?)?,
            Primitive::String => self.take_text()?.into(),
        })
    }

    fn read_blocks<T>(&mut self, read: impl Fn(&mut Self) -> Result<T, String>) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        loop {
            let count = zigzag::take(&mut self.input)?;
            if count == 0 {
                return Ok(items);
            }
            if count < 0 {
                // The block's size in bytes follows, for readers that skip it.
                zigzag::take(&mut self.input)?;
            }
            for _ in 0..count.unsigned_abs() {
                items.push(read(self)?);
            }
        }
    }

    fn take_index(&mut self, count: usize, what: &str) -> Result<usize, String> {
        let index = zigzag::take(&mut self.input)?;
        let known = usize::try_from(index).ok().filter(|&index| index < count);
        known.ok_or_else(|| format!("index {index} is outside the {what}, which has {count} choices"))
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8], String> {
        self.input.split_off(..count).ok_or_else(|| "it ends too early".into())
    }

    fn take_array<const N: usize>(&mut self) -> Result<[u8; N], String> {
        Ok(self.take(N)?.try_into().expect("it took N bytes"))
    }

    fn take_bytes(&mut self) -> Result<&'a [u8], String> {
        let length = zigzag::take(&mut self.input)?;
        self.take(usize::try_from(length).map_err(|_| format!("a length is {length}"))?)
    }

    fn take_text(&mut self) -> Result<String, String> {
        Ok(str::from_utf8(self.take_bytes()?).map_err(|_| "a string is not UTF-8")?.to_owned())
    }
}

fn bytes_to_json(properties: &Properties, bytes: &[u8]) -> Result<Value, String> {
    Ok(match Decimal::of(properties) {
        Some(decimal) => decimal.decode(bytes).ok_or("a decimal has more digits than its precision")?.into(),
        None => bytes.iter().copied().map(char::from).collect::<String>().into(),
    })
}

fn real_to_json(number: f64) -> Value {
    match number {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if number.is_nan() => "NaN".into(),
        _ => number.into(),
    }
}
