//! One shared replay, of whatever other writers and compaction have left in `_schemas`.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use lowmark_records::Codec;
use lowmark_registry::RegistryConfig;
use serde_json::{Value, json};

use crate::rig::{Api, Rig, avro, avro_text, numbered, referrer, schema_record};

over_both_transports!(
    two_hundred_first_requests_share_one_replay_that_outlives_the_first_caller,
    a_failed_replay_fails_every_waiter_and_the_next_request_tries_again,
    replay_is_lazy_unless_it_is_asked_for_at_startup,
    a_lost_connection_and_a_new_leader_are_ridden_out,
    compressed_batches_replay,
    a_log_of_many_pages_is_applied_in_order,
    dropping_a_registry_ends_its_replay,
    transactions_replay_without_their_aborted_records_up_to_a_trailing_marker,
    malformed_records_are_skipped_and_counted,
    records_replay_without_what_compaction_took_from_before_them,
    a_schema_that_another_writer_printed_differently_is_recognised,
    a_topic_that_was_created_anew_is_replayed,
    a_lost_suffix_is_noticed_even_if_the_log_has_grown_back,
    a_reset_empties_the_registry_and_ids_go_on_counting,
);

async fn two_hundred_first_requests_share_one_replay_that_outlives_the_first_caller(rig: Rig) {
    rig.write(numbered(1..=2)).await;
    let hold = rig.fault("Fetch", json!({"action": "hold"})).await;
    let api = rig.registry();
    // Polled once and dropped: the caller hangs up.
    assert_eq!(api.get("/subjects").now_or_never(), None);
    rig.wait_for_hit(&hold).await;
    let mut requests: Vec<_> = (0..200).map(|_| api.get("/subjects").boxed()).collect();
    assert!(requests.iter_mut().all(|request| request.now_or_never().is_none()));
    rig.remove(&hold).await;
    assert_eq!(join_all(requests).await, vec![json!(["s1", "s2"]); 200]);
    assert_eq!(api.metric("replays_total").await, 1);
}

async fn a_failed_replay_fails_every_waiter_and_the_next_request_tries_again(rig: Rig) {
    rig.write(numbered(1..=1)).await;
    rig.fault("Fetch", json!({"action": "error", "error": "TOPIC_AUTHORIZATION_FAILED"})).await;
    let api = rig.registry();
    for message in join_all((0..50).map(|_| api.fails("GET /subjects", Value::Null, 50001))).await {
        assert!(message.contains("_schemas"), "{message}");
    }
    assert_eq!(api.get("/subjects").await, json!(["s1"]));
    assert_eq!([api.metric("replays_total").await, api.metric("replay_failures_total").await], [2, 1]);
}

async fn replay_is_lazy_unless_it_is_asked_for_at_startup(rig: Rig) {
    let lazy = rig.registry();
    let hold = rig.fault("Fetch", json!({"action": "hold"})).await;
    let eager = Api::new(RegistryConfig { replay_on_startup: true, ..RegistryConfig::default() }, rig.endpoint());
    rig.wait_for_hit(&hold).await;
    rig.remove(&hold).await;
    assert_eq!(eager.get("/subjects").await, json!([]));
    assert_eq!([lazy.metric("replays_total").await, eager.metric("replays_total").await], [0, 1]);
}

async fn a_lost_connection_and_a_new_leader_are_ridden_out(rig: Rig) {
    rig.write(numbered(1..=1)).await;
    let disconnect = rig.fault("Fetch", json!({"action": "disconnect", "times": 2})).await;
    let api = rig.registry();
    assert_eq!(api.get("/subjects").await, json!(["s1"]));
    rig.wait_for_hit(&disconnect).await;
    for broker in [1, 0] {
        rig.edit_log("leader", json!({"broker": broker})).await;
        api.register("s1", avro(10 + broker)).await;
    }
    assert_eq!(api.get("/subjects/s1/versions").await, json!([1, 2, 3]));
    assert_eq!(api.metric("replays_total").await, 1);
}

async fn compressed_batches_replay(rig: Rig) {
    for (index, codec) in Codec::ALL.into_iter().enumerate() {
        rig.write_batch(codec, numbered(2 * index + 1..=2 * index + 2)).await;
    }
    assert_eq!(rig.registry().get("/subjects").await.as_array().unwrap().len(), 10);
}

async fn a_log_of_many_pages_is_applied_in_order(rig: Rig) {
    // Each batch fills a page, and gives the same forty versions new ids.
    for round in 0..4 {
        let padded = |version: i32| {
            let (key, mut value) = schema_record("s", version, round * 40 + version as usize);
            value["padding"] = "x".repeat(20_000).into();
            (key, value)
        };
        rig.write_batch(Codec::None, (1..=40).map(padded)).await;
    }
    let dump = rig.registry().dump().await;
    let ids: Vec<_> = dump.as_array().unwrap().iter().map(|entry| entry["id"].as_i64().unwrap()).collect();
    assert_eq!(ids, Vec::from_iter(121..=160));
}

async fn dropping_a_registry_ends_its_replay(rig: Rig) {
    let hold = rig.fault("Fetch", json!({"action": "hold"})).await;
    let api = Api::new(RegistryConfig { replay_on_startup: true, ..RegistryConfig::default() }, rig.endpoint());
    rig.wait_for_hit(&hold).await;
    drop(api);
    // The broker has a runtime of its own. The time allowed is less than that after which the read would fail.
    let tasks = tokio::runtime::Handle::current().metrics();
    let ended = async {
        while tasks.num_alive_tasks() > 0 {
            tokio::task::yield_now().await;
        }
    };
    tokio::time::timeout(Duration::from_secs(20), ended).await.unwrap();
}

async fn transactions_replay_without_their_aborted_records_up_to_a_trailing_marker(rig: Rig) {
    rig.write(numbered(1..=1)).await;
    for ((key, value), outcome) in numbered(2..=3).zip(["abort", "commit"]) {
        let records = json!([{"key": key.to_string(), "value": value.to_string()}]);
        rig.edit_log("append", json!({"batches": [{"records": records, "transaction": outcome}]})).await;
    }
    assert_eq!(rig.bounds().await, (0, 5));
    let api = rig.registry();
    assert_eq!(api.get("/subjects").await, json!(["s1", "s3"]));
    assert_eq!(api.register("after", avro(9)).await, 4);
}

async fn malformed_records_are_skipped_and_counted(rig: Rig) {
    let (key, value) = schema_record("bad", 1, 7);
    let malformed = [
        (json!("not json"), value.clone()),
        (json!({"keytype": "SCHEMA", "subject": "bad"}), value),
        (key.clone(), json!("{")),
        (key.clone(), json!({"id": 7})),
        (key.clone(), json!({"id": 7, "schema": "{}", "schemaType": "XML"})),
        (key, json!({"id": 1, "schema": "\"another schema under a known id\""})),
        (json!({"keytype": "CONFIG", "magic": 0}), json!({"compatibilityLevel": "SIDEWAYS"})),
    ];
    let harmless = [(json!({"keytype": "NOOP", "magic": 0}), Value::Null), (json!({"keytype": "ASSOC"}), json!({}))];
    rig.write(numbered(1..=1).chain(malformed).chain(harmless).chain(numbered(2..=2))).await;
    let api = rig.registry();
    assert_eq!(api.get("/subjects").await, json!(["s1", "s2"]));
    assert_eq!(api.get("/status").await["malformed_records"], 7);
}

async fn records_replay_without_what_compaction_took_from_before_them(rig: Rig) {
    let (mut soft_deleted, mut outer) = (schema_record("soft", 1, 1), schema_record("outer", 1, 3));
    soft_deleted.1["deleted"] = true.into();
    outer.1.as_object_mut().unwrap().extend(referrer("inner", 1).as_object().cloned().unwrap());
    let delete_subject =
        |subject| (json!({"keytype": "DELETE_SUBJECT", "subject": subject}), json!({"subject": subject}));
    let tombstone = (schema_record("gone", 1, 9).0, Value::Null);
    let (inner, doomed) = (schema_record("inner", 1, 2), schema_record("doomed", 1, 4));
    rig.write([tombstone, delete_subject("gone"), soft_deleted, outer, inner, doomed, delete_subject("doomed")]).await;

    let api = rig.registry();
    assert_eq!(api.get("/subjects").await, json!(["inner", "outer"]));
    assert_eq!(api.get("/subjects?deletedOnly=true").await, json!(["doomed", "soft"]));
    assert_eq!(api.register("outer", referrer("inner", 1)).await, 3);
    assert_eq!(api.get("/status").await["malformed_records"], 0);
}

async fn a_schema_that_another_writer_printed_differently_is_recognised(rig: Rig) {
    let mut record = schema_record("s", 1, 5);
    record.1["schema"] = avro_text(5).replace(':', ": ").into();
    rig.write([record]).await;
    assert_eq!(rig.registry().register("s", avro(5)).await, 5);
    assert_eq!(rig.bounds().await, (0, 1));
}

async fn a_topic_that_was_created_anew_is_replayed(rig: Rig) {
    let api = rig.registry();
    api.register("old", avro(1)).await;
    api.get("/subjects").await;
    rig.kafka.delete_topic("_schemas").await.unwrap();
    rig.write(numbered(2..=3)).await;
    assert_eq!(api.get("/subjects").await, json!(["s2", "s3"]));

    rig.kafka.delete_topic("_schemas").await.unwrap();
    assert_eq!(api.register("new", avro(1)).await, 4);
    assert_eq!(api.get("/subjects").await, json!(["new"]));
}

async fn a_lost_suffix_is_noticed_even_if_the_log_has_grown_back(rig: Rig) {
    rig.write(numbered(1..=3)).await;
    let api = rig.registry();
    api.get("/subjects").await;
    rig.edit_log("leader", json!({"broker": 1, "lose_from": 2})).await;
    assert_eq!(api.get("/subjects").await, json!(["s1", "s2"]));

    rig.edit_log("leader", json!({"broker": 0, "lose_from": 1})).await;
    rig.write(numbered(4..=4)).await;
    assert_eq!(api.get("/subjects").await, json!(["s1", "s4"]));
}

async fn a_reset_empties_the_registry_and_ids_go_on_counting(rig: Rig) {
    let built_in = rig.built_in();
    built_in.post("/subjects/old/versions", &avro(1)).await.unwrap();
    rig.admin.post("/v1/reset", &json!({})).await.unwrap();
    assert_eq!(built_in.post("/subjects/new/versions", &avro(2)).await.unwrap()["id"], 2);
    assert_eq!(built_in.get("/subjects").await.unwrap(), json!(["new"]));
}
