"""grpcio at the gRPC service, beside a Kafka client at the other."""

import grpc
import pytest
from confluent_kafka import KafkaException
from grpc_health.v1 import health_pb2, health_pb2_grpc

from harness import kafka
from harness.clients import CODECS
from harness.rpc import SERVICE, LogClient, error_info

VALUES = [f"{index}-{'x' * 100}".encode() for index in range(10)]


def assert_out_of_range(call, requested, start, end):
    with pytest.raises(grpc.RpcError) as caught:
        call()
    assert caught.value.code() == grpc.StatusCode.OUT_OF_RANGE
    assert caught.value.details().startswith("offset_out_of_range")
    info = error_info(caught.value)
    assert info.reason == "OFFSET_OUT_OF_RANGE"
    assert dict(info.metadata) == {"requested": str(requested), "start_offset": str(start), "end_offset": str(end)}


def test_a_prefix_deleted_inside_a_batch_stays_deleted_after_a_crash(durable_broker):
    with LogClient(durable_broker.rpc) as log:
        log.CreateTopic(topic="t", partitions=1)
        assert log.Produce(topic="t", records=[{"value": value} for value in VALUES]).base_offset == 0
        assert log.DeleteRecords(topic="t", before_offset=4).start_offset == 4

    def check():
        with LogClient(durable_broker.rpc) as log:
            assert_out_of_range(lambda: log.Consume(topic="t", offset=3), 3, 4, 10)
            reply = log.Consume(topic="t", offset=4)
        assert [(record.offset, record.value) for record in reply.records] == list(enumerate(VALUES))[4:]
        assert (reply.start_offset, reply.next_offset, reply.high_watermark) == (4, 10, 10)

    check()
    durable_broker.crash_and_restart()
    check()


def test_both_protocols_give_the_same_answer_at_every_offset(start_broker):
    broker = start_broker(topics=["t"])
    kafka.produce(broker, "t", VALUES[:6])
    kafka.delete_records(broker, "t", 2)
    kafka.produce(broker, "t", VALUES[6:])
    kafka.delete_records(broker, "t", 4)

    with LogClient(broker.rpc) as log:
        for offset in range(4, 11):
            through_kafka = [message.value() for message in kafka.read_to_end(broker, "t", offset=offset)]
            through_rpc = [record.value for record in log.Consume(topic="t", offset=offset).records]
            assert through_kafka == through_rpc == VALUES[offset:]
        for offset in (0, 3, 11):
            assert_out_of_range(lambda offset=offset: log.Consume(topic="t", offset=offset), offset, 4, 10)
            with pytest.raises(KafkaException, match="Offset out of range"):
                kafka.read_to_end(broker, "t", offset=offset)
        assert_out_of_range(lambda: log.Consume(topic="t", offset=-1), -1, 4, 10)


@pytest.mark.parametrize("timestamp_type", ["CreateTime", "LogAppendTime"])
def test_records_of_every_codec_look_the_same_through_both_protocols(broker, timestamp_type):
    kafka.create_topic(broker, "t", configs={"message.timestamp.type": timestamp_type})
    headers = [("twice", b"1"), ("twice", b"2"), ("null", None)]
    for codec in CODECS:
        kafka.produce(broker, "t", VALUES, config={"compression.type": codec}, key=codec, headers=headers, timestamp=7)

    with LogClient(broker.rpc) as log:
        records = log.Consume(topic="t", offset=0).records
    messages = kafka.read_to_end(broker, "t")
    assert [record.value for record in records] == VALUES * len(CODECS)
    for record, message in zip(records, messages, strict=True):
        assert (record.offset, record.key, record.value) == (message.offset(), message.key(), message.value())
        assert record.timestamp_ms == message.timestamp()[1]
        assert (record.timestamp_ms == 7) == (timestamp_type == "CreateTime")
        assert [(entry.key, entry.value if entry.HasField("value") else None) for entry in record.headers] == headers


def test_a_subscription_follows_kafka_producers(start_broker):
    broker = start_broker(topics=["t"])
    with LogClient(broker.rpc) as log:
        records = (record for reply in log.Subscribe(topic="t", offset=0) for record in reply.records)
        for value in VALUES[:3]:
            kafka.produce(broker, "t", [value])
            assert next(records).value == value


def test_an_unknown_topic_is_not_found(broker):
    with LogClient(broker.rpc) as log, pytest.raises(grpc.RpcError) as caught:
        log.GetOffsets(topic="absent")
    assert caught.value.code() == grpc.StatusCode.NOT_FOUND


@pytest.mark.parametrize("service", ["", SERVICE])
def test_the_health_service_says_serving(broker, service):
    with LogClient(broker.rpc) as log:
        reply = health_pb2_grpc.HealthStub(log.channel).Check(health_pb2.HealthCheckRequest(service=service))
    assert reply.status == health_pb2.HealthCheckResponse.SERVING
