//! The inputs of `lowmark check` are read or refused, and the same with CRLF.

use lowmark_scenario::check::Samples;

const PARTITIONS: i32 = 3;
const SEEDS: [&str; 2] = [
    "{\"key\": \"{{id}}\", \"value\": {\"order\": \"{{id}}\", \"total\": 5}}\n\n{\"value\": \"{{id}}\", \"partition\": 2}\n",
    r#"{"value": "no token", "headers": [{"key": "id", "value": "{{id}}"}]}"#,
];

pub fn seeds() -> Vec<Vec<u8>> {
    SEEDS.map(Vec::from).into()
}

pub fn check(input: &[u8]) {
    let read = |text: &str| format!("{:?}", Samples::parse(text, PARTITIONS));
    let text = String::from_utf8_lossy(input);
    let samples = read(&text);
    if !text.contains('\r') {
        assert_eq!(read(&text.replace('\n', "\r\n")), samples);
    }
}
