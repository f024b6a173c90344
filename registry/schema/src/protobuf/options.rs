//! Prints options and their values. The order is fixed, since a descriptor does not keep the order written.

use prost_reflect::{DynamicMessage, Kind, Value};

use super::print::Style;
use super::verbatim;

/// Each option as a name and a value; a repeated one appears once for each value. `spell` names an extension.
pub(super) fn list(options: &DynamicMessage, style: Style, spell: impl Fn(&str) -> String) -> Vec<(String, String)> {
    let standard = options.fields().map(|(field, value)| (field.name().to_owned(), field.kind(), value));
    let (carried, custom): (Vec<_>, Vec<_>) =
        options.extensions().partition(|(field, _)| field.package_name() == verbatim::PACKAGE);
    let custom =
        custom.into_iter().map(|(field, value)| (format!("({})", spell(field.full_name())), field.kind(), value));
    let mut list = Vec::new();
    for (name, kind, value) in standard.chain(custom) {
        list.extend(values(value, &kind, style).into_iter().map(|value| (name.clone(), value)));
    }
    for text in carried.into_iter().filter_map(|(_, value)| value.as_list()).flatten().filter_map(Value::as_str) {
        list.extend(text.split_once(verbatim::EQUALS).map(|(name, value)| (name.to_owned(), value.to_owned())));
    }
    list
}

pub(super) fn sort(options: &mut [(String, String)]) {
    options.sort_by(|(a, _), (b, _)| a.trim_start_matches('(').cmp(b.trim_start_matches('(')));
}

/// One text for a single value, and one for each member of a list or a map.
pub(super) fn values(value: &Value, kind: &Kind, style: Style) -> Vec<String> {
    let text = match value {
        Value::List(items) => return items.iter().flat_map(|item| values(item, kind, style)).collect(),
        Value::Map(map) => {
            let Some(entry) = kind.as_message() else { return Vec::new() };
            let part = |name, value, kind| format!("{name}: {}", values(value, &kind, style).concat());
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            let entries: Vec<_> = entries.into_iter().map(|(key, value)| (Value::from(key.clone()), value)).collect();
            let (key_kind, value_kind) = (entry.map_entry_key_field().kind(), entry.map_entry_value_field().kind());
            let print =
                |(k, v)| block('{', &[part("key", k, key_kind.clone()), part("value", v, value_kind.clone())], '}');
            return entries.iter().map(|(key, value)| (key, *value)).map(print).collect();
        }
        Value::Message(message) => aggregate(message, style),
        Value::Bool(value) => value.to_string(),
        Value::I32(value) => value.to_string(),
        Value::I64(value) => value.to_string(),
        Value::U32(value) => value.to_string(),
        Value::U64(value) => value.to_string(),
        Value::F32(value) => real(format!("{value:?}")),
        Value::F64(value) => real(format!("{value:?}")),
        Value::String(text) => quote(text),
        Value::Bytes(bytes) => format!("\"{}\"", bytes.escape_ascii()),
        Value::EnumNumber(number) => {
            let named = kind.as_enum().and_then(|enumeration| enumeration.get_value(*number));
            named.map_or_else(|| number.to_string(), |value| value.name().to_owned())
        }
    };
    vec![text]
}

fn aggregate(message: &DynamicMessage, style: Style) -> String {
    let fields = message.fields().map(|(field, value)| match field.kind() {
        Kind::Message(group) if field.is_group() => (group.name().to_owned(), field.kind(), value),
        kind => (field.name().to_owned(), kind, value),
    });
    let extensions =
        message.extensions().map(|(field, value)| (format!("[{}]", field.full_name()), field.kind(), value));
    let mut members: Vec<_> = fields.chain(extensions).collect();
    if style == Style::Normalized {
        members.sort_by(|a, b| a.0.cmp(&b.0));
    }
    let members = members.into_iter().map(|(name, kind, value)| match values(value, &kind, style).as_slice() {
        [only] => format!("{name}: {only}"),
        several => format!("{name}: {}", block('[', several, ']')),
    });
    block('{', &members.collect::<Vec<_>>(), '}')
}

/// Members on lines of their own, between brackets.
pub(super) fn block(open: char, members: &[String], close: char) -> String {
    format!("{open}\n{}{close}", indent(&members.join(",\n")))
}

pub(super) fn indent(text: &str) -> String {
    text.lines().flat_map(|line| [if line.is_empty() { "" } else { "  " }, line, "\n"]).collect()
}

fn real(text: String) -> String {
    if text == "-0.0" { text } else { text.trim_end_matches(".0").to_lowercase() }
}

pub(super) fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match u8::try_from(c) {
            Ok(byte) if byte.is_ascii() => quoted.extend(byte.escape_ascii().map(char::from)),
            _ => quoted.push(c),
        }
    }
    quoted.push('"');
    quoted
}
