//! Avro's `decimal` logical type, which JSON shows as text such as `"12.30"`.

use serde_json::Value;

use super::model::Properties;

/// The most digits that an `i128` always holds. A type with a greater precision is treated as plain bytes.
const MAX_PRECISION: u64 = 38;
/// The most digits that a JSON number with a fraction is sure to keep.
const EXACT_FLOAT_DIGITS: usize = 15;

pub(super) struct Decimal {
    precision: usize,
    scale: usize,
}

impl Decimal {
    /// Returns `None` unless `properties` describe a valid decimal: Avro says to ignore an invalid logical type.
    pub(super) fn of(properties: &Properties) -> Option<Self> {
        let precision = properties.get("precision")?.as_u64()?;
        let scale = properties.get("scale").map_or(Some(0), Value::as_u64)?;
        let is_valid = properties.get("logicalType")? == "decimal" && precision <= MAX_PRECISION && scale <= precision;
        is_valid.then_some(Self { precision: precision as usize, scale: scale as usize })
    }

    /// Returns the unscaled number in two's complement, in `size` bytes or else in as few as possible.
    pub(super) fn encode(&self, value: &Value, size: Option<usize>) -> Option<Vec<u8>> {
        let unscaled = self.unscaled(value)?;
        let sign_bits = if unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
        let needed = (i128::BITS - sign_bits + 1).div_ceil(8) as usize;
        let padding = size.unwrap_or(needed).checked_sub(needed)?;
        let mut bytes = vec![if unscaled < 0 { 0xff } else { 0 }; padding];
        bytes.extend(&unscaled.to_be_bytes()[size_of::<i128>() - needed..]);
        Some(bytes)
    }

    fn unscaled(&self, value: &Value) -> Option<i128> {
        let text = match value {
            Value::String(text) => text.clone(),
            Value::Number(number) if number.is_f64() => {
                let text = number.as_f64()?.to_string();
                let digits = text.replace(['-', '.'], "").trim_start_matches('0').len();
                (digits <= EXACT_FLOAT_DIGITS).then_some(text)?
            }
            Value::Number(number) => number.to_string(),
            _ => return None,
        };
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let fraction = fraction.trim_end_matches('0');
        if fraction.len() > self.scale || !whole.ends_with(|c: char| c.is_ascii_digit()) {
            return None;
        }
        let unscaled: i128 = format!("{whole}{fraction:0<scale$}", scale = self.scale).parse().ok()?;
        (unscaled.unsigned_abs().to_string().len() <= self.precision).then_some(unscaled)
    }

    /// Returns `None` if the number has too many digits.
    pub(super) fn decode(&self, bytes: &[u8]) -> Option<String> {
        let sign: i128 = if bytes.first().is_some_and(|first| *first >= 0x80) { -1 } else { 0 };
        let unscaled =
            bytes.iter().try_fold(sign, |number, &byte| number.checked_mul(256)?.checked_add(byte.into()))?;
        let mut text = format!("{:0width$}", unscaled.unsigned_abs(), width = self.scale + 1);
        if self.scale > 0 {
            text.insert(text.len() - self.scale, '.');
        }
        Some(if unscaled < 0 { format!("-{text}") } else { text })
    }

    pub(super) fn describe(&self) -> String {
        let Self { precision, scale } = self;
        format!(
            "a decimal of at most {precision} digits, {scale} of them after the point (write a long one as a string)"
        )
    }
}
