//! Whatever `_schemas` holds, the registry's state is consistent, and a checkpoint of it replays to the same state.
//! The input's lines are keys and values in turn. The check needs the registry's private parts, so it lives there.

pub use lowmark_registry::fuzz_records as check;

const VERSIONS: &str = r#"{"keytype":"SCHEMA","subject":"a","version":1,"magic":1}
{"subject":"a","version":1,"id":1,"schema":"\"int\"","deleted":false}
{"keytype":"SCHEMA","subject":"a","version":2,"magic":1,"seq":1,"node":0}
{"id":2,"schemaType":"JSON","references":[{"name":"n","subject":"a","version":1}],"schema":"{}"}
"#;

const CHANGES: [[&str; 2]; 13] = [
    [r#"{"keytype":"CONTEXT","tenant":"default","context":".x"}"#, r#"{"tenant":"default","context":".x"}"#],
    [r#"{"keytype":"SCHEMA","subject":":.x:a","version":1}"#, r#"{"id":1,"schema":"\"long\""}"#],
    [r#"{"keytype":"CLEAR_SUBJECT","subject":":.x:"}"#, r#"{"subject":":.x:"}"#],
    [
        r#"{"keytype":"SCHEMA","subject":"c","version":1}"#,
        r#"{"id":4,"schema":"{}","metadata":{"properties":{"k":"v"}},"ruleSet":{"domainRules":[{"name":"r"}]}}"#,
    ],
    [r#"{"keytype":"SCHEMA","subject":"b","version":1}"#, r#"{"id":1,"schema":"\"int\"","metadata":{},"ruleSet":{}}"#],
    [r#"{"keytype":"SCHEMA","subject":"a","version":1}"#, r#"{"id":3,"schema":"\"long\"","deleted":true}"#],
    [r#"{"keytype":"SCHEMA","subject":"a","version":2}"#, ""],
    [r#"{"keytype":"CONFIG","subject":null}"#, r#"{"compatibilityLevel":"FULL","normalize":true,"alias":"x"}"#],
    [r#"{"keytype":"CONFIG","subject":"a"}"#, r#"{"compatibilityLevel":"NONE"}"#],
    [r#"{"keytype":"MODE","subject":"a"}"#, r#"{"mode":"IMPORT"}"#],
    [r#"{"keytype":"DELETE_SUBJECT","subject":"a"}"#, r#"{"subject":"a","version":1}"#],
    [r#"{"keytype":"CLEAR_SUBJECT","subject":"a"}"#, r#"{"subject":"a"}"#],
    [r#"{"keytype":"NOOP","seq":2,"node":0}"#, r#"{"checkpoint":"end","format":1,"begin":1}"#],
];

pub fn seeds() -> Vec<Vec<u8>> {
    let changes = CHANGES.map(|[key, value]| format!("{key}\n{value}\n"));
    changes.iter().chain([&changes.concat()]).map(|changes| format!("{VERSIONS}{changes}").into()).collect()
}
