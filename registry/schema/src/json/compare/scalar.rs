//! Strings, numbers, enums, and the bounds that arrays and objects share with them.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use serde_json::Number;

use crate::comparison::Findings;
use crate::error::brief;
use crate::json::model::{Bounds, NumberRules, StringRules};

/// The keyword of a lower and of an upper bound, each with the codes for adding and for tightening it.
pub(super) struct BoundKeywords {
    min: [&'static str; 3],
    max: [&'static str; 3],
}

const LENGTH: BoundKeywords = BoundKeywords {
    min: ["minLength", "MIN_LENGTH_ADDED", "MIN_LENGTH_INCREASED"],
    max: ["maxLength", "MAX_LENGTH_ADDED", "MAX_LENGTH_DECREASED"],
};
const INCLUSIVE: BoundKeywords = BoundKeywords {
    min: ["minimum", "MINIMUM_ADDED", "MINIMUM_INCREASED"],
    max: ["maximum", "MAXIMUM_ADDED", "MAXIMUM_DECREASED"],
};
const EXCLUSIVE: BoundKeywords = BoundKeywords {
    min: ["exclusiveMinimum", "EXCLUSIVE_MINIMUM_ADDED", "EXCLUSIVE_MINIMUM_INCREASED"],
    max: ["exclusiveMaximum", "EXCLUSIVE_MAXIMUM_ADDED", "EXCLUSIVE_MAXIMUM_DECREASED"],
};
pub(super) const ITEMS: BoundKeywords = BoundKeywords {
    min: ["minItems", "MIN_ITEMS_ADDED", "MIN_ITEMS_INCREASED"],
    max: ["maxItems", "MAX_ITEMS_ADDED", "MAX_ITEMS_DECREASED"],
};
pub(super) const CONTAINS: BoundKeywords = BoundKeywords {
    min: ["minContains", "MIN_CONTAINS_ADDED", "MIN_CONTAINS_INCREASED"],
    max: ["maxContains", "MAX_CONTAINS_ADDED", "MAX_CONTAINS_DECREASED"],
};
pub(super) const PROPERTIES: BoundKeywords = BoundKeywords {
    min: ["minProperties", "MIN_PROPERTIES_ADDED", "MIN_PROPERTIES_INCREASED"],
    max: ["maxProperties", "MAX_PROPERTIES_ADDED", "MAX_PROPERTIES_DECREASED"],
};

pub(super) fn bounds(keywords: &BoundKeywords, reader: &Bounds, writer: &Bounds, findings: &mut Findings) {
    let ends = [
        (keywords.min, &reader.min, &writer.min, Ordering::Greater),
        (keywords.max, &reader.max, &writer.max, Ordering::Less),
    ];
    for ([keyword, added, tightened], read, written, tighter) in ends {
        match (read, written) {
            (Some(read), None) => {
                findings.add(&[keyword], added, format!("the reader's {keyword} is {read} and the writer has none"));
            }
            (Some(read), Some(written)) if order(read, written) == Some(tighter) => {
                let explanation = format!("the reader's {keyword} is {read} and the writer's is {written}");
                findings.add(&[keyword], tightened, explanation);
            }
            _ => {}
        }
    }
}

fn order(a: &Number, b: &Number) -> Option<Ordering> {
    match (a.as_i128(), b.as_i128()) {
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        _ => a.as_f64().partial_cmp(&b.as_f64()),
    }
}

pub(super) fn string(reader: &StringRules, writer: &StringRules, findings: &mut Findings) {
    bounds(&LENGTH, &reader.length, &writer.length, findings);
    match (&reader.pattern, &writer.pattern) {
        (Some(read), None) => {
            let explanation = format!("the reader's pattern is {:?} and the writer has none", brief(read));
            findings.add(&["pattern"], "PATTERN_ADDED", explanation);
        }
        (Some(read), Some(written)) if read != written => {
            let explanation =
                format!("the reader's pattern is {:?} and the writer's is {:?}", brief(read), brief(written));
            findings.add(&["pattern"], "PATTERN_CHANGED", explanation);
        }
        _ => {}
    }
}

pub(super) fn number(reader: &NumberRules, writer: &NumberRules, findings: &mut Findings) {
    bounds(&INCLUSIVE, &reader.inclusive, &writer.inclusive, findings);
    bounds(&EXCLUSIVE, &reader.exclusive, &writer.exclusive, findings);
    match (&reader.multiple_of, &writer.multiple_of) {
        (Some(read), None) => {
            let explanation = format!("the reader wants multiples of {read} and the writer does not");
            findings.add(&["multipleOf"], "MULTIPLE_OF_ADDED", explanation);
        }
        (Some(read), Some(written)) if !divides(read, written) => findings.add(
            &["multipleOf"],
            if divides(written, read) { "MULTIPLE_OF_EXPANDED" } else { "MULTIPLE_OF_CHANGED" },
            format!("the writer's multiples of {written} are not all multiples of the reader's {read}"),
        ),
        _ => {}
    }
    if reader.is_integer && !writer.is_integer {
        findings.add(&[], "TYPE_NARROWED", "the reader wants an integer and the writer allows any number");
    }
}

/// Works in decimal, where 0.1 divides 0.3.
fn divides(divisor: &Number, dividend: &Number) -> bool {
    let (Some((divisor, divisor_exponent)), Some((dividend, exponent))) = (decimal(divisor), decimal(dividend)) else {
        return false;
    };
    match u32::try_from(exponent - divisor_exponent) {
        Ok(shift) if divisor != 0 => (0..shift).fold(dividend % divisor, |rest, _| rest * 10 % divisor) == 0,
        _ => dividend == 0,
    }
}

/// The magnitude as digits with no trailing zero, and a power of ten.
fn decimal(number: &Number) -> Option<(u128, i32)> {
    let text = number.to_string();
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let (whole, fraction) =
        mantissa.trim_start_matches('-').split_once('.').unwrap_or((mantissa.trim_start_matches('-'), ""));
    let mut digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let mut exponent = exponent.parse::<i32>().ok()? - i32::try_from(fraction.len()).ok()?;
    while digits != 0 && digits.is_multiple_of(10) {
        digits /= 10;
        exponent += 1;
    }
    Some((digits, exponent))
}

pub(super) fn enumeration(reader: &BTreeSet<String>, writer: &BTreeSet<String>, findings: &mut Findings) {
    let missing: Vec<_> = writer.difference(reader).map(String::as_str).collect();
    if !missing.is_empty() {
        let code = if reader.is_subset(writer) { "ENUM_ARRAY_NARROWED" } else { "ENUM_ARRAY_CHANGED" };
        findings.add(&["enum"], code, format!("the reader lacks the writer's {}", brief(&missing.join(", "))));
    }
}
