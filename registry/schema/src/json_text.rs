//! JSON text, as Avro and JSON Schema share it: limits first, then parsing and reprinting.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::{SchemaError, limits};

/// JSON text whose depth and size are within the limits.
pub(crate) struct JsonText<'a> {
    text: &'a str,
    /// Every number as it was written, in order.
    numbers: Vec<&'a str>,
}

impl<'a> JsonText<'a> {
    pub(crate) fn new(text: &'a str) -> Result<Self, SchemaError> {
        let bytes = text.as_bytes();
        let (mut at, mut depth, mut values) = (0, 0_usize, 0);
        let mut numbers = Vec::new();
        while let Some(&byte) = bytes.get(at) {
            let start = at;
            at += 1;
            match byte {
                b'"' => at = string_end(bytes, start),
                b'[' | b'{' => {
                    depth += 1;
                    values += 1;
                    limits::JSON_DEPTH.check(depth)?;
                }
                b',' => values += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                b'-' | b'0'..=b'9' => {
                    at +=
                        bytes[at..].iter().take_while(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte)).count();
                    numbers.push(&text[start..at]);
                }
                _ => {}
            }
        }
        limits::JSON_VALUES.check(values)?;
        Ok(Self { text, numbers })
    }

    pub(crate) fn parse(&self) -> Result<Value, SchemaError> {
        let mut deserializer = self.deserializer();
        let value = Value::deserialize(&mut deserializer).map_err(not_json)?;
        deserializer.end().map_err(not_json)?;
        Ok(value)
    }

    /// The text without spacing. Numbers keep their digits, which a trip through `f64` would lose.
    pub(crate) fn reprint(&self, keys: KeyOrder) -> Result<String, SchemaError> {
        let mut printer = Reprinter { numbers: self.numbers.iter(), keys };
        printer.deserialize(&mut self.deserializer()).map_err(not_json)
    }

    fn deserializer(&self) -> serde_json::Deserializer<serde_json::de::StrRead<'a>> {
        let mut deserializer = serde_json::Deserializer::from_str(self.text);
        deserializer.disable_recursion_limit();
        deserializer
    }
}

fn not_json(error: serde_json::Error) -> SchemaError {
    SchemaError::invalid(format!("not valid JSON: {error}"))
}

/// The index just past the string whose opening quote is at `start`, or the length of `bytes` if it never ends.
pub(crate) fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(&byte) = bytes.get(at) {
        at += if byte == b'\\' { 2 } else { 1 };
        if byte == bytes[start] {
            return at;
        }
    }
    bytes.len()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyOrder {
    AsWritten,
    Sorted,
}

struct Reprinter<'a> {
    numbers: std::slice::Iter<'a, &'a str>,
    keys: KeyOrder,
}

impl Reprinter<'_> {
    fn number<E: serde::de::Error>(&mut self) -> Result<String, E> {
        self.numbers.next().map(|&number| number.to_owned()).ok_or_else(|| E::custom("unexpected number"))
    }
}

impl<'de> DeserializeSeed<'de> for &mut Reprinter<'_> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<String, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Reprinter<'_> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<String, E> {
        Ok("null".to_owned())
    }

    fn visit_bool<E>(self, value: bool) -> Result<String, E> {
        Ok(value.to_string())
    }

    fn visit_i64<E: serde::de::Error>(self, _: i64) -> Result<String, E> {
        self.number()
    }

    fn visit_u64<E: serde::de::Error>(self, _: u64) -> Result<String, E> {
        self.number()
    }

    fn visit_f64<E: serde::de::Error>(self, _: f64) -> Result<String, E> {
        self.number()
    }

    fn visit_str<E>(self, value: &str) -> Result<String, E> {
        Ok(Value::from(value).to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<String, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = seq.next_element_seed(&mut *self)? {
            items.push(item);
        }
        Ok(format!("[{}]", items.join(",")))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<String, A::Error> {
        // A repeated key keeps its first place and its last value, as it does when parsed.
        let mut members = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            let member = format!("{}:{}", Value::from(key.as_str()), map.next_value_seed(&mut *self)?);
            members.insert(key, Value::String(member));
        }
        if self.keys == KeyOrder::Sorted {
            members.sort_keys();
        }
        Ok(format!("{{{}}}", members.values().filter_map(Value::as_str).collect::<Vec<_>>().join(",")))
    }
}
