use lowmark_net::http::HttpClient;
use lowmark_proto::grpc::{ProduceRequest, Record};
use serde_json::{Value, json};

use super::*;
use crate::support::batch;

impl Clients {
    fn admin(&self) -> HttpClient {
        HttpClient::new(&self.broker.admin_url(), ClientSecurity::default())
    }

    pub(super) async fn add_rule(&self, rule: Value) {
        self.admin().post("/v1/faults", &rule).await.unwrap();
    }
}

#[tokio::test]
async fn a_truncation_counts_before_the_read_and_not_after_it() {
    let clients = Clients::open();
    clients.append(batch(6)).await;
    clients.add_rule(json!({"api": "rpc.Consume", "action": "truncate", "before": 2, "at": "after_read"})).await;
    let reply = clients.consume(at(0)).await.unwrap();
    assert_eq!((offsets(&reply), reply.start_offset), ((0..6).collect(), Some(0)));

    clients.add_rule(json!({"api": "rpc.Consume", "action": "truncate", "before": 4})).await;
    assert_eq!(range_of(&clients.consume(at(2)).await.unwrap_err()), (2, 4, 6));
}

#[tokio::test]
async fn an_injected_error_looks_like_the_real_one_and_enters_the_journal() {
    let clients = Clients::open();
    clients.append(batch(3)).await;
    clients.add_rule(json!({"api": "rpc.Consume", "action": "error", "error": "OFFSET_OUT_OF_RANGE"})).await;
    assert_eq!(range_of(&clients.consume(at(1)).await.unwrap_err()), (1, 0, 3));
    let journal = clients.admin().get("/v1/requests").await.unwrap().to_string();
    assert!(journal.contains("rpc.Consume") && journal.contains("OFFSET_OUT_OF_RANGE"), "{journal}");

    clients.add_rule(json!({"api": "rpc.Consume", "action": "error", "error": "NOT_LEADER_OR_FOLLOWER"})).await;
    assert_eq!(clients.consume(at(1)).await.unwrap_err().code(), Code::Unavailable);
    clients.add_rule(json!({"api": "rpc.Consume", "action": "corrupt"})).await;
    assert_eq!(clients.consume(at(1)).await.unwrap_err().code(), Code::DataLoss);
    assert_eq!(offsets(&clients.consume(at(1)).await.unwrap()), [1, 2]);
}

#[tokio::test]
async fn a_lost_reply_was_applied_and_a_disconnect_was_not() {
    let mut clients = Clients::open();
    let request = ProduceRequest { topic: TOPIC.into(), records: vec![Record::default()], ..ProduceRequest::default() };
    for (action, end) in [("disconnect", 0), ("lose_reply", 1)] {
        clients.add_rule(json!({"api": "rpc.Produce", "action": action})).await;
        assert_eq!(clients.log.produce(request.clone()).await.unwrap_err().code(), Code::Unavailable);
        assert_eq!(clients.consume(at(0)).await.unwrap().high_watermark, end);
    }
}

#[tokio::test]
async fn a_reader_passes_the_gaps_that_compaction_leaves() {
    let clients = Clients::open();
    clients.kafka.alter_topic_configs(TOPIC, &[("cleanup.policy", Some("compact"))]).await.unwrap();
    // The idempotent producer's batch stays, emptied; the next keeps only its last record.
    clients.append(fill(BatchBuilder::new(Codec::None).producer(Producer { id: 7, epoch: 0 }, 0), 2)).await;
    clients.append(batch(3)).await;
    clients.append(batch(2)).await;
    clients.admin().post("/v1/topics/t/partitions/0/compact", &json!({})).await.unwrap();
    for (offset, first) in [(0, 4), (1, 4), (2, 4), (4, 4), (5, 5)] {
        let reply = clients.consume(ConsumeRequest { max_bytes: 1, ..at(offset) }).await.unwrap();
        assert_eq!((offsets(&reply), reply.next_offset), (vec![first], first + 1));
    }
}
