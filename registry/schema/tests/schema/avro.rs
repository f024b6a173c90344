use lowmark_schema::Format::Avro;
use lowmark_schema::Schema;

use crate::{assert_change, assert_refused, parse, try_parse};

fn record(fields: &str) -> String {
    format!(r#"{{"type":"record","name":"R","fields":[{fields}]}}"#)
}

#[test]
fn canonical_text_has_javas_layout_and_keeps_docs_defaults_and_properties() {
    let text = r#"{ // a comment
        "z": 1, "aliases": ["a.b.Old", "x.Older"], "name": "a.b.R", "type": "record", "doc": "see http://x /* y */",
        "fields": [
            {"p": true, "aliases": ["g"], "order": "descending", "default": 1e10, "type": {"type": "double"}, "name": "f"},
            {"name": "next", "type": ["null", "a.b.R"], "default": null, "order": "ascending"},
            {"name": "e", "type": {"default": "A", "symbols": ["A"], "name": "E", "namespace": "", "type": "enum"}},
            {"name": "d", "type": {"scale": 2, "logicalType": "decimal", "precision": 9, "type": "bytes"}}
        ]}"#;
    let expected = concat!(
        r#"{"type":"record","name":"R","namespace":"a.b","doc":"see http://x /* y */","fields":["#,
        r#"{"name":"f","type":"double","default":1.0E10,"order":"descending","aliases":["g"],"p":true},"#,
        r#"{"name":"next","type":["null","R"],"default":null},"#,
        r#"{"name":"e","type":{"type":"enum","name":"E","namespace":"","symbols":["A"],"default":"A"}},"#,
        r#"{"name":"d","type":{"type":"bytes","scale":2,"logicalType":"decimal","precision":9}}],"#,
        r#""z":1,"aliases":["Old","x.Older"]}"#,
    );
    assert_eq!(parse(Avro, text, &[]).canonical(), expected);
}

#[test]
fn normalising_sorts_properties_and_aliases_but_not_fields() {
    let one =
        record(r#"{"name":"b","type":"int","y":{"k":1,"j":2},"x":1,"aliases":["q","p"]},{"name":"a","type":"int"}"#);
    let two =
        record(r#"{"name":"b","type":"int","aliases":["p","q"],"x":1,"y":{"j":2,"k":1}},{"name":"a","type":"int"}"#);
    assert_ne!(parse(Avro, &one, &[]).canonical(), two);
    assert_eq!(parse(Avro, &one, &[]).normalized(), two);
}

#[test]
fn a_type_used_before_its_definition_is_defined_at_its_first_use() {
    let late = record(r#"{"name":"a","type":"F"},{"name":"b","type":{"type":"fixed","name":"F","size":1}}"#);
    let early = record(r#"{"name":"a","type":{"type":"fixed","name":"F","size":1}},{"name":"b","type":"F"}"#);
    assert_eq!(parse(Avro, &late, &[]).canonical(), early);
}

#[test]
fn referenced_types_are_printed_by_name_and_compared_by_content() {
    let id = |size| format!(r#"{{"type":"fixed","name":"x.Id","size":{size}}}"#);
    let user = r#"{"type":"record","name":"y.User","fields":[{"name":"id","type":"x.Id"}]}"#;
    let union = r#"["y.User","x.Id"]"#;
    let old = parse(Avro, union, &[("x.Id", &id(4)), ("y.User", user)]);
    let new = parse(Avro, union, &[("x.Id", &id(8)), ("y.User", user)]);
    assert_eq!(old.canonical(), union);
    assert!(new.incompatibilities(&old)[1].starts_with("FIXED_SIZE_MISMATCH at /fields/id/size"));

    let error = try_parse(Avro, union, &[("y.User", user)]).unwrap_err().to_string();
    assert_eq!(error, r#"in reference "y.User": type "x.Id" is not defined by the schema or its references"#);
    assert!(try_parse(Avro, &id(4), &[("x.Id", &id(4))]).is_ok());
    assert!(try_parse(Avro, &id(8), &[("x.Id", &id(4))]).unwrap_err().to_string().contains("differently"));
}

#[test]
fn malformed_schemas_are_refused_with_the_cause() {
    for (text, cause) in [
        (r#"{"type":"int"} x"#, "trailing characters"),
        ("7", "not a type"),
        (r#""Missing""#, r#""Missing" is not defined"#),
        (r#"{"type":{"type":"int"}}"#, r#"needs "type" as a string"#),
        (r#"["int","int"]"#, r#""int" twice"#),
        (r#"["int",["long"]]"#, "another union"),
        (r#"{"type":"array"}"#, r#"no "items""#),
        (r#"{"type":"record","name":"R"}"#, r#"needs "fields""#),
        (r#"{"type":"record","name":"int","fields":[]}"#, "may not take the name"),
        (r#"{"type":"fixed","name":"F","size":-1}"#, r#"needs "size""#),
        (r#"{"type":"enum","name":"E","symbols":["A","A"]}"#, "twice"),
        (r#"{"type":"enum","name":"E","symbols":["A"],"default":"B"}"#, "not one of its symbols"),
        (r#"{"type":"record","name":"R","aliases":["Old"],"fields":[{"name":"a","type":"Old"}]}"#, "not defined"),
        (&record(r#"{"name":"a","type":"int"},{"name":"a","type":"int"}"#), "two fields"),
        (&record(&format!(r#"{{"name":"a","type":{}}}"#, record(""))), "defined twice"),
    ] {
        assert_refused(Avro, text, cause);
    }
}

#[test]
fn bad_names_and_defaults_are_refused_only_in_new_schemas() {
    for (field, cause) in [
        (r#"{"name":"a-b","type":"int"}"#, "not a valid field name"),
        (r#"{"name":"a","type":"string","default":null}"#, "invalid default"),
        (r#"{"name":"a","type":"int","default":2147483648}"#, "invalid default"),
        (r#"{"name":"a","type":{"type":"array","items":["null","int"]},"default":[null,"x"]}"#, "invalid default"),
    ] {
        assert_refused(Avro, &record(field), cause);
        assert_eq!(Schema::parse_stored(Avro, &record(field), &[]).unwrap().canonical(), record(field));
    }
}

#[test]
fn messages_say_what_and_where() {
    let old = record(r#"{"name":"a","type":"int"},{"name":"b","type":"int"}"#);
    let new = record(r#"{"name":"a","type":"string"},{"name":"c","type":"int"}"#);
    assert_eq!(
        parse(Avro, &new, &[]).incompatibilities(&parse(Avro, &old, &[])),
        [
            "TYPE_MISMATCH at /fields/a: the reader's string cannot read the writer's int",
            "READER_FIELD_MISSING_DEFAULT_VALUE at /fields/c: the reader's field \"c\" has no default, and the writer \
             lacks it",
        ]
    );
    assert_change(Avro, &old, &record(r#"{"name":"a","type":"int","aliases":["b"]}"#), "AMBIGUOUS_FIELD_ALIAS");
}
