"""Each client writes to and reads from a log, whole and with a prefix deleted."""

import time

import pytest
from confluent_kafka import Producer

from harness import kafka, wait_until
from harness.batches import Batch, fetch_batches
from harness.clients import CLIENTS, CODECS, each_client

HOUR_MS = 3_600_000


def values(label, count):
    """Clients send a batch uncompressed unless compression shrinks it, hence the padding."""
    return [f"{label}-{index}-{'x' * 100}" for index in range(count)]


def read_all(client, broker, topic, count):
    with client.read(broker, topic, 0) if client.reads_without_group else client.join(broker, topic, topic) as reader:
        return reader.wait_for_records(count)


def offsets_and_values(records):
    return [(record["offset"], record["value"]) for record in records]


@each_client()
def test_batches_keep_their_codec_and_come_back_whole(start_broker, client):
    broker = start_broker(topics=["t"])
    sent = []
    for codec in client.codecs:
        client.produce(broker, "t", values(codec, 3), codec)
        sent += values(codec, 3)

    expected = [Batch(3 * index, 3 * index + 2, CODECS.index(codec)) for index, codec in enumerate(client.codecs)]
    assert fetch_batches(broker, "t", 0) == expected
    assert offsets_and_values(read_all(client, broker, "t", len(sent))) == list(enumerate(sent))
    assert [message.value().decode() for message in kafka.read_to_end(broker, "t")] == sent


@each_client()
def test_records_land_under_every_acks_mode(start_broker, client):
    broker = start_broker(durable=True, topics=["t"])
    sent = []

    def all_landed():
        return kafka.watermarks(broker, "t") == (0, len(sent))

    for acks in (0, 1, -1):
        client.produce(broker, "t", values(acks, 2), acks=acks)
        sent += values(acks, 2)
        wait_until(all_landed, f"the records sent with acks={acks}")

    assert [message.value().decode() for message in kafka.read_to_end(broker, "t")] == sent


@each_client()
def test_timestamps_are_the_producers_or_the_brokers_as_the_topic_says(broker, client):
    started_ms = int(time.time() * 1000)
    for timestamp_type in ("CreateTime", "LogAppendTime"):
        kafka.create_topic(broker, timestamp_type, configs={"message.timestamp.type": timestamp_type})
        for codec in ("none", "gzip"):
            config = {"compression.type": codec}
            kafka.produce(broker, timestamp_type, values(codec, 2), config=config, timestamp=started_ms - HOUR_MS)
    finished_ms = int(time.time() * 1000)

    created = [record["timestamp"] for record in read_all(client, broker, "CreateTime", 4)]
    appended = [record["timestamp"] for record in read_all(client, broker, "LogAppendTime", 4)]
    assert created == [started_ms - HOUR_MS] * 4
    assert started_ms <= min(appended) <= max(appended) <= finished_ms


@each_client([client for client in CLIENTS if client.reads_without_group])
def test_a_prefix_deleted_inside_a_batch_stays_deleted_after_a_crash(start_broker, client):
    broker = start_broker(durable=True, topics=["t"])
    client.produce(broker, "t", values("v", 10), "gzip")
    client.delete_records(broker, "t", 4)

    def check():
        assert kafka.watermarks(broker, "t") == (4, 10)
        assert fetch_batches(broker, "t", 4) == [Batch(0, 9, CODECS.index("gzip"))]
        with client.read(broker, "t", 3) as below, client.read(broker, "t", 4) as at_start:
            below.wait_for_out_of_range()
            assert offsets_and_values(at_start.wait_for_records(6)) == list(enumerate(values("v", 10)))[4:]

    check()
    broker.crash_and_restart()
    check()


def test_an_emptied_log_goes_on_from_its_old_end_after_a_crash(start_broker):
    broker = start_broker(durable=True, topics=["t"])
    kafka.produce(broker, "t", values("old", 5))
    assert kafka.delete_records(broker, "t", -1) == 5
    broker.crash_and_restart()

    assert kafka.watermarks(broker, "t") == (5, 5)
    assert kafka.produce(broker, "t", ["new"]) == [5]


@pytest.mark.parametrize("acks", [1, -1])
def test_unbatched_requests_in_flight_together_land_in_order(start_broker, acks):
    broker = start_broker(durable=True, topics=["t"])
    sent = [str(index).encode() for index in range(2000)]
    config = {"acks": acks, "enable.idempotence": False, "batch.num.messages": 1, "linger.ms": 0}

    assert kafka.produce(broker, "t", sent, config=config) == list(range(len(sent)))
    assert [message.value() for message in kafka.read_to_end(broker, "t")] == sent


def test_a_refused_batch_names_each_record_at_fault(broker):
    kafka.create_topic(broker, "t", configs={"cleanup.policy": "compact"})
    producer = Producer({"bootstrap.servers": broker.kafka, "linger.ms": 10_000})
    producer.list_topics("t")
    errors = []
    for key in (None, "a", None, "b"):
        producer.produce("t", "value", key, partition=0, on_delivery=lambda error, _: errors.append(error.name()))
    producer.flush()

    assert errors == ["INVALID_RECORD", "_INVALID_DIFFERENT_RECORD"] * 2
    assert kafka.watermarks(broker, "t") == (0, 0)
