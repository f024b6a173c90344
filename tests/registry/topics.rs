//! `POST /v1/topics`: a topic with its schemas in one step.

use futures_util::future::join_all;
use lowmark_net::http::Method;
use serde_json::{Value, json};

use crate::rig::{Rig, avro};

over_both_transports!(
    a_topic_comes_with_its_schemas_and_the_request_can_be_repeated,
    the_topic_is_invisible_until_its_schemas_are_registered,
    a_request_that_is_refused_registers_and_creates_nothing,
    a_failure_between_the_registrations_undoes_nothing_and_a_repeat_finishes,
);

fn orders() -> Value {
    json!({"name": "orders", "partitions": 3, "key_schema": avro(1), "value_schema": avro(2)})
}

async fn create(rig: &Rig, body: &Value) -> (u16, Value) {
    let reply = rig.admin.request(Method::POST, "/v1/topics", Some(body)).await.unwrap();
    (reply.status.as_u16(), reply.json().unwrap())
}

async fn partitions(rig: &Rig, topic: &str) -> Option<usize> {
    rig.kafka.metadata(None).await.unwrap().topic(topic).map(|topic| topic.partitions.len())
}

async fn a_topic_comes_with_its_schemas_and_the_request_can_be_repeated(rig: Rig) {
    let body = orders();
    let replies = join_all((0..8).map(|_| create(&rig, &body))).await;
    assert_eq!(replies.iter().filter(|(_, reply)| reply["created"] == true).count(), 1);
    for (status, reply) in replies {
        assert_eq!((status, &reply["key_schema"]["id"], &reply["value_schema"]["id"]), (200, &json!(1), &json!(2)));
    }
    assert_eq!(partitions(&rig, "orders").await, Some(3));
    assert_eq!(rig.built_in().get("/subjects").await.unwrap(), json!(["orders-key", "orders-value"]));
    assert_eq!(rig.bounds().await, (0, 2));
}

async fn the_topic_is_invisible_until_its_schemas_are_registered(rig: Rig) {
    let hold = rig.fault("Produce", json!({"action": "hold", "skip": 1})).await;
    let body = orders();
    let ((status, _), ()) = tokio::join!(create(&rig, &body), async {
        rig.wait_for_hit(&hold).await;
        assert_eq!(partitions(&rig, "orders").await, None);
        rig.remove(&hold).await;
    });
    assert_eq!((status, partitions(&rig, "orders").await), (200, Some(3)));
}

async fn a_request_that_is_refused_registers_and_creates_nothing(rig: Rig) {
    rig.registry().register("orders-value", avro(3)).await;
    rig.admin.post("/v1/topics", &json!({"name": "taken", "partitions": 1})).await.unwrap();
    let mistakes = [
        ("value_schema", json!({"schema": "{"}), 400, "value_schema"),
        ("value_schema", json!({"schema": "\"int\""}), 409, "incompatible"),
        ("key_schema", json!({"schema": 5}), 400, "key_schema"),
        ("name", json!("no spaces"), 400, "name"),
        ("name", json!("taken"), 409, "partitions"),
        ("partitions", json!(0), 400, "partitions"),
        ("configs", json!({"retention.ms": "soon"}), 400, "retention.ms"),
        ("valueSchema", avro(2), 400, "valueSchema"),
    ];
    for (field, value, expected, cause) in mistakes {
        let mut body = orders();
        body[field] = value;
        let (status, reply) = create(&rig, &body).await;
        assert!(status == expected && reply["error"].as_str().unwrap().contains(cause), "{body}: {status} {reply}");
    }
    assert_eq!((partitions(&rig, "orders").await, rig.bounds().await), (None, (0, 1)));
}

async fn a_failure_between_the_registrations_undoes_nothing_and_a_repeat_finishes(rig: Rig) {
    rig.fault("Produce", json!({"action": "error", "error": "TOPIC_AUTHORIZATION_FAILED", "skip": 1})).await;
    assert_eq!(create(&rig, &orders()).await.0, 500);
    assert_eq!(partitions(&rig, "orders").await, None);
    assert_eq!(rig.registry().get("/subjects").await, json!(["orders-key"]));

    assert_eq!(create(&rig, &orders()).await.0, 200);
    assert_eq!((partitions(&rig, "orders").await, rig.bounds().await), (Some(3), (0, 2)));
}
