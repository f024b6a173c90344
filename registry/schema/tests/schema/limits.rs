//! Hostile shapes get an answer or a clear error. These tests run on the harness's 2 MiB stacks.

use lowmark_schema::Format::{self, Avro, Json, Protobuf};
use lowmark_schema::limits::{self, Limit};
use lowmark_schema::{Codec, Schema, SchemaError, on_large_stack};
use prost_types::{DescriptorProto, FileDescriptorProto};

use crate::protobuf::encode;
use crate::{assert_refused, parse, try_parse};

fn nest(open: &str, core: &str, close: &str, depth: usize) -> String {
    [open.repeat(depth), core.to_owned(), close.repeat(depth)].concat()
}

fn join(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(",")
}

#[track_caller]
fn assert_over(format: Format, text: &str, limit: Limit) {
    assert_eq!(try_parse(format, text, &[]).err(), Some(SchemaError::OverLimit(limit)));
}

/// Definitions `0..=count`, each but the last made by `link` from a reference to the next.
fn json_chain_text(count: usize, link: impl Fn(&str) -> String, end: &str) -> String {
    let links = join(count, |i| format!(r#""{i}":{}"#, link(&format!(r##"{{"$ref":"#/$defs/{}"}}"##, i + 1))));
    format!(r##"{{"$ref":"#/$defs/0","$defs":{{{links},"{count}":{end}}}}}"##)
}

fn json_chain(count: usize, link: impl Fn(&str) -> String, end: &str) -> Schema {
    try_parse(Json, &json_chain_text(count, link, end), &[]).unwrap()
}

#[test]
fn nesting_is_accepted_up_to_the_limit_and_refused_past_it() {
    let modern = r#"{"$schema":"https://json-schema.org/draft/2020-12/schema","not":"#;
    for (format, open, core, limit) in [
        (Avro, r#"{"type":"array","items":"#, r#""int""#, limits::JSON_DEPTH),
        (Json, r#"{"items":"#, "true", limits::JSON_DEPTH),
        (Json, modern, "true", limits::JSON_DEPTH),
        (Protobuf, "message M {", "", limits::PROTOBUF_DEPTH),
    ] {
        parse(format, &nest(open, core, "}", limit.max), &[]);
        assert_over(format, &nest(open, core, "}", limit.max + 1), limit);
        assert_over(format, &open.repeat(50_000), limit);
    }
}

#[test]
fn protobuf_depth_is_bounded_in_options_and_descriptors_too() {
    assert_over(Protobuf, &format!("option (a) = {{{}}};", nest("a <", "", ">", 100_000)), limits::PROTOBUF_DEPTH);
    assert_over(Protobuf, &format!("option (a){} = 1;", ".a".repeat(100_000)), limits::PROTOBUF_DEPTH);
    for depth in [limits::PROTOBUF_DEPTH.max + 1, 150] {
        let wrap = |nested_type, _| vec![DescriptorProto { name: Some("M".into()), nested_type, ..Default::default() }];
        let file = FileDescriptorProto { message_type: (0..depth).fold(Vec::new(), wrap), ..Default::default() };
        assert_over(Protobuf, &encode(&file), limits::PROTOBUF_DEPTH);
    }
}

#[test]
fn sizes_and_counts_are_bounded() {
    assert_over(Json, &format!("true{}", " ".repeat(limits::SCHEMA_BYTES.max)), limits::SCHEMA_BYTES);
    assert_over(Json, &format!("[{}]", "1,".repeat(limits::JSON_VALUES.max)), limits::JSON_VALUES);
    assert_over(Protobuf, &format!("option a = {};", "1".repeat(3_000_000)), limits::PROTOBUF_WORD_BYTES);
    let long = "a".repeat(limits::NAME_BYTES.max + 1);
    assert_over(Avro, &format!("\"{long}\""), limits::NAME_BYTES);
    assert_over(Json, &format!(r#"{{"$id":"{long}"}}"#), limits::NAME_BYTES);
    assert_over(Protobuf, &format!("package {long};"), limits::NAME_BYTES);
    let reserved = join(limits::PROTOBUF_RANGES.max + 1, |i| (i + 1).to_string());
    assert_over(Protobuf, &format!("message M {{ reserved {reserved}; }}"), limits::PROTOBUF_RANGES);

    let error = |dependencies: &[_]| try_parse(Json, "true", dependencies).err();
    assert_eq!(
        error(&[("a", "true"); limits::DEPENDENCIES.max + 1]),
        Some(SchemaError::OverLimit(limits::DEPENDENCIES))
    );
    let large = " ".repeat(limits::TOTAL_BYTES.max / 8 + 1);
    assert_eq!(error(&[("a", large.as_str()); 8]), Some(SchemaError::OverLimit(limits::TOTAL_BYTES)));
}

#[test]
fn a_ref_cycle_that_holds_no_schema_is_refused() {
    assert_refused(Json, r##"{"$ref":"#"}"##, "cycle");
    assert_refused(Json, r##"{"items":{"$ref":"#/$defs/a"},"$defs":{"a":{"$ref":"#/items"}}}"##, "cycle");
    parse(Json, r##"{"anyOf":[{"$ref":"#"},{"not":{"$ref":"#"}}]}"##, &[]);
}

#[test]
fn a_long_chain_of_types_is_compared_or_named_as_too_deep() {
    let max = limits::COMPARISON_DEPTH.max;
    let link = |next: &str| format!(r#"{{"additionalProperties":{next}}}"#);
    let (old, new) = (json_chain(max - 1, link, "true"), json_chain(max - 1, link, "false"));
    let messages = new.incompatibilities(&old);
    assert!(messages[0].starts_with("TYPE_CHANGED") && messages[0].len() < 2_000, "{messages:?}");

    let deep = json_chain(max, |next| format!(r#"{{"oneOf":[{next}]}}"#), "true");
    assert!(deep.incompatibilities(&deep)[0].contains(limits::COMPARISON_DEPTH.what));
}

#[test]
fn the_deepest_chain_through_each_keyword_fits_the_stack() {
    let max = limits::COMPARISON_DEPTH.max;
    for link in [
        r#"{"properties":{"a":NEXT}}"#,
        r#"{"dependencies":{"a":NEXT}}"#,
        r#"{"items":NEXT}"#,
        r#"{"items":[NEXT]}"#,
        r#"{"not":NEXT}"#,
        r#"{"allOf":[NEXT,true]}"#,
        r#"{"anyOf":[NEXT,false]}"#,
        r#"{"type":["object","null"],"properties":{"a":NEXT},"oneOf":[true]}"#,
    ] {
        let chain = |end| json_chain(max + 1, |next| link.replace("NEXT", next), end);
        assert!(!chain(r#"{"type":"null"}"#).incompatibilities(&chain(r#"{"type":"string"}"#)).is_empty(), "{link}");
    }

    // Each record holds the one before it, and the last is the first to be compared.
    let avro = |end: &str| {
        let record = |i: usize| {
            let inner = if i == 0 { end.to_owned() } else { format!("R{}", i - 1) };
            format!(r#"{{"type":"record","name":"R{i}","fields":[{{"name":"f","type":"{inner}"}}]}}"#)
        };
        let first = format!(r#"{{"name":"{end}","type":["null",{}],"default":null}}"#, join(max + 1, record));
        let text = format!(r#"{{"type":"record","name":"T","fields":[{first},{{"name":"last","type":"R{max}"}}]}}"#);
        try_parse(Avro, &text, &[]).unwrap()
    };
    assert!(avro("int").incompatibilities(&avro("long"))[0].contains(limits::COMPARISON_DEPTH.what));
}

#[test]
fn a_json_value_is_validated_up_to_the_depth_limit_and_refused_past_it() {
    let encode = |link: &str, links, arrays| {
        let end = r##"{"items":{"$ref":"#/$defs/0"}}"##;
        let codec = Codec::new(Json, &json_chain_text(links, |next| link.replace("NEXT", next), end), &[]).unwrap();
        on_large_stack(|| codec.encode(&nest("[", "1", "]", arrays), None)).unwrap()
    };
    for link in ["NEXT", r#"{"allOf":[NEXT]}"#, r#"{"oneOf":[NEXT]}"#, r#"{"if":NEXT,"then":true}"#] {
        let longest = if link == "NEXT" { 48 } else { 24 };
        encode(link, longest, 99).unwrap();
        assert!(encode(link, 1_000, 126).unwrap_err().contains("levels of nested schemas"), "{link}");
    }

    let endless = Codec::new(Json, r##"{"anyOf":[{"$ref":"#"}]}"##, &[]).unwrap();
    assert!(endless.encode("1", None).unwrap_err().contains("levels of nested schemas"));
}

#[test]
fn the_longest_chain_of_imports_links() {
    let count = limits::DEPENDENCIES.max;
    let text = |i| if i + 1 < count { format!("import \"{}\";", i + 1) } else { "message End {}".to_owned() };
    let files: Vec<_> = (0..count).rev().map(|i| (i.to_string(), text(i))).collect();
    let files: Vec<_> = files.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    assert!(try_parse(Protobuf, "import \"0\";", &files).is_ok());
}

#[test]
fn alternatives_that_double_at_each_level_are_compared_once_each() {
    let link = |next: &str| format!(r#"{{"oneOf":[{{"items":{next}}},{{"items":{next},"title":"twin"}}]}}"#);
    let (old, new) = (json_chain(200, link, r#"{"type":"null"}"#), json_chain(200, link, r#"{"type":"string"}"#));
    assert_eq!(old.incompatibilities(&old), [""; 0]);
    let messages = new.incompatibilities(&old);
    assert!(messages[0].starts_with("COMBINED_TYPE_SUBSCHEMAS_CHANGED"));
    assert_eq!(messages.len(), limits::INCOMPATIBILITIES);

    let avro = |end: &str| {
        let record = |i: usize| {
            let inner = if i == 0 { format!("\"{end}\"") } else { format!("\"R{}\"", i - 1) };
            let fields = join(2, |f| format!(r#"{{"name":"f{f}","type":["null",{inner}]}}"#));
            format!(r#"{{"type":"record","name":"R{i}","fields":[{fields}]}}"#)
        };
        parse(Avro, &format!("[{}]", join(200, record)), &[])
    };
    assert_eq!(avro("long").incompatibilities(&avro("int")), [""; 0]);
    assert!(avro("int").incompatibilities(&avro("long"))[0].starts_with("MISSING_UNION_BRANCH"));
}

#[test]
fn long_lists_of_alternatives_are_cheap_when_alike_and_bounded_when_not() {
    let one_of = |value: fn(usize) -> usize, count| {
        let members = join(count, |i| format!(r#"{{"const":{}}}"#, value(i)));
        try_parse(Json, &format!(r#"{{"oneOf":[{members}]}}"#), &[]).unwrap()
    };
    let old = one_of(|i| i + 1, 2_000);
    assert_eq!(one_of(|i| i, 2_001).incompatibilities(&old), [""; 0]);
    let reversed = one_of(|i| 2_000 - i, 2_000);
    assert!(reversed.incompatibilities(&old)[0].contains(limits::STEPS.what));
}

#[test]
fn an_avro_default_that_never_ends_is_refused() {
    let text = r#"{"type":"record","name":"R","fields":[{"name":"r","type":"R","default":{}}]}"#;
    assert_over(Avro, text, limits::COMPARISON_DEPTH);
}
