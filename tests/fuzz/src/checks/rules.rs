//! A file of fault rules reads the same with CRLF and a byte-order mark, and each rule survives being written out.

use lowmark_lab::{Rule, parse_rules};

const SEEDS: [&str; 6] = [
    r#"{"api": "Fetch", "topic": "t", "partition": 0, "action": "truncate", "before": -1, "at": "after_read"}"#,
    r#"[{"api": "Produce", "action": "error", "error": "NOT_LEADER_OR_FOLLOWER", "skip": 2, "times": 0},
        {"api": "JoinGroup", "client_id": "é\"", "broker": 1, "action": "delay", "ms": 50}]"#,
    r#"{"api": "Fetch", "action": "one_batch", "partial": true}
       {"api": "Consume", "action": "restamp_start", "before": 3}"#,
    r#"{"api": "Produce", "action": "lose_reply"} {"api": "Metadata", "action": "hold"}"#,
    r#"{"api": "*", "client_id": "orders-*", "action": "disconnect", "share": 0.25, "seed": 7}
       {"api": "EndTxn", "transactional_id": "t*", "action": "error", "error": "REQUEST_TIMED_OUT", "at": "after_read"}"#,
    r#"{"api": "registry", "action": "error", "status": 503} {"api": "OffsetCommit", "group": "g", "action": "hold"}"#,
];

pub fn seeds() -> Vec<Vec<u8>> {
    SEEDS.map(Vec::from).into()
}

pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let rules = parse_rules(&text).ok();
    for (_, rule) in rules.iter().flatten() {
        assert_eq!(&Rule::from_json(rule.to_json()).expect("a written rule reads back"), rule);
    }
    if !text.contains('\r') {
        assert_eq!(parse_rules(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).ok(), rules);
    }
}
