//! The compatibility assertions of Apache Avro's and Karapace's own tests.

use std::path::Path;

use lowmark_schema::Format;
use serde_json::Value;

use crate::parse;

fn check(file: &str, format: Format, at_least: usize) {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    let text = std::fs::read_to_string(shared.join("data/compatibility").join(file)).unwrap();
    let vectors: Value = serde_json::from_str(&text).unwrap();
    let cases = vectors["cases"].as_array().unwrap();
    assert!(cases.len() >= at_least);
    let failures: Vec<_> = cases
        .iter()
        .filter_map(|case| {
            let [old, new] = ["old", "new"].map(|side| parse(format, case[side].as_str().unwrap(), &[]));
            let messages = new.incompatibilities(&old);
            assert!(!messages.iter().any(|message| message.starts_with("NOT_COMPARED")), "{messages:?}");
            (case["backward_compatible"] != messages.is_empty()).then(|| format!("{}: {messages:?}", case["name"]))
        })
        .collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
#[ignore = "needs ../shared; scripts/test runs it when that is there"]
fn avro_vectors_hold() {
    check("avro.json", Format::Avro, 156);
}

#[test]
#[ignore = "needs ../shared; scripts/test runs it when that is there"]
fn json_vectors_hold() {
    check("json.json", Format::Json, 239);
}

#[test]
#[ignore = "needs ../shared; scripts/test runs it when that is there"]
fn protobuf_vectors_hold() {
    check("protobuf.json", Format::Protobuf, 24);
}
