//! `reserved` and `extensions` statements. A message's ranges end one past their last number; an enum's end on it.

use std::ops::RangeInclusive;

use prost_types::{DescriptorProto, EnumDescriptorProto};

use super::Style;
use crate::protobuf::options::quote;

const MAX_FIELD_NUMBER: i32 = (1 << 29) - 1;

pub(super) fn reserved_by_message(message: &DescriptorProto, style: Style) -> String {
    let ranges = message.reserved_range.iter().map(|range| range.start()..=range.end().saturating_sub(1));
    numbers("reserved", ranges, MAX_FIELD_NUMBER, style) + &names(&message.reserved_name, style)
}

pub(super) fn reserved_by_enum(enumeration: &EnumDescriptorProto, style: Style) -> String {
    let ranges = enumeration.reserved_range.iter().map(|range| range.start()..=range.end());
    numbers("reserved", ranges, i32::MAX, style) + &names(&enumeration.reserved_name, style)
}

pub(super) fn extensions(message: &DescriptorProto, style: Style) -> String {
    let ranges = message.extension_range.iter().map(|range| range.start()..=range.end().saturating_sub(1));
    numbers("extensions", ranges, MAX_FIELD_NUMBER, style)
}

fn numbers(keyword: &str, ranges: impl Iterator<Item = RangeInclusive<i32>>, max: i32, style: Style) -> String {
    let mut ranges: Vec<_> = ranges.map(RangeInclusive::into_inner).collect();
    if style == Style::Normalized {
        ranges.sort_unstable();
    }
    let statement = |(first, last)| match last {
        _ if last == first => format!("{keyword} {first};\n"),
        _ if last >= max => format!("{keyword} {first} to max;\n"),
        _ => format!("{keyword} {first} to {last};\n"),
    };
    ranges.into_iter().map(statement).collect()
}

fn names(names: &[String], style: Style) -> String {
    let mut names: Vec<_> = names.iter().collect();
    if style == Style::Normalized {
        names.sort_unstable();
    }
    names.into_iter().map(|name| format!("reserved {};\n", quote(name))).collect()
}
