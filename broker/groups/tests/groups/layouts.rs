use lowmark_groups::{DecodeError, NewOffset, Record};

use crate::rig::*;

#[test]
fn an_offset_is_stored_in_kafkas_layout() {
    let mut rig = Rig::new();
    rig.now_ms = 9;
    rig.commit(committer("", -1), NewOffset { leader_epoch: Some(4), metadata: "hi", ..new_offset("t", 2, 5) })
        .unwrap();
    let [Entry::Record { key, value: Some(value), .. }] = &rig.log[..] else { panic!("{:?}", rig.log) };
    assert_eq!(key, &b"\0\x01\0\x01g\0\x01t\0\0\0\x02"[..]);
    let kafkas = b"\0\x03\0\0\0\0\0\0\0\x05\0\0\0\x04\0\x02hi\0\0\0\0\0\0\0\x09";
    assert_eq!(value[..], kafkas[..]);
    assert!(Record::decode(key, Some(kafkas), None).is_ok(), "the first release stored no topic id");
}

#[test]
fn unknown_kinds_and_versions_are_named() {
    assert_eq!(Record::decode(b"\0\x63\0\x01g", None, None), Err(DecodeError::UnknownKey(99)));
    assert_eq!(Record::decode(b"\0\x02\0\x01g", Some(b"\0\x07"), None), Err(DecodeError::UnknownVersion(7)));
}

#[test]
fn a_value_that_is_cut_short_is_refused() {
    let mut rig = Rig::new();
    let [a, b] = rig.stable_pair();
    rig.leave(&[(&a.member_id, None), (&b.member_id, None)]);
    rig.beat(&consumer_join("a", &["t", "u"])).unwrap();
    for entry in &rig.log {
        let Entry::Record { key, value: Some(value), .. } = entry else { continue };
        // The last byte of a flexible layout only says that no tagged fields follow.
        for length in 0..value.len() - 1 {
            assert_eq!(Record::decode(key, Some(&value[..length]), None), Err(DecodeError::Malformed));
        }
    }
}
