use lowmark_schema::Format::Protobuf;

use crate::assert_change;

/// Each row is `old body | new body | how the first message starts`, for one message `M`.
#[track_caller]
fn assert_changes(syntax: &str, rows: &str) {
    let file = |body| format!("syntax = \"{syntax}\"; message M {{ {body} }} message A {{}} enum E {{ Z = 0; }}");
    for row in rows.lines() {
        let [old, new, expected] = row.split('|').map(str::trim).collect::<Vec<_>>()[..] else { panic!("{row}") };
        assert_change(Protobuf, &file(old), &file(new), expected);
    }
}

#[test]
fn scalars_are_interchangeable_only_within_one_encoding() {
    let encodings = [
        "int32 uint64 bool E",
        "sint32 sint64",
        "string bytes",
        "fixed32 sfixed32",
        "fixed64 sfixed64",
        "float",
        "double",
    ];
    for old in encodings {
        let first = old.split(' ').next().unwrap();
        for (new, kind) in encodings.iter().flat_map(|&new| new.split(' ').map(move |kind| (new, kind))) {
            let expected = if old == new { "" } else { "FIELD_SCALAR_KIND_CHANGED at M.g (field 1)" };
            assert_changes("proto3", &format!("{first} f = 1; | {kind} g = 1; | {expected}"));
        }
    }
}

#[test]
fn messages_and_maps_keep_their_types() {
    assert_changes(
        "proto3",
        "A f = 1; | M f = 1; | FIELD_NAMED_TYPE_CHANGED
        A f = 1; | bytes f = 1; | FIELD_KIND_CHANGED
        map<int32, A> f = 1; | map<int64, A> g = 1; |
        map<int32, A> f = 1; | map<int32, M> f = 1; | FIELD_NAMED_TYPE_CHANGED
        map<int32, A> f = 1; | repeated A f = 1; | FIELD_KIND_CHANGED
        map<int32, A> f = 1; | |
        message N {} | | MESSAGE_REMOVED at M.N
        enum F { Y = 0; } | |
        int32 f = 1; | int32 f = 2; |",
    );
    assert_change(Protobuf, "package a; message M {}", "package b; message M {}", "PACKAGE_CHANGED");
}

#[test]
fn required_fields_and_explicit_numeric_labels_may_not_change() {
    assert_changes(
        "proto2",
        " | required int32 f = 1; | REQUIRED_FIELD_ADDED
        required int32 f = 1; | | REQUIRED_FIELD_REMOVED
        optional int32 f = 1; | repeated int32 f = 1; | FIELD_NUMERIC_LABEL_CHANGED
        optional string f = 1; | repeated string f = 1; |
        optional group G = 1 {} | |",
    );
    assert_changes(
        "proto3",
        "int32 f = 1; | repeated int32 f = 1; |
        optional int32 f = 1; | repeated int32 f = 1; | FIELD_NUMERIC_LABEL_CHANGED
        optional int32 f = 1; | |",
    );
}

#[test]
fn oneofs_may_not_shrink_or_merge() {
    assert_changes(
        "proto3",
        "oneof o { int32 a = 1; int32 b = 2; } | |
        oneof o { int32 a = 1; int32 b = 2; } | int32 a = 1; int32 b = 2; |
        oneof o { int32 a = 1; int32 b = 2; } | oneof p { int32 a = 1; int32 b = 2; int32 c = 3; } |
        oneof o { int32 a = 1; int32 b = 2; } | int32 a = 1; | ONEOF_FIELD_REMOVED at M.b (field 2)
        oneof o { int32 a = 1; } int32 b = 2; | oneof o { int32 a = 1; int32 b = 2; } | FIELD_MOVED_TO_EXISTING_ONEOF at M.o
        optional int32 a = 1; optional int32 b = 2; | oneof o { int32 a = 1; int32 b = 2; } | MULTIPLE_FIELDS_MOVED_TO_ONEOF",
    );
}
