//! No schema makes a parser panic, and a reprint, which is what the registry stores, parses back to itself.
//! The input is a byte for the format and a schema; after a NUL, a second one, to compare with and to refer to.

use lowmark_schema::{Dependency, Format, Schema, SchemaError};

const FORMATS: [Format; 3] = [Format::Avro, Format::Json, Format::Protobuf];
const DEPENDENCY_NAME: &str = "other";

const AVRO: [&str; 3] = [
    r#"{"type":"record","name":"A","namespace":"n","aliases":["B"],"fields":[{"name":"a","type":["null","A"],
    "default":null},{"name":"b","type":{"type":"map","values":{"type":"array","items":"int"}},"default":{"k":[1]}}]}"#,
    r#"[{"type":"enum","name":"E","symbols":["X","Y"],"default":"X","doc":"d"},"other",
    {"type":"fixed","name":"m.F","size":4,"logicalType":"decimal","precision":5,"scale":2}]"#,
    r#"{"type":"record","name":"other","fields":[{"name":"a","type":"double","default":1.5,"order":"ignore"}]}"#,
];
const JSON: [&str; 3] = [
    r##"{"type":"object","properties":{"a":{"$ref":"#/definitions/d"},"b":{"$ref":"other"}},"required":["a"],
    "patternProperties":{"^x":true},"additionalProperties":false,"definitions":{"d":{"enum":[1,"a",null]}}}"##,
    r##"{"$schema":"https://json-schema.org/draft/2020-12/schema","$id":"urn:a","oneOf":[{"not":{"const":1}},
    {"type":"array","prefixItems":[{"$ref":"#"}],"items":{"type":"string","pattern":"a+","maxLength":3}}]}"##,
    r#"{"type":["number","null"],"minimum":0,"exclusiveMaximum":1e3,"multipleOf":0.5,"dependencies":{"a":["b"]}}"#,
];
const PROTOBUF: [&str; 3] = [
    r#"syntax = "proto3"; package p; import "other"; option java_package = "a\n"; // comment
    import "unregistered.proto"; option (u.file) = { a: [1, "]"] b { c: -2 } };
    message A { map<string, O> m = 1 [(u.rule).min = 1]; oneof o { int32 i = 2; A a = 3; } reserved 5 to 9, 20; reserved "x";
    enum E { Z = 0; } optional E e = 4 [deprecated = true, json_name = "j"]; }
    service S { rpc R (stream A) returns (.p.A); }"#,
    r#"syntax = "proto2"; import "google/protobuf/descriptor.proto";
    extend google.protobuf.FieldOptions { optional B b = 5000; } message B { extensions 9 to max;
    optional group G = 1 { required bytes s = 2 [default = "\x01"]; } repeated float f = 3 [(b) = { f: [1.5] }]; }"#,
    r#"syntax = "proto3"; message O { repeated sint64 n = 1; }"#,
];

pub fn seeds() -> Vec<Vec<u8>> {
    let of_format = |(format, texts): (u8, [&str; 3])| {
        texts.map(|text| [&[format], text.as_bytes(), b"\0", texts[2].as_bytes()].concat())
    };
    let descriptor = Schema::parse(Format::Protobuf, PROTOBUF[2], &[]).ok().and_then(|schema| schema.serialized());
    let descriptor = [&[2], descriptor.expect("the seed is sound").as_bytes()].concat();
    (0..).zip([AVRO, JSON, PROTOBUF]).flat_map(of_format).chain([descriptor]).collect()
}

pub fn check(input: &[u8]) {
    let Some((&format, texts)) = input.split_first() else { return };
    let (format, texts) = (FORMATS[usize::from(format) % FORMATS.len()], String::from_utf8_lossy(texts));
    let (text, other_text) = texts.split_once('\0').unwrap_or((&texts, ""));
    let other = parse(format, other_text, &[]);
    let dependency = other.as_ref().map(|_| Dependency { name: DEPENDENCY_NAME, text: other_text });
    let Some(schema) = parse(format, text, dependency.as_slice()) else { return };

    let reparse = |text: String| match Schema::parse_stored(format, &text, dependency.as_slice()) {
        Ok(schema) => schema,
        Err(error) => panic!("the reprint {text:?} is refused: {error}"),
    };
    let stored = reparse(schema.canonical());
    assert_eq!(stored.canonical(), schema.canonical());
    assert_eq!(reparse(schema.normalized()).normalized(), schema.normalized());
    assert_eq!(stored.meaning(), schema.meaning());
    if let Ok(Some(resolved)) = schema.resolved() {
        Schema::parse_stored(format, &resolved, &[]).expect("a resolved schema needs no references");
    }
    for writer in [Some(stored), other].iter().flatten() {
        let messages = schema.incompatibilities(writer);
        assert!(!messages.iter().any(|message| message.contains("could not be processed")), "{messages:?}");
    }
}

fn parse(format: Format, text: &str, dependencies: &[Dependency]) -> Option<Schema> {
    let parsed = Schema::parse(format, text, dependencies);
    assert!(!matches!(parsed, Err(SchemaError::Internal(_))), "{parsed:?}");
    parsed.ok()
}
