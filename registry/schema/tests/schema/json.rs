use lowmark_schema::Format::Json;
use lowmark_schema::Schema;

use crate::{assert_change, assert_refused, parse, try_parse};

/// Each row is `old | new | how the first message starts`, with `'` for `"`.
#[track_caller]
fn assert_changes(rows: &str) {
    for row in rows
        .replace('\'', "\"")
        .replace("MODERN", r#""$schema":"https://json-schema.org/draft/2020-12/schema""#)
        .trim()
        .lines()
    {
        let [old, new, expected] = row.split('|').map(str::trim).collect::<Vec<_>>()[..] else { panic!("{row}") };
        assert_change(Json, old, new, expected);
    }
}

#[test]
fn canonical_text_keeps_key_order_and_digits_and_normalising_sorts_keys() {
    let text = r#"{ "title": "caf\u00e9 1 \" 2", "maximum": 123456789012345678901234567890, "default": {"b": -1.50, "a": [2]} }"#;
    let schema = parse(Json, text, &[]);
    assert_eq!(
        schema.canonical(),
        r#"{"title":"café 1 \" 2","maximum":123456789012345678901234567890,"default":{"b":-1.50,"a":[2]}}"#
    );
    assert_eq!(
        schema.normalized(),
        r#"{"default":{"a":[2],"b":-1.50},"maximum":123456789012345678901234567890,"title":"café 1 \" 2"}"#
    );
}

#[test]
fn each_draft_is_checked_against_its_own_meta_schema() {
    let draft = |name: &str, rest: &str| format!(r#"{{"$schema":"http://json-schema.org/{name}/schema#",{rest}}}"#);
    for name in ["draft-04", "draft-06", "draft-07", "draft/2019-09", "draft/2020-12"] {
        parse(Json, &draft(name, r#""items":{"pattern":"^(?!x)\\p{Alpha}","required":[],"examples":1}"#), &[]);
        assert_refused(Json, &draft(name, r#""items":{"minLength":"2"}"#), "at #/items/minLength");
    }
    parse(Json, &draft("draft-04", r#""minimum":1,"exclusiveMinimum":true"#), &[]);
    assert_refused(Json, &draft("draft-07", r#""minimum":1,"exclusiveMinimum":true"#), "exclusiveMinimum");
    assert_refused(Json, r#"{"type":"text"}"#, "at #/type");
    assert_refused(Json, r#"{"allOf":[true,{"properties":{"a":"string"}}]}"#, "at #/allOf/1/properties/a:");
    assert_refused(Json, r#"{"properties":[]}"#, "at #/properties");
    assert_refused(Json, "[]", "not a valid JSON Schema");
    assert_refused(Json, "{", "not valid JSON");
    assert!(Schema::parse_stored(Json, r#"{"minLength":"2"}"#, &[]).is_ok());
}

#[test]
fn references_resolve_by_name_base_id_anchor_and_pointer() {
    let defined = |kind| {
        format!(r##"{{"$id":"urn:lib","type":"{kind}","definitions":{{"a/b c":{{"$id":"#a","type":"{kind}"}}}}}}"##)
    };
    for (id, name, reference) in [
        ("", "lib.json", "lib.json"),
        ("", "lib.json", "./lib.json#/definitions/a~1b%20c"),
        ("", "lib.json", "lib.json#/$defs/a~1b c"),
        ("", "lib.json", "lib.json#a"),
        ("", "lib.json", "urn:lib"),
        ("https://example.invalid/a/root.json", "../lib.json", "https://example.invalid/lib.json"),
        ("https://example.invalid/root.json", "https://example.invalid/lib.json", "lib.json"),
        ("urn:root", "lib.json", "lib.json"),
    ] {
        let root = format!(r#"{{"$id":"{id}","properties":{{"p":{{"$ref":"{reference}"}}}}}}"#);
        let [old, new] = ["string", "null"].map(|kind| parse(Json, &root, &[(name, &defined(kind))]));
        assert!(new.incompatibilities(&old)[0].starts_with("TYPE_CHANGED at #/properties/p:"), "{reference}");
    }
}

#[test]
fn a_reference_to_a_file_that_exists_is_still_unresolved() {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("referenced.json");
    std::fs::write(&path, "{}").unwrap();
    let url = url::Url::from_file_path(path).unwrap();
    assert_refused(Json, &format!(r#"{{"$ref":"{url}"}}"#), "is not defined by the schema or its references");
    assert_refused(Json, r##"{"$ref":"#/definitions/gone"}"##, "#/definitions/gone");
    let error = try_parse(Json, r#"{"$ref":"a"}"#, &[("a", "{")]).unwrap_err().to_string();
    assert!(error.starts_with(r#"in reference "a": not valid JSON"#), "{error}");
    parse(Json, r#"{"$ref":"http://json-schema.org/draft-07/schema#"}"#, &[]);
}

#[test]
fn scalars_may_only_loosen() {
    assert_changes(
        "{'multipleOf':0.3} | {'multipleOf':0.1} |
        {'multipleOf':0.1} | {'multipleOf':0.3} | MULTIPLE_OF_EXPANDED at #/multipleOf
        {'multipleOf':10} | {'multipleOf':2.5} |
        {'multipleOf':1e300} | {'multipleOf':3} | MULTIPLE_OF_CHANGED
        {'type':'number'} | {'type':'number','multipleOf':1} | MULTIPLE_OF_ADDED
        {'maximum':9007199254740993} | {'maximum':9007199254740992} | MAXIMUM_DECREASED
        {'maximum':1} | {'maximum':1.0} |
        {'enum':[1,{'a':1,'b':2}]} | {'enum':[{'b':2,'a':1},1.0,null]} |
        {'const':'a'} | {'const':'b'} | ENUM_ARRAY_CHANGED at #/const
        {'type':'string','enum':['a']} | {'type':'string','enum':['a','b']} |
        {'type':'string','enum':['a']} | {'type':'string'} |
        {'type':'string'} | {'type':'string','enum':['a']} | TYPE_CHANGED
        {'type':'string','connect.type':'bytes'} | {'type':'number','connect.type':'bytes'} |",
    );
}

#[test]
fn objects_follow_their_content_model() {
    assert_changes(
        "{'properties':{}} | {'properties':{'a':{'type':'null'}}} | OPTIONAL_PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL at #/properties/a
        {'properties':{'a':{}}} | {'properties':{'a':{}},'required':['a']} | REQUIRED_ATTRIBUTE_ADDED at #/required/a
        {'properties':{'a':{}}} | {'properties':{'a':{'default':null}},'required':['a']} |
        {'additionalProperties':false} | {'properties':{'a':{'default':1}},'required':['a']} |
        {'additionalProperties':{'type':'integer'}} | {'properties':{'a':{'type':'number'}}} |
        {'additionalProperties':{'type':'number'}} | {'properties':{'a':{'type':'integer'}}} | PROPERTY_ADDED_NOT_COVERED
        {'properties':{'a1':{'type':'null'}}} | {'patternProperties':{'^\\\\w\\\\d$':{'type':'null'}}} |
        {'properties':{'a1':{'type':'null'}}} | {'patternProperties':{'^a':{'type':'string'}}} | PROPERTY_REMOVED_NOT_COVERED
        {'properties':{'a':{}}} | {'patternProperties':{'^(?!b)':{}}} | NOT_COMPARED
        {'properties':{'a':false},'additionalProperties':false} | {'additionalProperties':false} |
        {'type':'object'} | {'additionalProperties':{'type':'null'}} | ADDITIONAL_PROPERTIES_NARROWED
        {'dependencies':{'a':['b','c']}} | {'dependencies':{'a':['b']}} |
        {'dependencies':{'a':['b']}} | {'dependencies':{'a':['b','c']}} | DEPENDENCY_ARRAY_EXTENDED
        {'type':'object'} | {'dependencies':{'a':{'minProperties':2}}} | DEPENDENCY_SCHEMA_ADDED",
    );
}

#[test]
fn modern_keywords_are_compared() {
    assert_changes(
        "{MODERN,'unevaluatedProperties':false} | {MODERN,'properties':{'a':{'type':'null'}},'unevaluatedProperties':false} |
        {MODERN,'type':'object'} | {MODERN,'unevaluatedProperties':false} | UNEVALUATED_PROPERTIES_REMOVED
        {MODERN,'type':'object'} | {MODERN,'dependentRequired':{'a':['b']}} | DEPENDENCY_ARRAY_ADDED
        {'items':[{'type':'null'}],'additionalItems':false} | {MODERN,'prefixItems':[{'type':'null'},{'type':'null'}]} |
        {MODERN,'prefixItems':[{},{}],'items':false} | {MODERN,'prefixItems':[{}],'items':false} | ITEM_REMOVED_FROM_CLOSED
        {MODERN,'contains':{}} | {MODERN,'contains':{},'minContains':2} | MIN_CONTAINS_INCREASED
        {MODERN,'$ref':'#/$defs/a','$defs':{'a':{'type':'string'}}} | {MODERN,'$ref':'#/$defs/a','maxLength':1,'$defs':{'a':{'type':'string'}}} | TYPE_CHANGED
        {'type':'string'} | {'$ref':'#/$defs/a','maxLength':1,'$defs':{'a':{'type':'string'}}} |",
    );
}

#[test]
fn combinations_need_a_partner_for_each_member() {
    assert_changes(
        "{'oneOf':[{'type':'integer'},{'type':'number'}]} | {'oneOf':[{'type':'number'},{'type':'integer'}]} |
        {'oneOf':[{'type':'null'},{'type':'string'}]} | {'type':['string','null']} |
        {'type':['string','null']} | {'oneOf':[{'type':'null'},{'type':'string'}]} | COMBINED_TYPE_CHANGED
        {'allOf':[{'minimum':1},{'maximum':2}]} | {'allOf':[{'maximum':3}]} |
        {'allOf':[{'minimum':1}]} | {'allOf':[{'minimum':1},{'maximum':2}]} | PRODUCT_TYPE_EXTENDED
        {'anyOf':[{'type':'null'},{'type':'null'}]} | {'anyOf':[{'type':'null'}]} |
        {'type':['string','null']} | {'type':['string','null'],'maxLength':1} | COMBINED_TYPE_SUBSCHEMAS_CHANGED
        {'not':{'type':'number'}} | {'not':{'type':'integer'}} |
        {'not':{'type':'integer'}} | {'not':{'type':'number'}} | NOT_TYPE_EXTENDED at #/not",
    );
}

#[test]
fn a_success_that_rested_on_a_failed_cycle_is_forgotten() {
    // Comparing `a` finds `b` compatible on the assumption that `a` is. It is not, and `second` must not inherit that.
    let schema = |first: &str, leaf: &str| {
        format!(
            r##"{{"properties":{{"first":{first},"second":{{"$ref":"#/$defs/b"}}}},"$defs":{{
                "a":{{"properties":{{"b":{{"$ref":"#/$defs/b"}},"leaf":{{"type":"{leaf}"}}}}}},
                "b":{{"properties":{{"a":{{"$ref":"#/$defs/a"}}}}}}}}}}"##
        )
    };
    let old = schema(r##"{"$ref":"#/$defs/a"}"##, "string");
    let first = r##"{"anyOf":[{"$ref":"#/$defs/a"},true]}"##;
    assert_change(Json, &old, &schema(first, "string"), "");
    assert_change(
        Json,
        &old,
        &schema(first, "null"),
        "TYPE_CHANGED at #/properties/second/properties/a/properties/leaf",
    );
}
