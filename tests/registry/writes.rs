//! Writers that race, and replies that are lost.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::rig::{Rig, avro, avro_text};

over_both_transports!(
    two_registries_agree_on_five_hundred_concurrent_registrations,
    a_read_sees_what_another_registry_has_just_acknowledged,
    a_write_that_loses_its_race_is_decided_again,
    a_deletion_that_arrives_late_spares_what_was_registered_since,
    a_write_whose_reply_was_lost_is_not_doubled,
    a_write_that_never_arrived_is_sent_again,
);

async fn two_registries_agree_on_five_hundred_concurrent_registrations(rig: Rig) {
    let apis = [rig.registry(), rig.registry()];
    // 400 schemas in 10 subjects; the first hundred are also sent to the other registry.
    let requests = (0..400).map(|n| (n % 2, n)).chain((0..100).map(|n| (1 - n % 2, n)));
    let apis = &apis;
    let replies = join_all(requests.map(|(api, n)| async move {
        (n, apis[api].ok(&format!("POST /subjects/s{}/versions", n / 2 % 10), avro(n)).await)
    }))
    .await;

    let dump = rig.registry().dump().await;
    assert_eq!([&apis[0].dump().await, &apis[1].dump().await], [&dump, &dump]);
    let stored = dump.as_array().unwrap();
    assert_eq!(stored.len(), 400);
    assert_eq!(stored.iter().map(|entry| entry["id"].as_i64()).collect::<BTreeSet<_>>().len(), 400);
    assert!(stored.iter().zip(0..).all(|(entry, index)| entry["version"] == index % 40 + 1));
    for (n, reply) in replies {
        let entry = stored.iter().find(|entry| entry["id"] == reply["id"]).unwrap();
        assert_eq!([&entry["schema"], &entry["version"]], [&json!(avro_text(n)), &reply["version"]]);
    }
}

async fn a_read_sees_what_another_registry_has_just_acknowledged(rig: Rig) {
    let apis = [rig.registry(), rig.registry()];
    for n in 1..=10 {
        assert_eq!(apis[n % 2].register("s", avro(n)).await, n as i64);
        assert_eq!(apis[1 - n % 2].get(&format!("/schemas/ids/{n}")).await["schema"], avro_text(n));
    }
}

async fn a_write_that_loses_its_race_is_decided_again(rig: Rig) {
    let (slow, fast) = (rig.registry(), rig.registry());
    fast.register("first", avro(0)).await;
    let hold = rig.fault("Produce", json!({"action": "hold"})).await;
    let (loser, winner) = tokio::join!(slow.ok("POST /subjects/s/versions", avro(1)), async {
        rig.wait_for_hit(&hold).await;
        let winner = fast.ok("POST /subjects/s/versions", avro(2)).await;
        rig.remove(&hold).await;
        winner
    });
    assert_eq!([&winner["id"], &winner["version"], &loser["id"], &loser["version"]], [2, 1, 3, 2]);
    assert_eq!(slow.metric("write_collisions_total").await, 1);
    rig.compact().await;
    assert_eq!(rig.registry().dump().await, fast.dump().await);
}

async fn a_deletion_that_arrives_late_spares_what_was_registered_since(rig: Rig) {
    let (slow, fast) = (rig.registry(), rig.registry());
    fast.register("s", avro(1)).await;
    fast.delete("/subjects/s").await;
    let hold = rig.fault("Produce", json!({"action": "hold"})).await;
    tokio::join!(slow.fails("DELETE /subjects/s?permanent=true", Value::Null, 40405), async {
        rig.wait_for_hit(&hold).await;
        fast.delete("/subjects/s?permanent=true").await;
        fast.register("s", avro(2)).await;
        rig.remove(&hold).await;
    });
    assert_eq!(rig.registry().get("/subjects/s/versions/1").await["id"], 2);
}

async fn a_write_whose_reply_was_lost_is_not_doubled(rig: Rig) {
    let api = rig.registry();
    api.register("s", avro(1)).await;
    let writes = [
        ("POST /subjects/s/versions", avro(2), 1),
        ("POST /subjects/s/versions", avro(3), 1),
        ("PUT /config", json!({"compatibility": "FULL"}), 1),
        ("DELETE /subjects/s/versions/latest", Value::Null, 1),
        ("DELETE /subjects/s/versions/3?permanent=true", Value::Null, 2),
    ];
    for (line, body, records) in writes {
        let end = rig.bounds().await.1;
        let rule = rig.fault("Produce", json!({"action": "lose_reply"})).await;
        api.ok(line, body).await;
        rig.wait_for_hit(&rule).await;
        assert_eq!(rig.bounds().await.1, end + records, "{line}");
    }
    assert_eq!(rig.registry().get("/subjects/s/versions?deleted=true").await, json!([1, 2]));
}

async fn a_write_that_never_arrived_is_sent_again(rig: Rig) {
    let api = rig.registry();
    api.get("/subjects").await;
    let rule = rig.fault("Produce", json!({"action": "disconnect", "times": 2})).await;
    assert_eq!(api.register("s", avro(1)).await, 1);
    rig.wait_for_hit(&rule).await;
    assert_eq!(rig.bounds().await, (0, 1));
}
