//! The Kafka client that the registry, the follower and the command line use.

use lowmark::Broker;
use lowmark_net::client::{Client, ClientError, ClientOptions, NewTopic, OffsetSpec};
use lowmark_net::http::HttpClient;
use lowmark_records::KafkaOffset;
use serde_json::json;

use crate::support::{batch, client};

#[tokio::test]
async fn it_follows_a_leader_that_moves_and_one_that_stops() {
    let broker = Broker::builder().brokers(3).topic("t", 1).start().unwrap();
    let (patient, admin) = (client(&broker), HttpClient::new(&broker.admin_url(), Default::default()));
    let hasty = Client::new(&broker.bootstrap_servers(), ClientOptions { retries: false, ..Default::default() });
    assert_eq!(patient.produce("t", 0, batch(1)).await.unwrap(), KafkaOffset(0));
    let leader = hasty.metadata(Some(&["t"])).await.unwrap().topics[0].partitions[0].leader.unwrap();

    let next = (leader + 1) % 3;
    admin.post("/v1/topics/t/partitions/0/leader", &json!({"broker": next})).await.unwrap();
    assert!(hasty.produce("t", 0, batch(1)).await.unwrap_err().is_transient());
    assert_eq!(patient.produce("t", 0, batch(1)).await.unwrap(), KafkaOffset(1));

    admin.post(&format!("/v1/brokers/{next}/stop"), &json!({})).await.unwrap();
    assert_eq!(patient.list_offset("t", 0, OffsetSpec::Latest).await.unwrap(), KafkaOffset(2));
}

#[tokio::test]
async fn it_works_at_the_oldest_versions_and_without_incremental_configs() {
    let caps = "Produce:3,Fetch:4,ListOffsets:1,Metadata:4,CreateTopics:2,DeleteTopics:1,DeleteRecords:0,\
                DescribeConfigs:1,AlterConfigs:0,IncrementalAlterConfigs:-1";
    let broker = Broker::builder().set("api.max.versions", caps).start().unwrap();
    let client = client(&broker);
    let topic = NewTopic::new("t", 1).config("retention.ms", "-1").config("retention.bytes", "-1");
    assert_eq!([client.create_topic(&topic).await.unwrap(), client.create_topic(&topic).await.unwrap()], [true, false]);

    client.produce("t", 0, batch(5)).await.unwrap();
    client.delete_records("t", 0, KafkaOffset(3)).await.unwrap();
    assert_eq!(client.list_offset("t", 0, OffsetSpec::Earliest).await.unwrap(), KafkaOffset(3));
    let (records, next) = client.fetch("t", 0, KafkaOffset(3), Default::default()).await.unwrap().records().unwrap();
    assert_eq!((records.len(), next), (2, KafkaOffset(5)));

    client.alter_topic_configs("t", &[("retention.ms", None), ("cleanup.policy", Some("compact"))]).await.unwrap();
    let configs = client.describe_topic_configs("t").await.unwrap().into_iter();
    let mut own: Vec<_> = configs.filter(|entry| entry.is_set_on_topic).map(|entry| entry.name).collect();
    own.sort();
    assert_eq!(own, ["cleanup.policy", "retention.bytes"]);

    client.delete_topic("t").await.unwrap();
    assert!(matches!(client.produce("t", 0, batch(1)).await, Err(ClientError::UnknownTopic(_))));
}
