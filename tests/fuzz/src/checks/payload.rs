//! Any bytes decode by a schema or are refused, and so does any JSON encode. What was encoded decodes.
//!
//! The first byte picks the schema.

use lowmark_schema::{Codec, Format, on_large_stack};

const AVRO: &str = r#"{"type": "record", "name": "R", "fields": [
    {"name": "id", "type": "long"},
    {"name": "tags", "type": {"type": "map", "values": {"type": "array", "items": "string"}}},
    {"name": "kind", "type": {"type": "enum", "name": "K", "symbols": ["A", "B"]}},
    {"name": "next", "type": ["null", "R"], "default": null}]}"#;
const PROTOBUF: &str = r#"syntax = "proto3";
    message R { int64 id = 1; map<string, string> tags = 2; repeated double sizes = 3; R next = 4; }"#;
const JSON_SCHEMA: &str = r##"{"type": "object", "properties": {"id": {"type": "integer"}, "next": {"$ref": "#"}}}"##;

/// Each schema, with a value that fits it.
const SCHEMAS: [(Format, &str, &str); 3] = [
    (Format::Avro, AVRO, r#"{"id": 7, "tags": {"a": ["b"]}, "kind": "B", "next": null}"#),
    (Format::Protobuf, PROTOBUF, r#"{"id": 7, "tags": {"a": "b"}, "sizes": [1.5], "next": {"id": 8}}"#),
    (Format::Json, JSON_SCHEMA, r#"{"id": 7, "next": {"id": 8}}"#),
];

fn with_codec<T: Send>(choice: u8, work: impl FnOnce(&Codec) -> T + Send) -> T {
    let (format, schema, _) = SCHEMAS[usize::from(choice) % SCHEMAS.len()];
    let codec = Codec::new(format, schema, &[]).expect("the schema is valid");
    on_large_stack(move || work(&codec)).expect("the codec does not panic")
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (choice, (_, _, json)) in (0..).zip(SCHEMAS) {
        let encoded = with_codec(choice, |codec| codec.encode(json, None)).expect("the value fits");
        seeds.push([&[choice], json.as_bytes()].concat());
        seeds.push([&[choice], &encoded[..]].concat());
    }
    seeds
}

pub fn check(input: &[u8]) {
    let Some((&choice, bytes)) = input.split_first() else { return };
    with_codec(choice, |codec| {
        drop(codec.decode(bytes));
        if let Ok(encoded) = codec.encode(&String::from_utf8_lossy(bytes), None) {
            codec.decode(&encoded).expect("what was encoded decodes");
        }
    });
}
