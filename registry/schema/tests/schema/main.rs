//! The crate through its public API.

mod avro;
mod json;
mod limits;
mod protobuf;
mod protobuf_compatibility;
mod vectors;

use lowmark_schema::{Dependency, Format, Schema, SchemaError};

fn try_parse(format: Format, text: &str, dependencies: &[(&str, &str)]) -> Result<Schema, SchemaError> {
    let dependencies: Vec<_> = dependencies.iter().map(|&(name, text)| Dependency { name, text }).collect();
    Schema::parse(format, text, &dependencies)
}

/// Parses a schema, and checks that both its reprints read back as themselves and as the same schema.
#[track_caller]
fn parse(format: Format, text: &str, dependencies: &[(&str, &str)]) -> Schema {
    let read = |text: &str| try_parse(format, text, dependencies).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let schema = read(text);
    let (canonical, normalized) = (read(&schema.canonical()), read(&schema.normalized()));
    assert_eq!(canonical.canonical(), schema.canonical());
    assert_eq!(normalized.normalized(), schema.normalized());
    assert_eq!(normalized.incompatibilities(&schema), [""; 0]);
    assert_eq!(schema.incompatibilities(&normalized), [""; 0]);
    schema
}

#[track_caller]
fn assert_refused(format: Format, text: &str, cause: &str) {
    let error = try_parse(format, text, &[]).expect_err(text).to_string();
    assert!(error.contains(cause), "{text}: {error}");
}

/// `expected` is how the first message starts, or empty if the change is compatible.
#[track_caller]
fn assert_change(format: Format, old: &str, new: &str, expected: &str) {
    let messages = parse(format, new, &[]).incompatibilities(&parse(format, old, &[]));
    let holds =
        messages.first().map_or(expected.is_empty(), |first| !expected.is_empty() && first.starts_with(expected));
    assert!(holds, "{old} to {new}: expected {expected:?}, got {messages:#?}");
}

const SAMPLES: [(Format, &str); 3] = [
    (Format::Avro, "{\"type\": \"array\",\n\"items\": \"int\"}"),
    (Format::Json, "{\"type\": \"array\",\n\"items\": true}"),
    (Format::Protobuf, "syntax = \"proto3\"; // note\nmessage A { int32 a = 1; }"),
];

#[test]
fn byte_order_marks_line_ends_and_spacing_do_not_matter() {
    for (format, text) in SAMPLES {
        let odd = format!("\u{feff}\r\n\r\n{}\r\n", text.replace('\n', "\r\n\r\n").replace(' ', " \t "));
        assert_eq!(parse(format, &odd, &[]).canonical(), parse(format, text, &[]).canonical());
        assert_refused(format, "\u{feff} \r\n", "empty");
    }
}

#[test]
fn a_change_of_format_is_incompatible() {
    let [avro, json, _] = SAMPLES.map(|(format, text)| parse(format, text, &[]));
    assert!(json.incompatibilities(&avro)[0].starts_with("SCHEMA_TYPE_CHANGED"));
}

#[test]
fn formats_are_named_as_in_the_rest_api() {
    assert_eq!(["AVRO", "JSON", "PROTOBUF"].map(|name| name.parse::<Format>().unwrap()), SAMPLES.map(|(f, _)| f));
    assert!("XML".parse::<Format>().unwrap_err().to_string().contains("\"XML\""));
}

#[test]
fn schemas_can_be_shared_between_threads() {
    let schemas = std::sync::Arc::new(SAMPLES.map(|(format, text)| parse(format, text, &[])));
    let serialized = std::thread::spawn(move || schemas.each_ref().map(|schema| schema.serialized().is_some()));
    assert_eq!(serialized.join().unwrap(), [false, false, true]);
}
