//! The methods that do not read records.

use std::time::Duration;

use lowmark_cluster::{Access, Acks, NewTopic, PartitionError, Target};
use lowmark_proto::grpc::{
    CreateTopicRequest, CreateTopicResponse, DeleteRecordsRequest, DeleteRecordsResponse, GetOffsetsRequest,
    GetOffsetsResponse, ProduceRequest, ProduceResponse,
};
use lowmark_records::{BatchBuilder, Codec, KafkaOffset, Record};
use tonic::Status;

use crate::visit::Caller;

/// How long an append waits for the high watermark, as a Kafka producer does by default.
const PRODUCE_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) async fn get_offsets(caller: &Caller, request: GetOffsetsRequest) -> Result<GetOffsetsResponse, Status> {
    let mut visit = caller.visit("rpc.GetOffsets", Target::partition(request.topic, request.partition, None));
    let work = async {
        visit.admit().await?;
        let partition = visit.partition()?;
        partition.admit(Access::default())?;
        let bounds = partition.bounds();
        Ok(GetOffsetsResponse {
            start_offset: Some(bounds.start.0),
            high_watermark: bounds.high_watermark.0,
            last_stable_offset: bounds.last_stable.0,
        })
    };
    let outcome = work.await;
    visit.finish(outcome).await
}

pub(crate) async fn produce(caller: &Caller, request: ProduceRequest) -> Result<ProduceResponse, Status> {
    let mut visit = caller.visit("rpc.Produce", Target::partition(request.topic, request.partition, None));
    let work = async {
        visit.admit().await?;
        let partition = visit.partition()?;
        partition.admit_client_write()?;
        let (mut batch, now_ms) = (BatchBuilder::new(Codec::None), caller.cluster.clock().now().wall_ms);
        for record in request.records.into_iter().map(Record::from) {
            let timestamp_ms = if record.timestamp_ms == 0 { now_ms } else { record.timestamp_ms };
            batch.push(timestamp_ms, record.key.as_deref(), record.value.as_deref(), &record.headers);
        }
        let batch = partition.validate(&batch.finish()).await?;
        let receipt =
            partition.append(&batch, Access::default(), Acks::All, request.expected_offset.map(KafkaOffset))?;
        visit.target().offset = Some(receipt.base.0);
        tokio::time::timeout(PRODUCE_TIMEOUT, receipt.settled()).await.unwrap_or(Err(PartitionError::TimedOut))?;
        Ok(ProduceResponse { base_offset: receipt.base.0 })
    };
    let outcome = work.await;
    visit.finish(outcome).await
}

pub(crate) async fn delete_records(
    caller: &Caller,
    request: DeleteRecordsRequest,
) -> Result<DeleteRecordsResponse, Status> {
    let target = Target::partition(request.topic, request.partition, Some(request.before_offset));
    let mut visit = caller.visit("rpc.DeleteRecords", target);
    let work = async {
        visit.admit().await?;
        let partition = visit.partition()?;
        partition.admit_client_write()?;
        let before = (request.before_offset != -1).then_some(KafkaOffset(request.before_offset));
        let start = partition.delete_records(before, Access::default(), request.force).await?;
        Ok(DeleteRecordsResponse { start_offset: Some(start.0) })
    };
    let outcome = work.await;
    visit.finish(outcome).await
}

pub(crate) async fn create_topic(caller: &Caller, request: CreateTopicRequest) -> Result<CreateTopicResponse, Status> {
    let mut visit = caller.visit("rpc.CreateTopic", Target::topic(request.topic.as_str()));
    let work = async {
        visit.admit().await?;
        caller.cluster.admit_client_change()?;
        let partitions = (request.partitions != 0).then_some(request.partitions);
        let topic = NewTopic { configs: request.configs, ..NewTopic::new(request.topic, partitions) };
        caller.cluster.create_topic(topic).await?;
        Ok(CreateTopicResponse {})
    };
    let outcome = work.await;
    visit.finish(outcome).await
}
