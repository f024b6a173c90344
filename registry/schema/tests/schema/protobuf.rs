use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lowmark_schema::Format::Protobuf;
use lowmark_schema::Schema;
use prost::Message;
use prost_types::{DescriptorProto, FileDescriptorProto, FileOptions, UninterpretedOption};

use crate::{assert_refused, parse, try_parse};

const PROTO3: &str = include_str!("protos/proto3.proto");
const PROTO2: &str = include_str!("protos/proto2.proto");

fn descriptor(schema: &Schema) -> FileDescriptorProto {
    FileDescriptorProto::decode(STANDARD.decode(schema.serialized().unwrap()).unwrap().as_slice()).unwrap()
}

pub fn encode(descriptor: &FileDescriptorProto) -> String {
    STANDARD.encode(descriptor.encode_to_vec())
}

#[test]
fn text_and_descriptor_give_the_same_canonical_text() {
    for text in [PROTO3, PROTO2] {
        let schema = parse(Protobuf, text, &[]);
        assert_eq!(schema.canonical(), text);
        assert_eq!(parse(Protobuf, &schema.serialized().unwrap(), &[]).canonical(), text);
    }
}

#[test]
fn normalising_sorts_and_qualifies() {
    let text = r#"syntax = "proto3"; package p; /* a /* comment */
        import "google/type/date.proto"; import "google/protobuf/any.proto";
        option java_package = "j"; option go_package = "g";
        enum E { Z = 0; B = 2; A = 1; }
        message M { reserved 9, 3 to 4; E e = 2; map<string, M> m = 1; }"#;
    let expected = r#"syntax = "proto3";
package p;

import "google/protobuf/any.proto";
import "google/type/date.proto";

option go_package = "g";
option java_package = "j";

message M {
  reserved 3 to 4;
  reserved 9;

  map<string, .p.M> m = 1;
  .p.E e = 2;
}
enum E {
  Z = 0;
  A = 1;
  B = 2;
}
"#;
    assert_eq!(parse(Protobuf, text, &[]).normalized(), expected);
}

#[test]
fn nested_messages_keep_the_indexes_that_records_name_them_by() {
    let text = r#"syntax = "proto3";
        message M { message A {} map<int32, A> x = 2; message B {} map<int32, B> y = 1; message C {} }"#;
    let schema = parse(Protobuf, text, &[]);
    for reprint in [schema.canonical(), schema.normalized()] {
        let nested = descriptor(&parse(Protobuf, &reprint, &[])).message_type.remove(0).nested_type;
        assert_eq!([0, 2, 4].map(|index| nested[index].name()), ["A", "B", "C"]);
    }
}

#[test]
fn hidden_names_are_spelled_so_that_they_still_resolve() {
    let text = r#"syntax = "proto3"; package p; import "google/protobuf/any.proto";
        message T {} message string {}
        message M { message T {} message google {} .p.T a = 1; T b = 2; .google.protobuf.Any c = 3; .p.string d = 4; }"#;
    let fields = descriptor(&parse(Protobuf, text, &[])).message_type.remove(2).field;
    let types: Vec<_> = fields.iter().map(|field| field.type_name()).collect();
    assert_eq!(types, [".p.T", ".p.M.T", ".google.protobuf.Any", ".p.string"]);
}

#[test]
fn a_map_spelled_out_as_an_entry_message_is_a_map() {
    let spelled_out = r#"syntax = "proto3"; message M { repeated .M.TagsEntry tags = 1;
        message TagsEntry { option map_entry = true; string key = 1; int32 value = 2; } }"#;
    let expected = "syntax = \"proto3\";\n\nmessage M {\n  map<string, int32> tags = 1;\n}\n";
    assert_eq!(parse(Protobuf, spelled_out, &[]).canonical(), expected);
}

#[test]
fn imports_come_from_references_in_either_form() {
    let root = r#"syntax = "proto3"; import "a.proto"; message M { lib.B b = 1; }"#;
    let a = r#"syntax = "proto3"; import public "lib/b.proto";"#;
    let b = |kind| format!(r#"syntax = "proto3"; package lib; message B {{ {kind} id = 1; }}"#);
    let serialized = parse(Protobuf, &b("int32"), &[]).serialized().unwrap();
    let old = parse(Protobuf, root, &[("lib/b.proto", &serialized), ("a.proto", a)]);
    let new = parse(Protobuf, root, &[("lib/b.proto", &b("string")), ("a.proto", a)]);
    assert_eq!(
        new.incompatibilities(&old),
        ["FIELD_SCALAR_KIND_CHANGED at lib.B.id (field 1): the reader's string cannot read the writer's int32"]
    );
    let error = try_parse(Protobuf, root, &[("a.proto", a)]).unwrap_err().to_string();
    let missing = r#"in reference "a.proto": import "lib/b.proto" is not defined by the schema or its references"#;
    assert!(error.contains("'lib.B'") && error.ends_with(missing), "{error}");
    let cycle = try_parse(Protobuf, root, &[("a.proto", a), ("lib/b.proto", r#"import "a.proto";"#)]);
    assert!(cycle.unwrap_err().to_string().contains("cycle"));
}

#[test]
fn options_from_an_unregistered_import_are_left_as_they_are() {
    let text = r#"syntax = "proto3"; import "notes.proto"; import "confluent/meta.proto";
        option (notes.all) = true;
        message M {
            option (notes.limits) = { min: -1 name: "a \"b\"" };
            string a = 1 [(notes.rules).string.min_len = 3, (confluent.field_meta).doc = "known", deprecated = true];
            oneof o { option (notes.ratio) = -0.5; int32 b = 2 [(notes.kind) = REQUIRED, (notes.kind) = IMMUTABLE]; }
            enum E { option (notes.low) = -7; Z = 0 [(notes.label) = "é\n"]; }
        }
        service S { rpc Get(M) returns (M) { option (notes.http) = { get: "/m" }; } }"#;
    let canonical = parse(Protobuf, text, &[]).canonical();
    for kept in [
        r#"import "notes.proto";"#,
        "option (notes.all) = true;",
        r#""a \"b\"""#,
        "(notes.rules).string.min_len = 3",
        r#"doc: "known""#,
        "option (notes.ratio) = -0.5;",
        "(notes.kind) = REQUIRED",
        "(notes.kind) = IMMUTABLE",
        "option (notes.low) = -7;",
        r#"[(notes.label) = "é\n"]"#,
        "option (notes.http) = {",
    ] {
        assert!(canonical.contains(kept), "{kept} is not in {canonical}");
    }
    assert!(!canonical.contains("verbatim"), "{canonical}");
    assert_eq!(parse(Protobuf, &canonical, &[]).canonical(), canonical);
}

#[test]
fn the_imports_that_clients_skip_are_bundled() {
    let directories = [
        (
            "google/protobuf",
            "any api descriptor duration empty field_mask source_context struct timestamp type wrappers",
        ),
        ("google/type", "calendar_period color date datetime dayofweek decimal expr fraction interval latlng money"),
        ("google/type", "localized_text month phone_number postal_address quaternion timeofday"),
        ("confluent", "meta type/decimal type/variant types/decimal"),
    ];
    let imports = directories.iter().flat_map(|(directory, stems)| {
        stems.split(' ').map(move |stem| format!("import \"{directory}/{stem}.proto\";"))
    });
    assert_eq!(descriptor(&parse(Protobuf, &imports.collect::<String>(), &[])).dependency.len(), 32);
}

#[test]
fn malformed_text_is_refused_with_the_cause() {
    for (text, cause) in [
        ("syntax = \"proto3\";\n/* é */ message M { int32 a = ; }", "line 2, column 31"),
        ("syntax = \"proto3\"; message M { Gone a = 1; }", "'Gone' is not defined"),
        ("syntax = \"proto3\"; message M { int32 a = 1; int32 b = 1; }", "field number '1'"),
        ("message M { optional string a = 1 [default = \"x\n\"]; }", "not closed"),
        ("message M {} }", "unexpected '}'"),
        ("edition = \"2023\"; message M {}", "editions are not supported"),
        ("import \"Cargo.toml\"; message M { optional T t = 1; }", "import \"Cargo.toml\" is not defined"),
        ("message M { repeated E e = 1; message E { option map_entry = true; } }", "exactly the fields 1 and 2"),
        ("/* open", "never closed"),
        ("not a schema", "neither .proto text nor a base64"),
    ] {
        assert_refused(Protobuf, text, cause);
    }
}

#[test]
fn a_descriptor_cannot_smuggle_text() {
    let message = DescriptorProto { name: Some("A {} message B".to_owned()), ..Default::default() };
    let file = FileDescriptorProto { message_type: vec![message], ..Default::default() };
    assert_refused(Protobuf, &encode(&file), "not a valid Protobuf name");

    let option = UninterpretedOption { aggregate_value: Some("a {".repeat(100_000)), ..Default::default() };
    let options = FileOptions { uninterpreted_option: vec![option], ..Default::default() };
    let file = FileDescriptorProto { options: Some(options), ..Default::default() };
    assert_refused(Protobuf, &encode(&file), "uninterpreted option");
}

#[test]
fn descriptors_that_text_cannot_express_are_refused_with_the_cause() {
    let valid = descriptor(&parse(Protobuf, "message M { optional group G = 1 {} }", &[]));
    let editions = FileDescriptorProto { syntax: Some("editions".to_owned()), ..valid.clone() };
    assert_refused(Protobuf, &encode(&editions), "\"editions\" is not supported");
    let mut renamed = valid;
    renamed.message_type[0].field[0].name = Some("other".to_owned());
    assert_refused(Protobuf, &encode(&renamed), "not named after its group");
}

#[test]
fn a_malformed_number_is_a_syntax_error() {
    let with_default =
        |number| format!("syntax = \"proto2\"; message A {{\noptional double a = 1 [default = {number}]; }}");
    for number in ["0283", "09", "0283e", "1e+", "1.5e", ".5e-", "0x", "0xg", "1.2.3", "5to"] {
        assert_refused(Protobuf, &with_default(number), &format!("line 2, column 34: {number:?} is not a number"));
    }
    for number in ["0", "017", "0x1e", "-19", "1.", ".09", "1.09", "1e-09", "1.5E+3"] {
        parse(Protobuf, &with_default(number), &[]);
    }
}
