//! Every group API at every version that the broker advertises, on the wire. The rules behind the answers are tested in
//! `lowmark-groups`.

mod members;
mod offsets;
mod refusals;

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Request, StrBytes};
use lowmark::Broker;
use lowmark_net::client::{ClientOptions, Connection};
use lowmark_net::http::HttpClient;
use serde_json::Value;

const TOPIC: &str = "t";

struct Link(Connection);

/// A broker with the topic `t` of two partitions, and a link to its coordinator.
async fn start(brokers: usize) -> (Broker, Link) {
    let broker = Broker::builder().brokers(brokers).topic(TOPIC, 2).start().unwrap();
    let link = Link::to(&broker, 0).await;
    (broker, link)
}

async fn post(broker: &Broker, path: &str, body: Value) {
    HttpClient::new(&broker.admin_url(), Default::default()).post(path, &body).await.unwrap();
}

fn error_of(code: i16) -> Option<ResponseError> {
    ResponseError::try_from_code(code)
}

fn text(value: &str) -> StrBytes {
    value.to_owned().into()
}

fn group_id(name: &str) -> GroupId {
    text(name).into()
}

fn join_request(group: &str) -> JoinGroupRequest {
    let protocol = JoinGroupRequestProtocol::default().with_name(text("plan")).with_metadata("metadata".into());
    JoinGroupRequest::default()
        .with_group_id(group_id(group))
        .with_session_timeout_ms(600_000)
        .with_rebalance_timeout_ms(600_000)
        .with_protocol_type(text("worker"))
        .with_protocols(vec![protocol])
}

fn consumer_join_request(group: &str) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(group_id(group))
        .with_member_id(text("member"))
        .with_rebalance_timeout_ms(600_000)
        .with_subscribed_topic_names(Some(vec![text(TOPIC).into()]))
        .with_topic_partitions(Some(Vec::new()))
}

/// Offset 5 in leader epoch 3, with a note.
fn commit_request(group: &str, partitions: &[i32]) -> OffsetCommitRequest {
    let partition = OffsetCommitRequestPartition::default()
        .with_committed_offset(5)
        .with_committed_leader_epoch(3)
        .with_committed_metadata(Some(text("note")));
    let partitions = partitions.iter().map(|index| partition.clone().with_partition_index(*index)).collect();
    let topic = OffsetCommitRequestTopic::default().with_name(text(TOPIC).into()).with_partitions(partitions);
    OffsetCommitRequest::default().with_group_id(group_id(group)).with_topics(vec![topic])
}

/// Offset 9 of partition 0, in leader epoch 4, for the transactional id `x`.
fn txn_commit_request(group: &str, producer_id: ProducerId, epoch: i16) -> TxnOffsetCommitRequest {
    let partition = TxnOffsetCommitRequestPartition::default().with_committed_offset(9).with_committed_leader_epoch(4);
    let topic = TxnOffsetCommitRequestTopic::default().with_name(text(TOPIC).into()).with_partitions(vec![partition]);
    TxnOffsetCommitRequest::default()
        .with_transactional_id(text("x").into())
        .with_group_id(group_id(group))
        .with_producer_id(producer_id)
        .with_producer_epoch(epoch)
        .with_topics(vec![topic])
}

/// `None` asks for all partitions.
fn fetch_request(version: i16, group: &str, partitions: Option<&[i32]>) -> OffsetFetchRequest {
    let request = OffsetFetchRequest::default().with_require_stable(version >= 7);
    let (name, partitions) = (TopicName(text(TOPIC)), partitions.map(<[i32]>::to_vec));
    if version < 8 {
        let topic = partitions.map(|it| OffsetFetchRequestTopic::default().with_name(name).with_partition_indexes(it));
        return request.with_group_id(group_id(group)).with_topics(topic.map(|topic| vec![topic]));
    }
    let topic = partitions.map(|it| OffsetFetchRequestTopics::default().with_name(name).with_partition_indexes(it));
    let group = OffsetFetchRequestGroup::default().with_group_id(group_id(group));
    request.with_groups(vec![group.with_topics(topic.map(|topic| vec![topic]))])
}

impl Link {
    async fn to(broker: &Broker, id: usize) -> Self {
        Self(Connection::connect(&broker.kafka_addrs()[id].to_string(), &ClientOptions::default()).await.unwrap())
    }

    fn versions<R: Request>(&self) -> RangeInclusive<i16> {
        let range = self.0.versions_of::<R>().expect("the API is advertised");
        range.min..=range.max
    }

    async fn at<R: Request>(&mut self, version: i16, request: R) -> R::Response {
        self.0.call_at(version, &request).await.unwrap_or_else(|error| panic!("API {} v{version}: {error}", R::KEY))
    }

    async fn call<R: Request>(&mut self, request: R) -> R::Response {
        self.at(*self.versions::<R>().end(), request).await
    }

    async fn commit(&mut self, version: i16, request: OffsetCommitRequest) -> Vec<Option<ResponseError>> {
        self.at(version, request).await.topics[0].partitions.iter().map(|it| error_of(it.error_code)).collect()
    }

    /// Each partition's offset, leader epoch and note, or its error, in either layout.
    async fn fetch(
        &mut self,
        version: i16,
        group: &str,
        partitions: Option<&[i32]>,
    ) -> Result<Vec<Result<(i64, i32, String), ResponseError>>, ResponseError> {
        let response = self.at(version, fetch_request(version, group, partitions)).await;
        let old = response.topics.iter().flat_map(|topic| &topic.partitions);
        let old = old.map(|it| (it.error_code, it.committed_offset, it.committed_leader_epoch, &it.metadata));
        let new = response.groups.iter().flat_map(|group| &group.topics).flat_map(|topic| &topic.partitions);
        let new = new.map(|it| (it.error_code, it.committed_offset, it.committed_leader_epoch, &it.metadata));
        let found = old.chain(new).map(|(code, offset, epoch, note)| {
            error_of(code).map_or(Ok((offset, epoch, note.as_ref().unwrap().to_string())), Err)
        });
        let code = response.groups.first().map_or(response.error_code, |group| group.error_code);
        error_of(code).map_or(Ok(found.collect()), Err)
    }
}
