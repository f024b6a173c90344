//! Checkpoints: whole, interrupted and contested.

use lowmark_records::Codec;
use lowmark_registry::TruncationPolicy::Refuse;
use serde_json::{Value, json};

use crate::rig::{Api, Rig, avro, numbered, referrer, schema_record};

over_both_transports!(
    a_checkpoint_keeps_the_whole_state_and_drops_the_log_before_it,
    a_reader_that_a_checkpoint_overtook_learns_of_the_deletions_it_missed,
    a_checkpoint_that_is_killed_at_any_step_loses_nothing,
    a_write_in_the_middle_voids_a_checkpoint_and_is_in_the_next,
    a_truncation_into_a_checkpoint_cuts_the_history,
);

const CHECKPOINT: &str = "POST /admin/checkpoint";

async fn everything(api: &Api) -> [Value; 4] {
    let mode = api.get("/mode/frozen?defaultToGlobal=true").await;
    [api.dump().await, api.get("/config").await, api.get("/config/outer?defaultToGlobal=true").await, mode]
}

/// Enough for a checkpoint of two batches.
async fn write_large_state(rig: &Rig) {
    let large = |id| {
        let (key, mut value) = schema_record(&format!("large{id}"), 1, id);
        value["metadata"] = json!({"properties": {"padding": "x".repeat(100_000)}});
        (key, value)
    };
    rig.write_batch(Codec::None, (1..=4).map(large)).await;
}

async fn a_checkpoint_keeps_the_whole_state_and_drops_the_log_before_it(rig: Rig) {
    let api = rig.registry_with(Refuse);
    for (subject, schema) in [("inner", avro(1)), ("outer", referrer("inner", 1)), ("soft", avro(2)), ("gone", avro(3))]
    {
        api.register(subject, schema).await;
    }
    api.delete("/subjects/soft").await;
    api.erase("gone").await;
    api.ok("PUT /config", json!({"compatibility": "FULL"})).await;
    api.ok("PUT /config/outer", json!({"compatibility": "NONE"})).await;
    api.ok("PUT /mode/frozen", json!({"mode": "READONLY"})).await;
    rig.write([(json!({"keytype": "CONTEXT"}), json!("another registry's"))]).await;
    let (before, end) = (everything(&api).await, rig.bounds().await.1);
    let configs = rig.kafka.describe_topic_configs("_schemas").await.unwrap();

    assert_eq!(api.ok(CHECKPOINT, Value::Null).await, json!({"start_offset": end, "records": 7}));
    assert_eq!(rig.bounds().await, (end, end + 9));
    assert_eq!(rig.kafka.describe_topic_configs("_schemas").await.unwrap(), configs);
    assert!(rig.records("_schemas").await.iter().any(|record| record.value == Some("another registry's".into())));
    rig.compact().await;
    let restarted = rig.registry_with(Refuse);
    for api in [&api, &restarted] {
        assert_eq!(everything(api).await, before);
        let status = api.get("/status").await;
        assert_eq!([&status["history"], &status["checkpoint_offset"]], [&json!("whole"), &json!(end)]);
    }
    assert_eq!(restarted.register("new", avro(4)).await, 5);
}

async fn a_reader_that_a_checkpoint_overtook_learns_of_the_deletions_it_missed(rig: Rig) {
    let (writer, idle) = (rig.registry(), rig.registry_with(Refuse));
    for (subject, schema) in [("kept", 1), ("gone", 2), ("rebound", 3)] {
        writer.register(subject, avro(schema)).await;
    }
    writer.ok("PUT /config", json!({"compatibility": "FULL"})).await;
    idle.get("/subjects").await;
    writer.erase("gone").await;
    writer.erase("rebound").await;
    writer.delete("/config").await;
    writer.ok("PUT /mode/imported", json!({"mode": "IMPORT"})).await;
    writer.register("imported", json!({"schema": "\"int\"", "id": 3})).await;
    writer.ok(CHECKPOINT, Value::Null).await;

    assert_eq!(idle.get("/subjects?deleted=true").await, json!(["imported", "kept"]));
    assert_eq!(everything(&idle).await, everything(&writer).await);
}

async fn a_checkpoint_that_is_killed_at_any_step_loses_nothing(rig: Rig) {
    for (api_name, skip) in [("Produce", 0), ("Produce", 1), ("DeleteRecords", 0)] {
        rig.admin.post("/v1/reset", &json!({})).await.unwrap();
        write_large_state(&rig).await;
        let doomed = rig.registry();
        let before = doomed.dump().await;
        let hold = rig.fault(api_name, json!({"action": "hold", "skip": skip})).await;
        tokio::join!(doomed.fails(CHECKPOINT, Value::Null, 50001), async {
            rig.wait_for_hit(&hold).await;
            doomed.registry.forget();
        });
        assert_eq!(rig.bounds().await.0, 0);
        let survivor = rig.registry_with(Refuse);
        assert_eq!(survivor.dump().await, before);

        // The half-written copy must not bring a deleted subject back.
        survivor.erase("large1").await;
        rig.remove(&hold).await;
        rig.compact().await;
        let left = json!(["large2", "large3", "large4"]);
        assert_eq!(rig.registry_with(Refuse).get("/subjects?deleted=true").await, left);
        survivor.ok(CHECKPOINT, Value::Null).await;
        assert_eq!(rig.registry_with(Refuse).get("/subjects?deleted=true").await, left);
    }
}

async fn a_write_in_the_middle_voids_a_checkpoint_and_is_in_the_next(rig: Rig) {
    write_large_state(&rig).await;
    let (api, other) = (rig.registry(), rig.registry());
    let hold = rig.fault("Produce", json!({"action": "hold", "skip": 1})).await;
    let (checkpoint, ()) = tokio::join!(api.ok(CHECKPOINT, Value::Null), async {
        rig.wait_for_hit(&hold).await;
        other.register("between", avro(9)).await;
        rig.remove(&hold).await;
    });
    assert_eq!(checkpoint["records"], 5);
    assert_eq!(checkpoint["start_offset"], rig.bounds().await.0);
    assert_eq!(rig.registry_with(Refuse).get("/subjects/between/versions").await, json!([1]));
}

async fn a_truncation_into_a_checkpoint_cuts_the_history(rig: Rig) {
    rig.write(numbered(1..=2)).await;
    rig.registry().ok(CHECKPOINT, Value::Null).await;
    rig.truncate(4).await;
    rig.registry_with(Refuse).fails("GET /subjects", Value::Null, 50302).await;
    assert_eq!(rig.registry().get("/subjects").await, json!(["s2"]));
}
