"""kafka-python behind the common command line."""

from contextlib import closing

from command_line import (
    FETCH_WAIT_MS,
    HEARTBEAT_MS,
    LINGER_MS,
    dispatch,
    emit,
    emit_assignment,
    emit_record,
    stopping,
)
from kafka import ConsumerRebalanceListener, KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import OffsetOutOfRangeError


class PrintAssignments(ConsumerRebalanceListener):
    def on_partitions_revoked(self, revoked):
        emit_assignment([])

    def on_partitions_assigned(self, assigned):
        emit_assignment(assigned)


def produce(bootstrap, topic, codec, acks, values):
    producer = KafkaProducer(
        bootstrap_servers=bootstrap,
        compression_type=None if codec == "none" else codec,
        acks=acks,
        enable_idempotence=acks == -1,
        linger_ms=LINGER_MS,
    )
    with closing(producer):
        futures = [producer.send(topic, value, partition=0) for value in values]
        producer.flush()
        for future in futures:
            future.get()


def delete(bootstrap, topic, offset):
    with closing(KafkaAdminClient(bootstrap_servers=bootstrap)) as admin:
        admin.delete_records({TopicPartition(topic, 0): offset})


def read(bootstrap, topic, offset):
    with connect(bootstrap, None, "none") as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        consumer.seek(TopicPartition(topic, 0), offset)
        print_records(consumer)


def group(bootstrap, topic, name, reset):
    with connect(bootstrap, name, reset) as consumer:
        consumer.subscribe([topic], listener=PrintAssignments())
        # Otherwise it may join before it knows the topic, and hang if a poll times out while it joins again.
        # It does the same with Apache Kafka when `group.initial.rebalance.delay.ms` is 0.
        consumer.partitions_for_topic(topic)
        print_records(consumer)


def connect(bootstrap, name, reset):
    return KafkaConsumer(
        bootstrap_servers=bootstrap,
        group_id=name,
        auto_offset_reset=reset,
        auto_commit_interval_ms=HEARTBEAT_MS,
        heartbeat_interval_ms=HEARTBEAT_MS,
        fetch_max_wait_ms=FETCH_WAIT_MS,
    )


def print_records(consumer):
    try:
        while not stopping.is_set():
            for records in consumer.poll(500).values():
                for record in records:
                    emit_record(record.partition, record.offset, record.timestamp, record.value)
    except OffsetOutOfRangeError:
        emit(error="offset_out_of_range")


if __name__ == "__main__":
    dispatch(produce, delete, read, group)
