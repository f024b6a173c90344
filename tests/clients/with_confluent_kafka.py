"""confluent-kafka behind the common command line. `GROUP_PROTOCOL` picks `eager`, `cooperative` or `consumer`."""

import os
from contextlib import closing

from command_line import (
    FETCH_WAIT_MS,
    HEARTBEAT_MS,
    LINGER_MS,
    dispatch,
    emit,
    emit_record,
    stopping,
)
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

GROUP_PROTOCOLS = {
    "eager": {"heartbeat.interval.ms": HEARTBEAT_MS},
    "cooperative": {"heartbeat.interval.ms": HEARTBEAT_MS, "partition.assignment.strategy": "cooperative-sticky"},
    "consumer": {"group.protocol": "consumer"},
}


def produce(bootstrap, topic, codec, acks, values):
    producer = Producer(
        {"bootstrap.servers": bootstrap, "compression.type": codec, "acks": acks, "linger.ms": LINGER_MS}
    )
    producer.list_topics(topic)
    errors = []
    for value in values:
        producer.produce(topic, value, partition=0, on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    assert errors == [None] * len(values), errors


def delete(bootstrap, topic, offset):
    admin = AdminClient({"bootstrap.servers": bootstrap})
    (future,) = admin.delete_records([TopicPartition(topic, 0, offset)]).values()
    assert future.result().low_watermark == offset


def read(bootstrap, topic, offset):
    with connect(bootstrap, "unused", "none", {"enable.auto.commit": False}) as consumer:
        consumer.assign([TopicPartition(topic, 0, offset)])
        print_records(consumer)


def group(bootstrap, topic, name, reset):
    owned = set()

    def on_assign(_, partitions):
        owned.update(entry.partition for entry in partitions)
        emit(assigned=sorted(owned))

    def on_revoke(_, partitions):
        owned.difference_update(entry.partition for entry in partitions)
        emit(assigned=sorted(owned))

    with connect(bootstrap, name, reset, GROUP_PROTOCOLS[os.environ.get("GROUP_PROTOCOL", "eager")]) as consumer:
        consumer.subscribe([topic], on_assign=on_assign, on_revoke=on_revoke)
        print_records(consumer)


def connect(bootstrap, name, reset, more):
    config = {
        "bootstrap.servers": bootstrap,
        "group.id": name,
        "auto.offset.reset": "error" if reset == "none" else reset,
        "auto.commit.interval.ms": HEARTBEAT_MS,
        "fetch.wait.max.ms": FETCH_WAIT_MS,
        "check.crcs": True,
    }
    return closing(Consumer(config | more))


def print_records(consumer):
    while not stopping.is_set():
        message = consumer.poll(0.05)
        if message is None:
            continue
        error = message.error()
        if error is None:
            emit_record(message.partition(), message.offset(), message.timestamp()[1], message.value())
        elif error.code() == KafkaError._AUTO_OFFSET_RESET and "Offset out of range" in error.str():
            return emit(error="offset_out_of_range")
        else:
            raise KafkaException(error)


if __name__ == "__main__":
    dispatch(produce, delete, read, group)
