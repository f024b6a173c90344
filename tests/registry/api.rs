//! Registration, lookup, references, config and mode.

use serde_json::{Value, json};

use crate::rig::{Rig, avro, avro_text, referrer};

over_both_transports!(
    a_schema_has_one_id_in_every_subject_and_registers_once,
    records_have_the_format_that_other_registries_read,
    whitespace_is_ignored_and_key_order_only_when_normalizing,
    lists_are_filtered_and_paged,
    bad_requests_name_their_cause_and_write_nothing,
    references_resolve_transitively_and_only_inside_the_registry,
    metadata_is_part_of_a_schemas_identity,
    a_config_falls_back_to_the_global_one,
    read_only_mode_refuses_every_write,
    an_import_keeps_its_ids_and_cannot_rebind_one,
);

async fn a_schema_has_one_id_in_every_subject_and_registers_once(rig: Rig) {
    let api = rig.registry();
    for (subject, schema, id) in [("a", 1, 1), ("a", 2, 2), ("b%2F%C3%A9", 2, 2), ("a", 1, 1)] {
        assert_eq!(api.register(subject, avro(schema)).await, id);
    }
    assert_eq!(rig.bounds().await, (0, 3));

    let api = rig.registry();
    assert_eq!(api.get("/subjects/").await, json!(["a", "b/é"]));
    assert_eq!(api.get("/subjects/a/versions").await, json!([1, 2]));
    assert_eq!(api.get("/schemas/ids/2/subjects").await, json!(["a", "b/é"]));
    let uses = json!([{"subject": "a", "version": 2}, {"subject": "b/é", "version": 1}]);
    assert_eq!(api.get("/schemas/ids/2/versions").await, uses);
    let latest = api.get("/subjects/a/versions/latest").await;
    assert_eq!([&latest["version"], &latest["id"], &latest["schema"]], [&json!(2), &json!(2), &json!(avro_text(2))]);
    assert_eq!(api.ok("POST /subjects/a?normalize=False&deleted=False", avro(2)).await, latest);
    assert_eq!(api.get("/subjects/a/versions/-1/schema").await.to_string(), avro_text(2));
    let by_guid = api.get(&format!("/schemas/guids/{}", latest["guid"].as_str().unwrap())).await;
    assert_eq!(by_guid, api.get("/schemas/ids/2").await);
}

async fn records_have_the_format_that_other_registries_read(rig: Rig) {
    let api = rig.registry();
    let registered = api.ok("POST /subjects/s/versions", json!({"schema": "\"string\""})).await;
    // The MD5 of the schema's text.
    let guid = "095d71cf-1255-6b9d-5e33-0ad575b3df5d";
    assert_eq!(registered, json!({"id": 1, "version": 1, "guid": guid, "schemaType": "AVRO", "schema": "\"string\""}));
    api.ok("PUT /config", json!({"compatibility": "FULL"})).await;
    api.delete("/subjects/s").await;
    api.ok("PUT /mode/s", json!({"mode": "READONLY"})).await;

    let expected = [
        (
            r#"{"keytype":"SCHEMA","subject":"s","version":1,"magic":1,"seq":0,"node":"#,
            r#"{"subject":"s","version":1,"id":1,"schema":"\"string\"","deleted":false}"#,
        ),
        (r#"{"keytype":"CONFIG","subject":null,"magic":0,"seq":1,"node":"#, r#"{"compatibilityLevel":"FULL"}"#),
        (r#"{"keytype":"DELETE_SUBJECT","subject":"s","magic":0,"seq":2,"node":"#, r#"{"subject":"s","version":1}"#),
        (r#"{"keytype":"MODE","subject":"s","magic":0,"seq":3,"node":"#, r#"{"subject":"s","mode":"READONLY"}"#),
    ];
    let records = rig.records("_schemas").await;
    assert_eq!(records.len(), expected.len());
    for (record, (key, value)) in records.into_iter().zip(expected) {
        assert!(record.key.as_ref().unwrap().starts_with(key.as_bytes()), "{record:?}");
        assert_eq!(record.value.unwrap(), value);
    }
}

async fn whitespace_is_ignored_and_key_order_only_when_normalizing(rig: Rig) {
    let api = rig.registry();
    let schema = |text: &str| json!({"schemaType": "JSON", "schema": text});
    let (one_way, other_way) = (r#"{"type":"string","title":"t"}"#, r#"{"title":"t","type":"string"}"#);
    assert_eq!(api.register("plain", schema(one_way)).await, 1);
    assert_eq!(api.register("plain", schema(&one_way.replace(',', " ,\n "))).await, 1);
    assert_eq!(api.register("plain", schema(other_way)).await, 2);

    assert_eq!(api.ok("POST /subjects/query/versions?normalize=True", schema(one_way)).await["id"], 2);
    api.ok("PUT /config/configured", json!({"normalize": true})).await;
    assert_eq!(api.register("configured", schema(one_way)).await, 2);
}

async fn lists_are_filtered_and_paged(rig: Rig) {
    let api = rig.registry();
    for (subject, schema) in [("b", 1), ("ab", 1), ("aa", 1), ("aa", 2), ("ac", 1)] {
        api.register(subject, avro(schema)).await;
    }
    api.delete("/subjects/ac").await;
    assert_eq!(api.get("/subjects?subjectPrefix=a").await, json!(["aa", "ab"]));
    assert_eq!(api.get("/subjects?deleted=true&offset=1&limit=2").await, json!(["ab", "ac"]));
    assert_eq!(api.get("/subjects?deletedOnly=true&limit=-1").await, json!(["ac"]));
    let latest = api.get("/schemas?latestOnly=true&subjectPrefix=a").await;
    assert_eq!(latest.as_array().unwrap().iter().map(|entry| &entry["version"]).collect::<Vec<_>>(), [2, 1]);
    let summaries = api.registry.subjects().await.unwrap();
    assert_eq!((summaries.len(), &summaries[0].versions[..], summaries[0].id), (3, &[1, 2][..], 2));
}

async fn bad_requests_name_their_cause_and_write_nothing(rig: Rig) {
    let api = rig.registry();
    api.register("s", avro(1)).await;
    let register = "POST /subjects/t/versions";
    let oversized = json!({"type": "enum", "name": "E", "symbols": ["A"], "doc": "x".repeat(1 << 20)});
    let cases = [
        ("GET /subjects/none/versions", Value::Null, 40401, "none"),
        ("GET /subjects/s/versions/2", Value::Null, 40402, "2"),
        ("GET /subjects/s/versions/0", Value::Null, 42202, "'0'"),
        ("GET /subjects/s/versions/2147483648", Value::Null, 42202, "2147483648"),
        ("GET /schemas/ids/9", Value::Null, 40403, "9"),
        ("GET /schemas/guids/nonsense", Value::Null, 40403, "nonsense"),
        ("GET /subjects?limit=many", Value::Null, 400, "limit"),
        ("GET /subjects/%FF/versions", Value::Null, 400, "UTF-8"),
        ("GET /nowhere", Value::Null, 404, "Not Found"),
        ("PATCH /subjects", Value::Null, 405, "Not Allowed"),
        ("POST /subjects/none", avro(1), 40401, "none"),
        ("POST /subjects/s", avro(2), 40403, "not found"),
        ("POST /subjects/a%0Ab/versions", avro(1), 42208, "control character"),
        (register, json!([]), 400, "JSON object"),
        (register, json!({}), 42201, "'schema'"),
        (register, json!({"schema": {"type": "int"}}), 400, "schema"),
        (register, json!({"schema": "\"nonsense\""}), 42201, "nonsense"),
        (register, json!({"schema": "{}", "schemaType": "XML"}), 42201, "XML"),
        (register, json!({"schema": "\"int\"", "version": 4}), 42201, "next version is 1"),
        (register, json!({"schema": "\"int\"", "id": 7}), 42205, "import mode"),
        (register, json!({"schema": oversized.to_string()}), 42209, "max.message.bytes"),
        ("PUT /config", json!({"compatibility": "SIDEWAYS"}), 42203, "FULL_TRANSITIVE"),
        ("PUT /config", json!({"aliasForDeks": "other"}), 422, "aliasForDeks"),
        ("PUT /mode", json!({"mode": "OFF"}), 42204, "IMPORT"),
    ];
    for (line, body, code, cause) in cases {
        let message = api.fails(line, body, code).await;
        assert!(message.contains(cause), "{line}: {message}");
    }
    assert_eq!(api.send(register, " ".repeat((16 << 20) + 1)).await.0, 413);
    assert_eq!(rig.bounds().await, (0, 1));
}

async fn references_resolve_transitively_and_only_inside_the_registry(rig: Rig) {
    let api = rig.registry();
    let message = api.fails("POST /subjects/outer/versions", referrer("inner", 1), 42201).await;
    assert!(message.contains("version 1 of subject 'inner'"), "{message}");
    api.register("inner", avro(1)).await;
    api.register("inner", avro(2)).await;
    assert_eq!(api.register("outer", referrer("inner", -1)).await, 3);
    assert_eq!(api.get("/schemas/ids/3").await["references"], referrer("inner", 2)["references"]);
    assert_eq!(api.get("/subjects/inner/versions/2/referencedby").await, json!([3]));
    assert_eq!(api.get("/subjects/inner/versions/1/referencedby").await, json!([]));
    let references = json!([{"name": "Outer", "subject": "outer", "version": 1}]);
    api.register("top", json!({"schema": r#"["Outer","R"]"#, "references": references})).await;

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("real.proto");
    std::fs::write(&file, r#"syntax = "proto3"; message Real {}"#).unwrap();
    let schema = format!(r#"syntax = "proto3"; import {file:?}; message M {{ Real real = 1; }}"#);
    api.fails("POST /subjects/file/versions", json!({"schemaType": "PROTOBUF", "schema": schema}), 42201).await;
}

async fn metadata_is_part_of_a_schemas_identity(rig: Rig) {
    let api = rig.registry();
    let tagged = |schema: &str, major: &str| json!({"schema": schema, "metadata": {"properties": {"major": major}}});
    api.ok("PUT /config/s", json!({"compatibilityGroup": "major"})).await;
    assert_eq!(api.register("s", tagged("\"int\"", "1")).await, 1);
    api.fails("POST /subjects/s/versions", tagged("\"string\"", "1"), 40901).await;
    assert_eq!(api.register("s", tagged("\"string\"", "2")).await, 2);
    assert_eq!(api.register("s", tagged("\"string\"", "3")).await, 3);
    assert_eq!(rig.registry().get("/subjects/s/metadata?key=major&value=2").await["version"], 2);
}

async fn a_config_falls_back_to_the_global_one(rig: Rig) {
    let api = rig.registry();
    let level = |name: &str| json!({"compatibilityLevel": name});
    assert_eq!(api.get("/config").await, level("BACKWARD"));
    api.fails("GET /config/s", Value::Null, 40408).await;
    api.fails("DELETE /config/s", Value::Null, 40401).await;
    assert_eq!(api.ok("PUT /config", json!({"compatibility": "full"})).await, json!({"compatibility": "FULL"}));
    assert_eq!(api.get("/config/s?defaultToGlobal=true").await, level("FULL"));
    api.ok("PUT /config/s", json!({"compatibility": "NONE"})).await;
    api.ok("PUT /config/s", json!({"normalize": true})).await;
    assert_eq!(rig.registry().get("/config/s").await, json!({"compatibilityLevel": "NONE", "normalize": true}));
    assert_eq!(api.delete("/config/s").await["compatibilityLevel"], "NONE");
    assert_eq!(api.delete("/config").await, level("FULL"));
    assert_eq!(rig.registry().get("/config/s?defaultToGlobal=true").await, level("BACKWARD"));
}

async fn read_only_mode_refuses_every_write(rig: Rig) {
    let api = rig.registry();
    api.register("s", avro(1)).await;
    api.fails("GET /mode/s", Value::Null, 40409).await;
    api.ok("PUT /mode", json!({"mode": "READONLY"})).await;
    api.fails("POST /subjects/s/versions", avro(2), 42205).await;
    api.fails("DELETE /subjects/s", Value::Null, 42205).await;
    api.fails("DELETE /subjects/s/versions/1", Value::Null, 42205).await;
    api.fails("PUT /config", json!({"compatibility": "NONE"}), 42205).await;
    assert_eq!(api.register("s", avro(1)).await, 1);

    api.ok("PUT /mode/s", json!({"mode": "READWRITE"})).await;
    assert_eq!(api.register("s", avro(2)).await, 2);
    assert_eq!(api.delete("/mode/s").await, json!({"mode": "READWRITE"}));
    assert_eq!(rig.registry().get("/mode/s?defaultToGlobal=true").await, json!({"mode": "READONLY"}));
}

async fn an_import_keeps_its_ids_and_cannot_rebind_one(rig: Rig) {
    let api = rig.registry();
    let (import, register) = (json!({"mode": "IMPORT"}), "POST /subjects/s/versions");
    let imported = |schema: &str, id: i32, version: i32| json!({"schema": schema, "id": id, "version": version});
    api.register("s", avro(1)).await;
    api.fails("PUT /mode", import.clone(), 42205).await;
    api.delete("/subjects/s").await;
    api.ok("PUT /mode", import).await;
    assert_eq!(api.dump().await, json!([]));

    api.fails(register, avro(1), 42205).await;
    assert_eq!(api.register("s", imported("\"int\"", 50, 7)).await, 50);
    assert_eq!(api.register("s", imported("\"string\"", 40, 3)).await, 40);
    assert_eq!(api.register("s", imported("\"string\"", 40, 3)).await, 40);
    api.fails(register, imported("\"long\"", 50, 8), 42205).await;
    api.fails(register, imported("\"long\"", 51, 7), 42205).await;
    api.fails(register, imported("\"int\"", 51, 7), 42207).await;

    api.ok("PUT /mode", json!({"mode": "READWRITE"})).await;
    assert_eq!(api.register("s", json!({"schema": "\"long\""})).await, 51);
    assert_eq!(rig.registry().get("/subjects/s/versions").await, json!([3, 7, 8]));
}
