//! A record file gives the same records with CRLF, with a byte-order mark and as UTF-16, or an error that names a line.

use lowmark_lab::{decode_text, parse_records};

const SEEDS: [&str; 3] = [
    "{\"key\": \"a\", \"value\": {\"id\": 1, \"price\": 1.50}}\n\n{\"value\": null, \"partition\": 2}\n",
    r#"{"key": null, "value": "é\n", "timestamp_ms": 5, "headers": [{"key": "h", "value": "v"}]}"#,
    r#"{"key_base64": "AAE=", "value_base64": "/w==", "headers": {"trace": "1"}}"#,
];

pub fn seeds() -> Vec<Vec<u8>> {
    SEEDS.map(Vec::from).into()
}

pub fn check(input: &[u8]) {
    let read =
        |bytes: &[u8]| decode_text(bytes).and_then(|text| parse_records(&text)).map_err(|error| error.to_string());
    let records = read(input);
    if let Err(error) = &records {
        assert!(error.starts_with("line "), "{error}");
    }
    if let Some(text) = str::from_utf8(input).ok().filter(|text| !text.contains(['\r', '\u{feff}'])) {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(read(windows.as_bytes()), records);
        assert_eq!(read(&windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), records);
    }
}
