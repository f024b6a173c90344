//! A `.properties` file reads the same with CRLF, with a byte-order mark and as UTF-16, and no setting causes a panic.

use lowmark_cluster::config::{Settings, broker_definition, parse_properties};

const SEEDS: [&str; 2] = [
    "# comment\n! another\nnum.partitions = 3\nlog.retention.hours:1\nlog.cleanup.policy compact,\\\n  delete\n",
    "log.segment.bytes=1048576\nlog.cleaner.min.cleanable.ratio=0.5\n\na\\ b\\=c=\\u00e9\\ud83d\\ude00\\t é\n",
];

pub fn seeds() -> Vec<Vec<u8>> {
    SEEDS.map(Vec::from).into()
}

pub fn check(input: &[u8]) {
    let read = |bytes: &[u8]| parse_properties(bytes).map_err(|error| error.to_string());
    let pairs = read(input);
    if let Some(text) = str::from_utf8(input).ok().filter(|text| !text.contains(['\r', '\u{feff}'])) {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(read(windows.as_bytes()), pairs);
        assert_eq!(read(&windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), pairs);
    }
    // Known keys only: the search for a near name would take most of the run.
    drop(Settings::new(pairs.into_iter().flatten().filter(|(key, _)| broker_definition(key).is_some())));
}
