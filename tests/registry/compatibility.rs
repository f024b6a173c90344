//! The seven levels in the three formats, and the public vectors.

use std::path::Path;

use lowmark_registry::Transport;
use serde_json::{Value, json};

use crate::rig::{Rig, avro};

over_both_transports!(each_level_checks_its_directions_and_versions, a_check_explains_itself);

/// Two schemas, of which `wide` reads what `narrow` wrote but not the reverse.
fn narrow_and_wide(format: &str) -> [Value; 2] {
    match format {
        "AVRO" => ["\"int\"", "\"long\""],
        "JSON" => [r#"{"type":"integer"}"#, r#"{"type":"number"}"#],
        _ => [r#"syntax = "proto3"; message A {}"#, r#"syntax = "proto3"; message A {} message B {}"#],
    }
    .map(|schema| json!({"schemaType": format, "schema": schema}))
}

async fn each_level_checks_its_directions_and_versions(rig: Rig) {
    let api = rig.registry();
    // Whether the level accepts: widening; narrowing; each again when only an older version objects.
    let levels = [
        ("NONE", [true, true, true, true]),
        ("BACKWARD", [true, false, true, true]),
        ("BACKWARD_TRANSITIVE", [true, false, true, false]),
        ("FORWARD", [false, true, true, true]),
        ("FORWARD_TRANSITIVE", [false, true, false, true]),
        ("FULL", [false, false, true, true]),
        ("FULL_TRANSITIVE", [false, false, false, false]),
    ];
    api.ok("PUT /config", json!({"compatibility": "NONE"})).await;
    for format in ["AVRO", "JSON", "PROTOBUF"] {
        let [narrow, wide] = &narrow_and_wide(format);
        let cases: [(&[&Value], _); 4] =
            [(&[narrow], wide), (&[wide], narrow), (&[narrow, wide], wide), (&[wide, narrow], narrow)];
        for (case, (history, new)) in cases.into_iter().enumerate() {
            let subject = format!("{format}-{case}");
            for old in history {
                api.register(&subject, (*old).clone()).await;
            }
            for (level, accepts) in levels {
                api.ok(&format!("PUT /config/{subject}"), json!({"compatibility": level})).await;
                let verdict = api.ok(&format!("POST /compatibility/subjects/{subject}/versions"), new.clone()).await;
                assert_eq!(verdict, json!({"is_compatible": accepts[case]}), "{subject} under {level}");
            }
            // The metadata makes it a new version even where its text is not new.
            let mut new = new.clone();
            new["metadata"] = json!({"properties": {"new": "yes"}});
            api.fails(&format!("POST /subjects/{subject}/versions"), new, 40901).await;
        }
    }
}

async fn a_check_explains_itself(rig: Rig) {
    let api = rig.registry();
    let check = "POST /compatibility/subjects/s/versions";
    assert_eq!(api.ok(&format!("{check}/latest"), avro(1)).await["is_compatible"], true);
    api.fails(&format!("{check}/1"), avro(1), 40402).await;
    api.register("s", avro(1)).await;

    let schema = json!({"type": "record", "name": "R", "fields": [{"name": "surname", "type": "string"}]});
    let new = json!({"schema": schema.to_string()});
    let refusal = api.fails("POST /subjects/s/versions", new.clone(), 40901).await;
    assert!(refusal.contains("version 1") && refusal.contains("surname"), "{refusal}");
    let verdict = api.ok(&format!("{check}/1?verbose=true"), new).await;
    assert!(refusal.contains(verdict["messages"][0].as_str().unwrap()), "{verdict}");

    api.fails("POST /subjects/s/versions", json!({"schemaType": "JSON", "schema": "{}"}), 40901).await;
    api.fails(check, json!({"schema": "{"}), 42201).await;
    assert_eq!(api.ok(&format!("{check}?verbose=true"), json!({"schema": "{"})).await["is_compatible"], false);
}

#[tokio::test]
#[ignore = "needs ../shared; scripts/test runs it when that is there"]
async fn the_public_vectors_hold() {
    let rig = Rig::start(Transport::Rpc);
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/compatibility");
    let (api, mut count, mut wrong) = (rig.registry(), 0, Vec::new());
    for format in ["avro", "json", "protobuf"] {
        let file: Value =
            serde_json::from_slice(&std::fs::read(folder.join(format!("{format}.json"))).unwrap()).unwrap();
        for case in file["cases"].as_array().unwrap() {
            count += 1;
            let body = |side: &str| json!({"schemaType": format.to_uppercase(), "schema": case[side]}).to_string();
            let register = format!("POST /subjects/s{count}/versions");
            let outcome = [api.send(&register, body("old")).await, api.send(&register, body("new")).await];
            if [outcome[0].0, outcome[1].0] != [200, if case["backward_compatible"] == true { 200 } else { 409 }] {
                wrong.push(format!("{}: {outcome:?}", case["name"]));
            }
        }
    }
    assert_eq!((count, wrong), (419, Vec::new()));
}
