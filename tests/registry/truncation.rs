//! Truncation before, during and after replay, under both policies.

use lowmark_records::Codec;
use lowmark_registry::TruncationPolicy::{self, Refuse, Warn};
use serde_json::{Value, json};

use crate::rig::{Api, Rig, avro, numbered, referrer, schema_record};

over_both_transports!(
    a_replay_begins_at_the_log_start_even_inside_a_batch,
    a_start_that_moves_before_the_first_read_is_asked_for_again,
    a_start_that_overtakes_a_replay_is_asked_for_again,
    a_start_that_overtakes_a_catch_up_is_asked_for_again,
    a_start_that_moves_behind_the_reader_costs_nothing_and_can_be_repaired,
    a_range_error_that_the_bounds_do_not_explain_ends_the_read,
    status_names_cut_subjects_and_dangling_references,
    an_id_outlives_the_truncation_of_every_record,
    an_id_outlives_deletion_and_compaction,
    replayed_and_imported_ids_raise_the_floor,
    no_id_is_used_before_it_is_under_the_floor,
);

/// Under `warn` these subjects are served and writes work; under `refuse` the cause is.
async fn assert_cut(api: &Api, policy: TruncationPolicy, start: i64, subjects: Value) {
    if policy == Warn {
        assert_eq!(api.get("/subjects").await, subjects);
    } else {
        for line in ["GET /subjects", "POST /subjects/new/versions", "POST /admin/checkpoint"] {
            let cause = api.fails(line, avro(1), 50302).await;
            assert!(cause.contains("_schemas") && cause.contains(&format!("offset {start}")), "{cause}");
        }
    }
    let status = api.get("/status").await;
    assert_eq!([&status["start_offset"], &status["history"]], [&json!(start), &json!("cut")]);
    assert_eq!(api.metric("replays_total").await, 1);
}

/// A registry with this policy, and a log that holds `s1` to `s4`, one to a batch.
async fn fresh_log(rig: &Rig, policy: TruncationPolicy) -> Api {
    rig.admin.post("/v1/reset", &json!({})).await.unwrap();
    rig.write(numbered(1..=4)).await;
    rig.registry_with(policy)
}

async fn a_replay_begins_at_the_log_start_even_inside_a_batch(rig: Rig) {
    rig.write_batch(Codec::Gzip, numbered(1..=4)).await;
    rig.truncate(2).await;
    for policy in [Warn, Refuse] {
        assert_cut(&rig.registry_with(policy), policy, 2, json!(["s3", "s4"])).await;
    }
    let journal = rig.admin.get("/v1/requests").await.unwrap().to_string();
    assert!(journal.contains("lowmark-registry") && !journal.contains("OUT_OF_RANGE"), "{journal}");
}

async fn a_start_that_moves_before_the_first_read_is_asked_for_again(rig: Rig) {
    for policy in [Warn, Refuse] {
        let api = fresh_log(&rig, policy).await;
        rig.fault("Fetch", json!({"action": "truncate", "before": 1})).await;
        rig.fault("Fetch", json!({"action": "truncate", "before": 3, "skip": 1})).await;
        assert_cut(&api, policy, 3, json!(["s4"])).await;
    }
}

async fn a_start_that_overtakes_a_replay_is_asked_for_again(rig: Rig) {
    for policy in [Warn, Refuse] {
        let api = fresh_log(&rig, policy).await;
        rig.fault("Fetch", json!({"action": "one_batch"})).await;
        rig.fault("Fetch", json!({"action": "truncate", "before": 3, "skip": 1})).await;
        assert_cut(&api, policy, 3, json!(["s1", "s4"])).await;
    }
}

async fn a_start_that_overtakes_a_catch_up_is_asked_for_again(rig: Rig) {
    for policy in [Warn, Refuse] {
        let api = fresh_log(&rig, policy).await;
        api.get("/subjects").await;
        rig.write(numbered(5..=6)).await;
        rig.fault("Fetch", json!({"action": "truncate", "before": 5})).await;
        assert_cut(&api, policy, 5, json!(["s1", "s2", "s3", "s4", "s6"])).await;

        api.ok("POST /admin/checkpoint?force=true", Value::Null).await;
        assert_eq!(api.register("s7", avro(7)).await, 7);
        assert_eq!(rig.registry_with(Refuse).dump().await, api.dump().await);
    }
}

async fn a_start_that_moves_behind_the_reader_costs_nothing_and_can_be_repaired(rig: Rig) {
    let rules = [
        json!({"action": "truncate", "before": 4, "at": "after_read"}),
        json!({"action": "restamp_start", "before": 4}),
        json!({"action": "truncate", "before": 4, "skip": 1}),
    ];
    for (policy, rule) in [Warn, Refuse].into_iter().flat_map(|policy| rules.clone().map(|rule| (policy, rule))) {
        let api = fresh_log(&rig, policy).await;
        rig.fault("Fetch", rule).await;
        let all = json!(["s1", "s2", "s3", "s4"]);
        assert_eq!(api.get("/subjects").await, all);
        let status = api.get("/status").await;
        assert_eq!([&status["history"], &status["cut_subjects"]], [&json!("in_memory"), &all]);

        api.ok("POST /admin/checkpoint", Value::Null).await;
        assert_eq!(rig.registry_with(Refuse).get("/subjects").await, all);
    }
}

async fn a_range_error_that_the_bounds_do_not_explain_ends_the_read(rig: Rig) {
    rig.write(numbered(1..=1)).await;
    let rule = rig.fault("Fetch", json!({"action": "error", "error": "OFFSET_OUT_OF_RANGE", "times": 0})).await;
    rig.registry().fails("GET /subjects", Value::Null, 50001).await;
    assert_eq!(rig.admin.get(&rule).await.unwrap()["hits"], 3);
}

async fn status_names_cut_subjects_and_dangling_references(rig: Rig) {
    let api = rig.registry();
    api.register("inner", avro(1)).await;
    api.register("inner", avro(2)).await;
    api.register("outer", referrer("inner", 1)).await;
    api.register("tidy", avro(1)).await;
    api.register("tidy", avro(2)).await;
    api.delete("/subjects/tidy/versions/1").await;
    api.delete("/subjects/tidy/versions/1?permanent=true").await;
    assert_eq!(api.get("/status").await["history"], "whole");

    rig.truncate(1).await;
    let dangling = json!([{"subject": "outer", "version": 1, "reference": referrer("inner", 1)["references"][0]}]);
    for api in [api, rig.registry()] {
        let status = api.get("/status").await;
        assert_eq!([&status["cut_subjects"], &status["dangling_references"]], [&json!(["inner"]), &dangling]);
    }
    let refusal = rig.registry().fails("POST /subjects/outer/versions", referrer("inner", 2), 40901).await;
    assert!(refusal.contains("version 1 of subject 'inner'"), "{refusal}");
}

async fn an_id_outlives_the_truncation_of_every_record(rig: Rig) {
    let (writer, idle) = (rig.registry(), rig.registry());
    idle.register("s", avro(1)).await;
    writer.register("s", avro(2)).await;
    rig.truncate(2).await;
    assert_eq!(idle.register("t", avro(3)).await, 3);
    rig.truncate(3).await;
    assert_eq!(rig.registry().register("u", avro(4)).await, 4);
}

async fn an_id_outlives_deletion_and_compaction(rig: Rig) {
    let (writer, idle) = (rig.registry(), rig.registry());
    idle.register("kept", avro(1)).await;
    idle.get("/subjects").await;
    for (id, next) in [(2, idle), (4, rig.registry())] {
        assert_eq!(writer.register("gone", avro(id)).await, id as i64);
        writer.erase("gone").await;
        rig.compact().await;
        assert_eq!(rig.records("_schemas").await.len(), id / 2);
        assert_eq!(next.register("kept", avro(id + 1)).await, id as i64 + 1);
    }
    rig.compact().await;
    assert_eq!(rig.records("_schemas_id_floor").await.len(), 1);
}

async fn replayed_and_imported_ids_raise_the_floor(rig: Rig) {
    rig.write([schema_record("foreign", 1, 100)]).await;
    rig.registry().get("/subjects").await;
    rig.truncate(1).await;
    let api = rig.registry();
    assert_eq!(api.register("s", avro(1)).await, 101);

    api.ok("PUT /mode/imported", json!({"mode": "IMPORT"})).await;
    api.register("imported", json!({"schema": "\"int\"", "id": 500})).await;
    rig.truncate(rig.bounds().await.1).await;
    assert_eq!(rig.registry().register("s", avro(2)).await, 501);
}

async fn no_id_is_used_before_it_is_under_the_floor(rig: Rig) {
    let api = rig.registry();
    api.register("s", avro(1)).await;
    let refuse = json!({"topic": "_schemas_id_floor", "action": "error", "error": "TOPIC_AUTHORIZATION_FAILED"});
    rig.fault("Produce", refuse).await;
    assert!(api.fails("POST /subjects/s/versions", avro(2), 50001).await.contains("_schemas_id_floor"));
    assert_eq!(rig.bounds().await, (0, 1));
}
