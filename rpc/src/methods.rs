//! The methods that do not read records.

use std::time::Duration;

use lowmark_cluster::{Access, Acks, NewTopic, Operation, PartitionError, Resource, rpc_methods};
use lowmark_proto::grpc::{
    CreateTopicRequest, CreateTopicResponse, DeleteRecordsRequest, DeleteRecordsResponse, GetOffsetsRequest,
    GetOffsetsResponse, ProduceRequest, ProduceResponse,
};
use lowmark_records::{BatchBuilder, Codec, KafkaOffset, Record};
use tonic::Status;

use crate::caller::Caller;

/// How long an append waits for the high watermark, as a Kafka producer does by default.
const PRODUCE_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) async fn get_offsets(caller: &Caller, request: GetOffsetsRequest) -> Result<GetOffsetsResponse, Status> {
    let topic = caller.cluster.topic(&request.topic);
    let resource = Resource::topic(request.topic, Operation::Describe).partition(request.partition, None);
    caller
        .serve(rpc_methods::GET_OFFSETS, resource, async |call| {
            let partition = call.partition()?;
            partition.check_access(Access::default())?;
            let bounds = partition.bounds();
            let log = topic.as_ref().map(|topic| &topic.config.log);
            Ok(GetOffsetsResponse {
                start_offset: Some(bounds.start.0),
                high_watermark: bounds.high_watermark.0,
                last_stable_offset: bounds.last_stable.0,
                partitions: topic.as_ref().map_or(0, |topic| topic.partitions.len() as i32),
                expires: log
                    .is_some_and(|log| log.delete && (log.retention_ms.is_some() || log.retention_bytes.is_some())),
                cluster_id: caller.cluster.id().to_owned(),
            })
        })
        .await
}

pub(crate) async fn produce(caller: &Caller, request: ProduceRequest) -> Result<ProduceResponse, Status> {
    let resource = Resource::topic(request.topic, Operation::Write).partition(request.partition, None);
    caller
        .serve(rpc_methods::PRODUCE, resource, async |call| {
            let partition = call.partition()?;
            partition.check_writable()?;
            let (mut batch, now_ms) = (BatchBuilder::new(Codec::None), caller.cluster.clock().now().wall_ms);
            for record in request.records.into_iter().map(Record::from) {
                let timestamp_ms = if record.timestamp_ms == 0 { now_ms } else { record.timestamp_ms };
                batch.push(timestamp_ms, record.key.as_deref(), record.value.as_deref(), &record.headers);
            }
            let batch = partition.validate(&batch.finish()).await?;
            let receipt =
                partition.append(&batch, Access::default(), Acks::All, request.expected_offset.map(KafkaOffset))?;
            call.resource().offset = Some(receipt.base.0);
            call.resource().offsets = Some(receipt.base.0..receipt.next.0);
            tokio::time::timeout(PRODUCE_TIMEOUT, receipt.acknowledged())
                .await
                .unwrap_or(Err(PartitionError::TimedOut))?;
            Ok(ProduceResponse { base_offset: receipt.base.0 })
        })
        .await
}

pub(crate) async fn delete_records(
    caller: &Caller,
    request: DeleteRecordsRequest,
) -> Result<DeleteRecordsResponse, Status> {
    let resource =
        Resource::topic(request.topic, Operation::Delete).partition(request.partition, Some(request.before_offset));
    caller
        .serve(rpc_methods::DELETE_RECORDS, resource, async |call| {
            let partition = call.partition()?;
            partition.check_writable()?;
            let before = (request.before_offset != -1).then_some(KafkaOffset(request.before_offset));
            let start = partition.delete_records(before, Access::default(), request.force).await?;
            Ok(DeleteRecordsResponse { start_offset: Some(start.0) })
        })
        .await
}

pub(crate) async fn create_topic(caller: &Caller, request: CreateTopicRequest) -> Result<CreateTopicResponse, Status> {
    let resource = Resource::topic(request.topic.as_str(), Operation::Create);
    caller
        .serve(rpc_methods::CREATE_TOPIC, resource, async |_| {
            caller.cluster.check_changeable()?;
            let partitions = (request.partitions != 0).then_some(request.partitions);
            let topic = NewTopic { configs: request.configs, ..NewTopic::new(request.topic, partitions) };
            caller.cluster.create_topic(topic).await?;
            Ok(CreateTopicResponse {})
        })
        .await
}
