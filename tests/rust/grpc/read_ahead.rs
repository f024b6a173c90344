//! The reply after a large one is encoded before its call arrives. That call must still see what has changed since.

use serde_json::json;

use super::*;

/// Two of these records fill a reply.
fn record_of(byte: u8) -> Bytes {
    copies(Codec::None, 1, &[byte; 400_000])
}

impl Clients {
    async fn append_six_of(&self, byte: u8) {
        for _ in 0..6 {
            self.append(record_of(byte)).await;
        }
    }

    /// Returns clients that have read offsets 0 and 1 of six.
    async fn catching_up() -> Self {
        let clients = Self::open();
        clients.append_six_of(1).await;
        assert_eq!(offsets(&clients.consume(at(0)).await.unwrap()), [0, 1]);
        clients
    }
}

#[tokio::test]
async fn the_next_reply_has_the_bounds_of_its_own_time() {
    let clients = Clients::catching_up().await;
    clients.append(record_of(1)).await;
    clients.truncate(1).await;
    let reply = clients.consume(at(2)).await.unwrap();
    assert_eq!((offsets(&reply), reply.start_offset, reply.high_watermark), (vec![2, 3], Some(1), 7));

    clients.truncate(5).await;
    assert_eq!(range_of(&clients.consume(at(4)).await.unwrap_err()), (4, 5, 7));
}

#[tokio::test]
async fn the_next_reply_meets_a_rule_that_was_set_meanwhile() {
    let clients = Clients::catching_up().await;
    clients.add_rule(json!({"api": "rpc.Consume", "action": "corrupt"})).await;
    assert_eq!(clients.consume(at(2)).await.unwrap_err().code(), Code::DataLoss);
}

#[tokio::test]
async fn the_next_reply_holds_nothing_of_a_deleted_namesake() {
    let clients = Clients::catching_up().await;
    clients.kafka.delete_topic(TOPIC).await.unwrap();
    clients.broker.create_topic(TOPIC, 1, &[]).unwrap();
    clients.append_six_of(2).await;
    let reply = clients.consume(at(2)).await.unwrap();
    assert_eq!(reply.records[0].value.as_ref().unwrap()[0], 2);
}
