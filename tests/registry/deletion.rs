//! Soft and permanent deletion.

use serde_json::{Value, json};

use crate::rig::{Rig, avro, referrer};

over_both_transports!(
    a_version_is_deleted_softly_and_then_for_good,
    a_subject_takes_its_settings_with_it_and_compaction_brings_nothing_back,
    a_soft_deleted_schema_returns_with_its_id_and_a_new_version,
    a_referrer_blocks_deletion,
    an_idle_registry_learns_of_a_deletion_whose_tombstones_have_expired,
);

async fn a_version_is_deleted_softly_and_then_for_good(rig: Rig) {
    let api = rig.registry();
    api.register("s", avro(1)).await;
    api.register("s", avro(2)).await;
    api.fails("DELETE /subjects/s/versions/2?permanent=true", Value::Null, 40407).await;
    assert_eq!(api.delete("/subjects/s/versions/latest").await, 2);
    api.fails("DELETE /subjects/s/versions/2", Value::Null, 40406).await;
    api.fails("GET /subjects/s/versions/2", Value::Null, 40402).await;
    api.fails("POST /subjects/s", avro(2), 40403).await;
    assert_eq!(api.get("/subjects/s/versions/latest").await["version"], 1);
    assert_eq!(api.ok("POST /subjects/s?deleted=true", avro(2)).await["deleted"], true);
    api.get("/schemas/ids/2").await;

    assert_eq!(api.delete("/subjects/s/versions/latest?permanent=true").await, 2);
    for api in [api, rig.registry()] {
        api.fails("GET /schemas/ids/2", Value::Null, 40403).await;
        assert_eq!(api.get("/subjects/s/versions?deleted=true").await, json!([1]));
    }
}

async fn a_subject_takes_its_settings_with_it_and_compaction_brings_nothing_back(rig: Rig) {
    let api = rig.registry();
    api.register("s", avro(1)).await;
    api.register("s", avro(2)).await;
    api.delete("/subjects/s/versions/1").await;
    api.ok("PUT /config/s", json!({"compatibility": "FULL"})).await;
    api.ok("PUT /config/s", json!({"compatibility": "NONE"})).await;
    api.fails("DELETE /subjects/s?permanent=true", Value::Null, 40405).await;
    assert_eq!(api.delete("/subjects/s").await, json!([2]));
    api.fails("DELETE /subjects/s", Value::Null, 40404).await;
    api.fails("GET /subjects/s/versions", Value::Null, 40401).await;
    assert_eq!(api.delete("/subjects/s?permanent=true").await, json!([1, 2]));
    api.fails("DELETE /subjects/s?permanent=true", Value::Null, 40401).await;

    rig.compact().await;
    assert_eq!(rig.records("_schemas").await, []);
    let api = rig.registry();
    api.fails("GET /config/s", Value::Null, 40408).await;
    assert_eq!(api.ok("POST /subjects/s/versions", avro(1)).await["version"], 1);
}

async fn a_soft_deleted_schema_returns_with_its_id_and_a_new_version(rig: Rig) {
    let api = rig.registry();
    api.register("s", avro(1)).await;
    api.register("s", avro(2)).await;
    api.delete("/subjects/s").await;
    assert_eq!(api.register("s", avro(1)).await, 1);
    assert_eq!(rig.registry().get("/subjects/s/versions").await, json!([3]));
    assert_eq!(api.get("/subjects/s/versions?deletedOnly=true").await, json!([2]));
}

async fn a_referrer_blocks_deletion(rig: Rig) {
    let api = rig.registry();
    api.register("inner", avro(1)).await;
    api.register("outer", referrer("inner", 1)).await;
    api.fails("DELETE /subjects/inner", Value::Null, 42206).await;
    api.fails("DELETE /subjects/inner/versions/1", Value::Null, 42206).await;

    api.delete("/subjects/outer").await;
    api.delete("/subjects/inner").await;
    api.fails("POST /subjects/another/versions", referrer("inner", 1), 42201).await;
    api.fails("DELETE /subjects/inner?permanent=true", Value::Null, 42206).await;
    api.delete("/subjects/outer?permanent=true").await;
    assert_eq!(api.delete("/subjects/inner?permanent=true").await, json!([1]));
}

async fn an_idle_registry_learns_of_a_deletion_whose_tombstones_have_expired(rig: Rig) {
    let (writer, idle) = (rig.registry(), rig.registry());
    writer.register("gone", avro(1)).await;
    writer.register("kept", avro(2)).await;
    idle.get("/subjects").await;
    writer.erase("gone").await;
    rig.compact().await;
    for _ in 0..2 {
        assert_eq!(idle.get("/subjects?deleted=true").await, json!(["kept"]));
    }
    assert_eq!(idle.metric("rebuilds_total").await, 1);
}
